//! The hardware scheduler: it maps the user queues that the driver's runlist names.
//!
//! At every change the driver preempts all queues and sends a new list, so a queue that is missing
//! from it may be evicted or gone. Hardware saves a preempted queue's state in its MQD and its
//! waves in the process's memory. Here both stay with the engines, and only a mark goes into the
//! MQD, which the driver clears for a new queue. The old state is dropped when its doorbell or its
//! MQD is used again.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use gpu_sim_engines::{
    AqlQueue, Context, Control, QueueBuffer, QueueHandle, QueueMemory, SdmaQueue,
};

use crate::hub::{Hub, Space};
use crate::interrupts::Owner;
use crate::page_tables::Entry;
use crate::registers::{compute_ring_size, ring_size};
use crate::stop::Stop;
use crate::vm::{Vm, VmFactory};

/// The size of BAR 2.
pub const DOORBELL_BYTES: u64 = 2 << 20;
/// A doorbell has 64 bits, and its offset counts words.
const WORDS_PER_DOORBELL: u32 = 2;
/// `KFD_MAX_NUM_OF_QUEUES_PER_PROCESS`.
const DOORBELLS_PER_PROCESS: u32 = 1024;
const CP_HQD_AQL_CONTROL_CONTROL0: u32 = 1;
/// What the saved read pointer of a queue that has been mapped holds.
const HAS_RUN: u32 = 1;

/// A process in a runlist.
pub struct MapProcess {
    pub pasid: u16,
    pub root: Entry,
    /// The address of the data of the kernel's trap handler, or 0.
    pub trap_memory: u64,
    pub queues: Vec<MapQueue>,
}

/// A queue in a runlist.
pub struct MapQueue {
    pub engine: QueueEngine,
    pub has_gws: bool,
    /// In words from the start of BAR 2.
    pub doorbell: u32,
    pub mqd: u64,
    pub write_pointer: u64,
}

/// The kinds of user queue.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum QueueEngine {
    Compute,
    Sdma,
}

/// Which queues to preempt.
#[derive(Clone, Copy)]
pub enum Selection {
    Doorbell(u32),
    Pasid(u16),
    All,
}

struct UserQueue {
    /// It lasts as long as any queue of its process, since the PASID may be used again.
    vm: Vm,
    mqd: u64,
    control: Arc<Control>,
    _running: QueueHandle,
}

/// The user queues of one GPU.
pub struct Scheduler {
    factory: VmFactory,
    /// By doorbell.
    queues: BTreeMap<u32, UserQueue>,
    doorbells: &'static [AtomicU64],
}

impl Scheduler {
    /// One with no queues.
    pub fn new(factory: VmFactory) -> Self {
        let doorbells = (0..DOORBELL_BYTES / 8)
            .map(|_| AtomicU64::new(0))
            .collect::<Vec<_>>()
            .leak();
        Self {
            factory,
            queues: BTreeMap::new(),
            doorbells,
        }
    }

