//! Moves data between a wave's vector registers and memory.

use std::sync::atomic::{Ordering, fence};

use super::atomic::Atomic;
use super::{host, slot};
use crate::cu::{Cu, Exit, Step};
use crate::instruction::{Field, Instruction, Operand};
use crate::lanes::{self, Lanes, vectorized};
use crate::operation::{Form, Kind, Operation};
use crate::trap::Cause;
use crate::{Access, AccessKind, Span, Unit};

/// One address per lane.
pub type Addresses = [u64; 64];

/// What an instruction does at each lane's address.
#[derive(Clone, Copy)]
pub enum Transfer {
    Load(Layout),
    Store(Layout),
    Atomic(Atomic),
}

/// How a lane's bytes lie in its registers.
#[derive(Clone, Copy)]
pub struct Layout {
    pub bytes: usize,
    pub signed: bool,
    /// The position of the 16 bits that it uses, if it uses only half of the register.
    pub half: Option<u32>,
}

impl Layout {
    /// By the end of an instruction's name, such as `dwordx2`, `b64`, `sbyte_d16_hi` or `d16_hi_i8`.
    pub fn named(name: &str) -> Option<Self> {
        let parts: Vec<_> = name.split('_').collect();
        let (size, half) = match parts[..] {
            [size] => (size, None),
            [size, "d16", "hi"] | ["d16", "hi", size] => (size, Some(16)),
            [size, "d16"] | ["d16", size] => (size, Some(0)),
            _ => return None,
        };
        let bytes = match size {
            "byte" | "ubyte" | "sbyte" | "b8" | "u8" | "i8" => 1,
            "short" | "ushort" | "sshort" | "b16" | "u16" | "i16" => 2,
            "dword" | "b32" => 4,
            "dwordx2" | "b64" => 8,
            "dwordx3" | "b96" => 12,
            "dwordx4" | "b128" => 16,
            _ => return None,
        };
        Some(Self { bytes, signed: matches!(size, "sbyte" | "sshort" | "i8" | "i16"), half })
    }
}

impl Transfer {
    /// By the name of a buffer or flat instruction, without its prefix.
    pub fn named(name: &str) -> Option<Self> {
        match name.split_once('_')? {
            ("load", layout) => Layout::named(layout).map(Self::Load),
            ("store", layout) => Layout::named(layout).map(Self::Store),
            ("atomic", name) => Atomic::global(name).map(Self::Atomic),
            _ => None,
        }
    }

    pub fn bytes(self) -> usize {
        match self {
            Self::Load(layout) | Self::Store(layout) => layout.bytes,
            Self::Atomic(atomic) => 4 * atomic.words,
        }
    }

    pub fn words(self) -> usize {
        self.bytes().div_ceil(4)
    }

    /// A buffer or flat operation that has `effect`. `address` and `base` are its other sources.
    pub fn operation(self, [address, base]: [Kind; 2], effect: fn(&mut Cu, &Request) -> Step) -> Operation {
        let value = Kind::Words(self.words() as u8);
        let (result, data, form) = match self {
            Self::Load(_) => (value, Kind::None, Form::Plain),
            Self::Store(_) => (Kind::None, value, Form::Plain),
            Self::Atomic(atomic) if atomic.has_second_data => {
                (value, Kind::Words(2 * atomic.words as u8), Form::Atomic)
            }
            Self::Atomic(_) => (value, value, Form::Atomic),
        };
        let operation = Operation::new(result, &[address, data, base], move |cu, instruction| {
            let data = instruction.sources[slot::DATA].operand.register();
            let request = Request { second_data: data + self.words(), ..Request::new(self, instruction) };
            if instruction.into_lds { load_into_lds(cu, request, effect) } else { effect(cu, &request) }
        });
        operation.form(form)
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
fn load_into_lds(cu: &mut Cu, request: Request, load: fn(&mut Cu, &Request) -> Step) -> Step {
    with_staging(cu, |cu, staging| {
        load(cu, &Request { result: Some(staging), ..request })?;
        let base = (cu.wave.m0() & 0xffff).wrapping_add_signed(request.instruction.immediate);
        let transfer = Transfer::Store(Layout { bytes: 4, signed: false, half: None });
        let offsets = Lanes(Lanes::IDS.map(|lane| base.wrapping_add(4 * lane)));
        Request { transfer, data: staging, ..request }.lds(cu, &offsets, cu.wave.exec())
    })
}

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
        Access { kind, unit: Unit::Vector, glc: policy.glc, slc: policy.slc, dlc: policy.dlc }
    }

