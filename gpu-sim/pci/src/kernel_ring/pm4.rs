//! The PM4 packets of the driver's rings. The names are those of `nvd.h` and
//! `kfd_pm4_headers_ai.h`.
//!
//! The driver's own indirect buffers are in VMID 0 too, so every address here is.

use gpu_sim_engines::pm4_packet::{
    self, ACQUIRE_MEM, COND_EXEC, COPY_DATA, DMA_DATA, FRAME_CONTROL, IB_SIZE, INDIRECT_BUFFER,
    INVALIDATE_TLBS, MAP_PROCESS, MAP_QUEUES, PREAMBLE_CNTL, QUERY_STATUS, RELEASE_MEM, RUN_LIST,
    SET_RESOURCES, SET_UCONFIG_REG, SWITCH_BUFFER, UNMAP_QUEUES, WAIT_REG_MEM, WRITE_DATA, opcode,
};
use gpu_sim_engines::{poll_satisfied, wide};

use super::next::{IndirectBuffer, Next, RingChange};
use crate::blocks::Blocks;
use crate::hub::{Hub, Space};
use crate::interrupts::{Owner, Vector, pm4_ring_id};
use crate::page_tables::Entry;
use crate::registers::doorbell_offset;
use crate::runlist::{MapProcess, MapQueue, QueueEngine, Selection};
use crate::stop::Stop;
use crate::submissions::UserBuffer;

const SET_UCONFIG_REG_START: u32 = 0xc000;

/// The length in words of the packet with this header.
pub fn length(header: u32) -> Result<u64, Stop> {
    pm4_packet::length(header).ok_or(Stop::Malformed(header))
}

/// Runs a packet of the ring `ring_id`.
pub fn execute(blocks: &mut Blocks, ring_id: u8, packet: &[u32]) -> Result<Next, Stop> {
    match (opcode(packet[0]), &packet[1..]) {
        (WRITE_DATA, &[control, low, high, ref data @ ..]) => {
            write_data(blocks, control, wide(&[low, high]), data)?;
        }
        (WAIT_REG_MEM, &[control, first, second, reference, mask, _interval]) => {
            if !wait_reg_mem(blocks, control, [first, second], reference, mask)? {
                return Ok(Next::Retry);
            }
        }
        (INDIRECT_BUFFER, &[low, high, control]) => {
            return Ok(indirect_buffer(
                blocks,
                ring_id,
                wide(&[low, high]),
                control,
            ));
        }
        (COND_EXEC, &[low, high, _, count]) => {
            const EXEC_COUNT: u32 = 0x3fff;
            if blocks
                .hub()
                .load::<u32>(Space::Kernel, wide(&[low, high]))?
                == 0
            {
                return Ok(Next::Skip(count & EXEC_COUNT));
            }
        }
        (COPY_DATA, &[control, register, _, low, high]) => {
            copy_data(blocks, control, register, wide(&[low, high]))?;
        }
        (RELEASE_MEM, body @ &[_, control, _, _, _, _, context_id]) => {
            const INT_SEL: u32 = 3 << 24;
            release_mem(blocks, control, wide(&body[2..]), wide(&body[4..]))?;
            if control & INT_SEL != 0 {
                blocks.interrupt(Vector::end_of_pipe(ring_id, context_id));
            }
        }
        (SET_UCONFIG_REG, &[offset, value]) => {
            blocks.write_register(SET_UCONFIG_REG_START + (offset & 0xffff), value);
        }
        (INVALIDATE_TLBS, &[control]) => {
            const PASID_SHIFT: u32 = 5;
            let pasid = (control >> PASID_SHIFT) as u16;
            blocks.scheduler.invalidate_tlb(pasid);
            blocks.submissions.invalidate_pasid(pasid);
        }
        // In a ring, as against a runlist, this is the KIQ starting another ring.
        (MAP_QUEUES, &[control, _doorbell, mqd_low, mqd_high, _, _]) => {
            const ENGINE_SEL_GFX: u32 = 4;
            let me = if control >> 26 & 7 == ENGINE_SEL_GFX {
                0
            } else {
                (control >> 18 & 1) + 1
            };
            let pipe = control >> 16 & 3;
            let queue = control >> 13 & 7;
            let mqd = wide(&[mqd_low, mqd_high]);
            return Ok(Next::Change(RingChange::Map {
                mqd,
                ring_id: pm4_ring_id(me, pipe, queue),
            }));
        }
        (UNMAP_QUEUES, &[control, which, ..]) => return Ok(unmap_queues(blocks, control, which)),
        (QUERY_STATUS, body @ &[_, _, _, _, _, _]) => {
            blocks
                .hub()
                .store(Space::Kernel, wide(&body[2..]), wide(&body[4..]))?;
        }
        (RUN_LIST, &[low, high, control]) => {
            let list = IndirectBuffer::new(Space::Kernel, wide(&[low, high]), control & IB_SIZE);
            let hub = Hub::new(blocks.model, &blocks.registers, &blocks.memory);
            for process in read_runlist(hub, list)? {
                blocks.scheduler.map_process(hub, &process)?;
            }
        }
        // There are no caches and no limit on hardware queues. The driver's `DMA_DATA` only clears
        // the GDS.
        (ACQUIRE_MEM | DMA_DATA | SET_RESOURCES, _) => {}
        // These frame a submission to the graphics pipeline.
        (PREAMBLE_CNTL | FRAME_CONTROL | SWITCH_BUFFER, _) => {}
        (other, _) if pm4_packet::is_graphics(other) => {}
        _ => return Err(Stop::Unsupported(format!("the PM4 packet {packet:x?}"))),
    }
    Ok(Next::Packet)
}

