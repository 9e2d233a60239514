//! Shared virtual memory: host pages that GPUs map at their own addresses, when the client asks or,
//! with XNACK, at their first access.
//!
//! Pages never migrate, and are always coherent. A location is only remembered.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use gpu_sim_abi::kfd::{self as abi, svm_attribute as attribute, svm_flag, svm_op};
use gpu_sim_engines::{Caching, Context, Mapping, Place};
use gpu_sim_hub::Result;
use gpu_sim_machine::Gpu;
use nix::errno::Errno;

use super::Kfd;
use crate::{PAGE, user};

const UNDEFINED_LOCATION: u32 = u32::MAX;
/// `KFD_SUPPORT_XNACK_PER_PROCESS`. The other chips have `noretry` set by default.
const CHIPS_WITH_XNACK: [&str; 3] = ["gfx90a", "gfx942", "gfx950"];

/// Ranges that do not overlap, by their start.
#[derive(Default)]
pub(super) struct Ranges(BTreeMap<u64, Region>);

#[derive(Clone)]
struct Region {
    end: u64,
    flags: u32,
    preferred: u32,
    prefetched: u32,
    granularity: u32,
    /// The GPUs that map it, and the attribute that let each.
    access: Vec<(Arc<Context>, u32)>,
    /// The GPUs that the client has shut out. With XNACK, all others may fault it in.
    denied: Vec<u32>,
}

impl Region {
    fn new(end: u64) -> Self {
        let (flags, nowhere) = (
            svm_flag::HOST_ACCESS | svm_flag::COHERENT,
            UNDEFINED_LOCATION,
        );
        Self {
            end,
            flags,
            preferred: nowhere,
            prefetched: nowhere,
            granularity: 9,
            access: Vec::new(),
            denied: Vec::new(),
        }
    }

    fn access_of(&self, gpu_id: u32) -> u32 {
        self.access
            .iter()
            .find(|(context, _)| context.gpu.id() == gpu_id)
            .map_or(attribute::NO_ACCESS, |entry| entry.1)
    }

    fn mapping(&self, start: u64) -> Mapping {
        Mapping {
            start,
            len: self.end - start,
            host: start as usize,
            writable: self.flags & svm_flag::GPU_RO == 0,
            executable: self.flags & svm_flag::GPU_EXEC != 0,
            caching: Caching::Coherent,
            place: Place::User,
            may_migrate: true,
            written: false.into(),
            owner: None,
        }
    }
}

impl Ranges {
    /// The regions that make up `range`, with new ones for its gaps.
    fn pieces(&self, range: Range<u64>) -> Vec<(u64, Region)> {
        let (mut pieces, mut start) = (Vec::new(), range.start);
        while start < range.end {
            let holding = self
                .0
                .range(..=start)
                .next_back()
                .map(|entry| entry.1)
                .filter(|region| region.end > start);
            let gap = || {
                Region::new(
                    self.0
                        .range(start..)
                        .next()
                        .map_or(range.end, |entry| *entry.0),
                )
            };
            let region = holding.cloned().unwrap_or_else(gap);
            let end = region.end.min(range.end);
            pieces.push((std::mem::replace(&mut start, end), Region { end, ..region }));
        }
        pieces
    }

    pub fn covers(&self, gpu: &Gpu, range: Range<u64>) -> bool {
        self.pieces(range)
            .iter()
            .all(|(_, region)| region.access_of(gpu.id()) != attribute::NO_ACCESS)
    }

