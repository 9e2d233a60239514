//! The indirect buffers that a graphics driver has submitted with `AMDGPU_CS`.
//!
//! The kernel gives the process a VMID, and calls its buffers from a graphics or a compute ring.
//! They run on the engines' `Ring`, as they do under the model of the kernel, while the caller's
//! ring waits.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::Sender;

use gpu_sim_engines::{Control, Job, QueueHandle, Ring};

use crate::interrupts::Owner;
use crate::page_tables::Entry;
use crate::vm::{Vm, VmFactory};

/// An indirect buffer in a process's address space.
pub struct UserBuffer {
    pub owner: Owner,
    pub root: Entry,
    pub address: u64,
    pub words: u32,
}

/// Tells when a buffer has ended, whether it ran to its end or not.
#[derive(Clone, Default)]
pub struct Completion(Arc<AtomicBool>);

impl Completion {
    pub fn is_done(&self) -> bool {
        self.0.load(Ordering::Acquire)
    }
}

struct Call {
    buffer: Option<(u64, u32)>,
    completion: Completion,
}

impl Job for Call {
    /// The kernel's scheduler has waited for its dependencies.
    fn is_ready(&mut self) -> bool {
        true
    }

    fn next_buffer(&mut self) -> Option<(u64, u32)> {
        self.buffer.take()
    }
}

impl Drop for Call {
    fn drop(&mut self) {
        self.completion.0.store(true, Ordering::Release);
    }
}

/// Runs the buffers of one VMID for one of the driver's rings, and keeps the registers that they
/// set.
struct Interpreter {
    calls: Sender<Box<dyn Job>>,
    _running: QueueHandle,
}

struct Vmid {
    vm: Vm,
    /// By the `ring_id` of the driver's ring.
    interpreters: BTreeMap<u8, Interpreter>,
}

/// The VMIDs of one GPU that the kernel has given to graphics drivers.
pub struct Submissions {
    factory: VmFactory,
    vmids: BTreeMap<u8, Vmid>,
}

impl Submissions {
    /// With no VMID in use.
    pub fn new(factory: VmFactory) -> Self {
        Self {
            factory,
            vmids: BTreeMap::new(),
        }
    }

    /// Starts a buffer that the driver's ring `ring_id` has called.
    pub fn start(&mut self, ring_id: u8, buffer: &UserBuffer) -> Completion {
        let owner = buffer.owner;
        // A page fault stops the engines' context for good, whereas a real ring goes on with its
        // next buffer.
        self.vmids.retain(|&number, old| {
            number != owner.vmid || (old.vm.pasid == owner.pasid && !old.vm.context.is_stopped())
        });
        let vmid = self.vmids.entry(owner.vmid).or_insert_with(|| Vmid {
            vm: self.factory.create(owner),
            interpreters: BTreeMap::new(),
        });
        vmid.vm.tables.set_root(buffer.root);
        let interpreter = vmid.interpreters.entry(ring_id).or_insert_with(|| {
            let control = Control::new(vmid.vm.context.clone(), ring_id.into(), 0);
            let (ring, calls) = Ring::new(control.clone());
            Interpreter {
                calls,
                _running: self.factory.engines.add(control, ring),
            }
        });

        let completion = Completion::default();
        let call = Call {
            buffer: Some((buffer.address, buffer.words)),
            completion: completion.clone(),
        };
        // An interpreter that has reported a broken rule takes no more calls, which then end at
        // once.
        let _ = interpreter.calls.send(Box::new(call));
        completion
    }

    /// Forgets the translations of each VMID whose bit is set.
    pub fn invalidate_vmids(&self, mask: u16) {
        for (number, vmid) in &self.vmids {
            if mask >> number & 1 != 0 {
                vmid.vm.context.space.invalidate();
            }
        }
    }

    /// Forgets the translations of one process.
    pub fn invalidate_pasid(&self, pasid: u16) {
        for vmid in self.vmids.values().filter(|vmid| vmid.vm.pasid == pasid) {
            vmid.vm.context.space.invalidate();
        }
    }

    /// Ends all work, as a reset does.
    pub fn cancel_all(&mut self) {
        self.vmids.clear();
    }
}

