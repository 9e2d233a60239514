//! A piece of a stream's work, from when it is submitted until its times are known.

use std::fmt::Display;
use std::ops::Range;

use parking_lot::Mutex;

use super::clock::{Calibrations, GpuClock, Nanoseconds, now};
use super::events::Label;
use super::recorder;
use super::switches::Listener;
use super::tracer::{self, Awaited};

static CALIBRATIONS: Mutex<Option<Calibrations>> = Mutex::new(None);

/// Whether anybody wants work that is submitted now to be timed.
pub fn wants_work() -> bool {
    Listener::File.listens() || tracer::wants_work()
}

/// Who listened when the work was submitted is who hears of it.
pub(crate) struct Work {
    label: Label,
    /// `None` if the file was not listening.
    submitted: Option<Nanoseconds>,
    awaited: Option<Awaited>,
}

impl Work {
    pub fn submitted_now(mut label: Label) -> Self {
        Self {
            submitted: Listener::File.listens().then(now),
            awaited: label.activity.take().and_then(Awaited::if_wanted),
            label,
        }
    }

    /// Reports that it ran during `ticks` of its GPU's clock.
    pub fn ran(
        self,
        stream_id: u64,
        stream_name: &dyn Display,
        clock: &GpuClock,
        ticks: Range<u64>,
    ) {
        let times = {
            let mut calibrations = CALIBRATIONS.lock();
            let calibrations = calibrations.get_or_insert_default();
            [ticks.start, ticks.end].map(|ticks| calibrations.host_time(clock, ticks))
        };
        let [Ok(start), Ok(end)] = times else {
            return;
        };
        if let Some(submitted) = self.submitted {
            recorder::record_if_after(submitted, |events| {
                events.work(stream_id, stream_name, self.label, start..end);
            });
        }
        if let Some(awaited) = self.awaited {
            awaited.report(clock.info.model.node.index, stream_id, start..end);
        }
    }
}
