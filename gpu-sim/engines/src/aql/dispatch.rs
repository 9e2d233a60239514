//! Kernel dispatch packets: their checks, their launch and their end.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use gpu_sim_abi::hsa::{DispatchPacket, header, scope};
use gpu_sim_abi::kfd::exception;
use gpu_sim_hub::Counter;
use gpu_sim_isa::{AqlLaunch, Dispatch, KernelDescriptor, Scratch};
use gpu_sim_machine::{Kernel, Rule};

use super::scratch::ScratchRing;
use super::{AqlQueue, BadPacket};
use crate::costs::Costs;
use crate::halt::{Halt, Origin};
use crate::inspector::{Inspector, KernelObject};
use crate::launch::{Fate, Launch};
use crate::memory::Use;
use crate::queue::Queue;
use crate::scheduler::Scheduler;
use crate::{Context, LDS_APERTURE, Place, SCRATCH_APERTURE};

const MAX_GROUP_SIZE: u64 = 1024;
const MAX_LDS: u32 = 64 << 10;

/// A dispatch that has left the ring.
pub(super) struct Running {
    origin: Origin,
    packet: DispatchPacket,
    start_time: u64,
    work: Work,
}

enum Work {
    Launched {
        launch: Arc<Launch>,
        uses_scratch: bool,
    },
    Skipped,
    Hung,
}

impl Running {
    fn uses_scratch(&self) -> bool {
        matches!(
            self.work,
            Work::Launched {
                uses_scratch: true,
                ..
            }
        )
    }
}

impl AqlQueue {
    /// Launches a dispatch, unless it has to wait for scratch memory.
    pub(super) fn dispatch(
        &mut self,
        scheduler: &Scheduler,
        packet: DispatchPacket,
    ) -> Result<bool, Halt> {
        let group_size = [
            packet.workgroup_size_x,
            packet.workgroup_size_y,
            packet.workgroup_size_z,
        ]
        .map(u32::from);
        let grid = [packet.grid_size_x, packet.grid_size_y, packet.grid_size_z];
        self.check_shape(&packet, group_size)?;
        let control = self.control.clone();
        let (context, origin) = (&*control.context, self.origin());
        let options = context.shared.monitor.options;
        if options.no_execute {
            let work = if Launch::fate(&control)? == Fate::Hang {
                Work::Hung
            } else {
                Work::Skipped
            };
            self.running.push_back(Running {
                origin,
                packet,
                start_time: Context::clock(context.gpu),
                work,
            });
            return Ok(true);
        }

        let kernel = KernelDescriptor::parse(
            packet.kernel_object,
            &context.space.read(packet.kernel_object)?,
        );
        self.check_kernel(&packet, &kernel)?;
        self.check_cached_arguments(&packet);
        let queue = self.descriptor_as_firmware_sees_it()?;
        let ring = ScratchRing::of(context.gpu, &queue);
        let uses_scratch = packet.private_segment_size != 0;
        let scratch = Scratch {
            base: queue.scratch_backing_memory_location,
            bytes_per_wave: ring.bytes_per_wave,
        };
        let (preload_offset, preload_words) = kernel.preloaded_arguments(context.code.arch());
        let mut preloaded = [0; 16];
        if preload_words != 0 {
            let words = bytemuck::cast_slice_mut(&mut preloaded[..preload_words]);
            context.space.read_bytes(
                packet.kernarg_address.wrapping_add(preload_offset),
                words,
                Use::Read,
            )?;
        }
        let mut dispatch = kernel.dispatch(
            context.code.arch(),
            &AqlLaunch {
                packet_address: self.packet_address(),
                dispatch_id: self.next,
                queue_address: self.descriptor_address(),
                kernarg_address: packet.kernarg_address,
                grid,
                group_size,
                group_segment_size: packet.group_segment_size,
                private_segment_size: packet.private_segment_size,
                scratch_descriptor: queue.scratch_resource_descriptor,
                scratch: if uses_scratch {
                    scratch
                } else {
                    Scratch::default()
                },
                preloaded,
            },
        );
        if !self.scratch_is_settled(&queue)? {
            return Ok(false);
        }
        if uses_scratch {
            let is_taken = self.running.iter().any(Running::uses_scratch);
            if is_taken || !self.claim_scratch(&queue, &packet, &dispatch)? {
                return Ok(false);
            }
        }
        (dispatch.shared_aperture, dispatch.private_aperture) = (LDS_APERTURE, SCRATCH_APERTURE);
        dispatch.trap_handler = context.trap_handler()?;
        dispatch.check_waits = options.reports(Rule::Shader);
        dispatch.xccs = context.gpu.chip.xccs;
        // It depends on the firmware, so one release stands for each kind.
        if context.gpu.chip.may_start_privileged
            && context.shared.monitor.machine.kernel >= Kernel::Linux6_12
        {
            dispatch.rsrc1 |= Dispatch::PRIVILEGED;
        }

        let costs = Costs::of(context);
        costs.add_if_on_host(
            Counter::HostArgumentBytes,
            packet.kernarg_address,
            kernel.kernarg_size.into(),
        );
        if uses_scratch {
            costs.add(
                Counter::ScratchWaves,
                ring.resident_waves(context.gpu).into(),
            );
        }

        let start_time = Context::clock(context.gpu);
        let work = if Launch::fate(&control)? == Fate::Hang {
            Work::Hung
        } else {
            self.acquire(packet.header);
            let mut suspects = Vec::new();
            if context.shared.coherence.is_on() {
                context.notice_hdp_flush();
                context.check_code(dispatch.entry, origin)?;
                let unwritten = |address| {
                    context
                        .space
                        .find(address)
                        .is_some_and(|mapping| !mapping.written.load(Ordering::SeqCst))
                };
                suspects = context
                    .shared
                    .coherence
                    .suspects(context.gpu.index, unwritten);
            }
            dispatch.checks = Inspector::checks_for(context, dispatch.entry);
            let object = KernelObject {
                descriptor: packet.kernel_object,
                static_lds: kernel.group_segment_size,
            };
            let scratch_waves = if uses_scratch { ring.waves } else { u32::MAX };
            Work::Launched {
                launch: scheduler.submit(Launch::new(
                    &control,
                    origin,
                    object,
                    dispatch,
                    scratch_waves,
                    suspects,
                )),
                uses_scratch,
            }
        };
        self.running.push_back(Running {
            origin,
            packet,
            start_time,
            work,
        });
        Ok(true)
    }

