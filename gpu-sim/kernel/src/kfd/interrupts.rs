//! What KFD makes of a GPU's interrupts and of a reset.

use std::sync::atomic::Ordering;

use gpu_sim_abi::kfd::{self as abi, event};
use gpu_sim_engines::{FaultKind, Interrupt};
use gpu_sim_hub::Result;
use gpu_sim_machine::Gpu;

use super::Kfd;
use crate::{PAGE, user};

impl Kfd {
    pub(super) fn interrupt(&self, gpu: &Gpu, cause: Interrupt) {
        match cause {
            Interrupt::Signal(id) | Interrupt::SdmaTrap(id) | Interrupt::Message(id) => {
                self.events.interrupt(id)
            }
            Interrupt::Trap(data) => {
                let (doorbell, errors) = (data & 0x3ff, data >> 10 & 0x3f);
                if !self.tell_runtime(gpu, doorbell, errors.into()) {
                    self.events.interrupt(data);
                }
            }
            Interrupt::BadPacket(doorbell, code) if self.client.is_6_12() => {
                self.tell_runtime(gpu, doorbell, 1 << (code - 1));
            }
            Interrupt::BadPacket(..) => self
                .events
                .raise(event::HW_EXCEPTION, abi::HwException::default()),
            Interrupt::PageFault(fault) => {
                let data = abi::MemoryException {
                    not_present: (fault.kind == FaultKind::NotPresent).into(),
                    read_only: (fault.kind == FaultKind::ReadOnly).into(),
                    // Nothing in the kernel sets `no_execute` from gfx9 on.
                    va: fault.address & 0xffff_ffff_ffff & !(PAGE - 1),
                    gpu_id: gpu.id(),
                    ..Default::default()
                };
                self.events.raise(event::MEMORY, data);
            }
        }
    }

    pub(super) fn gpu_was_reset(&self, gpu: &Gpu) {
        self.events.raise(
            event::HW_EXCEPTION,
            abi::HwException {
                memory_lost: 1,
                gpu_id: gpu.id(),
                ..Default::default()
            },
        );
    }

    /// Adds bits to a queue's error word and sets its event, if the process has asked for that.
    fn tell_runtime(&self, gpu: &Gpu, doorbell: u32, errors: u64) -> bool {
        let save_areas = self.save_areas.lock();
        let wanted = errors != 0 && self.runtime_enabled.load(Ordering::Relaxed);
        let Some(&area) = save_areas.get(&(gpu.index, doorbell)).filter(|_| wanted) else {
            return false;
        };
        let deliver = || -> Result<()> {
            let header: abi::SaveAreaHeader = user::read(area)?;
            let word = user::read::<u64>(header.err_payload_addr);
            let written =
                word.and_then(|word| user::write_all(header.err_payload_addr, &[word | errors]));
            self.events.set(header.err_event_id).and(written)
        };
        // The kernel, too, ignores a header that leads nowhere.
        let _ = deliver();
        true
    }
}
