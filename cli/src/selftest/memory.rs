//! Checks of each kind of memory, and of copies.

use anyhow::{Result, ensure};

use super::NotApplicable;
use super::hip::{Address, DIRECTION_FROM_ADDRESSES, Gpu, NULL_STREAM, code_of, made};
use super::patterns::pattern;
use super::words::{Gate, Shared};

const WORDS: u32 = 64 << 10;
const BYTES: usize = 4 * WORDS as usize;

pub fn start(gpu: &Gpu) -> Result<()> {
    gpu.hipFree(made(|address| gpu.hipMalloc(address, 64 << 20))?)?;
    Shared::pinned(gpu, 1).map(drop)
}

pub fn copy_kernels(gpu: &Gpu) -> Result<()> {
    let mut bytes: Vec<u8> = pattern(WORDS, 0)
        .into_iter()
        .flat_map(u32::to_le_bytes)
        .collect();
    let words = gpu.upload(&pattern(WORDS, 0))?;
    for (to, from, count) in [(1, 9002, 4099), (20_003, 5, 15), (100_000, 7, 70_001)] {
        gpu.copy(words + to as u64, words + from as u64, count)?;
        bytes.copy_within(from..from + count, to);
    }
    gpu.hipMemset(words + 200_001, 0x5a, 1234)?;
    bytes[200_001..][..1234].fill(0x5a);
    // Boxes have kernels of their own.
    let (to, from, filled, pitch, width, height) = (210_001, 3, 220_003, 100, 45, 7);
    let at = |offset: usize| words + offset as u64;
    gpu.hipMemcpy2D(
        at(to),
        pitch,
        at(from),
        pitch,
        width,
        height,
        DIRECTION_FROM_ADDRESSES,
    )?;
    gpu.hipMemset2D(at(filled), pitch, 0xa5, width, height)?;
    for row in (0..height).map(|row| row * pitch) {
        bytes.copy_within(from + row..from + row + width, to + row);
        bytes[filled + row..][..width].fill(0xa5);
    }
    gpu.expect(
        words,
        &bytes
            .as_chunks()
            .0
            .iter()
            .copied()
            .map(u32::from_le_bytes)
            .collect::<Vec<_>>(),
    )
}

pub fn copy_engine(gpu: &Gpu) -> Result<()> {
    // More than one packet can take on some GPUs.
    const LARGE: u32 = 3 << 20;
    let device = gpu.upload(&pattern(LARGE, 0))?;
    let host = Shared::pinned(gpu, LARGE as usize)?;
    gpu.copy(host.address, device, 4 * LARGE as usize)?;
    gpu.hipDeviceSynchronize()?;
    host.expect(&pattern(LARGE, 0))?;
    let add = gpu.kernel(c"add")?;
    // Each side reads what the other has just written, to memory that it may still cache.
    for _ in 0..4 {
        add.launch(WORDS, device, 1)?;
        gpu.copy(host.address, device, BYTES)?;
        add.launch(WORDS, host.address, 1)?;
        gpu.copy(device, host.address, BYTES)?;
    }
    gpu.expect(device, &pattern(WORDS, 8))
}

pub fn user_pages(gpu: &Gpu) -> Result<()> {
    take_turns(gpu, Shared::registered(gpu, WORDS as usize)?)
}

pub fn managed(gpu: &Gpu) -> Result<()> {
    take_turns(gpu, Shared::managed(gpu, WORDS as usize)?)
}

fn take_turns(gpu: &Gpu, words: Shared) -> Result<()> {
    let add = gpu.kernel(c"add")?;
    for round in 0..3 {
        pattern(WORDS, 10 * round)
            .into_iter()
            .enumerate()
            .for_each(|(index, word)| words.set(index, word));
        add.launch(WORDS, words.address, 1)?;
        gpu.hipDeviceSynchronize()?;
        words.expect(&pattern(WORDS, 10 * round + 1))?;
    }
    Ok(())
}

