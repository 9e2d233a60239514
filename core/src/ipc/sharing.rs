//! The owner of a process's IPC state.

use hsa_backend::System;

use super::broker::Broker;
use super::client::Client;
use super::shared_event::SharedEvents;
use super::shared_memory::SharedMemory;
use super::shared_signal::SharedSignals;
use crate::machine::Machine;
use crate::memory::Memory;

/// What this process shares with others, and they with it.
pub struct Ipc {
    /// Device memory.
    pub memory: SharedMemory,
    /// Events.
    pub events: SharedEvents,
    /// HSA's signals.
    pub signals: SharedSignals,
    broker: &'static Broker,
}

impl Ipc {
    pub(crate) fn new(
        machine: &'static Machine,
        system: &'static System,
        memory: &'static Memory,
    ) -> Self {
        let broker = &*Box::leak(Box::new(Broker::new(&machine.settings)));
        let client = &*Box::leak(Box::new(Client::new(system, &machine.settings)));
        Self {
            memory: SharedMemory::new(machine, memory, broker, client),
            events: SharedEvents::new(system, broker, client),
            signals: SharedSignals {
                system,
                broker,
                client,
            },
            broker,
        }
    }

    pub(crate) fn remove_socket_file(&self) {
        self.broker.remove_socket_file();
    }
}
