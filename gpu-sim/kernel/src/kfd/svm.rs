//! Shared virtual memory without retried faults: host pages that GPUs map at their own addresses.
//!
//! Pages never migrate, and are always coherent. A location is only remembered.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use gpu_sim_abi::kfd::{self as abi, svm_attribute as attribute, svm_flag, svm_op};
use gpu_sim_engines::{Caching, Context, Mapping, Place};
use gpu_sim_hub::Result;
use gpu_sim_machine::Gpu;
use nix::errno::Errno;

use super::Kfd;
use crate::{PAGE, user};

const UNDEFINED_LOCATION: u32 = u32::MAX;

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
                attributes
                    .iter_mut()
                    .try_for_each(|entry| get(&pieces, entry))?;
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
            region
                .access
                .extend((kind != attribute::NO_ACCESS).then_some((context, kind)));
        }
        _ => return Err(Errno::EINVAL),
    }
    Ok(())
}

/// Fills in what all of `pieces` agree on.
fn get(pieces: &[(u64, Region)], entry: &mut abi::SvmAttribute) -> Result<()> {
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
    let access = |region: &Region| region.access_of(gpu_id);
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
