//! What a kernel node keeps besides its launch, so that the application can read its parameters
//! back.

use std::sync::Arc;

use super::definition::{Task, Work};
use super::operation::{KernelWork, NodeKind};
use crate::error::Result;
use crate::launch::{Launch, OwnedLaunch};

#[derive(Clone, Copy, Default, PartialEq)]
pub enum LaunchKind {
    #[default]
    Plain,
    /// The grid's blocks can synchronise with each other.
    Cooperative,
}

/// A node's attributes, as they were set. All but `cooperative` are hints that AMD GPUs have no use
/// for.
#[derive(Clone, Copy, Default)]
pub struct Attributes {
    pub cooperative: i32,
    pub priority: i32,
    pub cache_hint: CacheHint,
}

/// Which accesses should stay in the L2 cache.
#[derive(Clone, Copy, Default)]
pub struct CacheHint {
    pub address: u64,
    pub hit_property: u32,
    pub hit_ratio: f32,
    pub miss_property: u32,
}

pub struct Description {
    /// What the application calls the kernel: its host address, or its handle.
    pub identity: u64,
    /// The address of each argument, in the node's own copy of them.
    pub argument_pointers: Vec<u64>,
    pub attributes: Attributes,
}

/// The task of a new node, with its own copy of the arguments.
pub fn task(identity: u64, launch: Launch<'_>, kind: LaunchKind) -> Task {
    let cooperative = (kind == LaunchKind::Cooperative).into();
    assemble(
        identity,
        launch.to_owned_launch(),
        Attributes {
            cooperative,
            ..Attributes::default()
        },
    )
}

/// Fails if the task is not a kernel's.
pub fn parts(task: &Task) -> Result<(&KernelWork, &Description)> {
    match &task.work {
        Work::Kernel(kernel) => Ok((kernel, task.description()?)),
        _ => Err(task.wrong_kind()),
    }
}

pub fn with_attributes(task: &Task, attributes: Attributes) -> Result<Task> {
    let (kernel, description) = parts(task)?;
    Ok(assemble(
        description.identity,
        kernel.launch.clone(),
        attributes,
    ))
}

/// The task that replaces `old`. New parameters leave a kernel node's attributes as they were.
pub fn inherit_attributes(old: &Task, new: Task) -> Result<Task> {
    if old.kind() != NodeKind::Kernel {
        return Ok(new);
    }
    let (_, description) = parts(old)?;
    with_attributes(&new, description.attributes)
}

fn assemble(identity: u64, launch: OwnedLaunch, attributes: Attributes) -> Task {
    let start = launch.arguments.as_ptr() as u64;
    let parameters = &launch.function.kernel.info.parameters;
    let argument_pointers = parameters
        .iter()
        .map(|parameter| start + u64::from(parameter.offset))
        .collect();
    let kernel = KernelWork {
        launch,
        is_cooperative: attributes.cooperative != 0,
    };
    Task::described(
        Work::Kernel(Arc::new(kernel)),
        Description {
            identity,
            argument_pointers,
            attributes,
        },
    )
}
