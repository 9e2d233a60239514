//! The kernel's argument layouts and numbers, from `linux/kfd_ioctl.h`, `drm/drm.h` and
//! `drm/amdgpu_drm.h`. Names are the kernel's, so that a test can have a C compiler check each one.
#![allow(non_camel_case_types)]

use crate::ioctl::{Plain, Request, WithAddresses};

macro_rules! layouts {
    ($(struct $name:ident { $($field:ident: $type:ty),* $(,)? })*) => {
        $(
            #[repr(C)]
            #[derive(Clone, Copy, Default)]
            pub struct $name { $(pub $field: $type),* }
        )*
        #[cfg(test)]
        const FIELDS: &[(&str, &str, usize, usize)] = &[$($(
            (stringify!($name), stringify!($field), std::mem::offset_of!($name, $field), size_of::<$type>()),
        )*)*];
    };
}

macro_rules! numbers {
    ($($name:ident: $type:ty = $value:expr;)*) => {
        $(pub const $name: $type = $value;)*
        #[cfg(test)]
        const NUMBERS: &[(&str, u64)] = &[$((stringify!($name), $name as u64)),*];
    };
}

macro_rules! requests {
    ($($name:ident = $direction:ident($group:literal, $number:literal, $type:ty, $kind:ty);)*) => {
        $(pub const $name: Request<$type, $kind> = Request::$direction(stringify!($name), $group, $number);)*
        #[cfg(test)]
        const REQUESTS: &[(&str, u64)] = &[$((stringify!($name), $name.code)),*];
    };
}

