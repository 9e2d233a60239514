//! User objects.

use coxa_core::work::HostFunction;

use super::nodes::*;
use crate::api::prelude::*;
use crate::api::types::graph::{NO_DESTRUCTOR_SYNC, USER_OBJECT_MOVE};
use crate::graph::{USER_OBJECTS, UserObject};

#[entry_point(node = "5.3")]
unsafe fn hipUserObjectCreate(
    _: Call,
    object: Out<Handle<UserObject>>,
    data: Address,
    destructor: Option<HostFunction>,
    count: c_uint,
    flags: c_uint,
) -> Result {
    ensure!(
        flags == NO_DESTRUCTOR_SYNC,
        InvalidValue,
        "the flags must be hipUserObjectNoDestructorSync"
    );
    object.fill(|| {
        UserObject::create(
            data,
            required(destructor, "the destructor")?,
            checked(count)?,
        )
    })
}

#[entry_point(node = "5.3")]
fn hipUserObjectRetain(_: Call, object: Handle<UserObject>, count: c_uint) -> Result {
    adjust(object, count, |object, count| object.retain(count))
}

#[entry_point(node = "5.3")]
fn hipUserObjectRelease(_: Call, object: Handle<UserObject>, count: c_uint) -> Result {
    adjust(object, count, |object, count| object.release(count))
}

#[entry_point(node = "5.3")]
fn hipGraphRetainUserObject(
    _: Call,
    graph: Handle<Graph>,
    object: Handle<UserObject>,
    count: c_uint,
    flags: c_uint,
) -> Result {
    let graph = GRAPHS.get(graph)?;
    ensure!(
        flags <= USER_OBJECT_MOVE,
        InvalidValue,
        "the flags {flags:#x} are unknown"
    );
    adjust(object, count, |object, count| {
        // A move takes over the caller's references, and so adds none.
        object.retain(if flags == USER_OBJECT_MOVE { 0 } else { count })?;
        graph.adopt(object, count);
        Ok(())
    })
}

#[entry_point(node = "5.3")]
fn hipGraphReleaseUserObject(
    _: Call,
    graph: Handle<Graph>,
    object: Handle<UserObject>,
    count: c_uint,
) -> Result {
    let graph = GRAPHS.get(graph)?;
    adjust(object, count, |object, count| graph.release(&object, count))
}

/// Changes an object's references. AMD's runtime ignores a change that does not add up, and its
/// tests demand success. So such a change only gets a warning.
fn adjust(
    object: Handle<UserObject>,
    count: c_uint,
    change: impl FnOnce(Arc<UserObject>, u64) -> Result,
) -> Result {
    ensure!(!object.is_null(), InvalidValue, "the user object is null");
    let count = checked(count)?;
    if let Err(error) = USER_OBJECTS
        .get(object)
        .and_then(|object| change(object, count))
    {
        log::warn!("a change of a user object's references is ignored: {error}");
    }
    Ok(())
}

fn checked(count: c_uint) -> Result<u64> {
    ensure!(
        (1..=i32::MAX as c_uint).contains(&count),
        InvalidValue,
        "a count of references must be from 1 to INT_MAX"
    );
    Ok(count.into())
}
