//! Calls from a running kernel to the host: `printf`, `assert`, and memory for `malloc`.
//!
//! The buffer's layout belongs to ROCm's device library, which is compiled into the kernels. A wave
//! pops a packet from the free stack, fills it, pushes it on the ready stack and rings the doorbell
//! signal. It then spins until the host clears the packet's ready bit.

mod buffered;
mod printf;

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicU32, AtomicU64};
use std::time::Duration;

use device_rocm::{Buffer, Caching, Event, EventKind, PAGE};
use parking_lot::Mutex;

pub use self::buffered::{Formats, PrintBuffer};
use crate::shared::{self, Shared};
use crate::signal::AmdSignal;
use crate::{Gpu, Result, thread};

const SERVICE_PRINTF: u32 = 2;
const SERVICE_MEMORY: u32 = 3;
const READY: u32 = 1;
/// The longest message, in words. More is dropped.
const MAX_MESSAGE_WORDS: usize = 1 << 21;

#[repr(C)]
struct Control {
    headers: AtomicU64,
    payloads: AtomicU64,
    doorbell: AtomicU64,
    free_stack: AtomicU64,
    ready_stack: AtomicU64,
    index_mask: AtomicU64,
    /// Ours: what `doorbell` points to.
    signal: AmdSignal,
}

#[repr(C)]
struct Header {
    next: AtomicU64,
    active_lanes: AtomicU64,
    service: AtomicU32,
    control: AtomicU32,
}

type Lane = [AtomicU64; 8];
type Payload = [Lane; 64];

// SAFETY: only atomics.
unsafe impl Shared for Control {}
// SAFETY: only atomics.
unsafe impl Shared for Header {}

/// One GPU's buffer.
pub(crate) struct Hostcall {
    gpu: &'static Gpu,
    buffer: Buffer,
    packets: usize,
    /// An event of its own, so that ordinary completions do not wake its thread.
    event: Event,
    failed_assertion: Mutex<Option<String>>,
}

/// What the serving thread remembers between calls.
#[derive(Default)]
struct Session {
    messages: HashMap<u64, Vec<u64>>,
    last_message: u64,
    allocations: HashMap<u64, Buffer>,
}

impl Hostcall {
    pub fn start(gpu: &'static Gpu) -> Result<Arc<Self>> {
        let node = gpu.node();
        // A wave assumes that the free stack is never empty.
        let packets =
            (node.compute_units * node.simds_per_cu * node.waves_per_simd).next_power_of_two() as usize;
        let size = payloads_offset(packets) + (packets * size_of::<Payload>()) as u64;
        let hostcall = Arc::new(Self {
            gpu,
            buffer: Buffer::gtt(gpu.vm(), size, Caching::Uncached)?,
            packets,
            event: Event::new(&gpu.system().vms, EventKind::Signal)?,
            failed_assertion: Mutex::default(),
        });
        let (control, headers) = (hostcall.control(), hostcall.headers());
        control.signal.connect(&hostcall.event);
        control.headers.store(shared::address_of(&headers[0]), Relaxed);
        control.payloads.store(hostcall.address() + payloads_offset(packets), Relaxed);
        control.doorbell.store(shared::address_of(&control.signal), Relaxed);
        control.index_mask.store(packets as u64 - 1, Relaxed);
        // An entry is a tag and an index, and 0 ends a stack, so packet 0 starts with a tag of 1.
        for (header, next) in headers.iter().zip(1..packets as u64) {
            header.next.store(next, Relaxed);
        }
        control.free_stack.store(packets as u64, Release);
        let served = hostcall.clone();
        thread::spawn("coxa-hostcall", move || served.serve())?;
        Ok(hostcall)
    }

    pub fn address(&self) -> u64 {
        self.buffer.address()
    }

    /// The first failed `assert` that a kernel printed.
    pub fn failed_assertion(&self) -> Option<String> {
        self.failed_assertion.lock().clone()
    }

    fn control(&self) -> &Control {
        shared::view(&self.buffer, 0)
    }

    fn headers(&self) -> &[Header] {
        shared::slice(&self.buffer, PAGE, self.packets)
    }

    fn serve(&self) {
        let mut session = Session::default();
        loop {
            let mut entry = self.control().ready_stack.swap(0, Acquire);
            if entry == 0
                && let Err(error) = Event::wait_any([&self.event], None)
            {
                log::warn!("{error}");
                std::thread::sleep(Duration::from_millis(10));
            }
            // A kernel that overwrites the buffer could make the list endless.
            for _ in 0..self.packets {
                if entry == 0 {
                    break;
                }
                entry = self.serve_packet(&mut session, entry as usize % self.packets);
            }
        }
    }

    /// Returns the next entry of the ready stack.
    fn serve_packet(&self, session: &mut Session, index: usize) -> u64 {
        let header = &self.headers()[index];
        let payload: &Payload =
            shared::view(&self.buffer, payloads_offset(self.packets) + (index * size_of::<Payload>()) as u64);
        // First, because the wave reuses the packet as soon as it is served.
        let next = header.next.load(Relaxed);
        let (active, service) = (header.active_lanes.load(Relaxed), header.service.load(Relaxed));
        for lane in (0..64).filter(|lane| active >> lane & 1 != 0).map(|lane| &payload[lane]) {
            let words = lane.each_ref().map(|word| word.load(Relaxed));
            let serve = || match service {
                SERVICE_PRINTF => self.print(session, &words),
                SERVICE_MEMORY => self.manage_memory(session, words[0], words[1]),
                _ => {
                    log::error!("a kernel asked for hostcall service {service}, which is not supported");
                    0
                }
            };
            // The wave spins until it has an answer. To both services, 0 means failure.
            lane[0].store(thread::survive(serve).unwrap_or(0), Relaxed);
        }
        header.control.store(header.control.load(Relaxed) & !READY, Release);
        next
    }

    /// A message comes in parts of up to seven words, after a word with its flags, length and id.
    fn print(&self, session: &mut Session, words: &[u64; 8]) -> u64 {
        const BEGIN: u64 = 1;
        const END: u64 = 2;
        let mut descriptor = words[0];
        if descriptor & BEGIN != 0 {
            session.last_message += 1;
            descriptor = descriptor & 0xff & !BEGIN | session.last_message << 8;
        }
        let message = session.messages.entry(descriptor >> 8).or_default();
        if message.len() < MAX_MESSAGE_WORDS {
            message.extend(&words[1..][..(descriptor >> 5 & 7) as usize]);
        }
        if descriptor & END == 0 {
            return descriptor;
        }
        let output = printf::Output::format(&session.messages.remove(&(descriptor >> 8)).unwrap_or_default());
        if let Some(text) = output.failed_assertion() {
            self.failed_assertion.lock().get_or_insert(text);
        }
        output.write()
    }

    fn manage_memory(&self, session: &mut Session, address: u64, size: u64) -> u64 {
        if address != 0 {
            session.allocations.remove(&address);
            return 0;
        }
        match Buffer::private_vram(self.gpu.vm(), size) {
            Ok(buffer) => *session.allocations.entry(buffer.address()).insert_entry(buffer).key(),
            Err(error) => {
                log::info!("device malloc of {size} bytes: {error}");
                0
            }
        }
    }
}

fn payloads_offset(packets: usize) -> u64 {
    (PAGE + (packets * size_of::<Header>()) as u64).next_multiple_of(PAGE)
}