    /// Puts `pieces` in the place of whatever lies in `range`, here and in the page tables.
    fn replace(&mut self, range: Range<u64>, mut pieces: Vec<(u64, Region)>) {
        let overlapping = self
            .0
            .range(..range.end)
            .rev()
            .take_while(|(_, region)| region.end > range.start);
        let old: Vec<(u64, Region)> = overlapping
            .map(|(&start, region)| (start, region.clone()))
            .collect();
        for (start, region) in &old {
            self.0.remove(start);
            let rests = [
                (
                    *start,
                    Region {
                        end: range.start,
                        ..region.clone()
                    },
                ),
                (range.end, region.clone()),
            ];
            pieces.extend(rests.into_iter().filter(|(start, rest)| *start < rest.end));
        }
        let all = || {
            old.iter()
                .chain(&pieces)
                .flat_map(|(_, region)| &region.access)
        };
        let contexts: BTreeMap<usize, &Arc<Context>> = all()
            .map(|(context, _)| (context.gpu.index, context))
            .collect();
        for context in contexts.into_values() {
            let on_gpu = |piece: &&(u64, Region)| {
                piece.1.access_of(context.gpu.id()) != attribute::NO_ACCESS
            };
            let starts = old.iter().filter(on_gpu).map(|piece| piece.0);
            // SAFETY: the client has opened these pages to this GPU.
            unsafe {
                context.space.exchange(
                    starts,
                    pieces
                        .iter()
                        .filter(on_gpu)
                        .map(|(start, region)| region.mapping(*start)),
                )
            };
        }
        self.0.extend(pieces);
    }
}

impl Kfd {
    /// The client's pages in `range` are gone, and with them any SVM mapping of them.
    pub fn unmapping(&self, range: Range<u64>) {
        if self.client.link.machine.svm && !range.is_empty() {
            self.svm.lock().replace(range, Vec::new());
        }
    }

    pub(super) fn set_xnack_mode(&'static self, args: &mut abi::XnackMode) -> Result<()> {
        if !self.client.link.machine.svm {
            return Err(Errno::EPERM);
        }
        if args.xnack_enabled < 0 {
            args.xnack_enabled = self.xnack.load(Ordering::Relaxed).into();
            return Ok(());
        }
        let state = self.state.lock();
        if !state.queues.is_empty() {
            return Err(Errno::EBUSY);
        }
        if args.xnack_enabled > 0 {
            let contexts = state.devices.iter().map(|device| device.context.clone());
            let all: Arc<[_]> = contexts.collect();
            if !all
                .iter()
                .all(|context| CHIPS_WITH_XNACK.contains(&context.gpu.chip.target))
            {
                return Err(Errno::EPERM);
            }
            for (index, context) in all.iter().enumerate() {
                let all = all.clone();
                context
                    .space
                    .retry_faults(move |address| self.restore_page(&all, &all[index], address));
            }
        }
        self.xnack.store(args.xnack_enabled > 0, Ordering::Relaxed);
        Ok(())
    }

    /// `svm_range_restore_pages`. It runs on an engine's thread, for which a holder of `state` may be
    /// waiting.
    fn restore_page(&self, all: &[Arc<Context>], faulting: &Arc<Context>, address: u64) {
        let page = address / PAGE * PAGE;
        // A write to a read-only page faults when the engine makes it.
        let is_present = matches!(user::check_pages(page, PAGE), Ok(()) | Err(Errno::EPERM));
        if !is_present || !self.xnack.load(Ordering::Relaxed) {
            return;
        }
        let mut ranges = self.svm.lock();
        let mut pieces = ranges.pieces(page..page + PAGE);
        let (region, gpu_id) = (&mut pieces[0].1, faulting.gpu.id());
        // This finds a buffer that only another GPU maps, or the work of a fault just before this one.
        let is_taken = |context: &Arc<Context>| {
            context.space.find(page).is_some()
                && (Arc::ptr_eq(context, faulting)
                    || region.access_of(context.gpu.id()) == attribute::NO_ACCESS)
        };
        if !region.denied.contains(&gpu_id) && !all.iter().any(is_taken) {
            region.access.push((faulting.clone(), attribute::ACCESS));
            ranges.replace(page..page + PAGE, pieces);
        }
    }

