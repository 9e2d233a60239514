//! Events, as `kfd_events.c` has them.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use bytemuck::Pod;
use gpu_sim_abi::kfd::{self as abi, event, limit::SIGNAL_EVENT_LIMIT, wait_result};
use gpu_sim_engines::Lock;
use gpu_sim_hub::{Result, monotonic_now};
use nix::errno::Errno;

use crate::client::Client;
use crate::futex::Futex;
use crate::user;

const FIRST_OTHER_ID: u32 = 0x4000_0000;
const UNSIGNALLED: u64 = !0;
/// The slots of the kernel's own page that count until the client has mapped it.
const UNMAPPED_PAGE_SLOTS: u32 = 256;

#[derive(Default)]
pub(super) struct Events(Lock<Table>);

#[derive(Default)]
struct Table {
    events: BTreeMap<u32, Event>,
    /// The host address of the mailboxes, and how many may be used.
    page: Option<(usize, u32)>,
    /// No signal event below this id is free.
    lowest_free: u32,
    waiters: HashMap<u64, Waiter>,
    last_waiter: u64,
}

struct Event {
    kind: u32,
    auto_reset: bool,
    signalled: bool,
    age: u64,
    /// What a fault or a reset left for its waiters.
    data: Vec<u8>,
}

struct Waiter {
    entries: Vec<Entry>,
    futex: Arc<Futex>,
}

struct Entry {
    id: u32,
    /// Whether it sits in the event's wait queue, which it does not leave on being activated.
    queued: bool,
    activated: bool,
    destroyed: bool,
}

impl Table {
    fn slot(&self, id: u32) -> Option<&AtomicU64> {
        let (host, _) = self.page.filter(|_| id < SIGNAL_EVENT_LIMIT)?;
        // SAFETY: the page has a slot for every signal event, and can never be freed.
        Some(unsafe { AtomicU64::from_ptr((host as *mut u64).add(id as usize)) })
    }

    fn install_page(&mut self, host: usize, slots: u32) {
        self.page = Some((host, slots));
        (0..SIGNAL_EVENT_LIMIT)
            .filter_map(|id| self.slot(id))
            .for_each(|slot| slot.store(UNSIGNALLED, Ordering::Relaxed));
    }

    /// Applies `change` to each entry that is queued on an event, and returns whether there was
    /// one.
    fn notify(&mut self, id: u32, change: impl Fn(&mut Entry)) -> bool {
        let mut any = false;
        for waiter in self.waiters.values_mut() {
            if waiter
                .entries
                .iter_mut()
                .filter(|entry| entry.id == id && entry.queued)
                .map(&change)
                .count()
                > 0
            {
                waiter.futex.wake();
                any = true;
            }
        }
        any
    }

    /// An auto-reset event latches only if nobody is waiting, so a thread about to wait can miss
    /// it.
    fn set(&mut self, id: u32) {
        let has_waiters = self.notify(id, |entry| entry.activated = true);
        if let Some(event) = self.events.get_mut(&id) {
            event.signalled = !event.auto_reset || !has_waiters;
            event.age += 1;
        }
    }

    fn signal_event(&mut self, id: u32) -> Result<&mut Event> {
        self.events
            .get_mut(&id)
            .filter(|event| event.kind == event::SIGNAL)
            .ok_or(Errno::EINVAL)
    }
}

impl Events {
    /// Takes the client's own buffer as the event page.
    pub fn set_page(&self, host: usize) -> Result<()> {
        let mut table = self.0.lock();
        if table.page.is_some() {
            return Err(Errno::EINVAL);
        }
        table.install_page(host, SIGNAL_EVENT_LIMIT);
        Ok(())
    }

    pub fn map_kernel_page(&self, kernel_page: usize, length: u64) -> Result<()> {
        let mut table = self.0.lock();
        table
            .page
            .as_mut()
            .filter(|page| page.0 == kernel_page)
            .ok_or(Errno::EINVAL)?
            .1 = length as u32 / 8;
        Ok(())
    }

    pub fn create(&self, args: &mut abi::CreateEvent, kernel_page: usize) -> Result<()> {
        let mut table = self.0.lock();
        let is_signal = matches!(args.event_type, event::SIGNAL | event::DEBUG_EVENT);
        if is_signal && table.page.is_none() {
            table.install_page(kernel_page, UNMAPPED_PAGE_SLOTS);
        }
        let mut ids = match table.page {
            Some((_, slots)) if is_signal => table.lowest_free.max(1)..slots,
            _ => FIRST_OTHER_ID..u32::MAX,
        };
        let id = ids
            .find(|id| !table.events.contains_key(id))
            .ok_or(Errno::ENOSPC)?;
        let event = Event {
            kind: args.event_type,
            auto_reset: args.auto_reset != 0,
            signalled: false,
            age: 1,
            data: Vec::new(),
        };
        table.events.insert(id, event);
        (
            args.event_id,
            args.event_trigger_data,
            args.event_page_offset,
        ) = (id, id, 0);
        if let Some(slot) = table.slot(id) {
            slot.store(UNSIGNALLED, Ordering::Relaxed);
            (
                args.event_page_offset,
                args.event_slot_index,
                table.lowest_free,
            ) = (super::OFFSET_EVENTS, id, id + 1);
        }
        Ok(())
    }

