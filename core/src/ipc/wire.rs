//! The bytes that cross between processes: handles, pools' files, and the broker's requests and
//! replies.
//!
//! Each has a fixed size and starts with a magic number and a version. All are little-endian, and
//! the same under every soname. `docs/ipc.md` lists the fields.

use std::sync::LazyLock;

use crate::error::error;

const MAGIC: [u8; 4] = *b"COXA";
const POOL_MAGIC: [u8; 8] = *b"COXAPOOL";
const VERSION: u8 = 3;
/// The code of a close request. The code of an open request is that of its [`Object`].
const CLOSE: u8 = 4;
/// A [`ShortHandle`] starts with this.
const SHORT_MAGIC: [u8; 2] = *b"CX";
/// Only so many bytes of a broker's id and of a secret are random. The rest are zeros, so that a
/// short handle has room for both.
const BROKER_ID_BYTES: usize = 8;
const SECRET_BYTES: usize = 12;
/// The size of a request.
pub const REQUEST_SIZE: usize = 24;
/// The size of a reply.
pub const REPLY_SIZE: usize = 48;
/// The size of a pool's file.
pub const POOL_FILE_SIZE: usize = 24;

/// What the application passes around.
pub type HandleBytes = [u8; 64];
/// The same in the size that HSA's calls have room for.
pub type ShortHandle = [u8; 32];
/// Names one export, and is the only proof of the right to open it.
pub type Secret = [u8; 16];
/// Names an exporting process and its socket.
pub type BrokerId = [u8; 16];
/// Names one pool among those of all processes.
pub type PoolName = [u8; 8];

/// What a handle is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Object {
    /// Device memory.
    Memory = 1,
    /// An event.
    Event = 2,
    /// An allocation of a pool.
    PoolMemory = 3,
    /// An HSA signal.
    Signal = 5,
}

/// A decoded handle.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct IpcHandle {
    /// What it is for.
    pub object: Object,
    /// The boot of the machine that it was made on.
    pub host: [u8; 8],
    /// The exporter.
    pub broker: BrokerId,
    /// The export.
    pub secret: Secret,
    /// The exporter's process id in its own namespace, for messages only.
    pub pid: u32,
    /// Whether the exporter serves other users.
    pub any_user: bool,
    /// The pool of `PoolMemory`, and zeros for any other object.
    pub pool: PoolName,
}

/// What the descriptor of an exported pool holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct PoolFile {
    /// As in the handles of its allocations.
    pub name: PoolName,
    /// KFD's number for the pool's GPU, which is the same in every process.
    pub gpu_id: u32,
}

/// What an importer sends.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Request {
    /// The importer wants to open a handle. It gets a reply.
    Open(Open),
    /// The importer is done with one open of memory that this connection was granted. It gets no
    /// reply.
    Close(Secret),
}

/// An importer's question.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Open {
    /// What the handle says that it is for.
    pub object: Object,
    /// The handle's secret.
    pub secret: Secret,
    /// False if it has the exporter's event board already.
    pub wants_descriptor: bool,
}

/// The broker's answer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reply {
    /// The object is `size` bytes at `offset` of the descriptor that comes with this.
    Granted {
        /// Tells the exporter's buffers apart, so that each is imported once.
        buffer_serial: u64,
        /// The first byte.
        offset: u64,
        /// The length.
        size: u64,
        /// The allocation's flags.
        flags: u32,
    },
    /// No export has that secret.
    Unknown,
    /// The importer is another user.
    Denied,
    /// The exporter could not make a descriptor, with this errno.
    Failed(i32),
    /// The exporter's broker panicked over the request.
    Panicked,
}

impl Object {
    pub(super) fn noun(self) -> &'static str {
        match self {
            Self::Memory => "memory",
            Self::Event => "an event",
            Self::PoolMemory => "a pool's memory",
            Self::Signal => "a signal",
        }
    }

    fn decode(code: u8) -> Result<Self, String> {
        [Self::Memory, Self::Event, Self::PoolMemory, Self::Signal]
            .into_iter()
            .find(|object| *object as u8 == code)
            .ok_or_else(|| format!("its kind, {code}, is unknown"))
    }
}

/// Names this boot of this machine. It is the same in every container.
pub(super) fn this_host() -> [u8; 8] {
    static HOST: LazyLock<[u8; 8]> = LazyLock::new(|| {
        digest(&std::fs::read("/proc/sys/kernel/random/boot_id").unwrap_or_default())
    });
    *HOST
}