layouts! {
    struct kfd_ioctl_get_version_args { major_version: u32, minor_version: u32 }
    // Kernels before interface 1.17 ignore the last two fields.
    struct kfd_ioctl_create_queue_args {
        ring_base_address: u64, write_pointer_address: u64, read_pointer_address: u64, doorbell_offset: u64,
        ring_size: u32, gpu_id: u32, queue_type: u32, queue_percentage: u32, queue_priority: u32, queue_id: u32,
        eop_buffer_address: u64, eop_buffer_size: u64,
        ctx_save_restore_address: u64, ctx_save_restore_size: u32, ctl_stack_size: u32,
        sdma_engine_id: u32, pad: u32,
    }
    struct kfd_ioctl_destroy_queue_args { queue_id: u32, pad: u32 }
    struct kfd_ioctl_update_queue_args {
        ring_base_address: u64, queue_id: u32, ring_size: u32, queue_percentage: u32, queue_priority: u32,
    }
    struct kfd_ioctl_set_cu_mask_args { queue_id: u32, num_cu_mask: u32, cu_mask_ptr: u64 }
    struct kfd_ioctl_alloc_queue_gws_args { queue_id: u32, num_gws: u32, first_gws: u32, pad: u32 }
    struct kfd_ioctl_set_memory_policy_args {
        alternate_aperture_base: u64, alternate_aperture_size: u64,
        gpu_id: u32, default_policy: u32, alternate_policy: u32, pad: u32,
    }
    struct kfd_process_device_apertures {
        lds_base: u64, lds_limit: u64, scratch_base: u64, scratch_limit: u64, gpuvm_base: u64, gpuvm_limit: u64,
        gpu_id: u32, pad: u32,
    }
    struct kfd_ioctl_get_process_apertures_new_args {
        kfd_process_device_apertures_ptr: u64, num_of_nodes: u32, pad: u32,
    }
    struct kfd_ioctl_acquire_vm_args { drm_fd: u32, gpu_id: u32 }
    struct kfd_ioctl_get_clock_counters_args {
        gpu_clock_counter: u64, cpu_clock_counter: u64, system_clock_counter: u64, system_clock_freq: u64,
        gpu_id: u32, pad: u32
    }
    struct kfd_ioctl_svm_args { start_addr: u64, size: u64, op: u32, nattr: u32 }
    struct kfd_ioctl_svm_attribute { r#type: u32, value: u32 }
    struct kfd_ioctl_set_trap_handler_args { tba_addr: u64, tma_addr: u64, gpu_id: u32, pad: u32 }
    struct kfd_ioctl_set_xnack_mode_args { xnack_enabled: i32 }
    struct kfd_ioctl_runtime_enable_args { r_debug: u64, mode_mask: u32, capabilities_mask: u32 }
    struct kfd_ioctl_get_available_memory_args { available: u64, gpu_id: u32, pad: u32 }
    struct kfd_ioctl_create_event_args {
        event_page_offset: u64, event_trigger_data: u32, event_type: u32, auto_reset: u32, node_id: u32,
        event_id: u32, event_slot_index: u32,
    }
    struct kfd_ioctl_destroy_event_args { event_id: u32, pad: u32 }
    struct kfd_ioctl_set_event_args { event_id: u32, pad: u32 }
    struct kfd_hsa_memory_exception_data { failure: [u32; 4], va: u64, gpu_id: u32 }
    struct kfd_event_data {
        memory_exception_data: kfd_hsa_memory_exception_data, kfd_event_data_ext: u64, event_id: u32, pad: u32,
    }
    struct kfd_ioctl_wait_events_args {
        events_ptr: u64, num_events: u32, wait_for_all: u32, timeout: u32, wait_result: u32,
    }
    struct kfd_ioctl_alloc_memory_of_gpu_args {
        va_addr: u64, size: u64, handle: u64, mmap_offset: u64, gpu_id: u32, flags: u32,
    }
    struct kfd_ioctl_free_memory_of_gpu_args { handle: u64 }
    struct kfd_ioctl_map_memory_to_gpu_args {
        handle: u64, device_ids_array_ptr: u64, n_devices: u32, n_success: u32,
    }
    struct kfd_ioctl_get_dmabuf_info_args {
        size: u64, metadata_ptr: u64, metadata_size: u32, gpu_id: u32, flags: u32, dmabuf_fd: u32,
    }
    struct kfd_ioctl_import_dmabuf_args { va_addr: u64, handle: u64, gpu_id: u32, dmabuf_fd: u32 }
    struct kfd_ioctl_export_dmabuf_args { handle: u64, flags: u32, dmabuf_fd: u32 }

    // Each of these three is one side of a union. The kernel writes its answer over the first field.
    struct drm_amdgpu_ctx_in { op: u32, flags: u32, ctx_id: u32, priority: i32 }
    struct drm_amdgpu_gem_create_in { bo_size: u64, alignment: u64, domains: u64, domain_flags: u64 }
    struct drm_amdgpu_gem_mmap_out { addr_ptr: u64 }
    struct drm_amdgpu_gem_va {
        handle: u32, _pad: u32, operation: u32, flags: u32, va_address: u64, offset_in_bo: u64, map_size: u64,
    }
    struct drm_gem_close { handle: u32, pad: u32 }
    struct drm_prime_handle { handle: u32, flags: u32, fd: i32 }
    struct drm_amdgpu_info { return_pointer: u64, return_size: u32, query: u32, read_mmr_reg: [u32; 4] }
    // The start of the kernel's structure; it copies no more than was asked for.
    struct drm_amdgpu_info_device {
        device_id: u32, chip_rev: u32, external_rev: u32, pci_rev: u32, family: u32,
        num_shader_engines: u32, num_shader_arrays_per_engine: u32, gpu_counter_freq: u32,
    }
    struct drm_amdgpu_heap_info {
        total_heap_size: u64, usable_heap_size: u64, heap_usage: u64, max_allocation: u64,
    }
    struct drm_syncobj_destroy { handle: u32, pad: u32 }
    struct drm_syncobj_create { handle: u32, flags: u32 }
    struct drm_syncobj_handle { handle: u32, flags: u32, fd: i32, pad: u32 }
    struct drm_syncobj_array { handles: u64, count_handles: u32, pad: u32 }
    struct drm_syncobj_timeline_array { handles: u64, points: u64, count_handles: u32, flags: u32 }
    struct drm_syncobj_timeline_wait {
        handles: u64, points: u64, timeout_nsec: i64, count_handles: u32, flags: u32, first_signaled: u32, pad: u32,
    }
    struct drm_syncobj_transfer {
        src_handle: u32, dst_handle: u32, src_point: u64, dst_point: u64, flags: u32, pad: u32,
    }
}

numbers! {
    KFD_IOC_QUEUE_TYPE_SDMA: u32 = 1;
    KFD_IOC_QUEUE_TYPE_COMPUTE_AQL: u32 = 2;
    KFD_IOC_QUEUE_TYPE_SDMA_BY_ENG_ID: u32 = 4;
    KFD_MAX_QUEUE_PERCENTAGE: u32 = 100;
    KFD_IOC_CACHE_POLICY_COHERENT: u32 = 0;
    KFD_IOC_CACHE_POLICY_NONCOHERENT: u32 = 1;
    KFD_RUNTIME_ENABLE_MODE_ENABLE_MASK: u32 = 1;
    KFD_IOC_EVENT_SIGNAL: u32 = 0;
    KFD_IOC_EVENT_HW_EXCEPTION: u32 = 3;
    KFD_IOC_EVENT_MEMORY: u32 = 8;
    KFD_IOC_WAIT_RESULT_COMPLETE: u32 = 0;
    KFD_SIGNAL_EVENT_LIMIT: u64 = 4096;
    KFD_IOCTL_SVM_LOCATION_SYSMEM: u32 = 0;
    KFD_IOCTL_SVM_LOCATION_UNDEFINED: u32 = u32::MAX;
    KFD_IOCTL_SVM_OP_SET_ATTR: u32 = 0;
    KFD_IOCTL_SVM_OP_GET_ATTR: u32 = 1;
    KFD_IOCTL_SVM_ATTR_PREFERRED_LOC: u32 = 0;
    KFD_IOCTL_SVM_ATTR_PREFETCH_LOC: u32 = 1;
    KFD_IOCTL_SVM_ATTR_ACCESS: u32 = 2;
    KFD_IOCTL_SVM_ATTR_ACCESS_IN_PLACE: u32 = 3;
    KFD_IOCTL_SVM_ATTR_NO_ACCESS: u32 = 4;
    KFD_IOCTL_SVM_ATTR_SET_FLAGS: u32 = 5;
    KFD_IOCTL_SVM_ATTR_CLR_FLAGS: u32 = 6;
    KFD_IOCTL_SVM_ATTR_GRANULARITY: u32 = 7;
    KFD_IOCTL_SVM_FLAG_HOST_ACCESS: u32 = 1;
    KFD_IOCTL_SVM_FLAG_COHERENT: u32 = 2;
    KFD_IOCTL_SVM_FLAG_HIVE_LOCAL: u32 = 4;
    KFD_IOCTL_SVM_FLAG_GPU_RO: u32 = 8;
    KFD_IOCTL_SVM_FLAG_GPU_EXEC: u32 = 0x10;
    KFD_IOCTL_SVM_FLAG_GPU_READ_MOSTLY: u32 = 0x20;
    KFD_IOC_ALLOC_MEM_FLAGS_VRAM: u32 = 1 << 0;
    KFD_IOC_ALLOC_MEM_FLAGS_GTT: u32 = 1 << 1;
    KFD_IOC_ALLOC_MEM_FLAGS_USERPTR: u32 = 1 << 2;
    KFD_IOC_ALLOC_MEM_FLAGS_UNCACHED: u32 = 1 << 25;
    KFD_IOC_ALLOC_MEM_FLAGS_COHERENT: u32 = 1 << 26;
    KFD_IOC_ALLOC_MEM_FLAGS_NO_SUBSTITUTE: u32 = 1 << 28;
    KFD_IOC_ALLOC_MEM_FLAGS_PUBLIC: u32 = 1 << 29;
    KFD_IOC_ALLOC_MEM_FLAGS_EXECUTABLE: u32 = 1 << 30;
    KFD_IOC_ALLOC_MEM_FLAGS_WRITABLE: u32 = 1 << 31;
    AMDGPU_GEM_DOMAIN_VRAM: u64 = 4;
    AMDGPU_GEM_CREATE_CPU_ACCESS_REQUIRED: u64 = 1 << 0;
    AMDGPU_GEM_CREATE_NO_CPU_ACCESS: u64 = 1 << 1;
    AMDGPU_GEM_CREATE_VRAM_CLEARED: u64 = 1 << 3;
    AMDGPU_VA_OP_MAP: u32 = 1;
    AMDGPU_VA_OP_UNMAP: u32 = 2;
    AMDGPU_VA_OP_CLEAR: u32 = 3;
    AMDGPU_VM_PAGE_READABLE: u32 = 1 << 1;
    AMDGPU_VM_PAGE_WRITEABLE: u32 = 1 << 2;
    AMDGPU_VM_PAGE_EXECUTABLE: u32 = 1 << 3;
    AMDGPU_CTX_OP_ALLOC_CTX: u32 = 1;
    AMDGPU_CTX_OP_QUERY_STATE2: u32 = 4;
    AMDGPU_CTX_QUERY2_FLAGS_RESET: u32 = 1 << 0;
    AMDGPU_INFO_DEV_INFO: u32 = 0x16;
    AMDGPU_INFO_MEMORY: u32 = 0x19;
    DRM_SYNCOBJ_WAIT_FLAGS_WAIT_FOR_SUBMIT: u32 = 1 << 1;
}

requests! {
    AMDKFD_IOC_GET_VERSION = read(b'K', 0x01, kfd_ioctl_get_version_args, Plain);
    AMDKFD_IOC_CREATE_QUEUE = both(b'K', 0x02, kfd_ioctl_create_queue_args, WithAddresses);
    AMDKFD_IOC_DESTROY_QUEUE = both(b'K', 0x03, kfd_ioctl_destroy_queue_args, Plain);
    AMDKFD_IOC_UPDATE_QUEUE = write(b'K', 0x07, kfd_ioctl_update_queue_args, WithAddresses);
    AMDKFD_IOC_SET_MEMORY_POLICY = write(b'K', 0x04, kfd_ioctl_set_memory_policy_args, Plain);
    AMDKFD_IOC_GET_CLOCK_COUNTERS = both(b'K', 0x05, kfd_ioctl_get_clock_counters_args, Plain);
    AMDKFD_IOC_CREATE_EVENT = both(b'K', 0x08, kfd_ioctl_create_event_args, Plain);
    AMDKFD_IOC_DESTROY_EVENT = write(b'K', 0x09, kfd_ioctl_destroy_event_args, Plain);
    AMDKFD_IOC_SET_EVENT = write(b'K', 0x0a, kfd_ioctl_set_event_args, Plain);
    AMDKFD_IOC_WAIT_EVENTS = both(b'K', 0x0c, kfd_ioctl_wait_events_args, WithAddresses);
    AMDKFD_IOC_SET_TRAP_HANDLER = write(b'K', 0x13, kfd_ioctl_set_trap_handler_args, WithAddresses);
    AMDKFD_IOC_GET_PROCESS_APERTURES_NEW = both(b'K', 0x14, kfd_ioctl_get_process_apertures_new_args, WithAddresses);
    AMDKFD_IOC_ACQUIRE_VM = write(b'K', 0x15, kfd_ioctl_acquire_vm_args, Plain);
    AMDKFD_IOC_ALLOC_MEMORY_OF_GPU = both(b'K', 0x16, kfd_ioctl_alloc_memory_of_gpu_args, WithAddresses);
    AMDKFD_IOC_FREE_MEMORY_OF_GPU = write(b'K', 0x17, kfd_ioctl_free_memory_of_gpu_args, Plain);
    AMDKFD_IOC_MAP_MEMORY_TO_GPU = both(b'K', 0x18, kfd_ioctl_map_memory_to_gpu_args, WithAddresses);
    AMDKFD_IOC_UNMAP_MEMORY_FROM_GPU = both(b'K', 0x19, kfd_ioctl_map_memory_to_gpu_args, WithAddresses);
    AMDKFD_IOC_SET_CU_MASK = write(b'K', 0x1a, kfd_ioctl_set_cu_mask_args, WithAddresses);
    AMDKFD_IOC_GET_DMABUF_INFO = both(b'K', 0x1c, kfd_ioctl_get_dmabuf_info_args, WithAddresses);
    AMDKFD_IOC_IMPORT_DMABUF = both(b'K', 0x1d, kfd_ioctl_import_dmabuf_args, WithAddresses);
    AMDKFD_IOC_ALLOC_QUEUE_GWS = both(b'K', 0x1e, kfd_ioctl_alloc_queue_gws_args, Plain);
    AMDKFD_IOC_SVM = both(b'K', 0x20, kfd_ioctl_svm_args, WithAddresses);
    AMDKFD_IOC_SET_XNACK_MODE = both(b'K', 0x21, kfd_ioctl_set_xnack_mode_args, Plain);
    AMDKFD_IOC_AVAILABLE_MEMORY = both(b'K', 0x23, kfd_ioctl_get_available_memory_args, Plain);
    AMDKFD_IOC_EXPORT_DMABUF = both(b'K', 0x24, kfd_ioctl_export_dmabuf_args, Plain);
    AMDKFD_IOC_RUNTIME_ENABLE = both(b'K', 0x25, kfd_ioctl_runtime_enable_args, WithAddresses);
    DRM_IOCTL_GEM_CLOSE = write(b'd', 0x09, drm_gem_close, Plain);
    DRM_IOCTL_PRIME_HANDLE_TO_FD = both(b'd', 0x2d, drm_prime_handle, Plain);
    DRM_IOCTL_PRIME_FD_TO_HANDLE = both(b'd', 0x2e, drm_prime_handle, Plain);
    DRM_IOCTL_AMDGPU_GEM_CREATE = both(b'd', 0x40, drm_amdgpu_gem_create_in, Plain);
    DRM_IOCTL_AMDGPU_GEM_MMAP = both(b'd', 0x41, drm_amdgpu_gem_mmap_out, Plain);
    DRM_IOCTL_AMDGPU_CTX = both(b'd', 0x42, drm_amdgpu_ctx_in, Plain);
    DRM_IOCTL_AMDGPU_INFO = write(b'd', 0x45, drm_amdgpu_info, WithAddresses);
    DRM_IOCTL_AMDGPU_GEM_VA = write(b'd', 0x48, drm_amdgpu_gem_va, WithAddresses);
    DRM_IOCTL_SYNCOBJ_CREATE = both(b'd', 0xbf, drm_syncobj_create, Plain);
    DRM_IOCTL_SYNCOBJ_DESTROY = both(b'd', 0xc0, drm_syncobj_destroy, Plain);
    DRM_IOCTL_SYNCOBJ_HANDLE_TO_FD = both(b'd', 0xc1, drm_syncobj_handle, Plain);
    DRM_IOCTL_SYNCOBJ_FD_TO_HANDLE = both(b'd', 0xc2, drm_syncobj_handle, Plain);
    DRM_IOCTL_SYNCOBJ_RESET = both(b'd', 0xc4, drm_syncobj_array, WithAddresses);
    DRM_IOCTL_SYNCOBJ_SIGNAL = both(b'd', 0xc5, drm_syncobj_array, WithAddresses);
    DRM_IOCTL_SYNCOBJ_TIMELINE_WAIT = both(b'd', 0xca, drm_syncobj_timeline_wait, WithAddresses);
    DRM_IOCTL_SYNCOBJ_TRANSFER = both(b'd', 0xcc, drm_syncobj_transfer, Plain);
    DRM_IOCTL_SYNCOBJ_TIMELINE_SIGNAL = both(b'd', 0xcd, drm_syncobj_timeline_array, WithAddresses);
}

#[cfg(test)]
mod tests;
