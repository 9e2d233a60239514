//! What the simulator says about its client.

use std::fmt::Display;
use std::io::Write;

use gpu_sim_hub::protocol::Request;
use gpu_sim_hub::{BROKEN_RULE_STATUS, Counter, Link};
use gpu_sim_machine::{LogLevel, Rule};

/// Reports, logs and counts for one process.
#[derive(Clone, Copy)]
pub struct Monitor {
    /// The process's connection to its machine.
    pub link: &'static Link,
}

impl Monitor {
    /// Reports a broken rule, which makes the run fail.
    pub fn report(self, rule: Rule, message: impl Display) {
        if self.link.options.reports(rule) {
            let text = format!("rule {rule}: {message} (process {})", std::process::id());
            // With the hub gone there is no run left to fail.
            let _ = self.link.call::<()>(&Request::Report(text));
        }
    }

    /// Reports a broken rule after which the client would wait for ever, and ends it.
    pub(crate) fn report_fatal(self, rule: Rule, message: impl Display) {
        self.report(rule, message);
        if self.link.options.reports(rule) {
            // SAFETY: ending the process is always sound.
            unsafe { libc::_exit(BROKEN_RULE_STATUS.into()) }
        }
    }

    /// Prints a line if the run's log level includes it.
    pub fn log(self, level: LogLevel, message: impl Display) {
        if self.link.options.log >= level {
            let _ = std::io::stderr()
                .write_all(format!("coxa-sim[{}]: {message}\n", std::process::id()).as_bytes());
        }
    }

    /// Counts one more, and returns the machine's total.
    pub fn count(self, counter: Counter) -> u64 {
        self.link.board.add(counter, 1)
    }
}
