//! Each thread's stack of contexts. A device has exactly one context, so the stack holds devices.

use std::cell::RefCell;

use crate::thread_state::ThreadState;

thread_local! {
    static STACK: RefCell<Vec<usize>> = const { RefCell::new(Vec::new()) };
}

/// Once the thread's destructors have run, the stack acts as if it were empty.
fn with_stack<T: Default>(body: impl FnOnce(&mut Vec<usize>) -> T) -> T {
    STACK
        .try_with(|stack| body(&mut stack.borrow_mut()))
        .unwrap_or_default()
}

fn top() -> Option<usize> {
    with_stack(|stack| stack.last().copied())
}

/// Pushes a device, and makes it the current one.
pub fn push(thread: &ThreadState, device: usize) {
    with_stack(|stack| stack.push(device));
    thread.device.set(device);
}

/// Pops a device. The one below it, if there is one, becomes the current one.
pub fn pop(thread: &ThreadState) -> Option<usize> {
    let popped = with_stack(Vec::pop);
    if let Some(below) = top() {
        thread.device.set(below);
    }
    popped
}

pub fn pop_if_on_top(thread: &ThreadState, device: usize) {
    if top() == Some(device) {
        pop(thread);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::thread_state;

    #[test]
    fn the_top_of_the_stack_is_the_current_device_and_the_last_one_stays() {
        thread_state::with(|thread| {
            push(thread, 1);
            push(thread, 2);
            pop_if_on_top(thread, 1);
            assert_eq!(thread.device.get(), 2);
            assert_eq!(pop(thread), Some(2));
            assert_eq!(thread.device.get(), 1);
            assert_eq!(pop(thread), Some(1));
            assert_eq!(pop(thread), None);
            assert_eq!(thread.device.get(), 1);
        });
    }
}
