//! What the calls about the library itself take and give.

use crate::status::Status;

/// `hiprtcResult`.
#[repr(transparent)]
pub struct HiprtcResult(u32);

impl HiprtcResult {
    pub const INTERNAL_ERROR: Self = Self(11);
}

/// A panic in a hiprtc call gives this.
impl From<Status> for HiprtcResult {
    fn from(_: Status) -> Self {
        Self::INTERNAL_ERROR
    }
}

/// `hipDriverEntryPointFlags`.
pub mod lookup_flag {
    pub const DEFAULT: u64 = 0;
    pub const LEGACY_STREAM: u64 = 1;
    pub const PER_THREAD_STREAM: u64 = 2;
}

/// `hipDriverProcAddressQueryResult`.
pub mod lookup_result {
    pub const SUCCESS: u32 = 0;
    pub const SYMBOL_NOT_FOUND: u32 = 1;
}