    fn doorbell(&self, offset: u32) -> Option<&'static AtomicU64> {
        self.doorbells.get((offset / WORDS_PER_DOORBELL) as usize)
    }

    /// A queue that is preempted sees the value when it is mapped again.
    pub fn ring_doorbell(&self, offset: u32, value: u64) {
        self.doorbell(offset)
            .inspect(|doorbell| doorbell.store(value, Ordering::Release));
    }

    /// Whether any queue may run.
    pub fn has_mapped_queues(&self) -> bool {
        self.queues
            .values()
            .any(|queue| queue.control.active.load(Ordering::Relaxed))
    }

    /// Stops some queues and their waves, until a runlist names them again.
    pub fn preempt(&self, selection: Selection) {
        for (&doorbell, queue) in &self.queues {
            let is_selected = match selection {
                Selection::Doorbell(wanted) => doorbell == wanted,
                Selection::Pasid(wanted) => queue.vm.pasid == wanted,
                Selection::All => true,
            };
            if is_selected {
                queue.control.active.store(false, Ordering::Release);
            }
        }
    }

    /// Forgets the translations of one process.
    pub fn invalidate_tlb(&self, pasid: u16) {
        for queue in self.queues.values().filter(|queue| queue.vm.pasid == pasid) {
            queue.vm.context.space.invalidate();
        }
    }

    /// Ends all work, as a reset does.
    pub fn destroy_queues(&mut self) {
        self.queues.clear();
    }

    /// Starts or resumes the queues of one process.
    pub fn map_process(&mut self, hub: Hub, request: &MapProcess) -> Result<(), Stop> {
        for queue in &request.queues {
            self.forget_predecessors(hub, queue)?;
        }
        let known = request
            .queues
            .iter()
            .find_map(|queue| self.queues.get(&queue.doorbell));
        let vm = known.map_or_else(|| self.new_vm(request.pasid), |queue| queue.vm.clone());

        for queue in &request.queues {
            let resumed = self.queues.get(&queue.doorbell);
            load_vmid(resumed.map_or(&vm, |resumed| &resumed.vm), request);
            if resumed.is_none() {
                let started = self.start_queue(hub, &vm, queue)?;
                self.queues.insert(queue.doorbell, started);
            }
            let control = &self.queues[&queue.doorbell].control;
            if queue.has_gws {
                control.grant_gws();
            }
            control.active.store(true, Ordering::Release);
        }
        Ok(())
    }

    /// If the queue is new, drops those that had its doorbell or its MQD before, and marks the MQD.
    fn forget_predecessors(&mut self, hub: Hub, queue: &MapQueue) -> Result<(), Stop> {
        let mark = match queue.engine {
            QueueEngine::Compute => self.factory.model.compute_mqd.cp_hqd_pq_rptr,
            QueueEngine::Sdma => self.factory.model.sdma_mqd.sdmax_rlcx_rb_rptr,
        };
        if hub.mqd_word(queue.mqd, mark)? != HAS_RUN {
            self.queues
                .retain(|&doorbell, old| doorbell != queue.doorbell && old.mqd != queue.mqd);
            hub.store(Space::Kernel, queue.mqd.wrapping_add(4 * mark), HAS_RUN)?;
        }
        Ok(())
    }

    fn new_vm(&self, pasid: u16) -> Vm {
        let vmids = &self.factory.model.compute_vmids;
        // KFD goes by the PASID, and wants only that the VMID be one of its own.
        let vmid = vmids.start + u32::from(pasid) % vmids.len() as u32;
        self.factory.create(Owner {
            pasid,
            vmid: vmid as u8,
        })
    }

    fn start_queue(&self, hub: Hub, vm: &Vm, queue: &MapQueue) -> Result<UserQueue, Stop> {
        let memory = self.queue_memory(hub, &vm.context, queue)?;
        let doorbell = memory.doorbell;
        // A queue that is born while its process is evicted may have been rung already.
        let written = memory.written().unwrap_or(0);
        let index = queue.doorbell / WORDS_PER_DOORBELL;
        let control = Control::new(vm.context.clone(), index, index % DOORBELLS_PER_PROCESS);
        let engines = self.factory.engines;
        let (running, rung) = match queue.engine {
            QueueEngine::Compute => (
                engines.add(control.clone(), AqlQueue::new(control.clone(), memory)),
                written.wrapping_sub(1),
            ),
            QueueEngine::Sdma => (
                engines.add(control.clone(), SdmaQueue::new(control.clone(), memory)),
                written,
            ),
        };
        doorbell.store(rung, Ordering::Release);
        Ok(UserQueue {
            vm: vm.clone(),
            mqd: queue.mqd,
            control,
            _running: running,
        })
    }

    fn queue_memory(
        &self,
        hub: Hub,
        context: &Arc<Context>,
        queue: &MapQueue,
    ) -> Result<QueueMemory, Stop> {
        let word = |index| hub.mqd_word(queue.mqd, index);
        let pair = |low| hub.mqd_pair(queue.mqd, low);
        let (ring, ring_size, read_pointer) = match queue.engine {
            QueueEngine::Compute => {
                let layout = &self.factory.model.compute_mqd;
                if word(layout.cp_hqd_aql_control)? & CP_HQD_AQL_CONTROL_CONTROL0 == 0 {
                    return Err(Stop::Unsupported("PM4 user queues".into()));
                }
                let size = compute_ring_size(word(layout.cp_hqd_pq_control)?);
                (
                    pair(layout.cp_hqd_pq_base_lo)?,
                    size,
                    pair(layout.cp_hqd_pq_rptr_report_addr_lo)?,
                )
            }
            QueueEngine::Sdma => {
                let layout = &self.factory.model.sdma_mqd;
                let size = ring_size(word(layout.sdmax_rlcx_rb_cntl)?);
                let low = u64::from(word(layout.sdmax_rlcx_rb_rptr_addr_lo)?);
                let high = u64::from(word(layout.sdmax_rlcx_rb_rptr_addr_hi)?);
                (pair(layout.sdmax_rlcx_rb_base_lo)?, size, high << 32 | low)
            }
        };
        let buffer = |address: u64| QueueBuffer::translated(context.clone(), address & !7);
        let doorbell = self.doorbell(queue.doorbell);
        Ok(QueueMemory {
            ring: buffer(ring << 8),
            ring_size,
            read_pointer: buffer(read_pointer),
            write_pointer: buffer(queue.write_pointer),
            doorbell: doorbell
                .ok_or_else(|| Stop::Unsupported(format!("doorbell {:#x}", queue.doorbell)))?,
        })
    }
}

/// Does what firmware does when it gives a process a VMID, which includes emptying that VMID's TLB.
fn load_vmid(vm: &Vm, request: &MapProcess) {
    vm.tables.set_root(request.root);
    vm.context.space.invalidate();
    if request.trap_memory != 0 {
        vm.context.set_trap_memory(request.trap_memory);
    }
}
