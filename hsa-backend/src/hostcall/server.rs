//! The thread that answers one GPU's hostcalls.
//!
//! A wave pops a packet from the free stack, fills it, pushes it on the ready stack and changes the
//! doorbell signal. It then spins until the host clears the packet's ready bit.
//!
//! # Threads and ordering
//!
//! Only this thread touches the buffer from the host. A wave pushes with a release at system scope,
//! and the thread takes the whole ready stack with an acquire swap, which makes the packets its
//! own. The release store that clears the ready bit publishes the answers, and gives the packet
//! back.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::time::Duration;

use device_rocm::{Buffer, Event, EventKind, PAGE, Vm};
use once_cell::sync::OnceCell;
use parking_lot::Mutex;

use super::printf::Output;
use crate::abi::hostcall::{
    CONTROL_READY, HostcallBuffer, PacketHeader, Payload, SERVICE_DEVMEM, SERVICE_PRINTF,
};
use crate::abi::signal::{AmdSignal, Mailbox};
use crate::error::Result;
use crate::memory::{GpuVisibleMemory, address_of};
use crate::thread;

// Where the parts lie in the buffer. The payloads follow the headers.
const DOORBELL_OFFSET: u64 = 64;
const HEADERS_OFFSET: u64 = PAGE;

/// The longest message, in words. More is dropped.
const MAX_MESSAGE_WORDS: usize = 1 << 21;
/// A wave spins for ever if its interrupt is lost, as when the GPU's interrupt ring overflows. So
/// the thread also looks without one, as clr's listener does.
const LONGEST_SLEEP: Duration = Duration::from_secs(1);
const PAUSE_AFTER_ERROR: Duration = Duration::from_millis(10);

/// One GPU's hostcalls. The buffer and its thread are made for the first kernel that needs them.
#[derive(Default)]
pub struct HostcallService(OnceCell<Option<Arc<Server>>>);

impl HostcallService {
    /// The address of the buffer on the GPU of `vm`. `vms` are all the process's GPUs.
    ///
    /// If the GPU's atomics do not reach the host, this is 0, and `on_unsupported` is called once.
    pub fn buffer_address(
        &self,
        vm: &'static Vm,
        vms: &[&'static Vm],
        on_unsupported: impl FnOnce(),
    ) -> Result<u64> {
        let server = self.0.get_or_try_init(|| {
            if vm.node().host_atomics {
                return Server::start(vm, vms).map(Some);
            }
            on_unsupported();
            Ok(None)
        })?;
        Ok(server.as_ref().map_or(0, |server| server.memory.address()))
    }

    /// The first failed `assert` that a kernel has printed.
    pub fn failed_assertion(&self) -> Option<String> {
        self.0.get()?.as_ref()?.failed_assertion.lock().clone()
    }
}

struct Server {
    vm: &'static Vm,
    memory: GpuVisibleMemory,
    /// A power of two.
    packets: usize,
    /// An event of its own, so that ordinary completions do not wake the thread.
    event: Event,
    failed_assertion: Mutex<Option<String>>,
}

/// What the thread remembers between calls.
#[derive(Default)]
struct Session {
    /// The `printf` messages whose last part has not come yet, by id.
    messages: HashMap<u64, Vec<u64>>,
    last_message_id: u64,
    /// The memory that the device library's `malloc` has asked for, by address.
    allocations: HashMap<u64, Buffer>,
}

impl Server {
    fn start(vm: &'static Vm, vms: &[&'static Vm]) -> Result<Arc<Self>> {
        let node = vm.node();
        // A wave assumes that the free stack is never empty, so there is a packet for every wave.
        let packets = (node.compute_units * node.simds_per_cu * node.waves_per_simd)
            .next_power_of_two() as usize;
        let server = Arc::new(Self {
            vm,
            memory: GpuVisibleMemory::new(&[vm], payload_offset(packets, packets))?,
            packets,
            event: Event::new(vms, EventKind::Signal)?,
            failed_assertion: Mutex::default(),
        });
        server.initialize();
        let served = server.clone();
        thread::spawn("coxa-hostcall", move || served.serve())?;
        Ok(server)
    }