/// Bytes that no other process can guess.
pub(super) fn random<const N: usize>() -> crate::error::Result<[u8; N]> {
    let mut bytes = [0; N];
    getrandom::fill(&mut bytes)
        .map_err(|cause| error!(OperatingSystem, "getrandom failed: {cause}"))?;
    Ok(bytes)
}

/// The id of a new broker.
pub(super) fn new_broker_id() -> crate::error::Result<BrokerId> {
    Ok(padded(&random::<BROKER_ID_BYTES>()?))
}

/// The secret of a new export.
pub(super) fn new_secret() -> crate::error::Result<Secret> {
    Ok(padded(&random::<SECRET_BYTES>()?))
}

fn padded<const N: usize>(bytes: &[u8]) -> [u8; N] {
    std::array::from_fn(|index| bytes.get(index).copied().unwrap_or(0))
}

fn digest<const N: usize>(bytes: &[u8]) -> [u8; N] {
    field(&md5::compute(bytes).0, 0)
}

fn field<const N: usize>(bytes: &[u8], offset: usize) -> [u8; N] {
    std::array::from_fn(|index| bytes[offset + index])
}

/// A message of `N` bytes: the header, and each field at its offset.
fn encode<const N: usize>(code: u8, fields: &[(usize, &[u8])]) -> [u8; N] {
    let mut bytes = [0; N];
    for (offset, field) in [(0, &MAGIC[..]), (4, &[VERSION, code])]
        .iter()
        .chain(fields)
    {
        bytes[*offset..][..field.len()].copy_from_slice(field);
    }
    bytes
}

/// Checks the size, the magic number and the version, and returns the code that follows them.
fn check_header(bytes: &[u8], size: usize, noun: &str) -> Result<u8, String> {
    match bytes {
        _ if !bytes.starts_with(&MAGIC) || bytes.len() < 6 => Err(not_ours(noun)),
        _ if bytes[4] != VERSION => Err(versions_differ(noun, bytes[4])),
        _ if bytes.len() != size => {
            Err(format!("the {noun} has {} bytes, not {size}", bytes.len()))
        }
        _ => Ok(bytes[5]),
    }
}

fn not_ours(noun: &str) -> String {
    format!("the bytes are not a Coxa IPC {noun}; both processes must run on Coxa")
}

fn versions_differ(noun: &str, version: u8) -> String {
    format!(
        "the {noun} is of version {version}, and this Coxa knows version {VERSION}; \
         both processes must run the same release"
    )
}

impl IpcHandle {
    /// Its form on the wire.
    pub fn encode(&self) -> HandleBytes {
        let fields = [
            (6, &[self.any_user.into()][..]),
            (8, &self.host),
            (16, &self.broker),
            (32, &self.secret),
            (48, &self.pid.to_le_bytes()),
            (52, &self.pool),
        ];
        let mut bytes: HandleBytes = encode(self.object as u8, &fields);
        let checksum: [u8; 4] = digest(&bytes[..60]);
        bytes[60..].copy_from_slice(&checksum);
        bytes
    }

    /// Reads its form on the wire, or says what is wrong with the bytes.
    pub fn decode(bytes: &HandleBytes) -> Result<Self, String> {
        let code = check_header(bytes, 64, "handle")?;
        if digest::<4>(&bytes[..60]) != bytes[60..] {
            return Err("the handle is damaged: all 64 bytes must be copied".into());
        }
        Ok(Self {
            object: Object::decode(code)?,
            host: field(bytes, 8),
            broker: field(bytes, 16),
            secret: field(bytes, 32),
            pid: u32::from_le_bytes(field(bytes, 48)),
            any_user: bytes[6] != 0,
            pool: field(bytes, 52),
        })
    }

    /// Its short form, which has no pool and only two bytes of the host.
    pub fn shorten(&self) -> ShortHandle {
        let fields = [
            &SHORT_MAGIC[..],
            &[VERSION, self.object as u8 | u8::from(self.any_user) << 7],
            &self.pid.to_le_bytes(),
            &self.broker[..BROKER_ID_BYTES],
            &self.secret[..SECRET_BYTES],
            &self.host[..2],
        ];
        let mut bytes: ShortHandle = padded(&fields.concat());
        let checksum: [u8; 2] = digest(&bytes[..30]);
        bytes[30..].copy_from_slice(&checksum);
        bytes
    }

