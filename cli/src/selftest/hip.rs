//! The installed `libamdhip64.so.6`, called through its C ABI.

use std::ffi::{CStr, c_char};
use std::ptr::{from_ref, null};

use anyhow::{Result, ensure};
use coxa_core::machine::Machine;
use hsa_backend::GpuModel;
use libloading::Library;

use super::NotApplicable;
use super::patterns::compare;
use crate::files::DEFAULT_SONAME;
use crate::installation;

/// Two builds of the same kernels. `add_mark` adds 1 in the first and 2 in the second.
pub const KERNELS: [&[u8]; 2] = [
    include_bytes!("../../selftest/kernels-1.co"),
    include_bytes!("../../selftest/kernels-2.co"),
];
/// The work-items in each workgroup.
pub const GROUP: u32 = 32;
pub const NULL_STREAM: Handle = 0;

pub const DIRECTION_FROM_ADDRESSES: u32 = 4;
const STREAM_NON_BLOCKING: u32 = 1;

/// A stream, an event, a module or the like.
pub type Handle = u64;
/// Memory that HIP has allocated or registered.
pub type Address = u64;

#[repr(C)]
#[derive(Clone, Copy)]
pub struct IpcHandle(pub [u8; 64]);

/// A `hipError_t` that is not success.
#[derive(Debug, thiserror::Error)]
#[error("{call} gave error {code}")]
pub struct Failure {
    call: &'static str,
    code: u32,
}

/// The error code of a call that failed.
pub fn code_of<T>(outcome: &Result<T>) -> Option<u32> {
    Some(outcome.as_ref().err()?.downcast_ref::<Failure>()?.code)
}

/// The library, with one GPU current.
pub struct Gpu {
    library: Library,
    pub index: i32,
    pub machine: Machine,
}

macro_rules! calls {
    ($($name:ident($($argument:ident: $type:ty),*);)*) => {
        #[allow(non_snake_case, clippy::too_many_arguments, reason = "the signatures are HIP's")]
        impl Gpu {$(
            pub fn $name(&self, $($argument: $type),*) -> Result<()> {
                let name = stringify!($name);
                // SAFETY: this is HIP 6's signature. The library looks handles and addresses up, and only
                // this file and `words` pass raw pointers, to what outlives their use.
                let code = unsafe {
                    self.library.get::<unsafe extern "C" fn($($type),*) -> u32>(name.as_bytes())?($($argument),*)
                };
                if code == 0 { Ok(()) } else { Err(Failure { call: name, code }.into()) }
            }
        )*}
    };
}

calls! {
    hipSetDevice(device: i32);
    hipSetDeviceFlags(flags: u32);
    hipDeviceSynchronize();
    hipDeviceEnablePeerAccess(peer: i32, flags: u32);
    hipMemGetInfo(free: &mut usize, total: &mut usize);
    hipMalloc(address: &mut Address, bytes: usize);
    hipMallocManaged(address: &mut Address, bytes: usize, flags: u32);
    hipHostMalloc(address: &mut Address, bytes: usize, flags: u32);
    hipHostRegister(host: *mut u32, bytes: usize, flags: u32);
    hipFree(address: Address);
    hipMemset(address: Address, value: i32, bytes: usize);
    hipMemset2D(address: Address, pitch: usize, value: i32, width: usize, height: usize);
    hipMemcpy2D(to: Address, to_pitch: usize, from: Address, from_pitch: usize, width: usize, height: usize, direction: u32);
    hipMemcpy(to: Address, from: Address, bytes: usize, direction: u32);
    hipMemcpyAsync(to: Address, from: Address, bytes: usize, direction: u32, stream: Handle);
    hipStreamCreateWithFlags(stream: &mut Handle, flags: u32);
    hipStreamQuery(stream: Handle);
    hipStreamSynchronize(stream: Handle);
    hipStreamWaitEvent(stream: Handle, event: Handle, flags: u32);
    hipEventCreateWithFlags(event: &mut Handle, flags: u32);
    hipEventRecord(event: Handle, stream: Handle);
    hipEventElapsedTime(milliseconds: &mut f32, start: Handle, end: Handle);
    hipModuleLoadData(module: &mut Handle, image: *const u8);
    hipModuleUnload(module: Handle);
    hipModuleGetFunction(function: &mut Handle, module: Handle, name: *const c_char);
    hipModuleLaunchKernel(
        function: Handle, gx: u32, gy: u32, gz: u32, bx: u32, by: u32, bz: u32, lds: u32, stream: Handle,
        arguments: &[*const u8; 2], extra: *const u8
    );
    hipModuleLaunchCooperativeKernel(
        function: Handle, gx: u32, gy: u32, gz: u32, bx: u32, by: u32, bz: u32, lds: u32, stream: Handle,
        arguments: &[*const u8; 2]
    );
    hipStreamBeginCapture(stream: Handle, mode: u32);
    hipStreamEndCapture(stream: Handle, graph: &mut Handle);
    hipGraphInstantiateWithFlags(executable: &mut Handle, graph: Handle, flags: u64);
    hipGraphLaunch(executable: Handle, stream: Handle);
    hipMemAddressReserve(address: &mut Address, bytes: usize, alignment: usize, wanted: Address, flags: u64);
    hipMemCreate(memory: &mut Handle, bytes: usize, properties: &[u32; 8], flags: u64);
    hipMemMap(address: Address, bytes: usize, offset: usize, memory: Handle, flags: u64);
    hipMemSetAccess(address: Address, bytes: usize, access: &[u32; 3], count: usize);
    hipMemUnmap(address: Address, bytes: usize);
    hipIpcGetMemHandle(handle: &mut IpcHandle, address: Address);
    hipIpcOpenMemHandle(address: &mut Address, handle: IpcHandle, flags: u32);
    hipIpcCloseMemHandle(address: Address);
    hipIpcGetEventHandle(handle: &mut IpcHandle, event: Handle);
    hipIpcOpenEventHandle(event: &mut Handle, handle: IpcHandle);
    hipImportExternalSemaphore(semaphore: &mut Handle, description: &[u64; 12]);
    hipWaitExternalSemaphoresAsync(semaphore: &Handle, parameters: &[u64; 18], count: u32, stream: Handle);
    hipSignalExternalSemaphoresAsync(semaphore: &Handle, parameters: &[u64; 18], count: u32, stream: Handle);
}

