//! What a wait tells the user when it has lasted long.

/// What a wait is waiting for. It is asked only once the wait has lasted a while.
pub struct Stall {
    /// A noun phrase.
    pub what: String,
    /// Any number that changes while the work advances.
    pub progress: u64,
}

/// Describes a wait for something that is behind the work of one hardware queue. It takes the
/// purpose of the wait.
pub struct StallSource(pub Box<dyn Fn(&str) -> Stall + Send + Sync>);
