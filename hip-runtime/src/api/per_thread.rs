//! The `_spt` calls, which `-fgpu-default-stream=per-thread` selects. Each is the plain call, with a
//! null stream meaning the calling thread's own.

use super::arguments::Parameters;
use super::c_types::{PitchedPointer, Size3};
use super::prelude::*;
use super::*;
use crate::event::Event;
use crate::graph::{Exec, Graph, Node};
use crate::stream::HostFunction;
use crate::thread_state;

type S = Handle<Stream>;

macro_rules! per_thread {
    ($($name:ident = $plain:ident($($argument:ident: $type:ty),*);)*) => {$(
        pub extern "C" fn $name($($argument: $type),*) -> Status {
            thread_state::with(|thread| {
                thread.null_is_per_thread.set(true);
                let status = $plain($($argument),*);
                thread.null_is_per_thread.set(false);
                status
            })
        }
    )*};
}

per_thread! {
    hipEventRecord_spt = hipEventRecord(event: Handle<Event>, stream: S);
    hipGetDriverEntryPoint_spt = hipGetDriverEntryPoint(name: Text, function: Out<*mut c_void>, flags: u64, found: Out<u32>);
    hipGraphLaunch_spt = hipGraphLaunch(exec: Handle<Exec>, stream: S);
    hipLaunchCooperativeKernel_spt = hipLaunchCooperativeKernel(f: u64, grid: Dim3, block: Dim3, args: Parameters, lds: u32, stream: S);
    hipLaunchHostFunc_spt = hipLaunchHostFunc(stream: S, function: Option<HostFunction>, data: u64);
    hipLaunchKernel_spt = hipLaunchKernel(f: u64, grid: Dim3, block: Dim3, args: Parameters, lds: u64, stream: S);
    hipMemcpy_spt = hipMemcpy(to: u64, from: u64, bytes: u64, kind: u32);
    hipMemcpyAsync_spt = hipMemcpyAsync(to: u64, from: u64, bytes: u64, kind: u32, stream: S);
    hipMemcpy2D_spt = hipMemcpy2D(to: u64, to_pitch: u64, from: u64, from_pitch: u64, x: u64, y: u64, kind: u32);
    hipMemcpy2DAsync_spt = hipMemcpy2DAsync(to: u64, to_pitch: u64, from: u64, from_pitch: u64, x: u64, y: u64, kind: u32, stream: S);
    hipMemcpy3D_spt = hipMemcpy3D(copy: Option<&Copy3d>);
    hipMemcpy3DAsync_spt = hipMemcpy3DAsync(copy: Option<&Copy3d>, stream: S);
    hipMemcpyFromSymbol_spt = hipMemcpyFromSymbol(to: u64, symbol: u64, bytes: u64, offset: u64, kind: u32);
    hipMemcpyFromSymbolAsync_spt = hipMemcpyFromSymbolAsync(to: u64, symbol: u64, bytes: u64, offset: u64, kind: u32, stream: S);
    hipMemcpyToSymbol_spt = hipMemcpyToSymbol(symbol: u64, from: u64, bytes: u64, offset: u64, kind: u32);
    hipMemcpyToSymbolAsync_spt = hipMemcpyToSymbolAsync(symbol: u64, from: u64, bytes: u64, offset: u64, kind: u32, stream: S);
    hipMemset_spt = hipMemset(to: u64, value: u32, bytes: u64);
    hipMemsetAsync_spt = hipMemsetAsync(to: u64, value: u32, bytes: u64, stream: S);
    hipMemset2D_spt = hipMemset2D(to: u64, pitch: u64, value: u32, x: u64, y: u64);
    hipMemset2DAsync_spt = hipMemset2DAsync(to: u64, pitch: u64, value: u32, x: u64, y: u64, stream: S);
    hipMemset3D_spt = hipMemset3D(to: PitchedPointer, value: u32, extent: Size3);
    hipMemset3DAsync_spt = hipMemset3DAsync(to: PitchedPointer, value: u32, extent: Size3, stream: S);
    hipStreamAddCallback_spt = hipStreamAddCallback(stream: S, callback: Option<Callback>, data: u64, flags: u32);
    hipStreamBeginCapture_spt = hipStreamBeginCapture(stream: S, mode: u32);
    hipStreamEndCapture_spt = hipStreamEndCapture(stream: S, graph: Out<Handle<Graph>>);
    hipStreamGetCaptureInfo_spt = hipStreamGetCaptureInfo(stream: S, status: Out<u32>, id: Out<u64>);
    hipStreamGetCaptureInfo_v2_spt = hipStreamGetCaptureInfo_v2(stream: S, status: Out<u32>, id: Out<u64>, graph: Out<Handle<Graph>>, tail: Out<Array<Handle<Node>>>, count: Out<usize>);
    hipStreamIsCapturing_spt = hipStreamIsCapturing(stream: S, status: Out<u32>);
    hipStreamGetFlags_spt = hipStreamGetFlags(stream: S, flags: Out<c_uint>);
    hipStreamGetPriority_spt = hipStreamGetPriority(stream: S, priority: Out<c_int>);
    hipStreamQuery_spt = hipStreamQuery(stream: S);
    hipStreamSynchronize_spt = hipStreamSynchronize(stream: S);
    hipStreamWaitEvent_spt = hipStreamWaitEvent(stream: S, event: Handle<Event>, flags: u32);
}
