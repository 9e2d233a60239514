//! AQL packets, signals and queues, from `hsa.h` and `amd_hsa_*.h`.

numbers! {
    packet = "HSA_PACKET_TYPE_": u8 { VENDOR_SPECIFIC = 0, INVALID = 1, KERNEL_DISPATCH = 2, BARRIER_AND = 3, BARRIER_OR = 5 }
    header = "HSA_PACKET_HEADER_": u16 { BARRIER = 8, SCACQUIRE_FENCE_SCOPE = 9, SCRELEASE_FENCE_SCOPE = 11 }
    scope = "HSA_FENCE_SCOPE_": u16 { AGENT = 1, SYSTEM = 2 }
    condition = "HSA_SIGNAL_CONDITION_": u32 { EQ = 0, NE = 1, LT = 2, GTE = 3 }
    vendor = "HSA_AMD_PACKET_TYPE_": u8 { BARRIER_VALUE = 2 }
    queue_type = "HSA_QUEUE_TYPE_": u32 { SINGLE = 1 }
    queue_property = "AMD_QUEUE_PROPERTIES_": u32 { ENABLE_PROFILING = 1 << 3, USE_SCRATCH_ONCE = 1 << 4 }
}

layouts! {
    DispatchPacket = "hsa_kernel_dispatch_packet_t" {
        header: u16, setup: u16, workgroup_size_x: u16, workgroup_size_y: u16, workgroup_size_z: u16, _reserved0: u16,
        grid_size_x: u32, grid_size_y: u32, grid_size_z: u32, private_segment_size: u32, group_segment_size: u32,
        kernel_object: u64, kernarg_address: u64, _reserved2: u64, completion_signal: u64,
    }
    BarrierPacket = "hsa_barrier_and_packet_t" {
        header: u16, _reserved0: [u16; 3], dep_signal: [u64; 5], _reserved2: u64, completion_signal: u64,
    }
    BarrierValuePacket = "hsa_amd_barrier_value_packet_t" {
        header as "header.header": u16, format as "header.AmdFormat": u8, _reserved0: [u8; 5],
        signal: u64, value: i64, mask: i64, cond: u32, _reserved1: [u32; 5], completion_signal: u64,
    }
    Signal = "amd_signal_t" {
        kind: i64, value: i64, event_mailbox_ptr: u64, event_id: u32, _reserved1: u32,
        start_ts: u64, end_ts: u64, _reserved2: [u64; 2],
    }
    Queue = "amd_queue_t" {
        kind as "hsa_queue.type": u32, _rest_of_hsa_queue: [u32; 13], write_dispatch_id: u64,
        group_segment_aperture_base_hi: u32, private_segment_aperture_base_hi: u32, _limits: [u32; 14],
        read_dispatch_id: u64, read_dispatch_id_field_base_byte_offset: u32, compute_tmpring_size: u32,
        scratch_resource_descriptor: [u32; 4], scratch_backing_memory_location: u64,
        scratch_backing_memory_byte_size: u64, scratch_wave64_lane_byte_size: u32, queue_properties: u32,
        _reserved3: u64, queue_inactive_signal: u64, _reserved4: [u64; 7],
    }
}
