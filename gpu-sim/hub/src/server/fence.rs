//! Fences and their chains, as `dma-fence-chain.c` has them.

use std::cell::Cell;
use std::rc::Rc;

/// A command submission, which is all that a fence can wait for.
#[derive(Debug, Default)]
pub(super) struct Job(Cell<bool>);

impl Job {
    pub fn finish(&self) {
        self.0.set(true);
    }
}

/// A snapshot of a `dma_fence`. The default is the stub, which is always signalled.
#[derive(Clone, Debug, Default)]
pub(super) struct Fence {
    /// What it waits for besides its points.
    jobs: Vec<Rc<Job>>,
    /// Its points, oldest first, if it is a chain.
    points: Vec<ChainPoint>,
}

#[derive(Clone, Debug)]
struct ChainPoint {
    value: u64,
    previous: u64,
    /// Goes up at a point that was added out of order, which cuts the timeline in two.
    context: u64,
    jobs: Vec<Rc<Job>>,
}

fn finished(jobs: &[Rc<Job>]) -> bool {
    jobs.iter().all(|job| job.0.get())
}

impl Fence {
    pub fn of(job: Rc<Job>) -> Self {
        Self {
            jobs: vec![job],
            points: Vec::new(),
        }
    }

    /// A plain fence that waits for all that these do.
    pub fn merge(fences: &[&Self]) -> Self {
        let jobs = fences.iter().flat_map(|fence| {
            fence
                .jobs
                .iter()
                .chain(fence.points.iter().flat_map(|point| &point.jobs))
        });
        Self {
            jobs: jobs.filter(|job| !job.0.get()).cloned().collect(),
            points: Vec::new(),
        }
    }

    pub fn is_signalled(&self) -> bool {
        finished(&self.jobs) && self.points.iter().all(|point| finished(&point.jobs))
    }

    /// Extends the chain by a point that waits for `fence`.
    pub fn add_point(&mut self, value: u64, fence: &Self) {
        let jobs = Self::merge(&[fence]).jobs;
        let point = match self.points.last() {
            Some(head) if value > head.value => ChainPoint {
                value,
                previous: head.value,
                context: head.context,
                jobs,
            },
            Some(head) => ChainPoint {
                value: head.value,
                previous: 0,
                context: head.context + 1,
                jobs,
            },
            None => ChainPoint {
                value,
                previous: 0,
                context: 0,
                jobs,
            },
        };
        self.points.retain(|point| !finished(&point.jobs));
        self.points.push(point);
    }

    /// The fence of point `value`, if that has been submitted.
    pub fn find(&self, value: u64) -> Option<Self> {
        if value == 0 {
            return Some(self.clone());
        }
        let head = self.points.last().filter(|head| head.value >= value)?;
        // The kernel drops finished points as it walks back from the head.
        let is_kept = |point: &ChainPoint| std::ptr::eq(point, head) || !finished(&point.jobs);
        let ends_walk =
            |point: &ChainPoint| point.context != head.context || point.previous < value;
        let found = self
            .points
            .iter()
            .rposition(|point| is_kept(point) && ends_walk(point));
        Some(Self {
            jobs: self.jobs.clone(),
            points: self.points[..found.map_or(0, |index| index + 1)].to_vec(),
        })
    }

    pub fn last_submitted(&self) -> u64 {
        self.points.last().map_or(0, |head| head.value)
    }

    pub fn last_signalled(&self) -> u64 {
        let Some(head) = self.points.last() else {
            return 0;
        };
        if self.is_signalled() {
            return head.value;
        }
        let mut in_order = self
            .points
            .iter()
            .filter(|point| point.context == head.context);
        in_order
            .find(|point| !finished(&point.jobs))
            .unwrap_or(head)
            .previous
    }
}