    /// The header of the first packet that passes the buffer to a kernel publishes these stores.
    fn initialize(&self) {
        let doorbell: &AmdSignal = self.memory.get(DOORBELL_OFFSET);
        doorbell.connect(Mailbox {
            address: self.event.mailbox(),
            event_id: self.event.id(),
        });
        let buffer = self.buffer();
        buffer
            .headers
            .store(self.memory.address() + HEADERS_OFFSET, Relaxed);
        buffer.payloads.store(
            self.memory.address() + payload_offset(self.packets, 0),
            Relaxed,
        );
        buffer.doorbell.store(address_of(doorbell), Relaxed);
        buffer.index_mask.store(self.packets as u64 - 1, Relaxed);
        // The free stack holds every packet, in order. An entry of 0 would end it, so the entry for
        // packet 0 has a tag of 1.
        for (header, next) in self.headers().iter().zip(1..self.packets as u64) {
            header.next.store(next, Relaxed);
        }
        buffer.free_stack.store(self.packets as u64, Relaxed);
    }

    fn buffer(&self) -> &HostcallBuffer {
        self.memory.get(0)
    }

    fn headers(&self) -> &[PacketHeader] {
        self.memory.slice(HEADERS_OFFSET, self.packets)
    }

    fn serve(&self) {
        let mut session = Session::default();
        loop {
            let mut entry = self.buffer().ready_stack.swap(0, Acquire);
            if entry == 0
                && let Err(error) = Event::wait_any([&self.event], Some(LONGEST_SLEEP))
            {
                log::warn!("{error}");
                std::thread::sleep(PAUSE_AFTER_ERROR);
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
        let payload: &Payload = self.memory.get(payload_offset(self.packets, index));
        // This is read first, because the wave reuses the packet as soon as it is served.
        let next = header.next.load(Relaxed);
        let active = header.activemask.load(Relaxed);
        let service = header.service.load(Relaxed);
        for (work_item, arguments) in payload.iter().enumerate() {
            if active >> work_item & 1 == 0 {
                continue;
            }
            let words = arguments.each_ref().map(|word| word.load(Relaxed));
            let answer = thread::survive(|| match service {
                SERVICE_PRINTF => self.print(session, &words),
                SERVICE_DEVMEM => self.manage_memory(session, words[0], words[1]),
                _ => {
                    log::error!(
                        "a kernel asked for hostcall service {service}, which is not supported"
                    );
                    0
                }
            });
            // The wave spins until it has an answer, even after a panic. To both services, 0 means
            // failure.
            arguments[0].store(answer.unwrap_or(0), Relaxed);
        }
        header
            .control
            .store(header.control.load(Relaxed) & !CONTROL_READY, Release);
        next
    }

    /// Takes one part of a message: a descriptor, and up to seven words.
    ///
    /// Returns the descriptor for the next part, or after the last part the length of the output.
    fn print(&self, session: &mut Session, words: &[u64; 8]) -> u64 {
        // The descriptor's fields, from clr's `devhcmessages.cpp`.
        const FLAG_BEGIN: u64 = 1;
        const FLAG_END: u64 = 2;
        const LEN_SHIFT: u32 = 5;
        const LEN_MASK: u64 = 7;
        const ID_SHIFT: u32 = 8;

        let mut descriptor = words[0];
        if descriptor & FLAG_BEGIN != 0 {
            session.last_message_id += 1;
            let below_id = descriptor & ((1 << ID_SHIFT) - 1);
            descriptor = below_id & !FLAG_BEGIN | session.last_message_id << ID_SHIFT;
        }
        let id = descriptor >> ID_SHIFT;
        let length = (descriptor >> LEN_SHIFT & LEN_MASK) as usize;
        let message = session.messages.entry(id).or_default();
        if message.len() < MAX_MESSAGE_WORDS {
            message.extend(&words[1..][..length]);
        }
        if descriptor & FLAG_END == 0 {
            return descriptor;
        }
        let output = Output::format(&session.messages.remove(&id).unwrap_or_default());
        if let Some(text) = output.failed_assertion() {
            self.failed_assertion.lock().get_or_insert(text);
        }
        output.write()
    }

    /// Frees the memory at `address`. If that is 0, allocates `size` bytes and returns their
    /// address.
    fn manage_memory(&self, session: &mut Session, address: u64, size: u64) -> u64 {
        if address != 0 {
            session.allocations.remove(&address);
            return 0;
        }
        match Buffer::private_vram(self.vm, size) {
            Ok(buffer) => {
                let address = buffer.address();
                session.allocations.insert(address, buffer);
                address
            }
            Err(error) => {
                log::info!("device malloc of {size} bytes: {error}");
                0
            }
        }
    }
}

/// Where payload number `index` starts, in a buffer of `packets` packets.
fn payload_offset(packets: usize, index: usize) -> u64 {
    let headers_end = HEADERS_OFFSET + (packets * size_of::<PacketHeader>()) as u64;
    headers_end.next_multiple_of(PAGE) + (index * size_of::<Payload>()) as u64
}
