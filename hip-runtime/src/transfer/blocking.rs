//! What a blocking copy or fill does after it has put its work in the stream.

use crate::error::Result;
use crate::stream::Stream;

/// Which form of a call the application has made.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Caller {
    /// The blocking form.
    Waits,
    /// The `Async` form.
    GoesOn,
}

/// Whether the call has yet to wait for that work. It need not if only the stream's GPU can see the
/// result.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Wait {
    Needed,
    NotNeeded,
}

/// Ends a blocking call whose submission had this outcome.
pub fn finish(stream: &Stream, submitted: Result<Wait>) -> Result {
    if submitted.inspect_err(|_| stream.report_failure())? == Wait::Needed {
        stream.wait_on_host(stream.marker()?.as_ref())?;
    }
    Ok(())
}
