//! Waiting for signals, on the calling thread or with a handler.
//!
//! Most waits return a value and no status. One that cannot succeed, after a fault for example,
//! reports why and returns the value that the signal has.

use std::time::Duration;

use coxa_core::call;

use super::boundary;
use super::memory::agents_in;
use super::prelude::*;
use super::signal::{dependencies_in, plain_signal};
use crate::session::SIGNAL_GROUPS;
use crate::signal::{Condition, HANDLERS, Patience, Signal, Wanted, wait_until};

const WAIT_STATE_ACTIVE: u32 = 1;
/// Programs repeat a wait until it succeeds. This keeps such a loop from taking a whole core.
const PAUSE_AFTER_ERROR: Duration = Duration::from_millis(10);

#[inline]
fn wanted(signal: Signal, condition: u32, value: i64) -> Result<Wanted> {
    let condition = match condition {
        0 => Condition::Equal,
        1 => Condition::NotEqual,
        2 => Condition::Less,
        3 => Condition::AtLeast,
        _ => {
            return Err(error!(
                INVALID_ARGUMENT,
                "{condition} is no hsa_signal_condition_t"
            ));
        }
    };
    Ok(Wanted {
        signal,
        condition,
        value,
    })
}

/// `timeout` is in ticks of the system clock.
fn patience(timeout: u64, state: u32) -> Patience {
    Patience {
        timeout: Duration::from_nanos(timeout),
        is_active: state == WAIT_STATE_ACTIVE,
    }
}

fn wait(
    hsa: Hsa,
    wanted: &[Wanted],
    patience: Patience,
    mut ready: impl FnMut() -> bool,
) -> Result<bool> {
    if ready() {
        return Ok(true);
    }
    let is_ready = wait_until(hsa.core()?, wanted, patience, ready)?;
    // The application may now hand what it has waited for to HIP's kernels.
    hsa_backend::acquire_everywhere();
    Ok(is_ready)
}

/// Whether a wait has succeeded, for a call that has no way to return its error.
fn has_succeeded(outcome: Result<bool>, patience: Patience) -> bool {
    outcome.unwrap_or_else(|error| {
        boundary::report(call::name().unwrap_or_default(), &error);
        std::thread::sleep(patience.timeout.min(PAUSE_AFTER_ERROR));
        false
    })
}

#[doc(alias = "hsa_signal_wait_acquire", alias = "hsa_signal_wait_relaxed")]
pub fn hsa_signal_wait_scacquire(
    hsa: Hsa,
    signal: u64,
    condition: u32,
    value: i64,
    timeout: u64,
    state: u32,
) -> Result<i64> {
    let wanted = [wanted(plain_signal(signal)?, condition, value)?];
    let patience = patience(timeout, state);
    let mut seen = wanted[0].signal.load();
    let outcome = wait(hsa, &wanted, patience, || {
        seen = wanted[0].signal.load();
        wanted[0].is_met_by(seen)
    });
    has_succeeded(outcome, patience);
    Ok(seen)
}

/// What is wanted of each signal that is not `None`, and the positions of those.
///
/// # Safety
///
/// There must be a condition and a value for each signal.
unsafe fn wanted_of_each(
    signals: Vec<Option<Signal>>,
    conditions: &Array<u32>,
    values: &Array<i64>,
) -> Result<(Vec<Wanted>, Vec<usize>)> {
    let count = signals.len();
    // SAFETY: the caller's promise.
    let (conditions, values) = unsafe {
        (
            conditions.get(count, "the conditions")?,
            values.get(count, "the values")?,
        )
    };
    let mut all = (Vec::new(), Vec::new());
    for (position, signal) in signals.into_iter().enumerate() {
        if let Some(signal) = signal {
            all.0
                .push(wanted(signal, conditions[position], values[position])?);
            all.1.push(position);
        }
    }
    Ok(all)
}

/// AMD's waits for several signals skip those that are null or invalid.
///
/// # Safety
///
/// As for [`Array::get`].
unsafe fn valid_signals(handles: &Array<u64>, count: u32) -> Result<Vec<Option<Signal>>> {
    // SAFETY: the caller's promise.
    let handles = unsafe { handles.get(count as usize, "the signals") }?;
    Ok(handles
        .iter()
        .map(|&handle| plain_signal(handle).ok())
        .collect())
}

/// The position in `wanted` of one that is met, with its value.
fn wait_for_any(hsa: Hsa, wanted: &[Wanted], patience: Patience) -> Result<Option<(usize, i64)>> {
    let mut found = None;
    wait(hsa, wanted, patience, || {
        found = wanted
            .iter()
            .enumerate()
            .find_map(|(position, one)| Some((position, one.met()?)));
        found.is_some()
    })?;
    Ok(found)
}