    /// Completes the oldest dispatch if it has finished.
    pub(super) fn retire(&mut self) -> Result<bool, Halt> {
        let finished = |running: &mut Running| match &running.work {
            Work::Launched { launch, .. } => launch.is_finished(),
            Work::Skipped => true,
            Work::Hung => false,
        };
        let Some(Running {
            origin,
            packet,
            start_time,
            work,
        }) = self.running.pop_front_if(finished)
        else {
            return Ok(false);
        };
        if let Work::Launched {
            launch,
            uses_scratch,
        } = work
        {
            launch.send_repeats();
            self.context()
                .shared
                .coherence
                .finished(origin.gpu, launch.take_samples());
            if uses_scratch {
                self.return_scratch()?;
            }
        }
        self.complete(
            origin,
            packet.header,
            packet.completion_signal,
            Some(start_time),
        )?;
        Ok(true)
    }

    fn check_shape(&self, packet: &DispatchPacket, group_size: [u32; 3]) -> Result<(), Halt> {
        let items: u64 = group_size.into_iter().map(u64::from).product();
        let (code, message) = if packet.setup & 3 == 0 {
            (
                BadPacket(2, exception::DISPATCH_DIM_INVALID),
                "the dispatch has 0 dimensions".into(),
            )
        } else if !(1..=MAX_GROUP_SIZE).contains(&items) {
            (
                BadPacket(64, exception::DISPATCH_WORK_GROUP_SIZE_INVALID),
                format!("the workgroup size is {group_size:?}"),
            )
        } else if packet.group_segment_size > MAX_LDS {
            let message = format!(
                "the dispatch asks for {} bytes of LDS",
                packet.group_segment_size
            );
            (
                BadPacket(4, exception::DISPATCH_GROUP_SEGMENT_SIZE_INVALID),
                message,
            )
        } else if packet.kernel_object == 0 || !packet.kernel_object.is_multiple_of(64) {
            (
                BadPacket(8, exception::DISPATCH_CODE_INVALID),
                format!("the kernel object is {:#x}", packet.kernel_object),
            )
        } else {
            return Ok(());
        };
        Err(self.reject(code, &message))
    }

    /// Linux 6.12 at first had gfx12 cache all host memory, whatever its flags.
    fn check_cached_arguments(&self, packet: &DispatchPacket) {
        let context = self.context();
        let monitor = context.shared.monitor;
        if !monitor.machine.is_early_6_12() || context.gpu.chip.generation() != 12 {
            return;
        }
        let address = packet.kernarg_address;
        let is_on_host = context
            .space
            .find(address)
            .is_some_and(|mapping| !matches!(mapping.place, Place::Vram(_)));
        if is_on_host && packet.header >> header::SCACQUIRE_FENCE_SCOPE & 3 != scope::SYSTEM {
            let origin = self.origin();
            let message = format_args!(
                "the arguments at {address:#x} may be cached, and {origin} has no system-scope acquire"
            );
            monitor.report(Rule::MissingAcquire, message);
        }
    }

    /// Finds what firmware would launch all the same, to the kernel's harm.
    fn check_kernel(&self, packet: &DispatchPacket, kernel: &KernelDescriptor) -> Result<(), Halt> {
        if !packet.kernarg_address.is_multiple_of(16) {
            let message = format_args!(
                "the arguments at {:#x} are not aligned to 16 bytes, in {}",
                packet.kernarg_address,
                self.origin()
            );
            self.context()
                .shared
                .monitor
                .report(Rule::ArgumentAlignment, message);
        }
        let (rule, problem) =
            if kernel.entry == packet.kernel_object || !kernel.entry.is_multiple_of(256) {
                (
                    Rule::Packet,
                    format!("has its entry at {:#x}", kernel.entry),
                )
            } else if packet.group_segment_size < kernel.group_segment_size {
                (
                    Rule::Packet,
                    format!(
                        "needs {} bytes of LDS and is given {}",
                        kernel.group_segment_size, packet.group_segment_size
                    ),
                )
            } else if packet.private_segment_size < kernel.private_segment_size {
                (
                    Rule::Scratch,
                    format!(
                        "needs {} private bytes and is given {}",
                        kernel.private_segment_size, packet.private_segment_size
                    ),
                )
            } else {
                return Ok(());
            };
        Err(Halt::Broken(
            rule,
            format!(
                "the kernel descriptor at {:#x} {problem}",
                packet.kernel_object
            ),
        ))
    }
}