    pub(super) fn svm(&self, args: &mut abi::Svm, argument: u64) -> Result<()> {
        if !self.client.link.machine.svm {
            return Err(Errno::EPERM);
        }
        if args.start_addr == 0
            || args.size == 0
            || !(args.start_addr | args.size).is_multiple_of(PAGE)
        {
            return Err(Errno::EINVAL);
        }
        match user::check_pages(args.start_addr, args.size) {
            // Unlike a userptr, a range takes read-only pages.
            Ok(()) | Err(Errno::EPERM) => {}
            Err(errno) => return Err(errno),
        }
        let (range, list) = (
            args.start_addr..args.start_addr + args.size,
            argument + size_of::<abi::Svm>() as u64,
        );
        let mut attributes: Vec<abi::SvmAttribute> = user::read_all(list, args.nattr)?;
        let (mut state, mut ranges) = (self.state.lock(), self.svm.lock());
        let mut pieces = ranges.pieces(range.clone());
        match args.op {
            svm_op::GET_ATTR => {
                attributes.iter_mut().try_for_each(|entry| {
                    get(&pieces, entry, self.xnack.load(Ordering::Relaxed))
                })?;
                user::write_all(list, &attributes)
            }
            svm_op::SET_ATTR => {
                for (start, region) in &mut pieces {
                    let is_taken = |device: &super::Device| {
                        region.access_of(device.context.gpu.id()) == attribute::NO_ACCESS
                            && !device
                                .context
                                .space
                                .overlapping(*start..region.end)
                                .is_empty()
                    };
                    if state.devices.iter().any(is_taken) {
                        return Err(Errno::EADDRINUSE);
                    }
                    attributes
                        .iter()
                        .try_for_each(|entry| set(region, entry, &mut state))?;
                }
                ranges.replace(range, pieces);
                Ok(())
            }
            _ => Err(Errno::EINVAL),
        }
    }
}

fn set(
    region: &mut Region,
    &abi::SvmAttribute { kind, value }: &abi::SvmAttribute,
    state: &mut super::State,
) -> Result<()> {
    match kind {
        attribute::PREFERRED_LOC => region.preferred = value,
        attribute::PREFETCH_LOC => region.prefetched = value,
        attribute::SET_FLAGS => region.flags |= value,
        attribute::CLR_FLAGS => region.flags &= !value,
        attribute::GRANULARITY => region.granularity = value.min(0x3f),
        attribute::ACCESS | attribute::ACCESS_IN_PLACE | attribute::NO_ACCESS => {
            let context = state.bound(value, Errno::EINVAL)?;
            region.access.retain(|entry| entry.0.gpu.id() != value);
            region.denied.retain(|&gpu_id| gpu_id != value);
            if kind == attribute::NO_ACCESS {
                region.denied.push(value);
            } else {
                region.access.push((context, kind));
            }
        }
        _ => return Err(Errno::EINVAL),
    }
    Ok(())
}

/// Fills in what all of `pieces` agree on.
fn get(pieces: &[(u64, Region)], entry: &mut abi::SvmAttribute, xnack: bool) -> Result<()> {
    let values = |value: &dyn Fn(&Region) -> u32| {
        pieces
            .iter()
            .map(|piece| value(&piece.1))
            .collect::<Vec<_>>()
            .into_iter()
    };
    let agreed = |value, otherwise| {
        values(value)
            .reduce(|a, b| if a == b { a } else { otherwise })
            .unwrap_or(otherwise)
    };
    let gpu_id = entry.value;
    let access = |region: &Region| match region.access_of(gpu_id) {
        attribute::NO_ACCESS if xnack && !region.denied.contains(&gpu_id) => attribute::ACCESS,
        given => given,
    };
    match entry.kind {
        attribute::PREFERRED_LOC => {
            entry.value = agreed(&|region| region.preferred, UNDEFINED_LOCATION)
        }
        attribute::PREFETCH_LOC => {
            entry.value = agreed(&|region| region.prefetched, UNDEFINED_LOCATION)
        }
        attribute::SET_FLAGS => {
            entry.value = values(&|region| region.flags).fold(!0, |all, flags| all & flags)
        }
        attribute::CLR_FLAGS => {
            entry.value = values(&|region| !region.flags).fold(!0, |all, flags| all & flags)
        }
        attribute::GRANULARITY => {
            entry.value = values(&|region| region.granularity).min().unwrap_or(0)
        }
        attribute::ACCESS => entry.kind = agreed(&access, attribute::NO_ACCESS),
        _ => return Err(Errno::EINVAL),
    }
    Ok(())
}