pub fn coherence(gpu: &Gpu) -> Result<()> {
    let gate = Gate::close(gpu, NULL_STREAM)?;
    gate.open();
    gpu.hipDeviceSynchronize()?;
    ensure!(
        gate.was_passed(),
        "the kernel ended without seeing the host's write"
    );
    Ok(())
}

pub fn exhaustion(gpu: &Gpu) -> Result<()> {
    const OUT_OF_MEMORY: u32 = 2;
    let mut free = 0;
    let mut total = 0;
    gpu.hipMemGetInfo(&mut free, &mut total)?;
    ensure!(
        0 < free && free <= total,
        "{free} of {total} bytes are said to be free"
    );
    let outcome = made(|address| gpu.hipMalloc(address, total + (1 << 30)));
    ensure!(
        code_of(&outcome) == Some(OUT_OF_MEMORY),
        "asking for more than the GPU has gave {outcome:?}"
    );
    start(gpu)
}

pub fn virtual_memory(gpu: &Gpu) -> Result<()> {
    const SIZE: usize = 2 << 20;
    let pinned = 1;
    let on_device = 1;
    let read_and_write = 3;
    let properties = [pinned, 0, on_device, gpu.index as u32, 0, 0, 0, 0];
    let create = || made(|memory| gpu.hipMemCreate(memory, SIZE, &properties, 0));
    let blocks = [create()?, create()?];
    let add = gpu.kernel(c"add")?;
    let address = made(|address| gpu.hipMemAddressReserve(address, SIZE, 0, 0, 0))?;
    for round in 0..2 {
        for (block, first) in blocks.into_iter().zip([100, 200]) {
            gpu.hipMemMap(address, SIZE, 0, block, 0)?;
            gpu.hipMemSetAccess(
                address,
                SIZE,
                &[on_device, gpu.index as u32, read_and_write],
                1,
            )?;
            if round == 0 {
                gpu.copy(address, gpu.upload(&pattern(WORDS, first))?, BYTES)?;
            }
            add.launch(WORDS, address, 1)?;
            gpu.expect(address, &pattern(WORDS, first + round + 1))?;
            gpu.hipMemUnmap(address, SIZE)?;
        }
    }
    Ok(())
}

/// For each other GPU that is chosen: allocates words on it, has `add_one` raise them from this
/// GPU, and checks them on their own GPU.
fn with_others(
    gpu: &Gpu,
    is_chosen: impl Fn(usize) -> bool,
    if_none: &'static str,
    add_one: impl Fn(i32, Address) -> Result<()>,
) -> Result<()> {
    let all = 0..gpu.machine.devices.len() as i32;
    let others: Vec<_> = all
        .filter(|&other| other != gpu.index && is_chosen(other as usize))
        .collect();
    ensure!(!others.is_empty(), NotApplicable(if_none));
    others.into_iter().try_for_each(|other| {
        gpu.hipSetDevice(other)?;
        let theirs = gpu.upload(&pattern(WORDS, 0))?;
        gpu.hipSetDevice(gpu.index)?;
        add_one(other, theirs)?;
        gpu.hipDeviceSynchronize()?;
        gpu.hipSetDevice(other)?;
        gpu.expect(theirs, &pattern(WORDS, 1))
    })
}

pub fn peer_copy(gpu: &Gpu) -> Result<()> {
    let own = gpu.upload(&pattern(WORDS, 5))?;
    let add = gpu.kernel(c"add")?;
    let add_one = |_, theirs| {
        gpu.copy(own, theirs, BYTES)?;
        add.launch(WORDS, own, 1)?;
        gpu.copy(theirs, own, BYTES)
    };
    with_others(gpu, |_| true, "there is no other GPU", add_one)
}

pub fn peer_access(gpu: &Gpu) -> Result<()> {
    let add = gpu.kernel(c"add")?;
    let is_peer = |other| gpu.machine.are_peers(gpu.index as usize, other);
    with_others(gpu, is_peer, "this GPU has no peer", |peer, theirs| {
        gpu.hipDeviceEnablePeerAccess(peer, 0)?;
        add.launch(WORDS, theirs, 1)
    })
}
