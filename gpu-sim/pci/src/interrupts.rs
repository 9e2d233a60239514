//! The interrupt handler's ring (IH). `amdgpu_ih_decode_iv_helper` reads what this writes.

use gpu_sim_engines::{FaultKind, Interrupt};

use crate::hub::Hub;
use crate::memory::{Domain, PhysicalMemory};
use crate::model::{Model, WaveInterruptFormat};
use crate::registers::{Registers, ring_size};

/// From `soc15_ih_clientid.h`.
const SOC15_IH_CLIENTID_SE0SH: u8 = 0x0a;
const SOC15_IH_CLIENTID_GRBM_CP: u8 = 0x14;
const SOC15_IH_CLIENTID_UTCL2: u8 = 0x1b;
/// From `soc15_int.h`.
const SOC15_INTSRC_VMC_FAULT: u8 = 0;
const SOC15_INTSRC_CP_END_OF_PIPE: u8 = 181;
const SOC15_INTSRC_CP_BAD_OPCODE: u8 = 183;
const SOC15_INTSRC_SDMA_TRAP: u8 = 224;
const SOC15_INTSRC_SQ_INTERRUPT_MSG: u8 = 239;

/// The hardware queue that user queues are said to be in. The driver has no ring of its own there.
const USER_COMPUTE_RING: u8 = pm4_ring_id(1, 0, 7);
/// An SDMA engine's rings 0 and 1 are the driver's.
const USER_SDMA_RING: u8 = 2;

const IH_RB_CNTL_RB_ENABLE: u32 = 1;
/// With this `MC_SPACE` the ring lies in the address space of VMID 0, and otherwise at bus
/// addresses.
const IH_RB_CNTL_MC_SPACE_GPUVA: u32 = 4;
const IH_RB_CNTL_MC_SPACE_SHIFT: u32 = 28;
const ENTRY_SIZE: u64 = 32;

/// The `ring_id` of a hardware queue of a micro engine, as `gfx_v10_0_eop_irq` reads it. ME 0 is
/// graphics.
pub const fn pm4_ring_id(me: u32, pipe: u32, queue: u32) -> u8 {
    (pipe | me << 2 | queue << 4) as u8
}

/// Whose work an interrupt is about. The driver's own has neither a PASID nor a VMID.
#[derive(Clone, Copy, Debug, Default)]
pub struct Owner {
    pub pasid: u16,
    pub vmid: u8,
}

/// Whose code a wave is running.
#[derive(Clone, Copy, PartialEq, Eq)]
enum WaveMode {
    Kernel,
    TrapHandler,
}

/// An interrupt vector, less its timestamp.
#[derive(Clone, Copy, Debug)]
pub struct Vector {
    client_id: u8,
    src_id: u8,
    ring_id: u8,
    owner: Owner,
    src_data: [u32; 2],
}

impl Vector {
    fn new(client_id: u8, src_id: u8, ring_id: u8, src_data: [u32; 2]) -> Self {
        Self {
            client_id,
            src_id,
            ring_id,
            owner: Owner::default(),
            src_data,
        }
    }

    /// The end of a PM4 or AQL packet.
    pub fn end_of_pipe(ring_id: u8, context_id: u32) -> Self {
        Self::new(
            SOC15_IH_CLIENTID_GRBM_CP,
            SOC15_INTSRC_CP_END_OF_PIPE,
            ring_id,
            [context_id, 0],
        )
    }

    /// A `TRAP` packet of the SDMA engine that is `client_id`.
    pub fn sdma_trap(client_id: u8, ring_id: u8, context_id: u32) -> Self {
        Self::new(client_id, SOC15_INTSRC_SDMA_TRAP, ring_id, [context_id, 0])
    }

    /// A wave's `s_sendmsg`, with 24 bits of data.
    fn from_wave(format: WaveInterruptFormat, mode: WaveMode, data: u32) -> Self {
        const SQ_INTERRUPT_WORD_ENCODING_INST: u32 = 1;
        let privileged = u32::from(mode == WaveMode::TrapHandler);
        let src_data = match format {
            // The data is spread as `KFD_CONTEXT_ID_GET_SQ_INT_DATA` gathers it.
            WaveInterruptFormat::Gfx9 => {
                const PRIV_SHIFT: u32 = 13;
                const ENCODING_SHIFT: u32 = 26;
                let flags =
                    SQ_INTERRUPT_WORD_ENCODING_INST << ENCODING_SHIFT | privileged << PRIV_SHIFT;
                [
                    flags | data & 0xfff | (data & 0xf000) << 16,
                    data >> 16 & 0xff,
                ]
            }
            WaveInterruptFormat::Gfx10 => {
                const CTXID0_DATA_MASK: u32 = 0x7f_ffff;
                const CTXID0_PRIV_SHIFT: u32 = 24;
                const CTXID1_ENCODING_SHIFT: u32 = 6;
                [
                    data & CTXID0_DATA_MASK | privileged << CTXID0_PRIV_SHIFT,
                    SQ_INTERRUPT_WORD_ENCODING_INST << CTXID1_ENCODING_SHIFT,
                ]
            }
        };
        Self::new(
            SOC15_IH_CLIENTID_SE0SH,
            SOC15_INTSRC_SQ_INTERRUPT_MSG,
            0,
            src_data,
        )
    }