fn indirect_buffer(blocks: &mut Blocks, ring_id: u8, address: u64, control: u32) -> Next {
    let vmid = control >> 24 & 0xf;
    let words = control & IB_SIZE;
    if vmid == 0 {
        return Next::Call(IndirectBuffer::new(Space::Kernel, address, words));
    }
    let map = &blocks.model.registers;
    let owner = Owner {
        pasid: blocks.registers.get(map.ih_vmid_0_lut + vmid) as u16,
        vmid: vmid as u8,
    };
    let root = blocks
        .hub()
        .root_of(map.vm_context0_page_table_base_addr_lo32, vmid);
    Next::Await(blocks.submissions.start(
        ring_id,
        &UserBuffer {
            owner,
            root,
            address,
            words,
        },
    ))
}

fn write_data(blocks: &mut Blocks, control: u32, address: u64, data: &[u32]) -> Result<(), Stop> {
    const DST_SEL_MEMORY: u32 = 0xf << 8;
    const WR_ONE_ADDR: u32 = 1 << 16;
    if control & DST_SEL_MEMORY != 0 {
        return blocks.hub().store_words(Space::Kernel, address, data);
    }
    for (index, &word) in (0..).zip(data) {
        let offset = if control & WR_ONE_ADDR != 0 { 0 } else { index };
        blocks.write_register((address as u32).wrapping_add(offset), word);
    }
    Ok(())
}

/// Returns whether the wait is over.
fn wait_reg_mem(
    blocks: &mut Blocks,
    control: u32,
    addresses: [u32; 2],
    reference: u32,
    mask: u32,
) -> Result<bool, Stop> {
    const FUNCTION: u32 = 7;
    const MEM_SPACE: u32 = 1 << 4;
    const OPERATION_WRITE_THEN_WAIT: u32 = 1 << 6;
    let value = if control & MEM_SPACE != 0 {
        blocks.hub().load(Space::Kernel, wide(&addresses))?
    } else if control & OPERATION_WRITE_THEN_WAIT != 0 {
        // A request to flush the HDP or a TLB, which is granted at once.
        blocks.write_register(addresses[0], reference);
        return Ok(true);
    } else {
        blocks.read_register(addresses[0])
    };
    Ok(poll_satisfied(
        control & FUNCTION,
        value & mask,
        reference & mask,
    ))
}

fn copy_data(blocks: &Blocks, control: u32, register: u32, address: u64) -> Result<(), Stop> {
    const SRC_SEL_REGISTER: u32 = 0;
    const SRC_SEL_GPU_CLOCK: u32 = 9;
    match control & 0xf {
        SRC_SEL_REGISTER => {
            blocks
                .hub()
                .store(Space::Kernel, address, blocks.read_register(register))
        }
        SRC_SEL_GPU_CLOCK => {
            let clock = blocks.clock();
            blocks.hub().store_words(
                Space::Kernel,
                address,
                &[clock as u32, (clock >> 32) as u32],
            )
        }
        source => Err(Stop::Unsupported(format!("COPY_DATA from source {source}"))),
    }
}

