//! `image_` instructions, which address texels through a descriptor.
//!
//! A load and a sample both become a list of taps for each lane. The wave then fetches every
//! lane's first tap, every lane's second, and so on, as ordinary loads.

mod address;
mod resource;
mod sampler;

use std::sync::OnceLock;

use self::address::Address;
use self::resource::Resource;
use self::sampler::{Sampler, Tap};
use super::atomic::Atomic;
use super::format::{Components, Format, staged_texel};
use super::request::{Addresses, Request, with_staging};
use super::slot;
use super::transfer::Transfer;
use crate::arch::Family;
use crate::cu::Cu;
use crate::exit::{Exit, Step};
use crate::image_access::{Action, Dimension, ImageAccess, Sampling};
use crate::instruction::{Extra, Instruction, Operation, unimplemented};
use crate::lanes;
use crate::operand::{Counter, Form, Kind, Operand};

/// Each lane's four results, before `dmask` picks from them.
type Results = [[f64; 4]; 64];

/// Stands for the instruction `name` until the decoder has seen how many registers it loads.
pub fn placeholder(name: &str) -> Option<Operation> {
    Action::named(name).map(|_| Operation::nothing())
}

/// The operation of an instruction with these fields.
pub fn operation(access: &ImageAccess, family: Family) -> &'static Operation {
    static OPERATIONS: [[OnceLock<Operation>; 5]; 3] =
        [const { [const { OnceLock::new() }; _] }; _];
    let (row, form, counter) = match access.action {
        Action::Atomic(_) => (0, Form::Atomic, Counter::Vector),
        // These have a counter of their own, which is not checked.
        Action::Sample(_) if family == Family::Gfx12 => (1, Form::Plain, Counter::None),
        _ => (2, Form::Plain, Counter::Vector),
    };
    let words = access.result_words();
    OPERATIONS[row][words].get_or_init(|| {
        let result = match words {
            0 => Kind::None,
            _ => Kind::Words(words as u8),
        };
        Operation::new(result, &[], run).form(form).counted(counter)
    })
}

fn run(cu: &mut Cu, instruction: &Instruction) -> Step {
    let Extra::Image(access) = &instruction.extra else {
        return Ok(());
    };
    let words = descriptor::<8>(cu, instruction.sources[slot::BASE].operand);
    let image = Resource::read(&words, cu.wave.family, cu.dispatch.is_graphics)
        .map_err(|lacking| unimplemented(instruction, &lacking))?;
    let Some(image) = image else {
        // A null descriptor reads as zeros, and drops what is written.
        clear_result(cu, instruction, cu.wave.exec());
        return Ok(());
    };
    let job = Job {
        instruction,
        access,
        image: &image,
    };
    match access.action {
        Action::Load { has_level } => job.load(cu, has_level),
        Action::Store { has_level } => job.store(cu, has_level),
        Action::Atomic(name) => job.atomic(cu, name),
        Action::Sample(sampling) => job.sample(cu, sampling),
        Action::Measure => {
            job.measure(cu);
            Ok(())
        }
    }
}

fn descriptor<const WORDS: usize>(cu: &Cu, first: Operand) -> [u32; WORDS] {
    let registers = &cu.wave.sgprs;
    std::array::from_fn(|index| {
        registers
            .get(first.register() + index)
            .copied()
            .unwrap_or(0)
    })
}

fn clear_result(cu: &mut Cu, instruction: &Instruction, mask: u64) {
    if let Operand::Vector(first) = instruction.result {
        let words = instruction.operation.result.words(false);
        for register in &mut cu.wave.vgprs[first.into()..][..words] {
            lanes::active(mask).for_each(|lane| register[lane] = 0);
        }
    }
}

/// The addresses of those lanes of `mask` that have one, and which lanes those are.
fn collect(mask: u64, address_of: impl Fn(usize) -> Option<u64>) -> (Addresses, u64) {
    let (mut addresses, mut present) = ([0; 64], 0);
    for lane in lanes::active(mask) {
        if let Some(address) = address_of(lane) {
            addresses[lane] = address;
            present |= 1 << lane;
        }
    }
    (addresses, present)
}

