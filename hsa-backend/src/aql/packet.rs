//! AQL packets, as the eight words of a ring slot. The first word holds the header.

/// One 64-byte packet.
pub type Packet = [u64; 8];

const TYPE_VENDOR: u64 = 0;
pub const TYPE_INVALID: u64 = 1;
const TYPE_DISPATCH: u64 = 2;
const TYPE_BARRIER_AND: u64 = 3;
pub const BARRIER_SHIFT: u32 = 8;
pub const ACQUIRE_SHIFT: u32 = 9;
const RELEASE_SHIFT: u32 = 11;

const VENDOR_FORMAT_PM4: u64 = 1;
const PM4_INDIRECT_BUFFER: u32 = 0x3f;
const PM4_ACQUIRE_MEM: u32 = 0x58;
const INDIRECT_BUFFER_VALID: u64 = 1 << 23;

/// How far a fence reaches.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Scope {
    None = 0,
    /// Other kernels on this GPU.
    Agent = 1,
    /// The CPU, copy engines and other GPUs too.
    System = 2,
}

/// The fields of a kernel dispatch.
pub struct Launch {
    pub descriptor: u64,
    pub arguments: u64,
    pub grid: [u32; 3],
    pub block: [u16; 3],
    pub private_size: u32,
    pub lds_size: u32,
    /// Whether earlier packets must finish first.
    pub in_order: bool,
    pub acquire: Scope,
}

#[inline]
const fn header(kind: u64, in_order: bool, acquire: Scope, release: Scope) -> u64 {
    kind | (in_order as u64) << BARRIER_SHIFT
        | (acquire as u64) << ACQUIRE_SHIFT
        | (release as u64) << RELEASE_SHIFT
}

#[inline(always)]
pub fn dispatch(launch: &Launch) -> Packet {
    const DIMENSIONS: u64 = 3;
    let ([bx, by, bz], [gx, gy, gz]) = (launch.block.map(u64::from), launch.grid.map(u64::from));
    [
        header(TYPE_DISPATCH, launch.in_order, launch.acquire, Scope::Agent)
            | DIMENSIONS << 16
            | bx << 32
            | by << 48,
        bz | gx << 32,
        gy | gz << 32,
        u64::from(launch.private_size) | u64::from(launch.lds_size) << 32,
        launch.descriptor,
        launch.arguments,
        0,
        0,
    ]
}

/// Waits for earlier packets and for the signal `dependency`, then completes the signal
/// `completion`. Either may be 0.
///
/// It acquires as well as releases at `scope`, as AMD's barriers do. Whoever waits for it, even in
/// another process, may then overwrite what the earlier packets have read into the cache.
#[inline(always)]
pub fn barrier(dependency: u64, scope: Scope, completion: u64) -> Packet {
    [header(TYPE_BARRIER_AND, true, scope, scope), dependency, 0, 0, 0, 0, 0, completion]
}

/// Runs `words` words of PM4 at `address`, which must be executable.
pub fn indirect_buffer(address: u64, words: usize) -> Packet {
    const WORDS_LEFT_IN_SLOT: u64 = 10;
    let jump = u64::from(pm4_header(PM4_INDIRECT_BUFFER, 3));
    let first = header(TYPE_VENDOR, true, Scope::None, Scope::None) | VENDOR_FORMAT_PM4 << 16 | jump << 32;
    [first, address, words as u64 | INDIRECT_BUFFER_VALID | WORDS_LEFT_IN_SLOT << 32, 0, 0, 0, 0, 0]
}

/// An ACQUIRE_MEM packet with this body.
pub fn acquire_mem(body: &[u32]) -> Vec<u32> {
    [&[pm4_header(PM4_ACQUIRE_MEM, body.len() as u32)], body].concat()
}

const fn pm4_header(opcode: u32, body_words: u32) -> u32 {
    3 << 30 | (body_words - 1) << 16 | opcode << 8
}
