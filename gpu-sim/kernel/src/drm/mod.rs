//! A render node.

mod gem;
mod info;
mod submit;
mod syncobj;

use std::collections::HashMap;

use gpu_sim_abi::drm::{self as abi, capability, ioctl};
use gpu_sim_engines::Lock;
use gpu_sim_hub::protocol::Request;
use gpu_sim_hub::{Result, Token};
use gpu_sim_machine::Gpu;
use nix::errno::Errno;

use crate::client::{Client, install};
use crate::kfd::Kfd;
use crate::user::{self, Ioctl};

/// What this process has built on its render files, by their ids. Their handles are the hub's.
#[derive(Default)]
pub(crate) struct Drm(Lock<HashMap<u64, submit::Graphics>>);

impl Drm {
    /// Whether a file has ever had a context for command submission.
    pub fn is_graphics(&self, file: u64) -> bool {
        self.0
            .lock()
            .get(&file)
            .is_some_and(|graphics| graphics.last_context != 0)
    }

    pub fn has_mappings(&self, file: u64) -> bool {
        self.0
            .lock()
            .get(&file)
            .is_some_and(|graphics| !graphics.mappings.is_empty())
    }
}

/// An open render node.
#[derive(Clone, Copy)]
pub(crate) struct File {
    pub client: &'static Client,
    pub drm: &'static Drm,
    /// `None` until the process opens `/dev/kfd`.
    pub kfd: Option<&'static Kfd>,
    pub id: u64,
    pub gpu: &'static Gpu,
}

impl File {
    pub fn ioctl(self, call: Ioctl) -> Result<()> {
        if call.family() != b'd' {
            return Err(Errno::ENOTTY);
        }
        match call.number() {
            ioctl::VERSION => call.with(|args| self.version(args)),
            ioctl::GET_CAP => call.with(get_capability),
            ioctl::AMDGPU_INFO => call.with(|args| self.info(args)),

            ioctl::AMDGPU_GEM_CREATE => call.with(|args| self.create(args)),
            ioctl::GEM_CLOSE => call.with(|args| self.close(args)),
            ioctl::AMDGPU_GEM_MMAP => call.with(|args| self.mmap_offset(args)),
            ioctl::AMDGPU_GEM_METADATA => call.with(|args| self.metadata(args)),
            ioctl::AMDGPU_GEM_OP => call.with(|args| self.creation_info(args)),
            ioctl::AMDGPU_GEM_WAIT_IDLE => call.with(|args| self.wait_for_buffer(args)),
            ioctl::AMDGPU_GEM_VA => call.with(|args| self.change_mapping(args)),
            ioctl::PRIME_HANDLE_TO_FD => call.with(|args| self.export(args)),
            ioctl::PRIME_FD_TO_HANDLE => call.with(|args| self.import(args)),

            ioctl::AMDGPU_CTX => call.with(|args| self.context(args)),
            ioctl::AMDGPU_CS => call.with(|args| self.submit(args)),
            ioctl::AMDGPU_WAIT_CS => call.with(|args| self.wait_for_submission(args)),

            ioctl::SYNCOBJ_CREATE => call.with(|args| self.create_syncobj(args)),
            ioctl::SYNCOBJ_DESTROY => call.with(|args| self.destroy_syncobj(args)),
            ioctl::SYNCOBJ_HANDLE_TO_FD => call.with(|args| self.export_syncobj(args)),
            ioctl::SYNCOBJ_FD_TO_HANDLE => call.with(|args| self.import_syncobj(args)),
            ioctl::SYNCOBJ_RESET => call.with(|args| self.change_syncobjs(args, false)),
            ioctl::SYNCOBJ_SIGNAL => call.with(|args| self.change_syncobjs(args, true)),
            ioctl::SYNCOBJ_TIMELINE_SIGNAL => call.with(|args| self.signal_points(args)),
            ioctl::SYNCOBJ_QUERY => call.with(|args| self.query_points(args)),
            ioctl::SYNCOBJ_TRANSFER => call.with(|args| self.transfer(args)),
            ioctl::SYNCOBJ_WAIT => call.with(|args| self.wait_binary(args)),
            ioctl::SYNCOBJ_TIMELINE_WAIT => call.with(|args| self.wait_timeline(args)),
            ioctl::SYNCOBJ_EVENTFD if self.client.is_6_12() => call.with(|args| self.notify(args)),

            number => {
                let kernel = self.client.link.machine.kernel;
                Err(self.client.refuse(
                    Errno::EINVAL,
                    format_args!("DRM ioctl {number:#04x} is not modelled for Linux {kernel}"),
                ))
            }
        }
    }

    fn version(self, args: &mut abi::Version) -> Result<()> {
        (args.version_major, args.version_minor) = (3, self.client.link.machine.kernel.drm_minor());
        args.version_patchlevel = 0;
        let date = if self.client.is_6_12() {
            "0"
        } else {
            "20150101"
        };
        for (text, address, room) in [
            ("amdgpu", args.name, &mut args.name_len),
            (date, args.date, &mut args.date_len),
            ("AMD GPU", args.desc, &mut args.desc_len),
        ] {
            if address != 0 {
                user::write_all(address, &text.as_bytes()[..text.len().min(*room as usize)])?;
            }
            *room = text.len() as u64;
        }
        Ok(())
    }
}

fn get_capability(args: &mut abi::GetCap) -> Result<()> {
    args.value = match args.capability {
        capability::PRIME => 3,
        capability::TIMESTAMP_MONOTONIC
        | capability::ADDFB2_MODIFIERS
        | capability::SYNCOBJ
        | capability::SYNCOBJ_TIMELINE => 1,
        _ => return Err(Errno::EINVAL),
    };
    Ok(())
}

/// A dma-buf's memory is always in step with the CPU, and carries no implicit fences.
pub(crate) fn dma_buf_ioctl(call: Ioctl) -> Result<()> {
    match (call.family(), call.number()) {
        (b'b', abi::dma_buf_ioctl::SYNC) => Ok(()),
        _ => Err(Errno::ENOTTY),
    }
}

pub(crate) fn sync_file_ioctl(client: &Client, token: Token, call: Ioctl) -> Result<()> {
    match (call.family(), call.number()) {
        (b'>', abi::sync_file_ioctl::MERGE) => call.with(|args: &mut abi::SyncMerge| {
            if args.flags | args.pad != 0 {
                return Err(Errno::EINVAL);
            }
            let other = client.token(args.fd2).map_err(|_| Errno::ENOENT)?;
            args.fence = install(
                client.link.open(&Request::Merge(token.id, other.id))?,
                libc::O_CLOEXEC as u32,
            );
            Ok(())
        }),
        _ => Err(Errno::ENOTTY),
    }
}
