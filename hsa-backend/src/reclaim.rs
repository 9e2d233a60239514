//! Giving back the memory of idle queues.
//!
//! A queue holds 20 to 70 MiB of host memory and up to 512 MiB of scratch. A program may never make
//! another call after its busy phase, so a thread looks at the queues for as long as there is
//! something to give back.

use std::time::Duration;

use parking_lot::Mutex;

use crate::{Gpu, thread};

const LOOK_INTERVAL: Duration = Duration::from_millis(500);
/// The looks that find a queue unused, after which its scratch is freed.
pub(crate) const LOOKS_TO_FREE_SCRATCH: u32 = 2;
/// The same for the queue itself. Making one again takes milliseconds, and preempts all the others.
pub(crate) const LOOKS_TO_DESTROY: u32 = 4;

#[derive(Default)]
pub(crate) struct Reclaimer(Mutex<State>);

#[derive(Default)]
struct State {
    has_thread: bool,
    /// Whether something was acquired since the thread last began to look.
    has_news: bool,
}

impl Reclaimer {
    /// Notes that `gpu` has acquired a queue or scratch.
    pub fn start(&self, gpu: &'static Gpu) {
        let mut state = self.0.lock();
        state.has_news = true;
        if !state.has_thread {
            match thread::spawn("coxa-reclaim", move || gpu.reclaimer.run(gpu)) {
                Ok(()) => state.has_thread = true,
                Err(error) => log::info!("idle queues keep their memory: {error}"),
            }
        }
    }

    fn run(&self, gpu: &'static Gpu) {
        loop {
            std::thread::sleep(LOOK_INTERVAL);
            self.0.lock().has_news = false;
            // After a failure no queue will ever be idle.
            let has_more = gpu.system().check().is_ok() && thread::survive(|| gpu.queues.age()) == Some(true);
            let mut state = self.0.lock();
            if !has_more && !state.has_news {
                state.has_thread = false;
                return;
            }
        }
    }
}
