//! The SDMA packets with which the driver moves buffers and writes page tables.
//!
//! The names are those of `vega10_sdma_pkt_open.h` and `navi10_sdma_pkt_open.h`.

use gpu_sim_engines::{poll_satisfied, wide};

use super::next::{IndirectBuffer, Next};
use crate::blocks::Blocks;
use crate::hub::Space;
use crate::interrupts::Vector;
use crate::model::{INVALIDATION_ENGINES, SdmaEngine};
use crate::stop::Stop;

const SDMA_OP_NOP: u8 = 0;
const SDMA_OP_COPY: u8 = 1;
const SDMA_OP_WRITE: u8 = 2;
const SDMA_OP_INDIRECT: u8 = 4;
const SDMA_OP_FENCE: u8 = 5;
const SDMA_OP_TRAP: u8 = 6;
const SDMA_OP_POLL_REGMEM: u8 = 8;
const SDMA_OP_COND_EXE: u8 = 9;
const SDMA_OP_CONST_FILL: u8 = 11;
const SDMA_OP_PTEPDE: u8 = 12;
const SDMA_OP_SRBM_WRITE: u8 = 14;
const SDMA_OP_GCR_REQ: u8 = 17;
/// A variant of `POLL_REGMEM`, from `sdma_v6_0_0_pkt_open.h`. Linux 7.2 sends it to version 5.2
/// too.
const SDMA_SUBOP_VM_INVALIDATION: u8 = 4;

/// The fields that count words or entries, and bytes. Both hold the count less one.
const WORD_COUNT: u32 = 0xf_ffff;
const BYTE_COUNT: u32 = 0x3f_ffff;
/// What Linux 6.1 wipes freed VRAM with, from `amdgpu_ttm.h`.
const AMDGPU_POISON: u32 = 0xd0be_d0be;
/// The ring of an engine that the driver uses.
const GFX_RING: u8 = 0;

/// The length in words of the packet with this header, whose further words `word` reads.
pub fn length(header: u32, word: impl Fn(u64) -> Result<u32, Stop>) -> Result<u64, Stop> {
    let [op, sub_op, ..] = header.to_le_bytes();
    Ok(match (op, sub_op) {
        (SDMA_OP_NOP, _) => 1 + u64::from(header >> 16 & 0x3fff),
        (SDMA_OP_COPY, 0) => 7,
        (SDMA_OP_WRITE, 0) => 5 + u64::from(word(3)? & WORD_COUNT),
        (SDMA_OP_INDIRECT | SDMA_OP_POLL_REGMEM, 0) => 6,
        (SDMA_OP_FENCE, 0) | (SDMA_OP_POLL_REGMEM, SDMA_SUBOP_VM_INVALIDATION) => 4,
        (SDMA_OP_TRAP, 0) => 2,
        (SDMA_OP_COND_EXE | SDMA_OP_CONST_FILL | SDMA_OP_GCR_REQ, 0) => 5,
        (SDMA_OP_PTEPDE, 0) => 10,
        (SDMA_OP_SRBM_WRITE, 0) => 3,
        _ => return Err(Stop::Unsupported(format!("the SDMA packet {header:#010x}"))),
    })
}

pub fn is_padding(header: u32) -> bool {
    header as u8 == SDMA_OP_NOP
}

/// Runs a packet, which has the length that [`length`] gave.
pub fn execute(
    blocks: &mut Blocks,
    engine: &SdmaEngine,
    space: Space,
    packet: &[u32],
) -> Result<Next, Stop> {
    let header = packet[0];
    let hub = blocks.hub();
    let pair = |index: usize| wide(&packet[index..]);
    let byte_count = |index: usize| u64::from(packet[index] & BYTE_COUNT) + 1;
    match header as u8 {
        SDMA_OP_COPY => hub.copy(space, pair(3), pair(5), byte_count(1))?,
        SDMA_OP_WRITE => hub.store_words(space, pair(1), &packet[4..])?,
        SDMA_OP_INDIRECT => {
            let space = match header >> 16 & 0xf {
                0 => Space::Kernel,
                vmid => {
                    Space::Tables(hub.root_of(engine.vm_context0_page_table_base_addr_lo32, vmid))
                }
            };
            return Ok(Next::Call(IndirectBuffer::new(
                space,
                pair(1),
                packet[3] & WORD_COUNT,
            )));
        }
        SDMA_OP_FENCE => hub.store(space, pair(1), packet[3])?,
        SDMA_OP_TRAP => blocks.interrupt(Vector::sdma_trap(
            engine.interrupt_client,
            GFX_RING,
            packet[1],
        )),
        SDMA_OP_POLL_REGMEM if (header >> 8) as u8 == SDMA_SUBOP_VM_INVALIDATION => {
            let gfx_eng_id = header >> 16 & 0x1f;
            if gfx_eng_id < INVALIDATION_ENGINES {
                blocks.write_register(
                    blocks.model.registers.vm_invalidate_eng0_req + gfx_eng_id,
                    packet[1],
                );
            }
        }
        SDMA_OP_POLL_REGMEM => {
            const MEM_POLL: u32 = 1 << 31;
            let function = header >> 28 & 7;
            // The registers that the driver polls are those of flushes, which are done at once.
            if header & MEM_POLL != 0
                && !poll_satisfied(
                    function,
                    hub.load::<u32>(space, pair(1))? & packet[4],
                    packet[3],
                )
            {
                return Ok(Next::Retry);
            }
        }
        SDMA_OP_COND_EXE => {
            const EXEC_COUNT: u32 = 0x3fff;
            if hub.load::<u32>(space, pair(1))? != packet[3] {
                return Ok(Next::Skip(packet[4] & EXEC_COUNT));
            }
        }
        SDMA_OP_CONST_FILL => {
            const FILLSIZE_BYTE: u32 = 0;
            let word = match header >> 30 {
                // Zeros wipe as well, and take none of the host's memory.
                _ if packet[3] == AMDGPU_POISON => 0,
                FILLSIZE_BYTE => u32::from_le_bytes([packet[3] as u8; 4]),
                _ => packet[3],
            };
            hub.fill(space, pair(1), byte_count(4), word)?;
        }
        SDMA_OP_PTEPDE => {
            let table = pair(1);
            let flags = pair(3);
            let first_address = pair(5);
            let increment = u64::from(packet[7]);
            for index in 0..=u64::from(packet[9] & WORD_COUNT) {
                let entry = first_address.wrapping_add(index * increment) | flags;
                hub.store(space, table.wrapping_add(8 * index), entry)?;
            }
        }
        SDMA_OP_SRBM_WRITE => blocks.write_register(packet[1] & 0x3_ffff, packet[2]),
        // What is left is `GCR_REQ`, and there are no caches.
        _ => {}
    }
    Ok(Next::Packet)
}
