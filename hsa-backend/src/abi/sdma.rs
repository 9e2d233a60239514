//! SDMA packets, from ROCr's `sdma_registers.h`. The low byte of a packet's first word is its
//! opcode.

pub const OP_NOP: u32 = 0;
pub const OP_COPY: u32 = 1;
pub const OP_FENCE: u32 = 5;
pub const OP_TRAP: u32 = 6;
pub const OP_POLL_REGMEM: u32 = 8;
pub const OP_GCR: u32 = 17;

/// `SDMA_PKT_FENCE`'s `mtype` for an uncached write, from SDMA 5 on.
pub const FENCE_MTYPE_UNCACHED: u32 = 3 << 16;
/// `SDMA_PKT_FENCE`'s `sys`: the address is in system memory.
pub const FENCE_SYS: u32 = 1 << 20;

// `SDMA_PKT_GCR`'s `GCR_CONTROL_*`, at their places in its third word.
const GLK_WB: u32 = 1 << 22;
const GLK_INV: u32 = 1 << 23;
const GLV_INV: u32 = 1 << 24;
const GL1_INV: u32 = 1 << 25;
const GL2_INV: u32 = 1 << 30;
const GL2_WB: u32 = 1 << 31;

/// Writes the shaders' caches back.
pub const WRITE_BACK: [u32; 5] = cache_request(GL2_WB | GLK_WB);
/// Writes the shaders' caches back, and invalidates them.
pub const WRITE_BACK_AND_INVALIDATE: [u32; 5] =
    cache_request(GL2_WB | GLK_WB | GL2_INV | GL1_INV | GLV_INV | GLK_INV);

/// `hdp_flush_cmd`. It makes the CPU's writes through the BAR, which the host data path (HDP) may
/// still hold, reach VRAM. ROCr gives the words without naming their fields.
pub const HDP_FLUSH: [u32; 6] = [OP_POLL_REGMEM, 0, 0x8000_0000, 0, 0, 0];

/// The length of what [`copy`] returns.
pub const COPY_WORDS: usize = 7;

/// `SDMA_PKT_GCR`, with no range of addresses.
const fn cache_request(control: u32) -> [u32; 5] {
    const SUBOP_USER_GCR: u32 = 1 << 8;
    [OP_GCR | SUBOP_USER_GCR, 0, control, 0, 0]
}

/// `SDMA_PKT_POLL_REGMEM`: waits until the 32-bit word at `address` is 0.
pub fn poll_until_zero(address: u64) -> [u32; 6] {
    const FUNC_EQUAL: u32 = 3 << 28;
    const MEM_POLL: u32 = 1 << 31;
    const INTERVAL: u32 = 4;
    const RETRY_COUNT_FOR_EVER: u32 = 0xfff << 16;
    let [low, high] = halves(address);
    let value = 0;
    let mask = u32::MAX;
    [
        OP_POLL_REGMEM | FUNC_EQUAL | MEM_POLL,
        low,
        high,
        value,
        mask,
        INTERVAL | RETRY_COUNT_FOR_EVER,
    ]
}

/// `SDMA_PKT_COPY_LINEAR`, of at least one byte.
pub fn copy(to: u64, from: u64, bytes: u32) -> [u32; COPY_WORDS] {
    let [from_low, from_high] = halves(from);
    let [to_low, to_high] = halves(to);
    [OP_COPY, bytes - 1, 0, from_low, from_high, to_low, to_high]
}

/// `SDMA_PKT_FENCE`: stores a 32-bit value once earlier packets are done.
pub fn fence(flags: u32, address: u64, value: u32) -> [u32; 4] {
    let [low, high] = halves(address);
    [OP_FENCE | flags, low, high, value]
}

/// `SDMA_PKT_TRAP`: interrupts the host, and names a KFD event.
pub fn trap(event_id: u32) -> [u32; 2] {
    [OP_TRAP, event_id]
}

fn halves(address: u64) -> [u32; 2] {
    [address as u32, (address >> 32) as u32]
}
