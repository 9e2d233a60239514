//! The server's side of vfio-user, as qemu's `docs/interop/vfio-user.rst` gives it.
//!
//! qemu maps BAR 0 and gives the device its RAM, so only registers, doorbells and the configuration
//! space travel as messages.

use std::fs::File;
use std::io::{self, IoSlice, IoSliceMut, Read, Write};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, FromRawFd, RawFd};
use std::os::unix::net::UnixStream;

use bytemuck::{Pod, Zeroable};
use nix::errno::Errno;
use nix::sys::socket::{ControlMessage, ControlMessageOwned, MsgFlags, recvmsg, sendmsg};

use crate::gpu::Gpu;
use crate::runlist::DOORBELL_BYTES;
use crate::{config_space, registers};

const VFIO_USER_VERSION: u16 = 1;
const VFIO_USER_DMA_MAP: u16 = 2;
const VFIO_USER_DMA_UNMAP: u16 = 3;
const VFIO_USER_DEVICE_GET_INFO: u16 = 4;
const VFIO_USER_DEVICE_GET_REGION_INFO: u16 = 5;
const VFIO_USER_DEVICE_GET_IRQ_INFO: u16 = 7;
const VFIO_USER_DEVICE_SET_IRQS: u16 = 8;
const VFIO_USER_REGION_READ: u16 = 9;
const VFIO_USER_REGION_WRITE: u16 = 10;
const VFIO_USER_DEVICE_RESET: u16 = 13;

const VFIO_USER_REPLY: u32 = 0x1;
const VFIO_USER_NO_REPLY: u32 = 0x10;
const VFIO_USER_ERROR: u32 = 0x20;

/// From `linux/vfio.h`.
const VFIO_DEVICE_FLAGS_RESET: u32 = 1 << 0;
const VFIO_DEVICE_FLAGS_PCI: u32 = 1 << 1;
const VFIO_REGION_INFO_FLAG_READ: u32 = 1 << 0;
const VFIO_REGION_INFO_FLAG_WRITE: u32 = 1 << 1;
const VFIO_REGION_INFO_FLAG_MMAP: u32 = 1 << 2;
const VFIO_IRQ_INFO_EVENTFD: u32 = 1 << 0;
const VFIO_PCI_NUM_REGIONS: u32 = 9;
const VFIO_PCI_NUM_IRQS: u32 = 5;
const VFIO_PCI_MSI_IRQ_INDEX: u32 = 1;

/// The regions that the GPU has: three BARs, and `VFIO_PCI_CONFIG_REGION_INDEX`.
const VRAM: u32 = 0;
const DOORBELLS: u32 = 2;
const REGISTERS: u32 = 5;
const CONFIG: u32 = 7;

