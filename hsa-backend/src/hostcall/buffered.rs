//! `printf` in code that was built with `-mprintf-kind=buffered`: the kernel appends records to a
//! buffer, and the host prints them once it is done.
//!
//! The buffer starts with the bytes used and the bytes that there are. A record starts with a word
//! that holds its size, and has its format in place or as a hash, and then its arguments.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;

use device_rocm::{Buffer, Caching, Vm};

use super::printf::Output;
use crate::code::Kernel;
use crate::{Result, shared};

/// As AMD's. `printf` returns -1 once a launch has filled it.
const BUFFER_SIZE: u64 = 4 << 20;
const HEADER_WORDS: usize = 2;
const TO_STDERR: u32 = 1;
const FORMAT_IS_HASHED: u32 = 2;

/// A code object's constant formats, by their hashes.
#[derive(Default)]
pub struct Formats(HashMap<u64, Vec<u8>>);

impl Formats {
    /// Takes entries of the metadata, as in `0:0:HASH,FORMAT`. Those of another form are OpenCL's.
    pub fn extend<'a>(&mut self, entries: impl IntoIterator<Item = &'a [u8]>) {
        let parse = |entry: &[u8]| {
            let mut parts = entry.strip_prefix(b"0:0:")?.splitn(2, |&byte| byte == b',');
            let hash = u64::from_str_radix(str::from_utf8(parts.next()?).ok()?, 16).ok()?;
            Some((hash, parts.next()?.to_vec()))
        };
        self.0.extend(entries.into_iter().filter_map(parse));
    }

    /// The outputs of records, up to the first that is damaged.
    fn decode(&self, mut records: &[u8]) -> Vec<Output> {
        let next = || {
            let control = u32::from_le_bytes(*records.first_chunk()?);
            let body = records.split_off(..control as usize >> 2)?.get(4..)?;
            let mut message = u64::from(control & TO_STDERR).to_le_bytes().to_vec();
            if control & FORMAT_IS_HASHED == 0 {
                message.extend(body);
            } else {
                let (hash, arguments) = body.split_first_chunk()?;
                message.extend(self.0.get(&u64::from_le_bytes(*hash))?);
                message.resize((message.len() + 1).next_multiple_of(8), 0);
                message.extend(arguments);
            }
            Some(Output::of_message(&message))
        };
        std::iter::from_fn(next).collect()
    }
}

/// Where one launch prints.
pub struct PrintBuffer {
    memory: Buffer,
    formats: Arc<Formats>,
}

impl PrintBuffer {
    /// The memory that one takes.
    pub const SIZE: u64 = BUFFER_SIZE;

    /// An empty buffer for a kernel that wants one.
    pub fn new(vm: &'static Vm, kernel: &Kernel) -> Result<Self> {
        let module = kernel.module();
        let memory = Buffer::gtt(vm, BUFFER_SIZE, Caching::Uncached)?;
        shared::view::<AtomicU32>(&memory, 4).store(BUFFER_SIZE as u32, Relaxed);
        Ok(Self { memory, formats: module.formats().clone() })
    }

    /// What to give [`Channel::print_into`](crate::Channel::print_into).
    pub fn address(&self) -> u64 {
        self.memory.address()
    }

    /// Prints what the launch, which is done, has written.
    pub fn print(&self) {
        let words = shared::slice::<AtomicU32>(&self.memory, 0, BUFFER_SIZE as usize / 4);
        let used = words[HEADER_WORDS..].iter().take(words[0].load(Relaxed).div_ceil(4) as usize);
        let records: Vec<u8> = used.flat_map(|word| word.load(Relaxed).to_le_bytes()).collect();
        for output in self.formats.decode(&records) {
            output.write();
        }
    }
}