    /// A page fault. KFD takes the reason from the ring's id, and `gmc_v9_0_process_interrupt` from
    /// the data.
    fn page_fault(address: u64, kind: FaultKind) -> Self {
        const PROT_VALID: u8 = 0x08;
        const PROT_READ: u8 = 0x10;
        const PROT_WRITE: u8 = 0x20;
        const WRITE_FAULT: u32 = 0x20;
        let (reason, flags) = match kind {
            FaultKind::NotPresent => (PROT_VALID, 0),
            FaultKind::ReadOnly => (PROT_WRITE, WRITE_FAULT),
            FaultKind::NoExecute => (PROT_READ, 0),
        };
        let src_data = [(address >> 12) as u32, (address >> 44) as u32 & 0xf | flags];
        Self::new(
            SOC15_IH_CLIENTID_UTCL2,
            SOC15_INTSRC_VMC_FAULT,
            reason,
            src_data,
        )
    }

    /// What a queue or a submission of `owner` has to say.
    pub fn of_user_work(model: &Model, owner: Owner, interrupt: Interrupt) -> Self {
        const KFD_DEBUG_CP_BAD_OP_ECODE_SHIFT: u32 = 10;
        let vector = match interrupt {
            Interrupt::Signal(event) => Self::end_of_pipe(USER_COMPUTE_RING, event),
            // KFD does not ask which engine it was.
            Interrupt::SdmaTrap(event) => Self::sdma_trap(
                model.sdma_engines[0].interrupt_client,
                USER_SDMA_RING,
                event,
            ),
            Interrupt::Message(data) => {
                Self::from_wave(model.wave_interrupts, WaveMode::Kernel, data)
            }
            Interrupt::Trap(data) => {
                Self::from_wave(model.wave_interrupts, WaveMode::TrapHandler, data)
            }
            Interrupt::BadPacket(doorbell, code) => {
                let src_data = [doorbell | code << KFD_DEBUG_CP_BAD_OP_ECODE_SHIFT, 0];
                Self::new(
                    SOC15_IH_CLIENTID_GRBM_CP,
                    SOC15_INTSRC_CP_BAD_OPCODE,
                    USER_COMPUTE_RING,
                    src_data,
                )
            }
            Interrupt::PageFault(fault) => Self::page_fault(fault.address, fault.kind),
        };
        Self { owner, ..vector }
    }

    /// Its entry in the ring.
    pub fn encode(self, timestamp: u64) -> [u32; 8] {
        let source =
            u32::from_le_bytes([self.client_id, self.src_id, self.ring_id, self.owner.vmid]);
        let [first, second] = self.src_data;
        let pasid = self.owner.pasid.into();
        [
            source,
            timestamp as u32,
            (timestamp >> 32) as u32 & 0xffff,
            pasid,
            first,
            second,
            0,
            0,
        ]
    }
}

/// Adds an entry to the ring. Returns false if the driver has set up none.
pub fn push(
    model: &'static Model,
    registers: &mut Registers,
    memory: &PhysicalMemory,
    entry: [u32; 8],
) -> bool {
    let map = &model.registers;
    let control = registers.get(map.ih_rb_cntl);
    if control & IH_RB_CNTL_RB_ENABLE == 0 {
        return false;
    }
    let offset = u64::from(registers.get(map.ih_rb_wptr));
    let address = (registers.pair(map.ih_rb_base_lo) << 8).wrapping_add(offset);
    let write_back = registers.halves(map.ih_rb_wptr_addr_lo, map.ih_rb_wptr_addr_hi);
    let translate = |address| match control >> IH_RB_CNTL_MC_SPACE_SHIFT & 7 {
        IH_RB_CNTL_MC_SPACE_GPUVA => {
            Hub::new(model, registers, memory).translate_for_kernel(address)
        }
        _ => memory.at(Domain::System, address),
    };
    let Some(slot) = translate(address) else {
        return false;
    };
    let Some(write_back) = translate(write_back) else {
        return false;
    };

    slot.write(bytemuck::cast_slice(&entry));
    let next = ((offset + ENTRY_SIZE) % ring_size(control)) as u32;
    registers.set(map.ih_rb_wptr, next);
    write_back.store(next);
    true
}