    /// Reads its short form, or says what is wrong with the bytes.
    pub fn decode_short(bytes: &ShortHandle) -> Result<Self, String> {
        if !bytes.starts_with(&SHORT_MAGIC) {
            return Err(not_ours("handle"));
        }
        if bytes[2] != VERSION {
            return Err(versions_differ("handle", bytes[2]));
        }
        if digest::<2>(&bytes[..30]) != bytes[30..] {
            return Err("the handle is damaged: all 32 bytes must be copied".into());
        }
        let mut host = this_host();
        host[..2].copy_from_slice(&bytes[28..30]);
        Ok(Self {
            object: Object::decode(bytes[3] & 0x7f)?,
            host,
            broker: padded(&bytes[8..16]),
            secret: padded(&bytes[16..28]),
            pid: u32::from_le_bytes(field(bytes, 4)),
            any_user: bytes[3] >> 7 != 0,
            pool: PoolName::default(),
        })
    }
}

impl PoolFile {
    /// Its form on the wire.
    pub fn encode(&self) -> [u8; POOL_FILE_SIZE] {
        let mut bytes = [0; POOL_FILE_SIZE];
        bytes[..8].copy_from_slice(&POOL_MAGIC);
        bytes[8] = VERSION;
        bytes[12..16].copy_from_slice(&self.gpu_id.to_le_bytes());
        bytes[16..].copy_from_slice(&self.name);
        bytes
    }

    /// Reads its form on the wire, or says what is wrong with the bytes.
    pub fn decode(bytes: &[u8]) -> Result<Self, String> {
        match bytes.strip_prefix(&POOL_MAGIC) {
            Some(&[version, ..]) if version != VERSION => Err(versions_differ("pool", version)),
            Some(_) if bytes.len() == POOL_FILE_SIZE => Ok(Self {
                gpu_id: u32::from_le_bytes(field(bytes, 12)),
                name: field(bytes, 16),
            }),
            _ => Err("the descriptor is not a pool that Coxa exported".into()),
        }
    }
}

impl Request {
    /// Its form on the wire.
    pub fn encode(&self) -> [u8; REQUEST_SIZE] {
        match self {
            Self::Open(open) => encode(
                open.object as u8,
                &[(6, &[open.wants_descriptor.into()]), (8, &open.secret)],
            ),
            Self::Close(secret) => encode(CLOSE, &[(8, secret)]),
        }
    }

    /// Reads its form on the wire, or says what is wrong with the bytes.
    pub fn decode(bytes: &[u8]) -> Result<Self, String> {
        let code = check_header(bytes, REQUEST_SIZE, "request")?;
        let secret = field(bytes, 8);
        if code == CLOSE {
            return Ok(Self::Close(secret));
        }
        Ok(Self::Open(Open {
            object: Object::decode(code)?,
            secret,
            wants_descriptor: bytes[6] != 0,
        }))
    }
}

impl Reply {
    /// Its form on the wire.
    pub fn encode(&self) -> [u8; REPLY_SIZE] {
        match *self {
            Self::Granted {
                buffer_serial,
                offset,
                size,
                flags,
            } => encode(
                0,
                &[
                    (8, &buffer_serial.to_le_bytes()),
                    (16, &offset.to_le_bytes()),
                    (24, &size.to_le_bytes()),
                    (32, &flags.to_le_bytes()),
                ],
            ),
            Self::Unknown => encode(1, &[]),
            Self::Denied => encode(2, &[]),
            Self::Failed(errno) => encode(3, &[(8, &errno.to_le_bytes())]),
            Self::Panicked => encode(4, &[]),
        }
    }

    /// Reads its form on the wire, or says what is wrong with the bytes.
    pub fn decode(bytes: &[u8]) -> Result<Self, String> {
        let number = |offset| u64::from_le_bytes(field(bytes, offset));
        match check_header(bytes, REPLY_SIZE, "reply")? {
            0 => Ok(Self::Granted {
                buffer_serial: number(8),
                offset: number(16),
                size: number(24),
                flags: number(32) as u32,
            }),
            1 => Ok(Self::Unknown),
            2 => Ok(Self::Denied),
            3 => Ok(Self::Failed(number(8) as i32)),
            4 => Ok(Self::Panicked),
            code => Err(format!("the reply's code, {code}, is unknown")),
        }
    }
}
