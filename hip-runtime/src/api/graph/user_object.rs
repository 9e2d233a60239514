//! User objects.

use super::*;
use crate::graph::{USER_OBJECTS, UserObject};
use crate::stream::HostFunction;

const NO_DESTRUCTOR_SYNC: c_uint = 1;
const MOVE: c_uint = 1;

fn checked(count: c_uint) -> Result<u64> {
    ensure!(
        (1..=i32::MAX as c_uint).contains(&count),
        InvalidValue,
        "a count of references must be from 1 to INT_MAX"
    );
    Ok(count.into())
}

pub extern "C" fn hipUserObjectCreate(
    object: Out<Handle<UserObject>>,
    data: Address,
    destructor: Option<HostFunction>,
    count: c_uint,
    flags: c_uint,
) -> Status {
    call(|_| {
        ensure!(flags == NO_DESTRUCTOR_SYNC, InvalidValue, "the flags must be hipUserObjectNoDestructorSync");
        object.fill(|| UserObject::create(data, required(destructor, "the destructor")?, checked(count)?))
    })
}

pub extern "C" fn hipUserObjectRetain(object: Handle<UserObject>, count: c_uint) -> Status {
    call(|_| USER_OBJECTS.get(object)?.retain(checked(count)?))
}

pub extern "C" fn hipUserObjectRelease(object: Handle<UserObject>, count: c_uint) -> Status {
    call(|_| USER_OBJECTS.get(object)?.release(checked(count)?))
}

pub extern "C" fn hipGraphRetainUserObject(
    graph: Handle<Graph>,
    object: Handle<UserObject>,
    count: c_uint,
    flags: c_uint,
) -> Status {
    call(|_| {
        let (graph, object, count) = (GRAPHS.get(graph)?, USER_OBJECTS.get(object)?, checked(count)?);
        ensure!(flags <= MOVE, InvalidValue, "the flags {flags:#x} are unknown");
        object.retain(if flags == MOVE { 0 } else { count })?;
        graph.adopt(object, count);
        Ok(())
    })
}

pub extern "C" fn hipGraphReleaseUserObject(
    graph: Handle<Graph>,
    object: Handle<UserObject>,
    count: c_uint,
) -> Status {
    call(|_| GRAPHS.get(graph)?.release(&*USER_OBJECTS.get(object)?, checked(count)?))
}