pub unsafe fn hsa_amd_signal_wait_any(
    hsa: Hsa,
    count: u32,
    signals: Array<u64>,
    conditions: Array<u32>,
    values: Array<i64>,
    timeout: u64,
    state: u32,
    found_value: Out<i64>,
) -> Result<u32> {
    // SAFETY: each array has `count` entries.
    let (wanted, positions) =
        unsafe { wanted_of_each(valid_signals(&signals, count)?, &conditions, &values) }?;
    ensure!(
        !wanted.is_empty(),
        INVALID_ARGUMENT,
        "none of the signals is valid"
    );
    let patience = patience(timeout, state);
    let outcome = wait_for_any(hsa, &wanted, patience);
    if let Ok(Some((position, value))) = outcome {
        found_value.set_if_wanted(value);
        return Ok(positions[position] as u32);
    }
    has_succeeded(outcome.map(|_| false), patience);
    Ok(u32::MAX)
}

/// Each signal has to meet its condition at some time, and not all at once.
pub unsafe fn hsa_amd_signal_wait_all(
    hsa: Hsa,
    count: u32,
    signals: Array<u64>,
    conditions: Array<u32>,
    values: Array<i64>,
    timeout: u64,
    state: u32,
    found_values: Array<i64>,
) -> Result<u32> {
    // SAFETY: each array has `count` entries.
    let (wanted, positions) =
        unsafe { wanted_of_each(valid_signals(&signals, count)?, &conditions, &values) }?;
    let mut found = vec![None; count as usize];
    let patience = patience(timeout, state);
    let outcome = wait(hsa, &wanted, patience, || {
        for (one, &position) in wanted.iter().zip(&positions) {
            found[position] = found[position].or_else(|| one.met());
        }
        positions.iter().all(|&position| found[position].is_some())
    });
    if !has_succeeded(outcome, patience) {
        return Ok(u32::MAX);
    }
    if !found_values.is_null() {
        let values: Vec<_> = found.into_iter().map(Option::unwrap_or_default).collect();
        // SAFETY: it has `count` entries too.
        unsafe { found_values.write(&values, "the values") }?;
    }
    Ok(0)
}

pub unsafe fn hsa_signal_group_create(
    hsa: Hsa,
    count: u32,
    signals: Array<u64>,
    consumer_count: u32,
    consumers: Array<u64>,
    group: Out<u64>,
) -> Result {
    ensure!(count != 0, INVALID_ARGUMENT, "there are no signals");
    // SAFETY: each array has the entries that its count says.
    let signals = unsafe {
        agents_in(hsa, &consumers, consumer_count)?;
        dependencies_in(&signals, count)?
    };
    group.fill(|| Ok(SIGNAL_GROUPS.add(signals)))
}

pub fn hsa_signal_group_destroy(_: Hsa, group: u64) -> Result {
    SIGNAL_GROUPS.remove(group).map(drop)
}

#[doc(alias = "hsa_signal_group_wait_any_relaxed")]
pub unsafe fn hsa_signal_group_wait_any_scacquire(
    hsa: Hsa,
    group: u64,
    conditions: Array<u32>,
    values: Array<i64>,
    state: u32,
    signal: Out<u64>,
    value: Out<i64>,
) -> Result {
    let signals = SIGNAL_GROUPS
        .get(group)?
        .iter()
        .cloned()
        .map(Some)
        .collect();
    ensure!(
        !signal.is_null() && !value.is_null(),
        INVALID_ARGUMENT,
        "a pointer for a result is null"
    );
    // SAFETY: each array has an entry for each signal of the group.
    let (wanted, _) = unsafe { wanted_of_each(signals, &conditions, &values) }?;
    let found = wait_for_any(hsa, &wanted, patience(u64::MAX, state))?;
    let (position, found) =
        found.ok_or_else(|| error!(ERROR, "the wait has ended with no signal"))?;
    signal.set(wanted[position].signal.handle())?;
    value.set(found)
}

/// A handler is forgotten when its signal is destroyed.
pub fn hsa_amd_signal_async_handler(
    hsa: Hsa,
    signal: u64,
    condition: u32,
    value: i64,
    handler: Option<SignalHandler>,
    data: u64,
) -> Result {
    let wanted = wanted(plain_signal(signal)?, condition, value)?;
    let handler = required(handler, "the handler")?;
    HANDLERS.add(hsa.core()?, Some(wanted), move |found| {
        found.is_ok_and(|value| handler(value, data))
    })
}

pub fn hsa_amd_async_function(hsa: Hsa, function: Option<AsyncFunction>, data: u64) -> Result {
    let function = required(function, "the function")?;
    HANDLERS.add(hsa.core()?, None, move |_| {
        function(data);
        false
    })
}
