//! What the engines need of the process that they run in, and what they say about their client.

use std::fmt::Display;
use std::io::Write;
use std::time::Duration;

use gpu_sim_hub::finding::Finding;
use gpu_sim_hub::protocol::Request;
use gpu_sim_hub::{BROKEN_RULE_STATUS, Counter, Link};
use gpu_sim_machine::{LogLevel, Machine, Options, Rule};

/// Where the engines run: inside their client, or in a PCI device that serves a whole guest.
pub trait Host: Sync {
    /// Tells the user of a broken rule, and makes the run fail.
    fn report(&self, text: String);

    /// Tells the user of a bug in the client's own kernels, if the host can name those.
    fn finding(&self, _finding: Finding) {}

    /// Ends a client that has broken a rule and would wait for ever, if that is in its power.
    fn end_client(&self);

    /// Adds to a counter, and returns the machine's total.
    fn add(&self, counter: Counter, amount: u64) -> u64;

    /// Whether it hears of the CPU's accesses and of every unmapping, as the checks of caches need.
    fn can_watch_caches(&self) -> bool;

    /// Arranges for an injected reset of `gpu` after `delay`.
    fn schedule_reset(&self, gpu: usize, delay: Duration);

    /// The GPU that has had an injected reset since the monotonic time `since`, if any.
    fn reset_since(&self, since: Duration) -> Option<usize>;

    /// Whether the machine has ceased to exist.
    fn is_gone(&self) -> bool;
}

impl Host for Link {
    fn report(&self, text: String) {
        // With the hub gone there is no run left to fail.
        let _ = self.call::<()>(&Request::Report(format!(
            "{text} (process {})",
            std::process::id()
        )));
    }

    fn finding(&self, finding: Finding) {
        let _ = self.call::<()>(&Request::Finding(finding.into()));
    }

    fn end_client(&self) {
        // SAFETY: ending the process is always sound.
        unsafe { libc::_exit(BROKEN_RULE_STATUS.into()) }
    }

    fn add(&self, counter: Counter, amount: u64) -> u64 {
        self.board.add(counter, amount)
    }

    fn can_watch_caches(&self) -> bool {
        true
    }

    fn schedule_reset(&self, gpu: usize, delay: Duration) {
        self.board.schedule_reset(gpu, delay);
    }

    fn reset_since(&self, since: Duration) -> Option<usize> {
        self.board.reset_since(since)
    }

    fn is_gone(&self) -> bool {
        self.is_closed()
    }
}

/// Reports, logs and counts for one process.
#[derive(Clone, Copy)]
pub struct Monitor {
    /// The machine.
    pub machine: &'static Machine,
    /// The settings of this run.
    pub options: &'static Options,
    /// Where reports and counts go.
    pub host: &'static dyn Host,
}

impl Monitor {
    /// The monitor of a client that is joined to its machine by `link`.
    pub fn of_client(link: &'static Link) -> Self {
        Self {
            machine: &link.machine,
            options: &link.options,
            host: link,
        }
    }

    /// Reports a broken rule, which makes the run fail.
    pub fn report(self, rule: Rule, message: impl Display) {
        if self.options.reports(rule) {
            self.host.report(format!("rule {rule}: {message}"));
        }
    }

    /// Reports a broken rule after which the client would wait for ever, and ends it.
    pub(crate) fn report_fatal(self, rule: Rule, message: impl Display) {
        self.report(rule, message);
        if self.options.reports(rule) {
            self.host.end_client();
        }
    }

    /// Prints a line if the run's log level includes it.
    pub fn log(self, level: LogLevel, message: impl Display) {
        if self.options.log >= level {
            let _ = std::io::stderr()
                .write_all(format!("coxa-sim[{}]: {message}\n", std::process::id()).as_bytes());
        }
    }

    /// Counts one more, and returns the machine's total.
    pub fn count(self, counter: Counter) -> u64 {
        self.host.add(counter, 1)
    }
}