    /// Does the lanes of `mask` in global memory, where a lane's words are `word_stride` apart.
    pub fn global(&self, cu: &mut Cu, addresses: &Addresses, mut mask: u64, word_stride: usize) -> Step {
        let access = self.access();
        if access.glc && access.kind == AccessKind::Read {
            // Sequentially consistent code waits for its stores before such a load, and the host
            // would let the load overtake them.
            fence(Ordering::SeqCst);
        }
        self.check_alignment(|lane| addresses[lane], mask)?;
        while let Some(lane) = lanes::active(mask).next() {
            let span = cu.memory.span(addresses[lane], access, self.instruction.address)?;
            let done = self.within(span, &mut cu.wave.vgprs, addresses, mask, word_stride);
            if done >> lane & 1 == 0 {
                let offset = |byte: u64| byte / 4 * word_stride as u64 + byte % 4;
                self.global_bytewise(cu, lane, |byte| Some(addresses[lane].wrapping_add(offset(byte))))?;
            }
            mask &= !(done | 1 << lane);
        }
        Ok(())
    }

    /// Does one lane whose bytes are scattered, or partly out of range, in global memory.
    pub fn global_bytewise(&self, cu: &mut Cu, lane: usize, address_of: impl Fn(u64) -> Option<u64>) -> Step {
        let mut pointers = [None; 16];
        for (byte, pointer) in (0..).zip(&mut pointers[..self.transfer.bytes()]) {
            let locate = |address| cu.memory.pointer(address, self.access(), self.instruction.address);
            *pointer = address_of(byte).map(locate).transpose()?;
        }
        // SAFETY: the bus vouches for each pointer.
        unsafe { self.bytewise(&mut cu.wave.vgprs, lane, &pointers) };
        Ok(())
    }

    /// Does the lanes of `mask` in LDS. Past the allocation, loads give 0 and stores are dropped.
    pub fn lds(&self, cu: &mut Cu, offsets: &Lanes, mask: u64) -> Step {
        vectorized(
            #[inline(always)]
            || {
                self.check_alignment(|lane| offsets[lane].into(), mask)?;
                let span =
                    Span { start: 0, len: size_of_val(cu.lds) as u64, host: cu.lds.as_mut_ptr().cast() };
                let fits = |offset: u32| span.holds(offset.into(), self.transfer.bytes() as u64);
                let highest = offsets[..64 - mask.leading_zeros() as usize]
                    .iter()
                    .fold(0, |highest, &offset| offset.max(highest));
                let inside =
                    if fits(highest) { mask } else { lanes::select(mask, |lane| fits(offsets[lane])) };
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
                let reach = ((self.transfer.words() - 1) * word_stride + self.transfer.bytes().min(4)) as u64;
                let used = &addresses[..lanes::leading(mask).unwrap_or(0)];
                if self.is_rows(used, word_stride) && span.holds(used[0], reach + 4 * (used.len() as u64 - 1))
                {
                    // SAFETY: the span holds every row, and its owner vouches for the span.
                    unsafe { self.move_rows(vgprs, span.pointer(used[0]), used.len(), word_stride) };
                    return mask;
                }
                let inside = if !used.is_empty() && span.holds_all(used, reach) {
                    mask
                } else {
                    lanes::select(mask, |lane| span.holds(addresses[lane], reach))
                };
                // SAFETY: the span holds these lanes, its owner vouches for it, and atomics are aligned.
                unsafe {
                    self.move_lanes(vgprs, move |lane| span.pointer(addresses[lane]), inside, word_stride)
                };
                inside
            },
        )
    }

