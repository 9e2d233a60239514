//! Settings that are checked and then ignored.
//!
//! An AMD GPU has one split between its cache and its shared memory, and one bank size.

use crate::api::prelude::*;
use crate::api::types::device::{bank_size, cache_config};

pub fn check_cache_config(config: u32) -> Result {
    ensure!(
        config <= cache_config::PREFER_EQUAL,
        InvalidValue,
        "{} is not a hipFuncCache_t",
        config as i32
    );
    Ok(())
}

pub fn check_bank_size(config: u32) -> Result {
    ensure!(
        config <= bank_size::EIGHT_BYTE,
        InvalidValue,
        "{} is not a hipSharedMemConfig",
        config as i32
    );
    Ok(())
}
