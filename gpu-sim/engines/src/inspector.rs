//! Joins one launch to the checker: it answers the core's questions, and passes its mistakes on.

use std::sync::Arc;

use gpu_sim_check::{KernelCode, LaunchReports};
use gpu_sim_hub::Counter;
use gpu_sim_hub::finding::{Finding, SharedSize};
use gpu_sim_isa::{Access, Checks, Dispatch, Mistake, Position, Region, RegionState, Touch};

use crate::{Context, FaultKind, PageFault, Place};

/// What a dispatch packet says of its kernel, beyond the registers.
#[derive(Clone, Copy)]
pub(crate) struct KernelObject {
    /// The address of its descriptor.
    pub descriptor: u64,
    /// The LDS that it needs whatever the launch.
    pub static_lds: u32,
}

pub(crate) struct Inspector {
    context: Arc<Context>,
    reports: LaunchReports,
}

impl Inspector {
    /// How closely the run's options have the kernel at `entry` watched.
    pub fn checks_for(context: &Context, entry: u64) -> Checks {
        match context.shared.allocations {
            None => Checks::Off,
            Some(allocations) if allocations.is_programs_code(entry) => {
                context.shared.monitor.count(Counter::CheckedDispatches);
                Checks::All
            }
            Some(_) => Checks::Writes,
        }
    }

    pub fn new(context: &Arc<Context>, kernel: KernelObject, dispatch: &Dispatch) -> Self {
        let owner = context.clone();
        let locate = move |address| {
            let mapping = owner.space.find(address)?;
            Some((mapping.start, mapping.host))
        };
        let shared_size = SharedSize {
            fixed: kernel.static_lds,
            dynamic: dispatch.lds_bytes.saturating_sub(kernel.static_lds),
        };
        Self {
            context: context.clone(),
            reports: LaunchReports::new(KernelCode::new(kernel.descriptor, locate), shared_size),
        }
    }

    /// Passes on a mistake of `count` work-items.
    pub fn mistake(&self, mistake: &Mistake, count: u32) {
        let allocations = self.context.shared.allocations;
        self.send(self.reports.add(mistake, count, allocations));
    }

    /// Passes on the page fault of a work-item.
    pub fn fault(&self, by: Position, access: Access, fault: PageFault) {
        let touch = Touch {
            by,
            kind: access.kind,
            address: fault.address,
            bytes: 0,
        };
        let cause = match fault.kind {
            FaultKind::NotPresent => "is not mapped on this GPU",
            FaultKind::ReadOnly => "is read-only",
            FaultKind::NoExecute => "holds no code",
        };
        let allocations = self.context.shared.allocations;
        self.send(self.reports.fault(&touch, cause, allocations));
    }

    /// Passes on how often each mistake has been repeated.
    pub fn send_repeats(&self) {
        self.send(self.reports.take_repeats());
    }

    fn send(&self, findings: impl IntoIterator<Item = Finding>) {
        for finding in findings {
            self.context.shared.monitor.host.finding(finding);
        }
    }

    /// A clause that names the kernel, and the line of the instruction at `position`. It is empty if
    /// the code has no symbols.
    pub fn whereabouts(&self, position: Option<Position>) -> String {
        let code = &self.reports.code;
        let Some(name) = code.name() else {
            return String::new();
        };
        let frames = position.map_or_else(Vec::new, |at| code.frames(at.chain.addresses()));
        match frames.first().map(|frame| (&frame.file, frame.line)) {
            Some((Some(file), Some(line))) => format!(", in the kernel {name} at {file}:{line}"),
            _ => format!(", in the kernel {name}"),
        }
    }
}

/// What a checked kernel may do at `address`.
pub(crate) fn region(context: &Context, address: u64) -> Region {
    let Some(allocations) = context.shared.allocations else {
        return Region {
            addresses: 0..u64::MAX,
            state: RegionState::Usable,
        };
    };
    // With XNACK, a kernel may use any of the process's own pages.
    if let Some(pages) = context.space.retry(address)
        && pages.place == Place::User
    {
        return Region {
            addresses: pages.start..pages.end(),
            state: RegionState::Usable,
        };
    }
    let mapping = context.space.find(address);
    allocations.region(address, mapping.map(|mapping| mapping.start..mapping.end()))
}
