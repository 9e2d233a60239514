//! Takes a transfer to where its lanes point, one host span at a time.

use std::sync::atomic::{Ordering, fence};

use super::slot;
use super::transfer::{Layout, Transfer};
use crate::check::{self, LaneAccess};
use crate::cu::Cu;
use crate::exit::{Cause, Exit, Step};
use crate::instruction::{Instruction, Operation};
use crate::lanes::{self, Lanes, vectorized};
use crate::operand::{Form, Kind, Operand};
use crate::{Access, AccessKind, Span, Unit};

/// One address per lane.
pub type Addresses = [u64; 64];

/// A transfer, with the registers that it uses.
#[derive(Clone, Copy)]
pub struct Request<'a> {
    pub transfer: Transfer,
    pub instruction: &'a Instruction,
    pub data: usize,
    pub second_data: usize,
    pub result: Option<usize>,
}

impl<'a> Request<'a> {
    pub fn new(transfer: Transfer, instruction: &'a Instruction) -> Self {
        Self {
            transfer,
            instruction,
            data: instruction.sources[slot::DATA].operand.register(),
            second_data: instruction.sources[slot::SECOND_DATA].operand.register(),
            result: (instruction.result != Operand::None).then(|| instruction.result.register()),
        }
    }

    fn access(&self) -> Access {
        let kind = match self.transfer {
            Transfer::Load(_) => AccessKind::Read,
            Transfer::Store(_) => AccessKind::Write,
            Transfer::Atomic(_) => AccessKind::Atomic,
        };
        let policy = self.instruction.policy;
        Access {
            kind,
            unit: Unit::Vector,
            glc: policy.glc,
            slc: policy.slc,
            dlc: policy.dlc,
        }
    }

