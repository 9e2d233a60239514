//! `printf` in code that was built with `-mprintf-kind=buffered`. The kernel appends records to a
//! buffer, and the host prints them once the kernel is done.
//!
//! The layout is that of LLVM's `AMDGPUEmitPrintf.cpp`. The buffer starts with two 32-bit words:
//! the bytes used and the bytes that there are. A record starts with a control word. Its format
//! follows, as text or as a hash, and then its arguments.

use std::sync::Arc;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;

use device_rocm::Vm;

use super::printf::Output;
use crate::code::Formats;
use crate::error::Result;
use crate::launch::Kernel;
use crate::memory::GpuVisibleMemory;

// The words at the buffer's start.
const BYTES_USED: usize = 0;
const CAPACITY: usize = 1;
const HEADER_WORDS: usize = 2;

// The fields of a record's control word.
const TO_STDERR: u32 = 1;
const FORMAT_IS_HASHED: u32 = 2;
const SIZE_SHIFT: u32 = 2;

/// Where one launch prints.
pub struct PrintBuffer {
    memory: GpuVisibleMemory,
    formats: Arc<Formats>,
}

impl PrintBuffer {
    /// The memory that one takes, as in AMD's runtime. `printf` returns -1 once a launch has filled
    /// it.
    pub const SIZE: u64 = 4 << 20;

    /// An empty buffer for a kernel that wants one, on the kernel's GPU.
    pub fn new(vm: &'static Vm, kernel: &Kernel) -> Result<Self> {
        let buffer = Self {
            memory: GpuVisibleMemory::new(&[vm], Self::SIZE)?,
            formats: kernel.formats.clone(),
        };
        buffer.words()[CAPACITY].store(Self::SIZE as u32, Relaxed);
        Ok(buffer)
    }

    /// What to give [`Channel::print_into`](crate::Channel::print_into).
    pub fn address(&self) -> u64 {
        self.memory.address()
    }

    /// Prints what the launch has written. The caller has seen a signal after it, which orders the
    /// loads.
    pub fn print(&self) {
        let words = self.words();
        let used_words = words[BYTES_USED].load(Relaxed).div_ceil(4) as usize;
        let used = words[HEADER_WORDS..].iter().take(used_words);
        let bytes: Vec<u8> = used
            .flat_map(|word| word.load(Relaxed).to_le_bytes())
            .collect();
        let mut records = &bytes[..];
        while let Some(output) = take_record(&mut records, &self.formats) {
            output.write();
        }
    }

    fn words(&self) -> &[AtomicU32] {
        self.memory.slice(0, Self::SIZE as usize / 4)
    }
}

/// Consumes one record. Returns `None` at the end, or if the record is damaged.
fn take_record(records: &mut &[u8], formats: &Formats) -> Option<Output> {
    let control = u32::from_le_bytes(*records.first_chunk()?);
    let record = records.split_off(..(control >> SIZE_SHIFT) as usize)?;
    let body = record.get(size_of::<u32>()..)?;
    // The record is rewritten as the message that a hostcall would have sent.
    let mut message = u64::from(control & TO_STDERR).to_le_bytes().to_vec();
    if control & FORMAT_IS_HASHED == 0 {
        message.extend(body);
    } else {
        let (hash, arguments) = body.split_first_chunk()?;
        message.extend(formats.get(u64::from_le_bytes(*hash))?);
        message.resize((message.len() + 1).next_multiple_of(8), 0);
        message.extend(arguments);
    }
    Some(Output::of_message(&message))
}
