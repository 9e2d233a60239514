//! Making signals, and changing their values.

use std::sync::atomic::Ordering::SeqCst;

use super::memory::agents_in;
use super::prelude::*;
use crate::signal::{Signal, Wakes};

// `hsa_amd_signal_attribute_t`.
const GPU_ONLY: u64 = 1;
const IPC: u64 = 2;

/// A signal that is no doorbell.
#[inline]
pub(super) fn plain_signal(handle: u64) -> Result<Signal> {
    Signal::get(handle)?.plain()
}

/// # Safety
///
/// As for [`Array::get`].
pub(super) unsafe fn dependencies_in(handles: &Array<u64>, count: u32) -> Result<Vec<Signal>> {
    // SAFETY: the caller's promise.
    let handles = unsafe { handles.get(count as usize, "the signals") }?;
    handles.iter().map(|&handle| plain_signal(handle)).collect()
}

pub unsafe fn hsa_signal_create(
    hsa: Hsa,
    value: i64,
    count: u32,
    consumers: Array<u64>,
    signal: Out<u64>,
) -> Result {
    // SAFETY: the contract is the same.
    unsafe { hsa_amd_signal_create(hsa, value, count, consumers, 0, signal) }
}

/// Any agent may wait for any signal, so the consumers are only checked.
pub unsafe fn hsa_amd_signal_create(
    hsa: Hsa,
    value: i64,
    count: u32,
    consumers: Array<u64>,
    attributes: u64,
    signal: Out<u64>,
) -> Result {
    ensure!(
        attributes & !(GPU_ONLY | IPC) == 0,
        INVALID_ARGUMENT,
        "the attributes {attributes:#x} are unknown"
    );
    // SAFETY: there are `count` consumers.
    let consumers = unsafe { agents_in(hsa, &consumers, count) }?;
    for (position, consumer) in consumers.iter().enumerate() {
        ensure!(
            !consumers[..position].contains(consumer),
            INVALID_ARGUMENT,
            "a consumer is named twice"
        );
    }
    let core = hsa.core()?;
    signal.fill(|| {
        let made = match attributes {
            0 => Signal::create(core, value, Wakes::Interrupt)?,
            GPU_ONLY => Signal::create(core, value, Wakes::Polling)?,
            _ => {
                let made = Signal::of_shared(core, core.ipc.signals.create()?)?;
                made.store(value);
                made
            }
        };
        Ok(made.handle())
    })
}

pub fn hsa_signal_destroy(_: Hsa, signal: u64) -> Result {
    ensure!(signal != 0, INVALID_ARGUMENT, "the signal is null");
    plain_signal(signal)?.destroy()
}

pub fn hsa_amd_signal_value_pointer(_: Hsa, signal: u64, pointer: Out<u64>) -> Result {
    let signal = plain_signal(signal)?;
    ensure!(
        signal.is_polled(),
        INVALID_ARGUMENT,
        "a store through the pointer would wake nobody; create the signal as GPU-only or for IPC"
    );
    pointer.set(signal.memory().value.as_ptr() as u64)
}

#[doc(alias = "hsa_signal_load_acquire", alias = "hsa_signal_load_relaxed")]
pub fn hsa_signal_load_scacquire(signal: u64) -> Result<i64> {
    Ok(plain_signal(signal)?.load())
}

#[doc(alias = "hsa_signal_store_release", alias = "hsa_signal_store_relaxed")]
pub fn hsa_signal_store_screlease(signal: u64, value: i64) -> Result {
    Signal::get(signal)?.store(value);
    Ok(())
}

/// A silent store need not wake anybody, but may.
#[doc(alias = "hsa_signal_silent_store_relaxed")]
pub fn hsa_signal_silent_store_screlease(signal: u64, value: i64) -> Result {
    Signal::get(signal)?.store_silently(value);
    Ok(())
}

#[doc(
    alias = "hsa_signal_exchange_acq_rel",
    alias = "hsa_signal_exchange_scacquire",
    alias = "hsa_signal_exchange_acquire",
    alias = "hsa_signal_exchange_relaxed",
    alias = "hsa_signal_exchange_screlease",
    alias = "hsa_signal_exchange_release"
)]
pub fn hsa_signal_exchange_scacq_screl(signal: u64, value: u64) -> Result<i64> {
    Ok(plain_signal(signal)?.update(|word| word.swap(value, SeqCst)) as i64)
}

#[doc(
    alias = "hsa_signal_cas_acq_rel",
    alias = "hsa_signal_cas_scacquire",
    alias = "hsa_signal_cas_acquire",
    alias = "hsa_signal_cas_relaxed",
    alias = "hsa_signal_cas_screlease",
    alias = "hsa_signal_cas_release"
)]
pub fn hsa_signal_cas_scacq_screl(signal: u64, expected: u64, value: u64) -> Result<i64> {
    let (Ok(found) | Err(found)) =
        plain_signal(signal)?.update(|word| word.compare_exchange(expected, value, SeqCst, SeqCst));
    Ok(found as i64)
}

#[doc(
    alias = "hsa_signal_add_acq_rel",
    alias = "hsa_signal_add_scacquire",
    alias = "hsa_signal_add_acquire",
    alias = "hsa_signal_add_relaxed",
    alias = "hsa_signal_add_screlease",
    alias = "hsa_signal_add_release"
)]
pub fn hsa_signal_add_scacq_screl(signal: u64, value: u64) -> Result {
    plain_signal(signal)?.update(|word| word.fetch_add(value, SeqCst));
    Ok(())
}

#[doc(
    alias = "hsa_signal_subtract_acq_rel",
    alias = "hsa_signal_subtract_scacquire",
    alias = "hsa_signal_subtract_acquire",
    alias = "hsa_signal_subtract_relaxed",
    alias = "hsa_signal_subtract_screlease",
    alias = "hsa_signal_subtract_release"
)]
pub fn hsa_signal_subtract_scacq_screl(signal: u64, value: u64) -> Result {
    plain_signal(signal)?.update(|word| word.fetch_sub(value, SeqCst));
    Ok(())
}

#[doc(
    alias = "hsa_signal_and_acq_rel",
    alias = "hsa_signal_and_scacquire",
    alias = "hsa_signal_and_acquire",
    alias = "hsa_signal_and_relaxed",
    alias = "hsa_signal_and_screlease",
    alias = "hsa_signal_and_release"
)]
pub fn hsa_signal_and_scacq_screl(signal: u64, value: u64) -> Result {
    plain_signal(signal)?.update(|word| word.fetch_and(value, SeqCst));
    Ok(())
}

#[doc(
    alias = "hsa_signal_or_acq_rel",
    alias = "hsa_signal_or_scacquire",
    alias = "hsa_signal_or_acquire",
    alias = "hsa_signal_or_relaxed",
    alias = "hsa_signal_or_screlease",
    alias = "hsa_signal_or_release"
)]
pub fn hsa_signal_or_scacq_screl(signal: u64, value: u64) -> Result {
    plain_signal(signal)?.update(|word| word.fetch_or(value, SeqCst));
    Ok(())
}

#[doc(
    alias = "hsa_signal_xor_acq_rel",
    alias = "hsa_signal_xor_scacquire",
    alias = "hsa_signal_xor_acquire",
    alias = "hsa_signal_xor_relaxed",
    alias = "hsa_signal_xor_screlease",
    alias = "hsa_signal_xor_release"
)]
pub fn hsa_signal_xor_scacq_screl(signal: u64, value: u64) -> Result {
    plain_signal(signal)?.update(|word| word.fetch_xor(value, SeqCst));
    Ok(())
}
