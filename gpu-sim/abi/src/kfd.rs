//! `linux/kfd_ioctl.h`, interface 1.17.

numbers! {
    ioctl = "AMDKFD_IOC_": u8 {
        GET_VERSION = 0x01, CREATE_QUEUE = 0x02, DESTROY_QUEUE = 0x03, SET_MEMORY_POLICY = 0x04,
        GET_CLOCK_COUNTERS = 0x05, UPDATE_QUEUE = 0x07, CREATE_EVENT = 0x08, DESTROY_EVENT = 0x09,
        SET_EVENT = 0x0a, RESET_EVENT = 0x0b, WAIT_EVENTS = 0x0c, SET_SCRATCH_BACKING_VA = 0x11,
        GET_TILE_CONFIG = 0x12, SET_TRAP_HANDLER = 0x13, GET_PROCESS_APERTURES_NEW = 0x14,
        ACQUIRE_VM = 0x15, ALLOC_MEMORY_OF_GPU = 0x16, FREE_MEMORY_OF_GPU = 0x17,
        MAP_MEMORY_TO_GPU = 0x18, UNMAP_MEMORY_FROM_GPU = 0x19, SET_CU_MASK = 0x1a,
        GET_DMABUF_INFO = 0x1c, IMPORT_DMABUF = 0x1d, ALLOC_QUEUE_GWS = 0x1e, SVM = 0x20,
        SET_XNACK_MODE = 0x21, AVAILABLE_MEMORY = 0x23, EXPORT_DMABUF = 0x24, RUNTIME_ENABLE = 0x25,
    }
    queue_type = "KFD_IOC_QUEUE_TYPE_": u32 { COMPUTE = 0, SDMA = 1, COMPUTE_AQL = 2, SDMA_XGMI = 3, SDMA_BY_ENG_ID = 4 }
    limit = "KFD_": u32 {
        MAX_QUEUE_PERCENTAGE = 100, MAX_QUEUE_PRIORITY = 15, MIN_QUEUE_RING_SIZE = 1024, SIGNAL_EVENT_LIMIT = 4096,
    }
    event = "KFD_IOC_EVENT_": u32 { SIGNAL = 0, HW_EXCEPTION = 3, DEBUG_EVENT = 5, MEMORY = 8 }
    wait_result = "KFD_IOC_WAIT_RESULT_": u32 { COMPLETE = 0, TIMEOUT = 1, FAIL = 2 }
    alloc = "KFD_IOC_ALLOC_MEM_FLAGS_": u32 {
        VRAM = 1, GTT = 1 << 1, USERPTR = 1 << 2, DOORBELL = 1 << 3, MMIO_REMAP = 1 << 4,
        CONTIGUOUS = 1 << 23, EXT_COHERENT = 1 << 24, UNCACHED = 1 << 25, COHERENT = 1 << 26,
        AQL_QUEUE_MEM = 1 << 27, PUBLIC = 1 << 29, EXECUTABLE = 1 << 30, WRITABLE = 1 << 31,
    }
    exception = "EC_QUEUE_PACKET_": u32 {
        DISPATCH_DIM_INVALID = 16, DISPATCH_GROUP_SEGMENT_SIZE_INVALID = 17, DISPATCH_CODE_INVALID = 18,
        UNSUPPORTED = 20, DISPATCH_WORK_GROUP_SIZE_INVALID = 21, VENDOR_UNSUPPORTED = 23,
    }
    svm_op = "KFD_IOCTL_SVM_OP_": u32 { SET_ATTR = 0, GET_ATTR = 1 }
    svm_attribute = "KFD_IOCTL_SVM_ATTR_": u32 {
        PREFERRED_LOC = 0, PREFETCH_LOC = 1, ACCESS = 2, ACCESS_IN_PLACE = 3, NO_ACCESS = 4,
        SET_FLAGS = 5, CLR_FLAGS = 6, GRANULARITY = 7,
    }
    svm_flag = "KFD_IOCTL_SVM_FLAG_": u32 { HOST_ACCESS = 1, COHERENT = 2, GPU_RO = 8, GPU_EXEC = 0x10 }
}

