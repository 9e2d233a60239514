//! Just enough of a GPU to run a dispatch: GPU addresses are host addresses.

use std::io::Write;
use std::process::{Command, Stdio};
use std::sync::Arc;

use gpu_sim_isa::{
    Access, Arch, Bus, CacheOp, Clock, CodeCache, Dispatch, Fault, Gws, Outcome, Span, Workgroup,
};
use object::{Object, ObjectSection};

pub const DOORBELL_ID: u32 = 0x123;

/// Feeds `input` to `llvm-mc`, and returns what it writes and its complaints.
pub fn llvm_mc(arch: Arch, wave32: bool, options: &[&str], input: &str) -> (Vec<u8>, String) {
    let mut child = Command::new("llvm-mc-19")
        .args([
            "-triple=amdgcn-amd-amdhsa",
            &format!("-mcpu={}", arch.name()),
        ])
        .arg(if wave32 {
            "-mattr=+wavefrontsize32"
        } else {
            "-mattr=+wavefrontsize64"
        })
        .args(options)
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .expect("llvm-mc-19 should be installed");
    child
        .stdin
        .take()
        .unwrap()
        .write_all(input.as_bytes())
        .unwrap();
    let output = child.wait_with_output().unwrap();
    (
        output.stdout,
        String::from_utf8_lossy(&output.stderr).into(),
    )
}

/// Machine code, or the assembler's complaint.
pub fn assemble(arch: Arch, wave32: bool, source: &str) -> Result<Vec<u32>, String> {
    let (elf, errors) = llvm_mc(arch, wave32, &["-filetype=obj"], source);
    if !errors.is_empty() {
        return Err(errors);
    }
    let file = object::File::parse(&*elf).unwrap();
    let text = file.section_by_name(".text").unwrap().data().unwrap();
    Ok(text
        .as_chunks()
        .0
        .iter()
        .map(|word| u32::from_le_bytes(*word))
        .collect())
}

/// Memory, and a record of what waves asked of the bus.
#[derive(Default)]
pub struct Machine {
    buffers: Vec<Vec<u32>>,
    /// Cuts spans at multiples of this, if it is set.
    pub page_size: Option<u64>,
    pub gws: Option<Gws>,
    pub accesses: Vec<Access>,
    pub cache_operations: Vec<CacheOp>,
    pub interrupts: Vec<(u32, bool)>,
}

impl Machine {
    /// Maps a copy of `words`, and returns its address.
    pub fn map(&mut self, words: &[u32]) -> u64 {
        self.buffers.push(words.to_vec());
        self.buffers.last().unwrap().as_ptr() as u64
    }

    /// The buffer that `map` put at `address`.
    pub fn buffer(&mut self, address: u64) -> &mut [u32] {
        self.buffers
            .iter_mut()
            .find(|buffer| buffer.as_ptr() as u64 == address)
            .unwrap()
    }

    /// Runs the workgroups side by side, until all finish or one does not. Gives up with `Yielded`.
    pub fn run(&mut self, code: &CodeCache, dispatch: &Dispatch) -> Outcome {
        let dispatch = Arc::new(dispatch.clone());
        let [columns, rows, layers] = dispatch.group_counts();
        let group = |index: u32| {
            let id = [
                index % columns,
                index / columns % rows,
                index / columns / rows,
            ];
            Workgroup::new(dispatch.clone(), id, index * dispatch.waves_per_group())
        };
        let mut groups: Vec<_> = (0..columns * rows * layers).map(group).collect();
        let mut last = Outcome::Finished;
        for _ in 0..100 {
            for mut group in std::mem::take(&mut groups) {
                match group.run(code, self, 100_000) {
                    Outcome::Finished => {}
                    yielded @ Outcome::Yielded { .. } => {
                        last = yielded;
                        groups.push(group);
                    }
                    other => return other,
                }
            }
        }
        if groups.is_empty() {
            Outcome::Finished
        } else {
            last
        }
    }
}

// SAFETY: every span lies in a buffer that lives, unmoved, as long as the machine.
unsafe impl Bus for Machine {
    fn translate(&mut self, address: u64, access: Access) -> Result<Span, Fault> {
        self.accesses.push(access);
        let mut ranges = self
            .buffers
            .iter_mut()
            .map(|buffer| buffer.as_mut_ptr_range());
        let range = ranges
            .find(|range| range.contains(&(address as *mut u32)))
            .ok_or(Fault)?;
        let (mut start, mut end) = (range.start as u64, range.end as u64);
        if let Some(size) = self.page_size {
            (start, end) = (
                start.max(address / size * size),
                end.min(address / size * size + size),
            );
        }
        Ok(Span {
            start,
            len: end - start,
            host: start as *mut u8,
        })
    }

    fn cache_control(&mut self, operation: CacheOp) {
        self.cache_operations.push(operation);
    }

    fn clock(&mut self, clock: Clock) -> u64 {
        if clock == Clock::Shader {
            0x1_0000_1111
        } else {
            0x2_0000_2222
        }
    }

    fn interrupt(&mut self, m0: u32, in_trap_handler: bool) {
        self.interrupts.push((m0, in_trap_handler));
    }

    fn doorbell_id(&mut self) -> u32 {
        DOORBELL_ID
    }

    fn gws(&mut self) -> Option<&Gws> {
        self.gws.as_ref()
    }
}

/// A seeded stream of bits (SplitMix64).
pub struct Random(pub u64);

impl Random {
    pub fn bits(&mut self) -> u64 {
        self.0 = self.0.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let mixed = (self.0 ^ self.0 >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let mixed = (mixed ^ mixed >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
        mixed ^ mixed >> 31
    }

    pub fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.bits() as usize % choices.len()]
    }
}