    pub fn destroy(&self, id: u32) -> Result<()> {
        let mut table = self.0.lock();
        table.events.remove(&id).ok_or(Errno::EINVAL)?;
        table.lowest_free = table.lowest_free.min(id);
        table.notify(id, |entry| (entry.destroyed, entry.queued) = (true, false));
        Ok(())
    }

    pub fn set(&self, id: u32) -> Result<()> {
        let mut table = self.0.lock();
        table.signal_event(id)?;
        table.set(id);
        Ok(())
    }

    pub fn reset(&self, id: u32) -> Result<()> {
        self.0
            .lock()
            .signal_event(id)
            .map(|event| event.signalled = false)
    }

    /// Sets the event that an interrupt names if its mailbox was written, or else all whose were.
    pub fn interrupt(&self, id: u32) {
        let mut table = self.0.lock();
        let collect = |id: &u32| {
            let is_written = |slot: &AtomicU64| slot.load(Ordering::Acquire) != UNSIGNALLED;
            table
                .slot(*id)
                .filter(|slot| is_written(slot))
                .map(|slot| slot.store(UNSIGNALLED, Ordering::Release))
                .is_some()
        };
        let ids = if table.events.contains_key(&id) && collect(&id) {
            vec![id]
        } else {
            table.events.keys().copied().filter(collect).collect()
        };
        ids.into_iter().for_each(|id| table.set(id));
    }

    /// Sets every event of one kind, with `data` for its waiters.
    pub fn raise(&self, kind: u32, data: impl Pod) {
        let mut table = self.0.lock();
        let mut ids = Vec::new();
        for (&id, event) in table
            .events
            .range_mut(FIRST_OTHER_ID..)
            .filter(|(_, event)| event.kind == kind)
        {
            event.data = bytemuck::bytes_of(&data).to_vec();
            ids.push(id);
        }
        ids.into_iter().for_each(|id| table.set(id));
    }

    pub fn wait(&self, client: &Client, args: &mut abi::WaitEvents) -> Result<()> {
        args.wait_result = wait_result::FAIL;
        let requests: Vec<abi::EventData> = user::read_all(args.events_ptr, args.num_events)?;
        let (key, futex) = self.enqueue(&requests, client.is_6_12())?;
        let timed = args.timeout != u32::MAX;
        let deadline = if timed {
            monotonic_now() + Duration::from_millis(args.timeout.into())
        } else {
            Duration::MAX
        };
        if args.timeout != 0 {
            client.engines.kick();
        }
        let ended = futex.wait(deadline, || {
            let table = self.0.lock();
            let entries = &table.waiters[&key].entries;
            let activated = entries.iter().filter(|entry| entry.activated).count();
            activated == entries.len()
                || activated > 0 && args.wait_for_all == 0
                || entries.iter().any(|entry| entry.destroyed)
        });

        let mut table = self.0.lock();
        let entries = table
            .waiters
            .remove(&key)
            .map(|waiter| waiter.entries)
            .unwrap_or_default();
        let activated = || {
            entries
                .iter()
                .zip(&requests)
                .enumerate()
                .filter(|(_, (entry, _))| entry.activated)
        };
        match ended {
            Err(errno) => {
                if timed {
                    args.timeout = deadline.saturating_sub(monotonic_now()).as_millis() as u32;
                }
                for (_, (entry, _)) in activated() {
                    if table
                        .events
                        .get(&entry.id)
                        .is_some_and(|event| event.auto_reset)
                    {
                        table.set(entry.id);
                    }
                }
                return Err(errno);
            }
            Ok(_) if entries.iter().any(|entry| entry.destroyed) => return Err(Errno::EIO),
            // An event that came just as the time ran out has not latched, so it must count.
            Ok(false) if args.wait_for_all != 0 || activated().next().is_none() => {
                args.wait_result = wait_result::TIMEOUT;
                return Ok(());
            }
            Ok(_) => {}
        }
        for (index, (entry, request)) in activated() {
            let event = table.events.get(&entry.id).ok_or(Errno::EINVAL)?;
            let address = args.events_ptr + (index * size_of::<abi::EventData>()) as u64;
            match event.kind {
                event::MEMORY => user::write_all(address, &event.data)?,
                event::HW_EXCEPTION if client.is_6_12() => user::write_all(address, &event.data)?,
                event::SIGNAL if client.is_6_12() && request.last_event_age != 0 => {
                    user::write_all(address, &[event.age])?
                }
                _ => {}
            }
        }
        args.wait_result = wait_result::COMPLETE;
        Ok(())
    }

    fn enqueue(&self, requests: &[abi::EventData], has_ages: bool) -> Result<(u64, Arc<Futex>)> {
        let mut table = self.0.lock();
        let mut entries = Vec::with_capacity(requests.len());
        for &abi::EventData {
            event_id: id,
            last_event_age: age,
            ..
        } in requests
        {
            let event = table.events.get_mut(&id).ok_or(Errno::EINVAL)?;
            let activated = event.signalled
                || has_ages && event.kind == event::SIGNAL && age != 0 && age != event.age;
            event.signalled &= !event.auto_reset;
            entries.push(Entry {
                id,
                queued: !activated,
                activated,
                destroyed: false,
            });
        }
        table.last_waiter += 1;
        let (key, futex) = (table.last_waiter, Arc::new(Futex::default()));
        table.waiters.insert(
            key,
            Waiter {
                entries,
                futex: futex.clone(),
            },
        );
        Ok((key, futex))
    }
}
