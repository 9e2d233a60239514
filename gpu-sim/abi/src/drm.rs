//! `drm/drm.h` and `drm/amdgpu_drm.h` of Linux 6.12, and the ioctls of dma-bufs and sync files.

numbers! {
    ioctl = "DRM_IOCTL_": u8 {
        VERSION = 0x00, GEM_CLOSE = 0x09, GET_CAP = 0x0c, PRIME_HANDLE_TO_FD = 0x2d, PRIME_FD_TO_HANDLE = 0x2e,
        AMDGPU_GEM_CREATE = 0x40, AMDGPU_GEM_MMAP = 0x41, AMDGPU_CTX = 0x42, AMDGPU_CS = 0x44, AMDGPU_INFO = 0x45,
        AMDGPU_GEM_METADATA = 0x46, AMDGPU_GEM_WAIT_IDLE = 0x47, AMDGPU_GEM_VA = 0x48, AMDGPU_WAIT_CS = 0x49,
        AMDGPU_GEM_OP = 0x50, SYNCOBJ_CREATE = 0xbf, SYNCOBJ_DESTROY = 0xc0, SYNCOBJ_HANDLE_TO_FD = 0xc1,
        SYNCOBJ_FD_TO_HANDLE = 0xc2, SYNCOBJ_WAIT = 0xc3, SYNCOBJ_RESET = 0xc4, SYNCOBJ_SIGNAL = 0xc5,
        SYNCOBJ_TIMELINE_WAIT = 0xca, SYNCOBJ_QUERY = 0xcb, SYNCOBJ_TRANSFER = 0xcc,
        SYNCOBJ_TIMELINE_SIGNAL = 0xcd, SYNCOBJ_EVENTFD = 0xcf,
    }
    dma_buf_ioctl = "DMA_BUF_IOCTL_": u8 { SYNC = 0 }
    sync_file_ioctl = "SYNC_IOC_": u8 { MERGE = 3 }
    capability = "DRM_CAP_": u64 {
        PRIME = 5, TIMESTAMP_MONOTONIC = 6, ADDFB2_MODIFIERS = 0x10, SYNCOBJ = 0x13, SYNCOBJ_TIMELINE = 0x14,
    }
    wait = "DRM_SYNCOBJ_WAIT_FLAGS_": u32 { WAIT_ALL = 1, WAIT_FOR_SUBMIT = 2, WAIT_AVAILABLE = 4, WAIT_DEADLINE = 8 }
    syncobj = "DRM_SYNCOBJ_": u32 {
        CREATE_SIGNALED = 1, HANDLE_TO_FD_FLAGS_EXPORT_SYNC_FILE = 1, FD_TO_HANDLE_FLAGS_IMPORT_SYNC_FILE = 1,
        QUERY_FLAGS_LAST_SUBMITTED = 1,
    }
    domain = "AMDGPU_GEM_DOMAIN_": u64 { CPU = 1, GTT = 2, VRAM = 4, GDS = 8, GWS = 0x10, OA = 0x20 }
    create = "AMDGPU_GEM_CREATE_": u64 {
        CPU_ACCESS_REQUIRED = 1, NO_CPU_ACCESS = 1 << 1, CPU_GTT_USWC = 1 << 2, VRAM_CLEARED = 1 << 3,
        VM_ALWAYS_VALID = 1 << 6, EXPLICIT_SYNC = 1 << 7, DISCARDABLE = 1 << 12, COHERENT = 1 << 13,
        UNCACHED = 1 << 14, GFX12_DCC = 1 << 16,
    }
    gem = "AMDGPU_GEM_": u32 { METADATA_OP_SET_METADATA = 1, METADATA_OP_GET_METADATA = 2, OP_GET_GEM_CREATE_INFO = 0 }
    va = "AMDGPU_VA_OP_": u32 { MAP = 1, UNMAP = 2, CLEAR = 3, REPLACE = 4 }
    page = "AMDGPU_VM_PAGE_": u32 { WRITEABLE = 1 << 2, EXECUTABLE = 1 << 3, PRT = 1 << 4 }
    context = "AMDGPU_CTX_OP_": u32 {
        ALLOC_CTX = 1, FREE_CTX = 2, QUERY_STATE = 3, QUERY_STATE2 = 4, GET_STABLE_PSTATE = 5, SET_STABLE_PSTATE = 6,
    }
    chunk = "AMDGPU_CHUNK_ID_": u32 {
        IB = 1, FENCE = 2, DEPENDENCIES = 3, SYNCOBJ_IN = 4, SYNCOBJ_OUT = 5, BO_HANDLES = 6,
        SYNCOBJ_TIMELINE_WAIT = 8, SYNCOBJ_TIMELINE_SIGNAL = 9,
    }
    ip = "AMDGPU_HW_IP_": u32 { GFX = 0, COMPUTE = 1, DMA = 2 }
    info = "AMDGPU_INFO_": u32 {
        ACCEL_WORKING = 0, HW_IP_INFO = 2, HW_IP_COUNT = 3, TIMESTAMP = 5, FW_VERSION = 0x0e, NUM_BYTES_MOVED = 0x0f,
        VRAM_USAGE = 0x10, GTT_USAGE = 0x11, VRAM_GTT = 0x14, READ_MMR_REG = 0x15, DEV_INFO = 0x16,
        VIS_VRAM_USAGE = 0x17, NUM_EVICTIONS = 0x18, MEMORY = 0x19, VRAM_LOST_COUNTER = 0x1f, VIDEO_CAPS = 0x21,
    }
}