    /// What the checks need to know of it.
    fn lane_access(&self) -> LaneAccess<'a> {
        let (register, half) = match self.transfer {
            Transfer::Load(layout) => (self.result.unwrap_or(0), layout.half),
            Transfer::Store(layout) => (self.data, layout.half),
            Transfer::Atomic(_) => (self.data, None),
        };
        LaneAccess {
            instruction: self.instruction,
            kind: self.access().kind,
            bytes: self.transfer.bytes(),
            register: Operand::Vector(register as u16),
            first_byte: half.unwrap_or(0) as usize / 8,
        }
    }

    /// Does the lanes of `mask` in global memory, where a lane's words are `word_stride` apart.
    pub fn global(
        &self,
        cu: &mut Cu,
        addresses: &Addresses,
        mut mask: u64,
        word_stride: usize,
    ) -> Step {
        let access = self.access();
        if access.glc && access.kind == AccessKind::Read {
            // Sequentially consistent code waits for its stores before such a load, and the host
            // would let the load overtake them.
            fence(Ordering::SeqCst);
        }
        self.check_alignment(|lane| addresses[lane], mask)?;
        // Only scratch has its words apart, and that is in no allocation of the program's.
        if cu.is_checked() && word_stride == 4 && mask != 0 {
            check::global::access(cu, &self.lane_access(), addresses, mask);
        }
        while let Some(lane) = lanes::active(mask).next() {
            let span = cu
                .memory
                .span(addresses[lane], access, self.instruction.address)
                .inspect_err(|_| cu.wave.refused_lane = Some(lane as u8))?;
            let is_lost = matches!(self.transfer, Transfer::Atomic(atomic) if atomic.is_on_floats)
                && cu.memory.bus.loses_float_atomic(addresses[lane]);
            let done = if is_lost {
                self.lose(span, &mut cu.wave.vgprs, addresses, mask)
            } else {
                self.within(span, &mut cu.wave.vgprs, addresses, mask, word_stride)
            };
            if done >> lane & 1 == 0 {
                let offset = |byte: u64| byte / 4 * word_stride as u64 + byte % 4;
                self.global_bytewise(cu, lane, |byte| {
                    Some(addresses[lane].wrapping_add(offset(byte)))
                })?;
            }
            mask &= !(done | 1 << lane);
        }
        Ok(())
    }

    /// Does one lane whose bytes are scattered, or partly out of range, in global memory.
    pub fn global_bytewise(
        &self,
        cu: &mut Cu,
        lane: usize,
        address_of: impl Fn(u64) -> Option<u64>,
    ) -> Step {
        let mut pointers = [None; 16];
        for (byte, pointer) in (0..).zip(&mut pointers[..self.transfer.bytes()]) {
            let locate = |address| {
                cu.memory
                    .pointer(address, self.access(), self.instruction.address)
            };
            let address = address_of(byte);
            *pointer = address.map(locate).transpose()?;
            if let (Some(address), Transfer::Store(_)) = (address, self.transfer)
                && cu.is_checked()
            {
                check::global::note_written(cu, address..address.saturating_add(1));
            }
        }
        // SAFETY: the bus vouches for each pointer.
        unsafe { self.bytewise(&mut cu.wave.vgprs, lane, &pointers) };
        Ok(())
    }

    /// Does the lanes of `mask` in LDS. Past the allocation, loads give 0 and stores are dropped.
    pub fn lds(&self, cu: &mut Cu, offsets: &Lanes, mask: u64) -> Step {
        if cu.is_checked() {
            check::lds::access(cu, &self.lane_access(), offsets, mask);
        }
        vectorized(
            #[inline(always)]
            || {
                self.check_alignment(|lane| offsets[lane].into(), mask)?;
                let span = Span {
                    start: 0,
                    len: size_of_val(cu.lds) as u64,
                    host: cu.lds.as_mut_ptr().cast(),
                };
                let fits = |offset: u32| span.holds(offset.into(), self.transfer.bytes() as u64);
                let highest = offsets[..64 - mask.leading_zeros() as usize]
                    .iter()
                    .fold(0, |highest, &offset| offset.max(highest));
                let inside = if fits(highest) {
                    mask
                } else {
                    lanes::select(mask, |lane| fits(offsets[lane]))
                };
                // SAFETY: these lanes lie in this workgroup's LDS, and atomics are aligned.
                unsafe {
                    self.move_lanes(
                        &mut cu.wave.vgprs,
                        move |lane| span.pointer(offsets[lane].into()),
                        inside,
                        4,
                    )
                };
                for lane in lanes::active(mask & !inside) {
                    let pointers = std::array::from_fn(|byte| {
                        let address = u64::from(offsets[lane]) + byte as u64;
                        span.holds(address, 1).then(|| span.pointer(address))
                    });
                    // SAFETY: each pointer lies in this workgroup's LDS.
                    unsafe { self.bytewise(&mut cu.wave.vgprs, lane, &pointers) };
                }
                Ok(())
            },
        )
    }

    #[inline(always)]
    fn check_alignment(&self, address: impl Fn(usize) -> u64, mask: u64) -> Step {
        let misaligned = |lane: usize| address(lane) & (self.transfer.bytes() as u64 - 1) != 0;
        if matches!(self.transfer, Transfer::Atomic(_)) && lanes::active(mask).any(misaligned) {
            return Err(Exit::Trap(Cause::MemoryViolation));
        }
        Ok(())
    }

    /// Gives 0 to those lanes of `mask` that lie in `span`, and says which they were.
    #[cold]
    fn lose(&self, span: Span, vgprs: &mut [Lanes], addresses: &Addresses, mask: u64) -> u64 {
        let inside = lanes::select(mask, |lane| span.holds(addresses[lane], 1));
        if let Some(result) = self.result {
            for register in &mut vgprs[result..result + self.transfer.words()] {
                lanes::active(inside).for_each(|lane| register[lane] = 0);
            }
        }
        inside
    }

    /// Does those lanes of `mask` that lie wholly in `span`, and says which they were.
    fn within(
        &self,
        span: Span,
        vgprs: &mut [Lanes],
        addresses: &Addresses,
        mask: u64,
        word_stride: usize,
    ) -> u64 {
        vectorized(
            #[inline(always)]
            || {
                let reach = ((self.transfer.words() - 1) * word_stride
                    + self.transfer.bytes().min(4)) as u64;
                let used = &addresses[..lanes::leading(mask).unwrap_or(0)];
                if self.is_rows(used, word_stride)
                    && span.holds(used[0], reach + 4 * (used.len() as u64 - 1))
                {
                    // SAFETY: the span holds every row, and its owner vouches for the span.
                    unsafe {
                        self.move_rows(vgprs, span.pointer(used[0]), used.len(), word_stride)
                    };
                    return mask;
                }
                let inside = if !used.is_empty() && span.holds_all(used, reach) {
                    mask
                } else {
                    lanes::select(mask, |lane| span.holds(addresses[lane], reach))
                };
                // SAFETY: the span holds these lanes, its owner vouches for it, and atomics are
                // aligned.
                unsafe {
                    self.move_lanes(
                        vgprs,
                        move |lane| span.pointer(addresses[lane]),
                        inside,
                        word_stride,
                    )
                };
                inside
            },
        )
    }
}