/// What a call gives through its first argument. Nothing is freed: the process ends with its check.
pub fn made(call: impl FnOnce(&mut u64) -> Result<()>) -> Result<u64> {
    let mut value = 0;
    call(&mut value).map(|()| value)
}

impl Gpu {
    pub fn open(index: i32) -> Result<Self> {
        // SAFETY: it is Coxa's own library.
        let library = unsafe { Library::new(installation::libraries()?.join(DEFAULT_SONAME)) }?;
        let gpu = Self {
            library,
            index,
            machine: Machine::discover()?,
        };
        gpu.hipSetDevice(index).map(|()| gpu)
    }

    pub fn model(&self) -> &GpuModel {
        &self.machine.devices[self.index as usize].model
    }

    pub fn module(&self, image: &'static [u8]) -> Result<Handle> {
        const NO_BINARY_FOR_GPU: u32 = 209;
        let module = made(|module| self.hipModuleLoadData(module, image.as_ptr()));
        ensure!(
            code_of(&module) != Some(NO_BINARY_FOR_GPU),
            NotApplicable(
                "there are no test kernels for this GPU; on a gfx950, set HSA_OVERRIDE_GFX_VERSION=9.4.2"
            )
        );
        module
    }

    pub fn kernel_in(&self, module: Handle, name: &CStr) -> Result<Kernel<'_>> {
        let function = made(|function| self.hipModuleGetFunction(function, module, name.as_ptr()))?;
        Ok(Kernel {
            gpu: self,
            function,
            stream: NULL_STREAM,
        })
    }

    pub fn kernel(&self, name: &CStr) -> Result<Kernel<'_>> {
        self.kernel_in(self.module(KERNELS[0])?, name)
    }

    pub fn stream(&self) -> Result<Handle> {
        made(|stream| self.hipStreamCreateWithFlags(stream, STREAM_NON_BLOCKING))
    }

    pub fn recorded_event(&self, stream: Handle) -> Result<Handle> {
        let event = made(|event| self.hipEventCreateWithFlags(event, 0))?;
        self.hipEventRecord(event, stream).map(|()| event)
    }

    /// Device memory that holds `words`.
    pub fn upload(&self, words: &[u32]) -> Result<Address> {
        let address = made(|address| self.hipMalloc(address, size_of_val(words)))?;
        self.hipMemcpy(
            address,
            words.as_ptr() as Address,
            size_of_val(words),
            DIRECTION_FROM_ADDRESSES,
        )?;
        Ok(address)
    }

    pub fn copy(&self, to: Address, from: Address, bytes: usize) -> Result<()> {
        self.hipMemcpyAsync(to, from, bytes, DIRECTION_FROM_ADDRESSES, NULL_STREAM)
    }

    /// Checks device memory, after the null stream's work.
    pub fn expect(&self, address: Address, expected: &[u32]) -> Result<()> {
        let mut found = vec![0; expected.len()];
        self.hipMemcpy(
            found.as_mut_ptr() as Address,
            address,
            size_of_val(expected),
            DIRECTION_FROM_ADDRESSES,
        )?;
        compare(&found, expected)
    }
}

#[derive(Clone, Copy)]
pub struct Kernel<'a> {
    gpu: &'a Gpu,
    function: Handle,
    stream: Handle,
}

impl Kernel<'_> {
    pub fn on(self, stream: Handle) -> Self {
        Self { stream, ..self }
    }

    /// Runs it with `items` work-items: whole workgroups, or fewer than one.
    pub fn launch(self, items: u32, words: Address, value: u32) -> Result<()> {
        let groups = items.div_ceil(GROUP);
        let size = items.min(GROUP);
        let arguments = [from_ref(&words).cast(), from_ref(&value).cast()];
        self.gpu.hipModuleLaunchKernel(
            self.function,
            groups,
            1,
            1,
            size,
            1,
            1,
            0,
            self.stream,
            &arguments,
            null(),
        )
    }

    pub fn launch_cooperative(self, groups: u32, words: Address) -> Result<()> {
        let Self {
            gpu,
            function,
            stream,
        } = self;
        let arguments = [from_ref(&words).cast(), from_ref(&groups).cast()];
        gpu.hipModuleLaunchCooperativeKernel(
            function, groups, 1, 1, GROUP, 1, 1, 0, stream, &arguments,
        )
    }
}