    /// Whether each register is one run of memory, for lanes at these addresses.
    #[inline(always)]
    fn is_rows(&self, addresses: &[u64], word_stride: usize) -> bool {
        let [first, .., last] = *addresses else { return false };
        let bytes = self.transfer.bytes();
        let differences = addresses.iter().zip(0..).map(|(at, lane)| at ^ first.wrapping_add(4 * lane));
        last.wrapping_sub(first) == 4 * (addresses.len() as u64 - 1)
            && (bytes == 4 || bytes > 4 && word_stride >= 4 * addresses.len())
            && !matches!(self.transfer, Transfer::Atomic(_))
            && differences.fold(0, |any, difference| any | difference) == 0
    }

    /// Loads or stores whole registers, for the first `count` lanes, whose words are consecutive.
    ///
    /// # Safety
    ///
    /// Each row must allow the access.
    #[inline(always)]
    unsafe fn move_rows(&self, vgprs: &mut [Lanes], first: *mut u8, count: usize, word_stride: usize) {
        let loads = matches!(self.transfer, Transfer::Load(_));
        let registers = &mut vgprs[self.result.unwrap_or(self.data)..][..self.transfer.words()];
        for (word, register) in registers.iter_mut().enumerate() {
            let (lanes, row) =
                (register[..count].as_mut_ptr().cast(), first.wrapping_add(word * word_stride));
            let (from, to) = if loads { (row, lanes) } else { (lanes, row) };
            // SAFETY: the caller's promise.
            unsafe { host::copy_words(from, to, count) }
        }
    }

