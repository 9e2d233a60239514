//! From the arrays of a wait for external semaphores, or of a signal, to a [`Task`], and back.

use crate::api::prelude::*;
use crate::api::types::graph::SemaphoreParameters;
use crate::api::types::sharing::{OldSemaphoreValue, SemaphoreValue};
use crate::graph::{Task, Work};
use crate::interop::{SEMAPHORES, Semaphore};

/// `Work::WaitSemaphores` or `Work::SignalSemaphores`.
pub type SemaphoreWork = fn(Vec<(Arc<Semaphore>, u64)>) -> Work;

/// A copy of the application's arrays, in the current layout.
pub struct Semaphores {
    handles: Vec<Handle<Semaphore>>,
    values: Vec<SemaphoreValue>,
}

impl Semaphores {
    /// # Safety
    ///
    /// Each array must be null or have `count` elements, the values in the layout of `abi`.
    pub unsafe fn read(abi: Abi, given: &SemaphoreParameters) -> Result<Self> {
        let &SemaphoreParameters {
            handles,
            values,
            count,
        } = given;
        ensure!(
            !handles.is_null() && !values.is_null(),
            InvalidValue,
            "the semaphores or their parameters are null"
        );
        let count = count as usize;
        // SAFETY: the caller's promise.
        unsafe {
            let handles = handles.get(count, "the semaphores")?.to_vec();
            let values = if abi == Abi::Hip5 {
                values
                    .cast::<OldSemaphoreValue>()
                    .get(count, "the parameters")?
                    .iter()
                    .map(widen)
                    .collect()
            } else {
                values.get(count, "the parameters")?.to_vec()
            };
            Ok(Self { handles, values })
        }
    }

    pub fn has_flags(&self) -> bool {
        self.values.iter().any(|value| value.flags != 0)
    }

    /// Looks up all the semaphores, so that none is used if one is stale.
    pub fn into_task(self, work: SemaphoreWork) -> Result<Task> {
        let mut all = Vec::new();
        for (&handle, value) in self.handles.iter().zip(&self.values) {
            all.push((SEMAPHORES.get(handle)?, value.value));
        }
        Ok(Task::described(work(all), self))
    }

    /// The arrays that a node keeps, for the application to read.
    pub fn describe(task: &Task) -> Result<SemaphoreParameters> {
        let Self { handles, values } = task.description()?;
        Ok(SemaphoreParameters {
            handles: Array::of(handles),
            values: Array::of(values),
            count: handles.len() as c_uint,
        })
    }
}

fn widen(old: &OldSemaphoreValue) -> SemaphoreValue {
    SemaphoreValue {
        value: old.value,
        for_other_systems: [0; _],
        flags: old.flags,
        reserved: old.reserved,
    }
}
