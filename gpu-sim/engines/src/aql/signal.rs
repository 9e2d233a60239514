//! What firmware does with an `amd_signal_t`.

use std::mem::offset_of;
use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering};

use gpu_sim_abi::hsa::Signal;
use gpu_sim_machine::Rule;

use crate::halt::Halt;
use crate::memory::Use;
use crate::{Control, Interrupt, Mapping};

const VALUE: u64 = offset_of!(Signal, value) as u64;
const TIMESTAMPS: u64 = offset_of!(Signal, start_ts) as u64;

fn find(control: &Control, signal: u64, purpose: Use) -> Result<Arc<Mapping>, Halt> {
    let mapping = control.polled(signal, purpose)?;
    if !signal.is_multiple_of(size_of::<Signal>() as u64) {
        return Err(Halt::Broken(
            Rule::Packet,
            format!("the signal at {signal:#x} is not aligned to 64 bytes"),
        ));
    }
    Ok(mapping)
}

pub(super) fn load(control: &Control, signal: u64) -> Result<i64, Halt> {
    Ok(find(control, signal, Use::Read)?.load(signal + VALUE)?)
}

/// Decrements a completion signal, after writing the packet's start and end times if there are any.
pub(super) fn complete(
    control: &Control,
    signal: u64,
    times: Option<[u64; 2]>,
) -> Result<(), Halt> {
    update(control, signal, |mapping| {
        times
            .map(|times| mapping.store(signal + TIMESTAMPS, times))
            .transpose()?;
        if control.context.has_atomics(mapping) {
            mapping.touch(signal + VALUE, |value| {
                // SAFETY: the value is aligned and inside the mapping.
                unsafe { AtomicI64::from_ptr(value) }.fetch_sub(1, Ordering::AcqRel)
            })?;
        } else {
            mapping.store(
                signal + VALUE,
                mapping.load::<i64>(signal + VALUE)?.wrapping_sub(1),
            )?;
        }
        Ok(())
    })
}

/// Stores a code in a queue's inactive signal.
pub(super) fn raise(control: &Control, signal: u64, code: i64) -> Result<(), Halt> {
    update(control, signal, |mapping| {
        Ok(mapping.store(signal + VALUE, code)?)
    })
}

fn update(
    control: &Control,
    signal: u64,
    change: impl FnOnce(&Mapping) -> Result<(), Halt>,
) -> Result<(), Halt> {
    let mapping = find(control, signal, Use::Write)?;
    // The host may free the signal as soon as it has changed, so the mailbox is read first.
    let Signal {
        event_mailbox_ptr: mailbox,
        event_id,
        ..
    } = mapping.load(signal)?;
    change(&mapping)?;
    if mailbox != 0 {
        control
            .polled(mailbox, Use::Write)?
            .store(mailbox & !7, u64::from(event_id))?;
        control.context.interrupt(Interrupt::Signal(event_id));
    }
    Ok(())
}
