//! The PM4 packets of the driver's rings. The names are those of `soc15d.h` and `kfd_pm4_headers_ai.h`.

use gpu_sim_engines::{poll_satisfied, wide};

use super::{IndirectBuffer, Next, Space, Stop};
use crate::gpu::Gpu;
use crate::interrupts::{Vector, compute_ring_id};
use crate::page_tables::Entry;
use crate::registers::doorbell_offset;
use crate::runlist::{MapProcess, MapQueue, QueueEngine, Selection};

const PACKET_TYPE2: u32 = 2;
const PACKET_TYPE3: u32 = 3;
/// A `NOP` with the largest count stands alone.
const SINGLE_NOP: u32 = 0xffff_1000;

const PACKET3_NOP: u8 = 0x10;
const PACKET3_WRITE_DATA: u8 = 0x37;
const PACKET3_WAIT_REG_MEM: u8 = 0x3c;
const PACKET3_INDIRECT_BUFFER: u8 = 0x3f;
const PACKET3_COPY_DATA: u8 = 0x40;
const PACKET3_EVENT_WRITE: u8 = 0x46;
const PACKET3_RELEASE_MEM: u8 = 0x49;
const PACKET3_DMA_DATA: u8 = 0x50;
const PACKET3_ACQUIRE_MEM: u8 = 0x58;
const PACKET3_SET_UCONFIG_REG: u8 = 0x79;
const PACKET3_INVALIDATE_TLBS: u8 = 0x98;
const PACKET3_SET_RESOURCES: u8 = 0xa0;
const PACKET3_MAP_PROCESS: u8 = 0xa1;
const PACKET3_MAP_QUEUES: u8 = 0xa2;
const PACKET3_UNMAP_QUEUES: u8 = 0xa3;
const PACKET3_QUERY_STATUS: u8 = 0xa4;
const PACKET3_RUN_LIST: u8 = 0xa5;

const PACKET3_SET_UCONFIG_REG_START: u32 = 0xc000;
const IB_SIZE: u32 = 0xf_ffff;

fn opcode(header: u32) -> u8 {
    (header >> 8) as u8
}

/// The length in words of the packet with this header.
pub fn length(header: u32) -> Result<u64, Stop> {
    match header >> 30 {
        PACKET_TYPE2 => Ok(1),
        PACKET_TYPE3 if header == SINGLE_NOP => Ok(1),
        PACKET_TYPE3 => Ok(u64::from(header >> 16 & 0x3fff) + 2),
        _ => Err(Stop::Malformed(header)),
    }
}

pub fn is_padding(header: u32) -> bool {
    header >> 30 == PACKET_TYPE2 || opcode(header) == PACKET3_NOP
}

pub(super) fn execute(gpu: &mut Gpu, ring_id: u8, space: Space, packet: &[u32]) -> Result<Next, Stop> {
    match (opcode(packet[0]), &packet[1..]) {
        (PACKET3_WRITE_DATA, &[control, low, high, ref data @ ..]) => {
            write_data(gpu, space, control, wide(&[low, high]), data)?;
        }
        (PACKET3_WAIT_REG_MEM, &[control, first, second, reference, mask, _interval]) => {
            if !wait_reg_mem(gpu, space, control, [first, second], reference, mask)? {
                return Ok(Next::Retry);
            }
        }
        (PACKET3_INDIRECT_BUFFER, &[low, high, control]) => {
            let vmid = control >> 24 & 0xf;
            let space = gpu.space_of(gpu.model.registers.vm_context0_page_table_base_addr_lo32, vmid);
            return Ok(Next::Call(IndirectBuffer::new(space, wide(&[low, high]), control & IB_SIZE)));
        }
        (PACKET3_COPY_DATA, &[control, register, _, low, high]) => {
            copy_data(gpu, space, control, register, wide(&[low, high]))?;
        }
        (PACKET3_RELEASE_MEM, body @ &[_, control, _, _, _, _, context_id]) => {
            const INT_SEL: u32 = 3 << 24;
            release_mem(gpu, space, control, wide(&body[2..]), wide(&body[4..]))?;
            if control & INT_SEL != 0 {
                gpu.interrupt(Vector::end_of_pipe(ring_id, context_id));
            }
        }
        (PACKET3_SET_UCONFIG_REG, &[offset, value]) => {
            gpu.write_register(PACKET3_SET_UCONFIG_REG_START + (offset & 0xffff), value);
        }
        (PACKET3_INVALIDATE_TLBS, &[control]) => {
            const PASID_SHIFT: u32 = 5;
            gpu.scheduler.invalidate_tlb((control >> PASID_SHIFT) as u16);
        }
        // In a ring, as against a runlist, this is the KIQ starting the HIQ or a compute ring.
        (PACKET3_MAP_QUEUES, &[control, _doorbell, mqd_low, mqd_high, _, _]) => {
            let me = (control >> 18 & 1) + 1;
            let pipe = control >> 16 & 3;
            let queue = control >> 13 & 7;
            gpu.start_compute_ring(wide(&[mqd_low, mqd_high]), compute_ring_id(me, pipe, queue))?;
        }
        (PACKET3_UNMAP_QUEUES, &[control, which, ..]) => unmap_queues(gpu, control, which),
        (PACKET3_QUERY_STATUS, body @ &[_, _, _, _, _, _]) => {
            gpu.store(space, wide(&body[2..]), wide(&body[4..]))?;
        }
        (PACKET3_RUN_LIST, &[low, high, control]) => {
            let list = IndirectBuffer::new(Space::Kernel, wide(&[low, high]), control & IB_SIZE);
            for process in read_runlist(gpu, list)? {
                gpu.map_process(&process)?;
            }
        }
        // There are no caches and no limit on hardware queues. The driver's `DMA_DATA` only clears the GDS.
        (PACKET3_ACQUIRE_MEM | PACKET3_EVENT_WRITE | PACKET3_DMA_DATA | PACKET3_SET_RESOURCES, _) => {}
        _ => return Err(Stop::Unsupported(format!("the PM4 packet {packet:x?}"))),
    }
    Ok(Next::Packet)
}