#[cfg(test)]
mod tests {
    use std::sync::mpsc::{Receiver, channel};

    use gpu_sim_engines::pm4_packet::WRITE_DATA;
    use gpu_sim_machine::{Machine, Options};

    use super::*;
    use crate::interrupts::Vector;
    use crate::memory::{Domain, PAGE, PhysicalMemory, Vram};
    use crate::model::RX6800XT;

    /// An entry of a directory in VRAM, and one of a page that allows everything.
    const DIRECTORY_FLAGS: u64 = 0x1;
    const PAGE_FLAGS: u64 = 0x71;
    /// Where the last level of the page tables is, and the commands. The page at `PAGE` is their
    /// target.
    const TABLE: u64 = 3 * PAGE;
    const COMMANDS: u64 = 4 * PAGE;
    const VMID: u8 = 3;

    struct Bench {
        submissions: Submissions,
        interrupts: Receiver<Vector>,
    }

    impl Bench {
        /// A VM in which the buffer at address 0 writes 77 to the next page, which is not mapped
        /// yet.
        fn new() -> Self {
            let engines =
                crate::host::engines(Machine::load(RX6800XT.preset).unwrap(), Options::default());
            let memory = Arc::new(PhysicalMemory::new(vec![Arc::new(
                Vram::new(0, 16 * PAGE).unwrap(),
            )]));
            let (raised, interrupts) = channel();
            let facts = &engines.monitor.machine.gpus[0];
            let factory = VmFactory {
                model: &RX6800XT,
                facts,
                engines,
                memory,
                raised,
            };
            let bench = Self {
                submissions: Submissions::new(factory),
                interrupts,
            };
            for level in 0..3 {
                bench.store(level * PAGE, ((level + 1) * PAGE) | DIRECTORY_FLAGS);
            }
            bench.store(TABLE, COMMANDS | PAGE_FLAGS);
            const DST_SEL_MEMORY: u32 = 5 << 8;
            let header = 0xc003_0000 | u32::from(WRITE_DATA) << 8;
            bench.store(COMMANDS, [header, DST_SEL_MEMORY, PAGE as u32, 0, 77]);
            bench
        }

        fn store(&self, address: u64, value: impl bytemuck::Pod) {
            self.submissions
                .factory
                .memory
                .at(Domain::Vram, address)
                .unwrap()
                .store(value)
                .unwrap();
        }

        fn load(&self, address: u64) -> u32 {
            self.submissions
                .factory
                .memory
                .at(Domain::Vram, address)
                .unwrap()
                .load()
                .unwrap()
        }

        fn map_target(&self, physical: u64) {
            self.store(TABLE + 8, physical | PAGE_FLAGS);
        }

        fn run(&mut self) {
            let owner = Owner {
                pasid: 1,
                vmid: VMID,
            };
            let buffer = UserBuffer {
                owner,
                root: Entry(DIRECTORY_FLAGS),
                address: 0,
                words: 5,
            };
            let completion = self.submissions.start(0, &buffer);
            assert!(!completion.is_done());
            while self.submissions.factory.engines.run_turn() {}
            assert!(completion.is_done());
        }
    }

    #[test]
    fn a_vmid_keeps_its_translations_until_it_is_invalidated() {
        let mut bench = Bench::new();
        bench.map_target(8 * PAGE);
        bench.run();
        assert_eq!(bench.load(8 * PAGE), 77);

        bench.map_target(9 * PAGE);
        bench.submissions.invalidate_vmids(!(1 << VMID));
        bench.run();
        assert_eq!(bench.load(9 * PAGE), 0);
        bench.submissions.invalidate_vmids(1 << VMID);
        bench.run();
        assert_eq!(bench.load(9 * PAGE), 77);
    }

    #[test]
    fn a_page_fault_ends_one_buffer_and_the_next_one_runs() {
        let mut bench = Bench::new();
        bench.run();
        assert_eq!(bench.interrupts.try_iter().count(), 1);
        bench.map_target(8 * PAGE);
        bench.run();
        assert_eq!(bench.load(8 * PAGE), 77);
    }
}