const MAX_TRANSFER: u32 = 4096;
const MAX_MESSAGE: usize = 2 * MAX_TRANSFER as usize;

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Header {
    id: u16,
    command: u16,
    size: u32,
    flags: u32,
    error: u32,
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct DmaMap {
    argsz: u32,
    flags: u32,
    offset: u64,
    iova: u64,
    size: u64,
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct DmaUnmap {
    argsz: u32,
    flags: u32,
    iova: u64,
    size: u64,
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct DeviceInfo {
    argsz: u32,
    flags: u32,
    num_regions: u32,
    num_irqs: u32,
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct RegionInfo {
    argsz: u32,
    flags: u32,
    index: u32,
    cap_offset: u32,
    size: u64,
    offset: u64,
}

/// A request to set interrupts starts with the same three fields.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct IrqInfo {
    argsz: u32,
    flags: u32,
    index: u32,
    count: u32,
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct RegionAccess {
    offset: u64,
    region: u32,
    count: u32,
}

struct Request {
    header: Header,
    body: Vec<u8>,
    file: Option<File>,
}

impl Request {
    /// The structure with which the body starts.
    fn arguments<T: Pod>(&self) -> Result<T, Errno> {
        self.body
            .get(..size_of::<T>())
            .map(bytemuck::pod_read_unaligned)
            .ok_or(Errno::EINVAL)
    }
}

#[derive(Default)]
struct Reply {
    body: Vec<u8>,
    fd: Option<RawFd>,
}

impl Reply {
    fn of<T: Pod>(value: T) -> Self {
        Self {
            body: bytemuck::bytes_of(&value).to_vec(),
            fd: None,
        }
    }
}

/// qemu's connection to one GPU.
pub struct Connection {
    socket: UnixStream,
    /// The eventfd that raises the GPU's one MSI.
    msi: Option<File>,
}

impl AsFd for Connection {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.socket.as_fd()
    }
}

impl Connection {
    /// One on which nothing has been said yet.
    pub fn new(socket: UnixStream) -> Self {
        Self { socket, msi: None }
    }

    /// Interrupts the guest, if it has enabled that.
    pub fn raise_msi(&self) -> io::Result<()> {
        self.msi
            .as_ref()
            .map_or(Ok(()), |mut eventfd| eventfd.write_all(&1u64.to_ne_bytes()))
    }

    /// Serves one request. It fails with `UnexpectedEof` when qemu has hung up.
    pub fn serve(&mut self, gpu: &mut Gpu) -> io::Result<()> {
        let request = self.receive()?;
        let header = request.header;
        let outcome = self.answer(gpu, request);
        if header.flags & VFIO_USER_NO_REPLY == 0 {
            self.send(header, outcome)
        } else {
            Ok(())
        }
    }

    fn receive(&mut self) -> io::Result<Request> {
        let mut header = Header::zeroed();
        let mut control = nix::cmsg_space!(RawFd);
        let mut parts = [IoSliceMut::new(bytemuck::bytes_of_mut(&mut header))];
        let flags = MsgFlags::MSG_WAITALL | MsgFlags::MSG_CMSG_CLOEXEC;
        let message = recvmsg::<()>(
            self.socket.as_raw_fd(),
            &mut parts,
            Some(&mut control),
            flags,
        )?;
        let mut file = None;
        for control in message.cmsgs()? {
            if let ControlMessageOwned::ScmRights(fds) = control {
                for fd in fds {
                    // SAFETY: the kernel has just given this descriptor to us alone.
                    file = Some(unsafe { File::from_raw_fd(fd) });
                }
            }
        }
        if message.bytes < size_of::<Header>() {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
        let size = header.size as usize;
        if !(size_of::<Header>()..=MAX_MESSAGE).contains(&size) {
            return Err(io::Error::other(format!(
                "a message says that it has {size} bytes"
            )));
        }
        let mut body = vec![0; size - size_of::<Header>()];
        self.socket.read_exact(&mut body)?;
        Ok(Request { header, body, file })
    }

    fn send(&self, request: Header, outcome: Result<Reply, Errno>) -> io::Result<()> {
        let (reply, flags, error) = match outcome {
            Ok(reply) => (reply, VFIO_USER_REPLY, 0),
            Err(errno) => (
                Reply::default(),
                VFIO_USER_REPLY | VFIO_USER_ERROR,
                errno as u32,
            ),
        };
        let header = Header {
            size: (size_of::<Header>() + reply.body.len()) as u32,
            flags,
            error,
            ..request
        };
        let parts = [
            IoSlice::new(bytemuck::bytes_of(&header)),
            IoSlice::new(&reply.body),
        ];
        let rights = reply
            .fd
            .map(|_| ControlMessage::ScmRights(reply.fd.as_slice()));
        sendmsg::<()>(
            self.socket.as_raw_fd(),
            &parts,
            rights.as_slice(),
            MsgFlags::MSG_NOSIGNAL,
            None,
        )?;
        Ok(())
    }

    fn answer(&mut self, gpu: &mut Gpu, request: Request) -> Result<Reply, Errno> {
        match request.header.command {
            VFIO_USER_VERSION => Ok(version()),
            VFIO_USER_DMA_MAP => {
                let map: DmaMap = request.arguments()?;
                // What comes with no file is a ROM or another device's BAR, which the GPU cannot
                // reach.
                if let Some(file) = &request.file {
                    gpu.blocks
                        .memory
                        .map_dma(map.iova, map.size, file, map.offset)
                        .map_err(|_| Errno::EINVAL)?;
                }
                Ok(Reply::default())
            }
            VFIO_USER_DMA_UNMAP => {
                let unmap: DmaUnmap = request.arguments()?;
                gpu.blocks.memory.unmap_dma(unmap.iova, unmap.size);
                Ok(Reply::of(unmap))
            }
            VFIO_USER_DEVICE_GET_INFO => Ok(Reply::of(DeviceInfo {
                argsz: size_of::<DeviceInfo>() as u32,
                flags: VFIO_DEVICE_FLAGS_PCI | VFIO_DEVICE_FLAGS_RESET,
                num_regions: VFIO_PCI_NUM_REGIONS,
                num_irqs: VFIO_PCI_NUM_IRQS,
            })),
            VFIO_USER_DEVICE_GET_REGION_INFO => {
                Ok(region_info(gpu, request.arguments::<RegionInfo>()?.index))
            }
            VFIO_USER_DEVICE_GET_IRQ_INFO => {
                let asked: IrqInfo = request.arguments()?;
                let count = u32::from(asked.index == VFIO_PCI_MSI_IRQ_INDEX);
                Ok(Reply::of(IrqInfo {
                    flags: VFIO_IRQ_INFO_EVENTFD,
                    count,
                    ..asked
                }))
            }
            VFIO_USER_DEVICE_SET_IRQS => {
                if request.arguments::<IrqInfo>()?.index == VFIO_PCI_MSI_IRQ_INDEX {
                    self.msi = request.file;
                }
                Ok(Reply::default())
            }
            VFIO_USER_REGION_READ => {
                let access = checked(gpu, request.arguments()?)?;
                let mut reply = Reply::of(access);
                reply.body.extend(read(gpu, access));
                Ok(reply)
            }
            VFIO_USER_REGION_WRITE => {
                let access = checked(gpu, request.arguments()?)?;
                let data = request.body[size_of::<RegionAccess>()..].get(..access.count as usize);
                write(gpu, access, data.ok_or(Errno::EINVAL)?);
                Ok(Reply::of(access))
            }
            // qemu resets every device before the guest starts, when there is nothing to undo.
            VFIO_USER_DEVICE_RESET => Ok(Reply::default()),
            _ => Err(Errno::ENOSYS),
        }
    }
}

/// Version 0.0, as two 16-bit numbers, and the server's limits.
fn version() -> Reply {
    let limits =
        format!(r#"{{"capabilities":{{"max_msg_fds":1,"max_data_xfer_size":{MAX_TRANSFER}}}}}"#);
    let mut reply = Reply::of([0u16, 0]);
    reply.body.extend(limits.bytes().chain([0]));
    reply
}

fn region_size(gpu: &Gpu, region: u32) -> u64 {
    match region {
        VRAM => gpu.blocks.facts.visible_vram,
        DOORBELLS => DOORBELL_BYTES,
        REGISTERS => 4 * u64::from(registers::COUNT),
        CONFIG => config_space::SIZE as u64,
        _ => 0,
    }
}

fn region_info(gpu: &Gpu, index: u32) -> Reply {
    let size = region_size(gpu, index);
    let mut flags = if size == 0 {
        0
    } else {
        VFIO_REGION_INFO_FLAG_READ | VFIO_REGION_INFO_FLAG_WRITE
    };
    let fd = (index == VRAM).then(|| gpu.blocks.vram.file.as_raw_fd());
    if fd.is_some() {
        flags |= VFIO_REGION_INFO_FLAG_MMAP;
    }
    let info = RegionInfo {
        argsz: size_of::<RegionInfo>() as u32,
        flags,
        index,
        cap_offset: 0,
        size,
        offset: 0,
    };
    Reply {
        fd,
        ..Reply::of(info)
    }
}

fn checked(gpu: &Gpu, access: RegionAccess) -> Result<RegionAccess, Errno> {
    let end = access.offset.checked_add(access.count.into());
    let is_inside = end.is_some_and(|end| end <= region_size(gpu, access.region));
    if is_inside && access.count <= MAX_TRANSFER {
        Ok(access)
    } else {
        Err(Errno::EINVAL)
    }
}

fn read(gpu: &Gpu, access: RegionAccess) -> Vec<u8> {
    let mut data = vec![0; access.count as usize];
    match access.region {
        VRAM => gpu
            .blocks
            .vram
            .span
            .skip(access.offset)
            .into_iter()
            .for_each(|span| span.read(&mut data)),
        REGISTERS => {
            for (register, word) in ((access.offset / 4) as u32..).zip(data.as_chunks_mut().0) {
                *word = gpu.blocks.read_register(register).to_le_bytes();
            }
        }
        CONFIG => gpu.config_space.read(access.offset as usize, &mut data),
        _ => {}
    }
    data
}

fn write(gpu: &mut Gpu, access: RegionAccess, data: &[u8]) {
    let first_word = (access.offset / 4) as u32;
    match access.region {
        VRAM => gpu
            .blocks
            .vram
            .span
            .skip(access.offset)
            .into_iter()
            .for_each(|span| span.write(data)),
        DOORBELLS => {
            let mut value = [0; 8];
            value
                .iter_mut()
                .zip(data)
                .for_each(|(to, from)| *to = *from);
            gpu.ring_doorbell(first_word, u64::from_le_bytes(value));
        }
        REGISTERS => {
            for (register, word) in (first_word..).zip(data.as_chunks().0) {
                gpu.write_register(register, u32::from_le_bytes(*word));
            }
        }
        CONFIG => gpu.config_space.write(access.offset as usize, data),
        _ => {}
    }
}

#[cfg(test)]
mod tests {
    use std::cell::RefCell;

    use gpu_sim_machine::{Machine, Options};
    use proptest::collection::vec;
    use proptest::prelude::*;
    use proptest::test_runner::{RngSeed, TestRunner};

    use super::*;
    use crate::model::MI100;

    /// A GPU, and qemu's end of its socket.
    struct Bench {
        gpu: Gpu,
        connection: Connection,
        qemu: UnixStream,
    }

    impl Bench {
        fn new() -> Self {
            let engines =
                crate::host::engines(Machine::load(MI100.preset).unwrap(), Options::default());
            let gpu = crate::gpu::power_on(&MI100, engines).unwrap().remove(0);
            let (ours, qemu) = UnixStream::pair().unwrap();
            Self {
                gpu,
                connection: Connection::new(ours),
                qemu,
            }
        }

        fn call(&mut self, command: u16, body: &[u8]) -> Result<Vec<u8>, Errno> {
            let size = (size_of::<Header>() + body.len()) as u32;
            let mut header = Header {
                id: 7,
                command,
                size,
                flags: 0,
                error: 0,
            };
            self.qemu
                .write_all(&[bytemuck::bytes_of(&header), body].concat())
                .unwrap();
            self.connection.serve(&mut self.gpu).unwrap();
            self.qemu
                .read_exact(bytemuck::bytes_of_mut(&mut header))
                .unwrap();
            assert_eq!((header.id, header.command), (7, command));
            let mut reply = vec![0; header.size as usize - size_of::<Header>()];
            self.qemu.read_exact(&mut reply).unwrap();
            if header.flags & VFIO_USER_ERROR == 0 {
                Ok(reply)
            } else {
                Err(Errno::from_raw(header.error as i32))
            }
        }

        fn read(&mut self, region: u32, offset: u64) -> Result<u32, Errno> {
            let access = RegionAccess {
                offset,
                region,
                count: 4,
            };
            let reply = self.call(VFIO_USER_REGION_READ, bytemuck::bytes_of(&access))?;
            Ok(bytemuck::pod_read_unaligned(
                &reply[size_of::<RegionAccess>()..],
            ))
        }

        fn write(&mut self, region: u32, offset: u64, value: u32) -> Result<(), Errno> {
            let access = RegionAccess {
                offset,
                region,
                count: 4,
            };
            let body = [bytemuck::bytes_of(&access), &value.to_le_bytes()].concat();
            self.call(VFIO_USER_REGION_WRITE, &body).map(drop)
        }
    }

    #[test]
    fn the_identity_of_the_card_cannot_be_overwritten() {
        let mut bench = Bench::new();
        bench.write(CONFIG, 0, 0).unwrap();
        assert_eq!(bench.read(CONFIG, 0), Ok(0x738c_1002));
    }

    #[test]
    fn the_indexed_window_reaches_vram() {
        let mut bench = Bench::new();
        let map = &MI100.registers;
        for (register, value) in [
            (map.mm_index, 0x8000_1230),
            (map.mm_index_hi, 3),
            (map.mm_data, 77),
        ] {
            bench
                .write(REGISTERS, 4 * u64::from(register), value)
                .unwrap();
        }
        assert_eq!(bench.read(VRAM, (3 << 31) + 0x1230), Ok(77));
    }

    #[test]
    fn an_access_outside_a_region_is_refused() {
        let mut bench = Bench::new();
        assert_eq!(bench.read(CONFIG, 4094), Err(Errno::EINVAL));
        assert_eq!(bench.read(1, 0), Err(Errno::EINVAL));
        assert_eq!(bench.write(REGISTERS, u64::MAX - 1, 0), Err(Errno::EINVAL));
    }

    #[test]
    fn every_request_is_answered() {
        let bench = RefCell::new(Bench::new());
        let config = ProptestConfig {
            rng_seed: RngSeed::Fixed(1),
            failure_persistence: None,
            ..Default::default()
        };
        let words = vec(prop_oneof![0..10u32, any::<u32>()], 0..10);
        let outcome = TestRunner::new(config).run(&(0..16u16, words), |(command, words)| {
            let reply = bench
                .borrow_mut()
                .call(command, bytemuck::cast_slice(&words));
            prop_assert!(matches!(reply, Ok(_) | Err(Errno::EINVAL | Errno::ENOSYS)));
            Ok(())
        });
        outcome.unwrap();
    }
}