fn write_data(gpu: &mut Gpu, space: Space, control: u32, address: u64, data: &[u32]) -> Result<(), Stop> {
    const DST_SEL_MEMORY: u32 = 0xf << 8;
    const WR_ONE_ADDR: u32 = 1 << 16;
    if control & DST_SEL_MEMORY != 0 {
        return gpu.store_words(space, address, data);
    }
    for (index, &word) in (0..).zip(data) {
        let offset = if control & WR_ONE_ADDR != 0 { 0 } else { index };
        gpu.write_register((address as u32).wrapping_add(offset), word);
    }
    Ok(())
}

/// Returns whether the wait is over.
fn wait_reg_mem(
    gpu: &mut Gpu,
    space: Space,
    control: u32,
    addresses: [u32; 2],
    reference: u32,
    mask: u32,
) -> Result<bool, Stop> {
    const FUNCTION: u32 = 7;
    const MEM_SPACE: u32 = 1 << 4;
    const OPERATION_WRITE_THEN_WAIT: u32 = 1 << 6;
    let value = if control & MEM_SPACE != 0 {
        gpu.load(space, wide(&addresses))?
    } else if control & OPERATION_WRITE_THEN_WAIT != 0 {
        // A request to flush the HDP or a TLB, which is granted at once.
        gpu.write_register(addresses[0], reference);
        return Ok(true);
    } else {
        gpu.read_register(addresses[0])
    };
    Ok(poll_satisfied(control & FUNCTION, value & mask, reference & mask))
}

fn copy_data(gpu: &Gpu, space: Space, control: u32, register: u32, address: u64) -> Result<(), Stop> {
    const SRC_SEL_REGISTER: u32 = 0;
    const SRC_SEL_GPU_CLOCK: u32 = 9;
    match control & 0xf {
        SRC_SEL_REGISTER => gpu.store(space, address, gpu.read_register(register)),
        SRC_SEL_GPU_CLOCK => {
            let clock = gpu.clock();
            gpu.store_words(space, address, &[clock as u32, (clock >> 32) as u32])
        }
        source => Err(Stop::Unsupported(format!("COPY_DATA from source {source}"))),
    }
}

fn release_mem(gpu: &Gpu, space: Space, control: u32, address: u64, data: u64) -> Result<(), Stop> {
    const DATA_SEL_32_BITS: u32 = 1;
    const DATA_SEL_64_BITS: u32 = 2;
    const DATA_SEL_GPU_CLOCK: u32 = 3;
    match control >> 29 {
        DATA_SEL_32_BITS => gpu.store(space, address, data as u32),
        DATA_SEL_64_BITS => gpu.store(space, address, data),
        DATA_SEL_GPU_CLOCK => gpu.store(space, address, gpu.clock()),
        _ => Ok(()),
    }
}

fn unmap_queues(gpu: &mut Gpu, control: u32, which: u32) {
    const QUEUE_SEL_SPECIFIED_QUEUES: u32 = 0;
    const QUEUE_SEL_PASID_QUEUES: u32 = 1;
    let selection = match control >> 4 & 3 {
        QUEUE_SEL_SPECIFIED_QUEUES => {
            gpu.rings.remove(&doorbell_offset(which));
            Selection::Doorbell(doorbell_offset(which))
        }
        QUEUE_SEL_PASID_QUEUES => Selection::Pasid(which as u16),
        _ => Selection::All,
    };
    gpu.scheduler.preempt(selection);
}

fn read_runlist(gpu: &Gpu, mut list: IndirectBuffer) -> Result<Vec<MapProcess>, Stop> {
    let mut processes: Vec<MapProcess> = Vec::new();
    while list.next < list.end {
        let word = |index: u64| gpu.load::<u32>(list.space, list.next + 4 * index);
        let packet = (0..length(word(0)?)?).map(word).collect::<Result<Vec<_>, _>>()?;
        list.next += 4 * packet.len() as u64;
        match (opcode(packet[0]), &packet[1..], processes.last_mut()) {
            (PACKET3_MAP_PROCESS, body, _) if body.len() >= 9 => processes.push(map_process(body)),
            (PACKET3_MAP_QUEUES, body, Some(process)) if body.len() == 6 => {
                process.queues.push(map_queue(body))
            }
            // A list with more than the hardware holds leads back to itself. Here all of it runs at once.
            (PACKET3_RUN_LIST, _, _) => {}
            _ => return Err(Stop::Unsupported(format!("the packet {packet:x?} in a runlist"))),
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
        engine: if is_sdma { QueueEngine::Sdma } else { QueueEngine::Compute },
        has_gws: control & GWS_CONTROL_QUEUE != 0,
        doorbell: doorbell_offset(body[1]),
        mqd: wide(&body[MQD_ADDR_LO..]),
        write_pointer: wide(&body[WPTR_ADDR_LO..]),
    }
}
