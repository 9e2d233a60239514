//! Moves a request's data between vector registers and host memory.

use super::request::Request;
use super::transfer::{Layout, Transfer};
use crate::host;
use crate::lanes::{self, Lanes};
use crate::operand::Field;

impl Request<'_> {
    /// Whether each register is one run of memory, for lanes at these addresses.
    #[inline(always)]
    pub(super) fn is_rows(&self, addresses: &[u64], word_stride: usize) -> bool {
        let [first, .., last] = *addresses else {
            return false;
        };
        let bytes = self.transfer.bytes();
        let differences = addresses
            .iter()
            .zip(0..)
            .map(|(at, lane)| at ^ first.wrapping_add(4 * lane));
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
    pub(super) unsafe fn move_rows(
        &self,
        vgprs: &mut [Lanes],
        first: *mut u8,
        count: usize,
        word_stride: usize,
    ) {
        let loads = matches!(self.transfer, Transfer::Load(_));
        let registers = &mut vgprs[self.result.unwrap_or(self.data)..][..self.transfer.words()];
        for (word, register) in registers.iter_mut().enumerate() {
            let (lanes, row) = (
                register[..count].as_mut_ptr().cast(),
                first.wrapping_add(word * word_stride),
            );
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
    pub(super) unsafe fn move_lanes(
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
                Transfer::Load(Layout {
                    bytes: bytes @ ..4,
                    signed,
                    half,
                }) => {
                    let mut loaded = Lanes::ZERO;
                    match bytes {
                        1 => lanes::for_each(mask, |lane| {
                            loaded[lane] = host::read::<u8>(pointer(lane)).into()
                        }),
                        _ => lanes::for_each(mask, |lane| {
                            loaded[lane] = host::read::<u16>(pointer(lane)).into()
                        }),
                    }
                    let (field, register) = (
                        Field {
                            shift: 0,
                            bits: 8 * bytes as u8,
                        },
                        &mut vgprs[result],
                    );
                    loaded.update(mask, |_, value| field.extract(value, signed));
                    if let Some(shift) = half {
                        let kept = if self.instruction.keeps_other_half {
                            !(0xffff << shift)
                        } else {
                            0
                        };
                        loaded.update(mask, |lane, value| {
                            register[lane] & kept | (value & 0xffff) << shift
                        });
                    }
                    register.merge(&loaded, mask);
                }
                Transfer::Store(Layout {
                    bytes: bytes @ ..4,
                    half,
                    ..
                }) => {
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
                        for (register, word) in
                            registers.iter_mut().zip(host::read_quad(pointer(lane)))
                        {
                            register[lane] = word;
                        }
                    });
                }
                Transfer::Store(_) if words == 4 && word_stride == 4 => {
                    let registers = &vgprs[self.data..][..4];
                    lanes::for_each(mask, |lane| {
                        host::write_quad(
                            pointer(lane),
                            [0, 1, 2, 3].map(|word| registers[word][lane]),
                        )
                    });
                }
                Transfer::Load(_) => {
                    for (index, registers) in vgprs[result..][..words].chunks_mut(step).enumerate()
                    {
                        let skip = index * step * word_stride;
                        let at = move |lane| pointer(lane).add(skip);
                        match registers {
                            [low, high] => lanes::for_each(mask, |lane| {
                                let value: u64 = host::read(at(lane));
                                (low[lane], high[lane]) = (value as u32, (value >> 32) as u32);
                            }),
                            _ => lanes::for_each(mask, |lane| {
                                registers[0][lane] = host::read(at(lane))
                            }),
                        }
                    }
                }
                Transfer::Store(_) => {
                    for (index, registers) in vgprs[self.data..][..words].chunks(step).enumerate() {
                        let skip = index * step * word_stride;
                        let at = move |lane| pointer(lane).add(skip);
                        match registers {
                            [_, _] => lanes::for_each(mask, |lane| {
                                host::write(at(lane), value(registers, lane))
                            }),
                            _ => lanes::for_each(mask, |lane| {
                                host::write(at(lane), registers[0][lane])
                            }),
                        }
                    }
                }
                Transfer::Atomic(atomic) => {
                    for lane in lanes::active(mask) {
                        let read = |first: usize| value(&vgprs[first..][..words], lane);
                        let second = if atomic.has_second_data {
                            read(self.second_data)
                        } else {
                            0
                        };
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
    pub(super) unsafe fn bytewise(
        &self,
        vgprs: &mut [Lanes],
        lane: usize,
        pointers: &[Option<*mut u8>; 16],
    ) {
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
    registers
        .iter()
        .rev()
        .fold(0, |value, register| value << 32 | u64::from(register[lane]))
}