/// One instruction on one image.
struct Job<'a> {
    instruction: &'a Instruction,
    access: &'a ImageAccess,
    image: &'a Resource,
}

impl Job<'_> {
    fn components(&self) -> Components {
        Components {
            count: self.access.components(),
            bits: if self.access.d16 { 16 } else { 32 },
            first_bit: 0,
        }
    }

    /// The components that `dmask` names. With none, hardware takes the first.
    fn enabled(&self) -> impl Iterator<Item = usize> {
        lanes::active(self.access.dmask.max(1).into())
    }

    /// Each lane's texel, for those that name one inside the image.
    fn texels(&self, cu: &Cu, has_level: bool) -> (Addresses, u64) {
        let address = Address::new(cu.wave, self.access, self.image);
        collect(cu.wave.exec(), |lane| address.texel(lane, has_level))
    }

    /// Loads a texel for each lane of `present`, and gives the other lanes `outside`.
    fn fetch(
        &self,
        cu: &mut Cu,
        (addresses, present): &(Addresses, u64),
        outside: [f64; 4],
    ) -> Result<Results, Exit> {
        let (format, selectors) = (self.image.format, self.image.selectors);
        let constant = |component: usize| match selectors >> (3 * component) & 7 {
            4.. => outside[component],
            selector => f64::from(selector == 1),
        };
        let mut results = [std::array::from_fn(constant); 64];
        with_staging(cu, |cu, staging| {
            let request = Request {
                result: Some(staging),
                ..Request::new(Transfer::Load(format.layout()), self.instruction)
            };
            request.global(cu, addresses, *present, 4)?;
            for lane in lanes::active(*present) {
                let texel = staged_texel(cu, staging, lane);
                results[lane] =
                    std::array::from_fn(|component| format.select(texel, selectors, component));
            }
            Ok(())
        })?;
        Ok(results)
    }

    /// Puts the components that `picked` names in the result's registers.
    fn deliver(&self, cu: &mut Cu, results: &Results, picked: &[usize], format: Format) {
        let components = self.components();
        for lane in lanes::active(cu.wave.exec()) {
            for (index, &component) in picked.iter().enumerate() {
                let bits = components.pack(results[lane][component], format);
                components.write(cu, self.instruction, lane, index, bits);
            }
        }
    }

    fn deliver_enabled(&self, cu: &mut Cu, results: &Results, format: Format) {
        self.deliver(cu, results, &self.enabled().collect::<Vec<_>>(), format);
    }

    fn load(&self, cu: &mut Cu, has_level: bool) -> Step {
        let texels = self.texels(cu, has_level);
        let results = self.fetch(cu, &texels, [0.0; 4])?;
        self.deliver_enabled(cu, &results, self.image.format);
        Ok(())
    }

    fn store(&self, cu: &mut Cu, has_level: bool) -> Step {
        let (addresses, present) = self.texels(cu, has_level);
        let (format, components) = (self.image.format, self.components());
        with_staging(cu, |cu, staging| {
            for lane in lanes::active(present) {
                let read = |index| components.read(cu, self.instruction, lane, index, format);
                // What `dmask` leaves out is written too: as zero, or from gfx12 on as the first.
                let mut values = [if cu.wave.family == Family::Gfx12 {
                    read(0)
                } else {
                    0.0
                }; 4];
                for (index, component) in self.enabled().enumerate() {
                    values[component] = read(index);
                }
                // Each channel takes the first component that would be loaded from it.
                let texel = format.texel(|channel| {
                    let selects = |component: &usize| {
                        self.image.selectors as usize >> (3 * component) & 7 == 4 + channel
                    };
                    (0..4)
                        .find(selects)
                        .map_or(0.0, |component| values[component])
                });
                for (index, word) in cu.wave.vgprs[staging..].iter_mut().enumerate() {
                    word[lane] = (texel >> (32 * index)) as u32;
                }
            }
            let request = Request {
                data: staging,
                ..Request::new(Transfer::Store(format.layout()), self.instruction)
            };
            request.global(cu, &addresses, present, 4)
        })
    }

    fn atomic(&self, cu: &mut Cu, name: &str) -> Step {
        let words = self.access.result_words();
        let suffix = if words == 2 { "_x2" } else { "" };
        let atomic = Atomic::global(&format!("{name}{suffix}"))
            .filter(|atomic| 4 * atomic.words == self.image.format.bytes())
            .ok_or_else(|| unimplemented(self.instruction, " on texels of another size"))?;
        let (addresses, present) = self.texels(cu, false);
        let request = Request::new(Transfer::Atomic(atomic), self.instruction);
        let request = Request {
            second_data: request.data + words,
            ..request
        };
        request.global(cu, &addresses, present, 4)?;
        clear_result(cu, self.instruction, cu.wave.exec() & !present);
        Ok(())
    }

    fn sample(&self, cu: &mut Cu, sampling: Sampling) -> Step {
        if self.image.dimension == Dimension::Cube {
            return Err(unimplemented(self.instruction, " on a cube map"));
        }
        let words = descriptor::<4>(cu, self.instruction.sources[slot::SAMPLER].operand);
        let mut sampler = Sampler::read(&words, cu.wave.family)
            .map_err(|lacking| unimplemented(self.instruction, lacking))?;
        sampler.unnormalized |= self.access.unnormalized;

        let (mask, address) = (
            cu.wave.exec(),
            Address::new(cu.wave, self.access, self.image),
        );
        let mut taps = Vec::with_capacity(256);
        let mut ranges = [const { 0..0 }; 64];
        for lane in lanes::active(mask) {
            let (point, first) = (
                address.point(lane, sampling, sampler.unnormalized),
                taps.len(),
            );
            if sampling.gathers {
                sampler.gather(self.image, &point, &mut taps);
            } else {
                sampler.filter(self.image, &point, &mut taps);
            }
            ranges[lane] = first..taps.len();
        }

        let gathered = self.enabled().next().unwrap_or(0);
        // Adding to a negative zero keeps the sign of a texel that is zero.
        let mut results = [[-0.0; 4]; 64];
        for round in 0..ranges.iter().map(ExactSizeIterator::len).max().unwrap_or(0) {
            let tap = |lane: usize| taps[ranges[lane].clone()].get(round).copied();
            let texels = collect(mask, |lane| tap(lane)?.address);
            let values = self.fetch(cu, &texels, sampler.border)?;
            for lane in lanes::active(mask) {
                match tap(lane) {
                    Some(_) if sampling.gathers => results[lane][round] = values[lane][gathered],
                    Some(Tap { weight, .. }) => {
                        for (sum, value) in results[lane].iter_mut().zip(values[lane]) {
                            *sum += weight * value;
                        }
                    }
                    None => {}
                }
            }
        }
        if sampling.gathers {
            self.deliver(cu, &results, &[0, 1, 2, 3], self.image.format);
        } else {
            self.deliver_enabled(cu, &results, self.image.format);
        }
        Ok(())
    }

    /// Gives a level's width, height, and depth or slices, and the number of levels.
    fn measure(&self, cu: &mut Cu) {
        let address = Address::new(cu.wave, self.access, self.image);
        let levels = &self.image.levels;
        let mut results = [[0.0; 4]; 64];
        for lane in lanes::active(cu.wave.exec()) {
            let level = levels.get(address.integer(lane, 0) as usize);
            let [width, height, depth] = level.map_or([0; 3], |level| level.size);
            let sizes = match self.image.dimension {
                Dimension::LineArray => [width, depth, 1, levels.len() as u32],
                _ => [width, height, depth, levels.len() as u32],
            };
            results[lane] = sizes.map(f64::from);
        }
        self.deliver_enabled(cu, &results, Format::WORDS);
    }
}
