//! The simulated shader core.