layouts! {
    Version = "struct kfd_ioctl_get_version_args" { major_version: u32, minor_version: u32 }
    CreateQueue = "struct kfd_ioctl_create_queue_args" {
        ring_base_address: u64, write_pointer_address: u64, read_pointer_address: u64, doorbell_offset: u64,
        ring_size: u32, gpu_id: u32, queue_type: u32, queue_percentage: u32, queue_priority: u32, queue_id: u32,
        eop_buffer_address: u64, eop_buffer_size: u64, ctx_save_restore_address: u64,
        ctx_save_restore_size: u32, ctl_stack_size: u32, sdma_engine_id: u32, _pad: u32,
    }
    DestroyQueue = "struct kfd_ioctl_destroy_queue_args" { queue_id: u32, _pad: u32 }
    UpdateQueue = "struct kfd_ioctl_update_queue_args" {
        ring_base_address: u64, queue_id: u32, ring_size: u32, queue_percentage: u32, queue_priority: u32,
    }
    SetCuMask = "struct kfd_ioctl_set_cu_mask_args" { queue_id: u32, num_cu_mask: u32, cu_mask_ptr: u64 }
    AllocQueueGws = "struct kfd_ioctl_alloc_queue_gws_args" { queue_id: u32, num_gws: u32, first_gws: u32, _pad: u32 }
    SaveAreaHeader = "struct kfd_context_save_area_header" {
        _wave_state: [u32; 4], debug_offset: u32, debug_size: u32, err_payload_addr: u64, err_event_id: u32, _pad: u32,
    }
    AvailableMemory = "struct kfd_ioctl_get_available_memory_args" { available: u64, gpu_id: u32, _pad: u32 }
    MemoryPolicy = "struct kfd_ioctl_set_memory_policy_args" {
        alternate_aperture_base: u64, alternate_aperture_size: u64, gpu_id: u32,
        default_policy: u32, alternate_policy: u32, _pad: u32,
    }
    ClockCounters = "struct kfd_ioctl_get_clock_counters_args" {
        gpu_clock_counter: u64, cpu_clock_counter: u64, system_clock_counter: u64, system_clock_freq: u64,
        gpu_id: u32, _pad: u32,
    }
    Apertures = "struct kfd_process_device_apertures" {
        lds_base: u64, lds_limit: u64, scratch_base: u64, scratch_limit: u64, gpuvm_base: u64, gpuvm_limit: u64,
        gpu_id: u32, _pad: u32,
    }
    GetApertures = "struct kfd_ioctl_get_process_apertures_new_args" {
        kfd_process_device_apertures_ptr: u64, num_of_nodes: u32, _pad: u32,
    }
    CreateEvent = "struct kfd_ioctl_create_event_args" {
        event_page_offset: u64, event_trigger_data: u32, event_type: u32, auto_reset: u32, node_id: u32,
        event_id: u32, event_slot_index: u32,
    }
    EventId = "struct kfd_ioctl_set_event_args" { event_id: u32, _pad: u32 }
    MemoryException = "struct kfd_hsa_memory_exception_data" {
        not_present as "failure.NotPresent": u32, read_only as "failure.ReadOnly": u32,
        no_execute as "failure.NoExecute": u32, imprecise as "failure.imprecise": u32,
        va: u64, gpu_id: u32, error_type as "ErrorType": u32,
    }
    HwException = "struct kfd_hsa_hw_exception_data" { reset_type: u32, reset_cause: u32, memory_lost: u32, gpu_id: u32 }
    EventData = "struct kfd_event_data" {
        last_event_age as "signal_event_data.last_event_age": u64, _rest_of_union: [u64; 3],
        kfd_event_data_ext: u64, event_id: u32, _pad: u32,
    }
    WaitEvents = "struct kfd_ioctl_wait_events_args" {
        events_ptr: u64, num_events: u32, wait_for_all: u32, timeout: u32, wait_result: u32,
    }
    ScratchBacking = "struct kfd_ioctl_set_scratch_backing_va_args" { va_addr: u64, gpu_id: u32, _pad: u32 }
    TileConfig = "struct kfd_ioctl_get_tile_config_args" {
        tile_config_ptr: u64, macro_tile_config_ptr: u64, num_tile_configs: u32, num_macro_tile_configs: u32,
        gpu_id: u32, gb_addr_config: u32, num_banks: u32, num_ranks: u32,
    }
    TrapHandler = "struct kfd_ioctl_set_trap_handler_args" { tba_addr: u64, tma_addr: u64, gpu_id: u32, _pad: u32 }
    AcquireVm = "struct kfd_ioctl_acquire_vm_args" { drm_fd: u32, gpu_id: u32 }
    AllocMemory = "struct kfd_ioctl_alloc_memory_of_gpu_args" {
        va_addr: u64, size: u64, handle: u64, mmap_offset: u64, gpu_id: u32, flags: u32,
    }
    FreeMemory = "struct kfd_ioctl_free_memory_of_gpu_args" { handle: u64 }
    MapMemory = "struct kfd_ioctl_map_memory_to_gpu_args" {
        handle: u64, device_ids_array_ptr: u64, n_devices: u32, n_success: u32,
    }
    DmabufInfo = "struct kfd_ioctl_get_dmabuf_info_args" {
        size: u64, metadata_ptr: u64, metadata_size: u32, gpu_id: u32, flags: u32, dmabuf_fd: u32,
    }
    ImportDmabuf = "struct kfd_ioctl_import_dmabuf_args" { va_addr: u64, handle: u64, gpu_id: u32, dmabuf_fd: u32 }
    ExportDmabuf = "struct kfd_ioctl_export_dmabuf_args" { handle: u64, flags: u32, dmabuf_fd: u32 }
    XnackMode = "struct kfd_ioctl_set_xnack_mode_args" { xnack_enabled: i32 }
    RuntimeEnable = "struct kfd_ioctl_runtime_enable_args" { r_debug: u64, mode_mask: u32, capabilities_mask: u32 }
    Svm = "struct kfd_ioctl_svm_args" { start_addr: u64, size: u64, op: u32, nattr: u32 }
    SvmAttribute = "struct kfd_ioctl_svm_attribute" { kind as "type": u32, value: u32 }
}
