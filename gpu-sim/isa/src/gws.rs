//! Global wave sync: the barriers and semaphores behind a cooperative launch.

/// The 64 resources that `ALLOC_QUEUE_GWS` gives a queue. They last from one dispatch to the next.
#[derive(Debug, Default)]
pub struct Gws {}
