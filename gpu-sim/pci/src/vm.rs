//! A process's virtual memory on one GPU, in which the engines run its work.

use std::sync::Arc;
use std::sync::mpsc::Sender;

use gpu_sim_engines::{AddressSpace, Context, Engines};

use crate::interrupts::{Owner, Vector};
use crate::memory::PhysicalMemory;
use crate::model::Model;
use crate::page_tables::ProcessTables;

/// The driver's page tables for one process, and the engines' context with the TLB in front of
/// them.
#[derive(Clone)]
pub struct Vm {
    pub pasid: u16,
    pub tables: Arc<ProcessTables>,
    pub context: Arc<Context>,
}

/// What all the VMs of one GPU have in common.
#[derive(Clone)]
pub struct VmFactory {
    pub model: &'static Model,
    pub facts: &'static gpu_sim_machine::Gpu,
    pub engines: &'static Engines,
    pub memory: Arc<PhysicalMemory>,
    /// Where their interrupts wait until the GPU puts them in its ring.
    pub raised: Sender<Vector>,
}

impl VmFactory {
    /// A VM with nothing in it, until its tables have a root.
    pub fn create(&self, owner: Owner) -> Vm {
        let model = self.model;
        let raised = self.raised.clone();
        let mut context = self
            .engines
            .new_context(self.facts, None, move |interrupt| {
                // The receiver lasts as long as the GPU does.
                let _ = raised.send(Vector::of_user_work(model, owner, interrupt));
            });
        let tables = Arc::new(ProcessTables::new(self.memory.clone(), model.page_tables));
        context.space = AddressSpace::in_front_of(tables.clone());
        Vm {
            pasid: owner.pasid,
            tables,
            context: Arc::new(context),
        }
    }
}
