//! What the calls about graphs and their nodes take and give.

use std::ffi::{c_int, c_uint};

use coxa_core::work::HostFunction;

use super::copy::{Copy3d, FillParameters};
use super::device::Context;
use super::kernel::{Dim3, Extra, Parameters};
use super::memory::{AccessDescription, PoolProperties};
use super::sharing::SemaphoreValue;
use super::stream::BatchOperation;
use crate::api::boundary::{Address, Array};
use crate::event::Event;
use crate::graph::{Graph, Node};
use crate::handles::Handle;
use crate::interop::Semaphore;
use crate::stream::Stream;

/// An array of `hipGraphNode_t`.
pub type Nodes = Array<Handle<Node>>;

/// `hipKernelNodeParams`.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct KernelParameters {
    pub block: Dim3,
    pub extra: Extra,
    pub function: Address,
    pub grid: Dim3,
    pub parameters: Parameters,
    pub dynamic_lds: c_uint,
}

/// `hipAccessPolicyWindow`.
#[repr(C)]
#[derive(Clone, Copy, Default)]
pub struct AccessWindow {
    pub address: Address,
    pub hit_property: u32,
    pub hit_ratio: f32,
    pub miss_property: u32,
    pub size: u64,
}

/// `hipAccessPropertyPersisting`.
pub const ACCESS_PERSISTING: u32 = 2;

/// `hipHostNodeParams`.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct HostParameters {
    pub function: Option<HostFunction>,
    pub data: Address,
}

/// `hipExternalSemaphoreSignalNodeParams` and `hipExternalSemaphoreWaitNodeParams`.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct SemaphoreParameters {
    pub handles: Array<Handle<Semaphore>>,
    pub values: Array<SemaphoreValue>,
    pub count: c_uint,
}

/// `hipBatchMemOpNodeParams`.
#[repr(C)]
pub struct BatchParameters {
    pub context: Context,
    pub count: c_uint,
    pub operations: Array<BatchOperation>,
    pub flags: c_uint,
}

/// `hipMemAllocNodeParams`.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct AllocationParameters {
    pub properties: PoolProperties,
    pub access: Array<AccessDescription>,
    pub access_count: usize,
    pub size: u64,
    pub address: Address,
}

/// `hipMemcpyNodeParams`.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct CopyParameters {
    pub flags: c_int,
    pub reserved: [c_int; 3],
    pub copy: Copy3d,
}

/// `hipGraphNodeParams`.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct NodeParameters {
    /// A [`node_type`], which says which member of the union is in use.
    pub kind: u32,
    pub reserved: [u32; 3],
    pub of_kind: NodeUnion,
    pub last_reserved: u64,
}

#[repr(C)]
#[derive(Clone, Copy)]
pub union NodeUnion {
    pub reserved: [u64; 29],
    pub kernel: KernelParameters,
    pub copy: CopyParameters,
    pub fill: FillParameters,
    pub host: HostParameters,
    pub child: Handle<Graph>,
    pub event: Handle<Event>,
    pub semaphores: SemaphoreParameters,
    pub allocation: AllocationParameters,
    pub address_to_free: Address,
}

/// `hipGraphNodeType`.
pub mod node_type {
    pub const KERNEL: u32 = 0;
    pub const MEMCPY: u32 = 1;
    pub const MEMSET: u32 = 2;
    pub const HOST: u32 = 3;
    pub const GRAPH: u32 = 4;
    pub const EMPTY: u32 = 5;
    pub const WAIT_EVENT: u32 = 6;
    pub const EVENT_RECORD: u32 = 7;
    pub const SEMAPHORE_SIGNAL: u32 = 8;
    pub const SEMAPHORE_WAIT: u32 = 9;
    pub const MEM_ALLOC: u32 = 10;
    pub const MEM_FREE: u32 = 11;
}

/// `hipGraphInstantiateParams`.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct InstantiateParameters {
    pub culprit: Handle<Node>,
    pub flags: u64,
    pub result: u32,
    pub upload_stream: Handle<Stream>,
}

/// `hipGraphInstantiateFlags`.
pub mod instantiate_flag {
    pub const AUTO_FREE_ON_LAUNCH: u64 = 1;
    pub const UPLOAD: u64 = 2;
    pub const DEVICE_LAUNCH: u64 = 4;
    pub const USE_NODE_PRIORITY: u64 = 8;
}

/// `hipGraphInstantiateResult`.
pub mod instantiate_result {
    pub const SUCCESS: u32 = 0;
    pub const ERROR: u32 = 1;
    pub const INVALID_STRUCTURE: u32 = 2;
}

/// `hipGraphExecUpdateSuccess`. The other results are the values of `Mismatch`.
pub const UPDATE_SUCCESS: u32 = 0;

/// `hipGraphMemAttributeType`.
pub mod graph_memory_attribute {
    pub const USED: u32 = 0;
    pub const USED_HIGH: u32 = 1;
    pub const RESERVED: u32 = 2;
    pub const RESERVED_HIGH: u32 = 3;
}

/// `hipStreamCaptureMode`.
pub mod capture_mode {
    pub const GLOBAL: u32 = 0;
    pub const THREAD_LOCAL: u32 = 1;
    pub const RELAXED: u32 = 2;
}

/// `hipStreamCaptureStatus`.
pub mod capture_status {
    pub const NONE: u32 = 0;
    pub const ACTIVE: u32 = 1;
    pub const INVALIDATED: u32 = 2;
}

/// `hipStreamUpdateCaptureDependenciesFlags`.
pub mod dependency_update {
    pub const ADD: u32 = 0;
    pub const SET: u32 = 1;
}

/// `hipUserObjectNoDestructorSync`.
pub const NO_DESTRUCTOR_SYNC: c_uint = 1;
/// `hipGraphUserObjectMove`.
pub const USER_OBJECT_MOVE: c_uint = 1;
