//! The identity of a simulated descriptor.

use std::os::fd::RawFd;

use nix::sys::socket::{UnixAddr, getsockname};

use crate::{Address, Result};

/// What a descriptor stands for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// `/dev/kfd`, opened by the process whose link has this id.
    Kfd(u64),
    /// The render node of the GPU with this index.
    Render(usize),
    /// A dma-buf of the buffer with this id.
    DmaBuf(u64),
    /// A syncobj.
    Syncobj,
    /// A sync file.
    SyncFile,
}

/// One open file of the simulated kernel.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Token {
    /// The hub's number for it.
    pub id: u64,
    /// What it stands for.
    pub kind: Kind,
}

impl Token {
    pub(crate) fn socket_name(self, address: Address) -> Result<UnixAddr> {
        let (kind, detail) = match self.kind {
            Kind::Kfd(link) => ("kfd", link),
            Kind::Render(gpu) => ("render", gpu as u64),
            Kind::DmaBuf(buffer) => ("dmabuf", buffer),
            Kind::Syncobj => ("syncobj", 0),
            Kind::SyncFile => ("syncfile", 0),
        };
        UnixAddr::new_abstract(
            format!(
                "coxa-sim/{:x}/{:x}/{kind}/{detail:x}",
                address.machine, self.id
            )
            .as_bytes(),
        )
    }

    /// What `fd` stands for, if the machine at `address` made it.
    pub fn of(fd: RawFd, address: Address) -> Option<Self> {
        let name = getsockname::<UnixAddr>(fd).ok()?;
        let mut parts = str::from_utf8(name.as_abstract()?)
            .ok()?
            .strip_prefix("coxa-sim/")?
            .split('/');
        let number = |part: Option<&str>| u64::from_str_radix(part?, 16).ok();
        if number(parts.next())? != address.machine {
            return None;
        }
        let id = number(parts.next())?;
        let kind = match (parts.next()?, number(parts.next())?) {
            ("kfd", link) => Kind::Kfd(link),
            ("render", gpu) => Kind::Render(gpu as usize),
            ("dmabuf", buffer) => Kind::DmaBuf(buffer),
            ("syncobj", _) => Kind::Syncobj,
            ("syncfile", _) => Kind::SyncFile,
            _ => return None,
        };
        Some(Self { id, kind })
    }
}