layouts! {
    Version = "struct drm_version" {
        version_major: u32, version_minor: u32, version_patchlevel: u32, _pad: u32,
        name_len: u64, name: u64, date_len: u64, date: u64, desc_len: u64, desc: u64,
    }
    GetCap = "struct drm_get_cap" { capability: u64, value: u64 }
    GemClose = "struct drm_gem_close" { handle: u32, pad: u32 }
    Prime = "struct drm_prime_handle" { handle: u32, flags: u32, fd: i32 }
    GemCreate = "struct drm_amdgpu_gem_create_in" { bo_size: u64, alignment: u64, domains: u64, domain_flags: u64 }
    GemMmap = "struct drm_amdgpu_gem_mmap_out" { addr_ptr: u64 }
    GemMetadata = "struct drm_amdgpu_gem_metadata" {
        handle: u32, op: u32, flags as "data.flags": u64, tiling_info as "data.tiling_info": u64,
        data_size_bytes as "data.data_size_bytes": u32, data as "data.data": [u32; 64], _pad: u32,
    }
    GemWaitIdle = "struct drm_amdgpu_gem_wait_idle_in" { handle: u32, flags: u32, timeout: u64 }
    GemOp = "struct drm_amdgpu_gem_op" { handle: u32, op: u32, value: u64 }
    GemVa = "struct drm_amdgpu_gem_va" {
        handle: u32, _pad: u32, operation: u32, flags: u32, va_address: u64, offset_in_bo: u64, map_size: u64,
    }
    Context = "struct drm_amdgpu_ctx_in" { op: u32, flags: u32, ctx_id: u32, priority: i32 }
    Cs = "struct drm_amdgpu_cs_in" { ctx_id: u32, bo_list_handle: u32, num_chunks: u32, flags: u32, chunks: u64 }
    Chunk = "struct drm_amdgpu_cs_chunk" { chunk_id: u32, length_dw: u32, chunk_data: u64 }
    IbChunk = "struct drm_amdgpu_cs_chunk_ib" {
        _pad: u32, flags: u32, va_start: u64, ib_bytes: u32, ip_type: u32, ip_instance: u32, ring: u32,
    }
    DependencyChunk = "struct drm_amdgpu_cs_chunk_dep" {
        ip_type: u32, ip_instance: u32, ring: u32, ctx_id: u32, handle: u64,
    }
    FenceChunk = "struct drm_amdgpu_cs_chunk_fence" { handle: u32, offset: u32 }
    SyncobjChunk = "struct drm_amdgpu_cs_chunk_syncobj" { handle: u32, flags: u32, point: u64 }
    WaitCs = "struct drm_amdgpu_wait_cs_in" {
        handle: u64, timeout: u64, ip_type: u32, ip_instance: u32, ring: u32, ctx_id: u32,
    }
    Info = "struct drm_amdgpu_info" {
        return_pointer: u64, return_size: u32, query: u32,
        first as "read_mmr_reg.dword_offset": u32, second as "read_mmr_reg.count": u32, _rest_of_union: [u32; 2],
    }
    HeapInfo = "struct drm_amdgpu_heap_info" { total_heap_size: u64, usable_heap_size: u64, heap_usage: u64, max_allocation: u64 }
    IpInfo = "struct drm_amdgpu_info_hw_ip" {
        hw_ip_version_major: u32, hw_ip_version_minor: u32, capabilities_flags: u64,
        ib_start_alignment: u32, ib_size_alignment: u32, available_rings: u32, ip_discovery_version: u32,
    }
    DeviceInfo = "struct drm_amdgpu_info_device" {
        device_id: u32, chip_rev: u32, external_rev: u32, pci_rev: u32, family: u32, num_shader_engines: u32,
        num_shader_arrays_per_engine: u32, gpu_counter_freq: u32, max_engine_clock: u64, max_memory_clock: u64,
        cu_active_number: u32, cu_ao_mask: u32, cu_bitmap: [[u32; 4]; 4], enabled_rb_pipes_mask: u32,
        num_rb_pipes: u32, num_hw_gfx_contexts: u32, _pcie_gen: u32, ids_flags: u64, virtual_address_offset: u64,
        virtual_address_max: u64, virtual_address_alignment: u32, pte_fragment_size: u32, gart_page_size: u32,
        ce_ram_size: u32, vram_type: u32, vram_bit_width: u32, vce_harvest_config: u32,
        gc_double_offchip_lds_buf: u32, _ngg_buffers: [u64; 6], wave_front_size: u32, num_shader_visible_vgprs: u32,
        num_cu_per_sh: u32, num_tcc_blocks: u32, gs_vgt_table_depth: u32, gs_prim_buffer_depth: u32,
        max_gs_waves_per_vgt: u32, _pcie_num_lanes: u32, cu_ao_bitmap: [[u32; 4]; 4], high_va_offset: u64,
        high_va_max: u64, _graphics: [u64; 2], min_engine_clock: u64, min_memory_clock: u64, tcp_cache_size: u32,
        num_sqc_per_wgp: u32, sqc_data_cache_size: u32, sqc_inst_cache_size: u32, gl1c_cache_size: u32,
        gl2c_cache_size: u32, mall_size: u64, _shadows: [u32; 6],
    }
    SyncobjCreate = "struct drm_syncobj_create" { handle: u32, flags: u32 }
    SyncobjDestroy = "struct drm_syncobj_destroy" { handle: u32, pad: u32 }
    SyncobjHandle = "struct drm_syncobj_handle" { handle: u32, flags: u32, fd: i32, pad: u32 }
    SyncobjTransfer = "struct drm_syncobj_transfer" {
        src_handle: u32, dst_handle: u32, src_point: u64, dst_point: u64, flags: u32, pad: u32,
    }
    SyncobjWait = "struct drm_syncobj_wait" {
        handles: u64, timeout_nsec: i64, count_handles: u32, flags: u32, first_signaled: u32, pad: u32, deadline_nsec: u64,
    }
    TimelineWait = "struct drm_syncobj_timeline_wait" {
        handles: u64, points: u64, timeout_nsec: i64, count_handles: u32, flags: u32, first_signaled: u32, pad: u32,
        deadline_nsec: u64,
    }
    SyncobjArray = "struct drm_syncobj_array" { handles: u64, count_handles: u32, pad: u32 }
    TimelineArray = "struct drm_syncobj_timeline_array" { handles: u64, points: u64, count_handles: u32, flags: u32 }
    SyncobjEventfd = "struct drm_syncobj_eventfd" { handle: u32, flags: u32, point: u64, fd: i32, pad: u32 }
    SyncMerge = "struct sync_merge_data" { name: [u8; 32], fd2: i32, fence: i32, flags: u32, pad: u32 }
}