    /// # Safety
    ///
    /// For each lane of `mask`, the words from `pointer(lane)` on must allow the access, and be
    /// aligned if it is atomic.
    #[inline(always)]
    unsafe fn move_lanes(
        &self,
        vgprs: &mut [Lanes],
        pointer: impl Fn(usize) -> *mut u8 + Copy,
        mask: u64,
        word_stride: usize,
    ) {
        let (result, words) = (self.result.unwrap_or(0), self.transfer.words());
        // Adjacent words move together, since values of 64 and 128 bits must not tear.
        let step = if word_stride == 4 { 2 } else { 1 };
        // SAFETY: the caller's promise covers every access below.
        unsafe {
            match self.transfer {
                Transfer::Load(Layout { bytes: bytes @ ..4, signed, half }) => {
                    let mut loaded = Lanes::ZERO;
                    match bytes {
                        1 => lanes::for_each(mask, |lane| {
                            loaded[lane] = host::read::<u8>(pointer(lane)).into()
                        }),
                        _ => lanes::for_each(mask, |lane| {
                            loaded[lane] = host::read::<u16>(pointer(lane)).into()
                        }),
                    }
                    let (field, register) = (Field { shift: 0, bits: 8 * bytes as u8 }, &mut vgprs[result]);
                    loaded.update(mask, |_, value| field.extract(value, signed));
                    if let Some(shift) = half {
                        let kept = if self.instruction.keeps_other_half { !(0xffff << shift) } else { 0 };
                        loaded.update(mask, |lane, value| register[lane] & kept | (value & 0xffff) << shift);
                    }
                    register.merge(&loaded, mask);
                }
                Transfer::Store(Layout { bytes: bytes @ ..4, half, .. }) => {
                    let (register, shift) = (&vgprs[self.data], half.unwrap_or(0));
                    match bytes {
                        1 => lanes::for_each(mask, |lane| {
                            host::write(pointer(lane), (register[lane] >> shift) as u8)
                        }),
                        _ => lanes::for_each(mask, |lane| {
                            host::write(pointer(lane), (register[lane] >> shift) as u16)
                        }),
                    }
                }
                Transfer::Load(_) if words == 4 && word_stride == 4 => {
                    let registers = &mut vgprs[result..][..4];
                    lanes::for_each(mask, |lane| {
                        for (register, word) in registers.iter_mut().zip(host::read_quad(pointer(lane))) {
                            register[lane] = word;
                        }
                    });
                }
                Transfer::Store(_) if words == 4 && word_stride == 4 => {
                    let registers = &vgprs[self.data..][..4];
                    lanes::for_each(mask, |lane| {
                        host::write_quad(pointer(lane), [0, 1, 2, 3].map(|word| registers[word][lane]))
                    });
                }
                Transfer::Load(_) => {
                    for (index, registers) in vgprs[result..][..words].chunks_mut(step).enumerate() {
                        let skip = index * step * word_stride;
                        let at = move |lane| pointer(lane).add(skip);
                        match registers {
                            [low, high] => lanes::for_each(mask, |lane| {
                                let value: u64 = host::read(at(lane));
                                (low[lane], high[lane]) = (value as u32, (value >> 32) as u32);
                            }),
                            _ => lanes::for_each(mask, |lane| registers[0][lane] = host::read(at(lane))),
                        }
                    }
                }
                Transfer::Store(_) => {
                    for (index, registers) in vgprs[self.data..][..words].chunks(step).enumerate() {
                        let skip = index * step * word_stride;
                        let at = move |lane| pointer(lane).add(skip);
                        match registers {
                            [_, _] => {
                                lanes::for_each(mask, |lane| host::write(at(lane), value(registers, lane)))
                            }
                            _ => lanes::for_each(mask, |lane| host::write(at(lane), registers[0][lane])),
                        }
                    }
                }
                Transfer::Atomic(atomic) => {
                    for lane in lanes::active(mask) {
                        let read = |first: usize| value(&vgprs[first..][..words], lane);
                        let second = if atomic.has_second_data { read(self.second_data) } else { 0 };
                        let old = atomic.apply(pointer(lane), read(self.data), second);
                        for word in 0..if self.result.is_some() { words } else { 0 } {
                            vgprs[result + word][lane] = (old >> (32 * word)) as u32;
                        }
                    }
                }
            }
        }
    }

    /// Does one lane through a buffer. A byte with no pointer reads as 0 and is not written.
    ///
    /// # Safety
    ///
    /// Each pointer must allow the access.
    #[cold]
    unsafe fn bytewise(&self, vgprs: &mut [Lanes], lane: usize, pointers: &[Option<*mut u8>; 16]) {
        let mut buffer = [0_u64; 2];
        let copy = buffer.as_mut_ptr().cast::<u8>();
        let bytes = || {
            pointers
                .iter()
                .take(self.transfer.bytes())
                .enumerate()
                .filter_map(|(byte, at)| Some((byte, (*at)?)))
        };
        // SAFETY: the caller's promise, and the buffer is aligned and holds the largest transfer.
        unsafe {
            if !matches!(self.transfer, Transfer::Store(_)) {
                bytes().for_each(|(byte, at)| *copy.add(byte) = host::read(at));
            }
            self.move_lanes(vgprs, |_| copy, 1 << lane, 4);
            if !matches!(self.transfer, Transfer::Load(_)) {
                bytes().for_each(|(byte, at)| host::write(at, *copy.add(byte)));
            }
        }
    }
}

/// One lane of one or two registers.
#[inline(always)]
fn value(registers: &[Lanes], lane: usize) -> u64 {
    registers.iter().rev().fold(0, |value, register| value << 32 | u64::from(register[lane]))
}

/// The address that `address_of` gives each lane of `mask`, and perhaps others.
#[inline(always)]
pub fn addresses(mask: u64, address_of: impl Fn(usize) -> u64) -> Addresses {
    let mut addresses = [0; 64];
    for (half, addresses) in
        addresses.as_chunks_mut::<32>().0.iter_mut().enumerate().take(lanes::extent(mask) / 32)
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