/// Lends the wave four more registers while `body` runs, and tells it the first one's number.
pub fn with_staging(cu: &mut Cu, body: impl FnOnce(&mut Cu, usize) -> Step) -> Step {
    let first = cu.wave.vgprs.len();
    cu.wave.vgprs.extend([Lanes::ZERO; 4]);
    let step = body(cu, first);
    cu.wave.vgprs.truncate(first);
    step
}

#[cold]
pub fn load_into_lds(cu: &mut Cu, request: Request, load: fn(&mut Cu, &Request) -> Step) -> Step {
    with_staging(cu, |cu, staging| {
        load(
            cu,
            &Request {
                result: Some(staging),
                ..request
            },
        )?;
        let base = (cu.wave.m0() & 0xffff).wrapping_add_signed(request.instruction.immediate);
        let transfer = Transfer::Store(Layout {
            bytes: 4,
            signed: false,
            half: None,
        });
        let offsets = Lanes(Lanes::IDS.map(|lane| base.wrapping_add(4 * lane)));
        Request {
            transfer,
            data: staging,
            ..request
        }
        .lds(cu, &offsets, cu.wave.exec())
    })
}

/// The address that `address_of` gives each lane of `mask`, and perhaps others.
#[inline(always)]
pub fn addresses(mask: u64, address_of: impl Fn(usize) -> u64) -> Addresses {
    let mut addresses = [0; 64];
    for (half, addresses) in addresses
        .as_chunks_mut::<32>()
        .0
        .iter_mut()
        .enumerate()
        .take(lanes::extent(mask) / 32)
    {
        for (lane, address) in addresses.iter_mut().enumerate() {
            *address = address_of(32 * half + lane);
        }
    }
    addresses
}

/// Word `index` of the address registers, or zeros if the instruction has none.
#[inline(always)]
pub fn address_register<'a>(cu: &'a Cu, instruction: &Instruction, index: usize) -> &'a Lanes {
    match instruction.sources[slot::ADDRESS].operand {
        Operand::Vector(first) => &cu.wave.vgprs[usize::from(first) + index],
        _ => &Lanes::ZERO,
    }
}

/// A buffer or flat operation that has `effect`. `address` and `base` are its other sources.
pub fn transfer_operation(
    transfer: Transfer,
    [address, base]: [Kind; 2],
    effect: fn(&mut Cu, &Request) -> Step,
) -> Operation {
    let value = Kind::Words(transfer.words() as u8);
    let (result, data, form) = match transfer {
        Transfer::Load(_) => (value, Kind::None, Form::Plain),
        Transfer::Store(_) => (Kind::None, value, Form::Plain),
        Transfer::Atomic(atomic) if atomic.has_second_data => {
            (value, Kind::Words(2 * atomic.words as u8), Form::Atomic)
        }
        Transfer::Atomic(_) => (value, value, Form::Atomic),
    };
    let operation = Operation::new(result, &[address, data, base], move |cu, instruction| {
        let data = instruction.sources[slot::DATA].operand.register();
        let request = Request {
            second_data: data + transfer.words(),
            ..Request::new(transfer, instruction)
        };
        if instruction.into_lds {
            load_into_lds(cu, request, effect)
        } else {
            effect(cu, &request)
        }
    });
    operation.form(form)
}
