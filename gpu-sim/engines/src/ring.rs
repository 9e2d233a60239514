//! A ring that the kernel feeds with a graphics driver's submissions.

use std::sync::Arc;
use std::sync::mpsc::{Receiver, Sender, channel};

use crate::Control;
use crate::halt::{Halt, Origin};
use crate::pm4::Pm4;
use crate::queue::Queue;
use crate::scheduler::Scheduler;

/// One submission. Dropping it signals its fence, whether it ran or not.
pub trait Job: Send {
    /// Whether all that it waits for has happened.
    fn is_ready(&mut self) -> bool;

    /// The address and the length in words of its next indirect buffer.
    fn next_buffer(&mut self) -> Option<(u64, u32)>;
}

/// Runs jobs one after another.
pub struct Ring {
    control: Arc<Control>,
    incoming: Receiver<Box<dyn Job>>,
    commands: Pm4,
    /// The job in hand, and whether it has started.
    current: Option<(Box<dyn Job>, bool)>,
    finished: u64,
}

impl Ring {
    /// An empty ring, and where to send it jobs.
    pub fn new(control: Arc<Control>) -> (Self, Sender<Box<dyn Job>>) {
        let (sender, incoming) = channel();
        (
            Self {
                commands: Pm4::new(control.clone()),
                control,
                incoming,
                current: None,
                finished: 0,
            },
            sender,
        )
    }
}

impl Queue for Ring {
    fn step(&mut self, scheduler: &Scheduler) -> Result<bool, Halt> {
        let origin = self.origin();
        let Some((job, started)) = &mut self.current else {
            self.current = self.incoming.try_recv().ok().map(|job| (job, false));
            return Ok(self.current.is_some());
        };
        if !*started {
            // The kernel flushes the HDP and the caches before every job.
            *started = job.is_ready();
            if *started {
                self.control.context.shared.windows.flush_hdp(origin.gpu);
                self.control.context.invalidate_code();
            }
            return Ok(*started);
        }
        if !self.commands.run(scheduler, origin)? {
            return Ok(false);
        }
        match job.next_buffer() {
            Some((address, words)) => self.commands.call(address, words)?,
            None => (self.current, self.finished) = (None, self.finished + 1),
        }
        Ok(true)
    }

    fn origin(&self) -> Origin {
        self.control.origin("submission", self.finished)
    }
}
