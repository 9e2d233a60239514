//! Has a C compiler read our packets, signals and queues through Debian's HSA headers.

use std::io::{Seek, Write};
use std::mem::offset_of;
use std::process::{Command, Output};

use super::packet::{self, KernelDispatch, Packet, Scope};
use super::queue::{
    AMD_QUEUE_PROPERTIES_ENABLE_PROFILING, AMD_QUEUE_PROPERTIES_IS_PTR64, AmdQueue,
};
use super::signal::AmdSignal;

fn run(statements: &[String]) -> Output {
    let mut source = tempfile::tempfile().unwrap();
    writeln!(
        source,
        "#include <hsa/amd_hsa_queue.h>\n#include <hsa/amd_hsa_signal.h>"
    )
    .unwrap();
    writeln!(source, "int main(void) {{\n{}\n}}", statements.join("\n")).unwrap();
    source.rewind().unwrap();
    Command::new("../scripts/run-against-headers")
        .stdin(source)
        .output()
        .unwrap()
}

#[track_caller]
fn assert_hold(statements: &[String]) {
    let output = run(statements);
    assert!(
        output.status.success(),
        "{}",
        String::from_utf8_lossy(&output.stderr)
    );
}

/// A block in which `packet` is read as a `c_type` whose fields have these values.
fn read_as(packet: Packet, c_type: &str, fields: &[(&str, &str)]) -> String {
    let words = packet.map(|word| format!("{word}ul")).join(", ");
    let claims: String = fields
        .iter()
        .map(|(field, value)| format!("assert(u.p.{field} == ({value}));\n"))
        .collect();
    format!("{{ union {{ uint64_t words[8]; {c_type} p; }} u = {{{{{words}}}}};\n{claims}}}")
}

fn header(kind: &str, acquire: &str, release: &str) -> String {
    format!(
        "HSA_PACKET_TYPE_{kind} | 1 << HSA_PACKET_HEADER_BARRIER \
         | HSA_FENCE_SCOPE_{acquire} << HSA_PACKET_HEADER_SCACQUIRE_FENCE_SCOPE \
         | HSA_FENCE_SCOPE_{release} << HSA_PACKET_HEADER_SCRELEASE_FENCE_SCOPE"
    )
}

macro_rules! same_fields {
    ($ours:ty, $theirs:literal: $($field:ident $(as $name:literal)?),*) => {[$({
        fn size_of_field<T>(_: fn(&$ours) -> &T) -> usize {
            size_of::<T>()
        }
        let name = [$($name,)? stringify!($field)][0];
        let (offset, size) = (offset_of!($ours, $field), size_of_field(|whole| &whole.$field));
        format!("assert(offsetof({0}, {name}) == {offset} && sizeof((({0} *)0)->{name}) == {size});", $theirs)
    }),*]};
}

#[test]
#[ignore = "needs the HSA and Linux headers, which scripts/test fetches"]
fn signals_and_queues_are_laid_out_as_in_the_headers() {
    let signal = same_fields!(AmdSignal, "amd_signal_t": kind, value, event_mailbox_ptr, event_id, start_ts, end_ts, queue_ptr);
    let queue = same_fields!(AmdQueue, "amd_queue_t":
        kind as "hsa_queue.type", features as "hsa_queue.features", base_address as "hsa_queue.base_address",
        doorbell_signal as "hsa_queue.doorbell_signal", size as "hsa_queue.size", id as "hsa_queue.id",
        write_dispatch_id,
        group_segment_aperture_base_hi, private_segment_aperture_base_hi, max_cu_id, max_wave_id, read_dispatch_id,
        read_dispatch_id_field_base_byte_offset, compute_tmpring_size, scratch_resource_descriptor,
        scratch_backing_memory_location, scratch_backing_memory_byte_size, scratch_wave64_lane_byte_size,
        queue_properties, queue_inactive_signal
    );
    let numbers = [
        ("sizeof(amd_signal_t)", size_of::<AmdSignal>() as u64),
        ("sizeof(amd_queue_t)", size_of::<AmdQueue>() as u64),
        (
            "AMD_QUEUE_PROPERTIES_IS_PTR64",
            AMD_QUEUE_PROPERTIES_IS_PTR64.into(),
        ),
        (
            "AMD_QUEUE_PROPERTIES_ENABLE_PROFILING",
            AMD_QUEUE_PROPERTIES_ENABLE_PROFILING.into(),
        ),
        ("HSA_PACKET_TYPE_INVALID", packet::TYPE_INVALID),
    ];
    assert_hold(
        &[
            &signal[..],
            &queue,
            &numbers.map(|(name, value)| format!("assert({name} == {value});")),
        ]
        .concat(),
    );
}

#[test]
#[ignore = "needs the HSA and Linux headers, which scripts/test fetches"]
fn packets_read_back_through_the_headers() {
    let launch = KernelDispatch {
        workgroup_size: [1, 2, 3],
        grid_size: [4, 5, 6],
        private_segment_size: 7,
        group_segment_size: 8,
        kernel_object: 9,
        kernarg_address: 10,
        acquire: Scope::System,
    };
    let dispatch = [
        ("header", &*header("KERNEL_DISPATCH", "SYSTEM", "AGENT")),
        ("setup", "3 << HSA_KERNEL_DISPATCH_PACKET_SETUP_DIMENSIONS"),
        ("workgroup_size_x", "1"),
        ("workgroup_size_y", "2"),
        ("workgroup_size_z", "3"),
        ("grid_size_x", "4"),
        ("grid_size_y", "5"),
        ("grid_size_z", "6"),
        ("private_segment_size", "7"),
        ("group_segment_size", "8"),
        ("kernel_object", "9"),
        ("kernarg_address", "(void *)10"),
        ("completion_signal.handle", "0"),
    ];
    let barrier = [
        ("header", &*header("BARRIER_AND", "SYSTEM", "SYSTEM")),
        ("dep_signal[0].handle", "11"),
        ("completion_signal.handle", "12"),
    ];
    let vendor = [("header", &*header("VENDOR_SPECIFIC", "NONE", "NONE"))];
    assert_hold(&[
        read_as(
            packet::dispatch(&launch),
            "hsa_kernel_dispatch_packet_t",
            &dispatch,
        ),
        read_as(
            packet::barrier(11, packet::Fences::SYSTEM, 12),
            "hsa_barrier_and_packet_t",
            &barrier,
        ),
        read_as(
            packet::indirect_buffer(0x1000, 8),
            "hsa_barrier_and_packet_t",
            &vendor,
        ),
    ]);
}

#[test]
#[ignore = "needs the HSA and Linux headers, which scripts/test fetches"]
fn a_misplaced_field_is_noticed() {
    let swapped = [("completion_signal.handle", "11")];
    let output = run(&[read_as(
        packet::barrier(11, packet::Fences::NONE, 12),
        "hsa_barrier_and_packet_t",
        &swapped,
    )]);
    assert!(String::from_utf8_lossy(&output.stderr).contains("Assertion"));
}
