//! Calls for profilers, and for a program that tells them when to look.

use coxa_core::trace::{self, tracer};

use crate::api::boundary::{call_name, register_tracer};
use crate::api::prelude::*;

/// This and the next bound `COXA_TRACE`'s trace. With no trace they have nothing to do, as in CUDA.
#[entry_point(node = "4.2")]
fn hipProfilerStart(_: Query) -> Result {
    trace::resume();
    Ok(())
}

#[entry_point(node = "4.2")]
fn hipProfilerStop(_: Query) -> Result {
    trace::pause();
    Ok(())
}

#[entry_point(node = "5.3")]
unsafe fn hipRegisterTracerCallback(caller: &EntryPoint, callback: Option<tracer::Callback>) {
    register_tracer(caller.abi, callback);
}

#[entry_point(node = "4.2")]
fn hipApiName(caller: &EntryPoint, id: u32) -> *const c_char {
    call_name(caller.abi, id).unwrap_or(c"unknown").as_ptr()
}

#[entry_point(node = "4.2")]
fn hipGetCmdName(_: &EntryPoint, kind: u32) -> *const c_char {
    tracer::kind_name(kind)
        .unwrap_or(c"Unknown command kind")
        .as_ptr()
}