fn release_mem(blocks: &Blocks, control: u32, address: u64, data: u64) -> Result<(), Stop> {
    const DATA_SEL_32_BITS: u32 = 1;
    const DATA_SEL_64_BITS: u32 = 2;
    const DATA_SEL_GPU_CLOCK: u32 = 3;
    match control >> 29 {
        DATA_SEL_32_BITS => blocks.hub().store(Space::Kernel, address, data as u32),
        DATA_SEL_64_BITS => blocks.hub().store(Space::Kernel, address, data),
        DATA_SEL_GPU_CLOCK => blocks.hub().store(Space::Kernel, address, blocks.clock()),
        _ => Ok(()),
    }
}

fn unmap_queues(blocks: &mut Blocks, control: u32, which: u32) -> Next {
    const QUEUE_SEL_SPECIFIED_QUEUES: u32 = 0;
    const QUEUE_SEL_PASID_QUEUES: u32 = 1;
    match control >> 4 & 3 {
        QUEUE_SEL_SPECIFIED_QUEUES => {
            let doorbell = doorbell_offset(which);
            blocks.scheduler.preempt(Selection::Doorbell(doorbell));
            return Next::Change(RingChange::Unmap { doorbell });
        }
        QUEUE_SEL_PASID_QUEUES => blocks.scheduler.preempt(Selection::Pasid(which as u16)),
        _ => blocks.scheduler.preempt(Selection::All),
    }
    Next::Packet
}

fn read_runlist(hub: Hub, mut list: IndirectBuffer) -> Result<Vec<MapProcess>, Stop> {
    let mut processes: Vec<MapProcess> = Vec::new();
    while list.next < list.end {
        let word = |index: u64| hub.load::<u32>(list.space, list.next + 4 * index);
        let packet = (0..length(word(0)?)?)
            .map(word)
            .collect::<Result<Vec<_>, _>>()?;
        list.next += 4 * packet.len() as u64;
        match (opcode(packet[0]), &packet[1..], processes.last_mut()) {
            (MAP_PROCESS, body, _) if body.len() >= 9 => processes.push(map_process(body)),
            (MAP_QUEUES, body, Some(process)) if body.len() == 6 => {
                process.queues.push(map_queue(body))
            }
            // A list with more than the hardware holds leads back to itself. Here all of it runs at
            // once.
            (RUN_LIST, _, _) => {}
            _ => {
                return Err(Stop::Unsupported(format!(
                    "the packet {packet:x?} in a runlist"
                )));
            }
        }
    }
    Ok(processes)
}

/// `struct pm4_mes_map_process`, after its header.
fn map_process(body: &[u32]) -> MapProcess {
    const VM_CONTEXT_PAGE_TABLE_BASE_ADDR_LO32: usize = 1;
    const SQ_SHADER_TMA_LO: usize = 7;
    MapProcess {
        pasid: body[0] as u16,
        root: Entry(wide(&body[VM_CONTEXT_PAGE_TABLE_BASE_ADDR_LO32..])),
        trap_memory: wide(&body[SQ_SHADER_TMA_LO..]) << 8,
        queues: Vec::new(),
    }
}

/// `struct pm4_mes_map_queues`, after its header.
fn map_queue(body: &[u32]) -> MapQueue {
    const EXTENDED_ENGINE_SEL: u32 = 3 << 2;
    const GWS_CONTROL_QUEUE: u32 = 1 << 12;
    const ENGINE_SEL_SDMA0: u32 = 2;
    const MQD_ADDR_LO: usize = 2;
    const WPTR_ADDR_LO: usize = 4;
    let control = body[0];
    let is_sdma = control & EXTENDED_ENGINE_SEL != 0 || control >> 26 & 7 >= ENGINE_SEL_SDMA0;
    MapQueue {
        engine: if is_sdma {
            QueueEngine::Sdma
        } else {
            QueueEngine::Compute
        },
        has_gws: control & GWS_CONTROL_QUEUE != 0,
        doorbell: doorbell_offset(body[1]),
        mqd: wide(&body[MQD_ADDR_LO..]),
        write_pointer: wide(&body[WPTR_ADDR_LO..]),
    }
}
