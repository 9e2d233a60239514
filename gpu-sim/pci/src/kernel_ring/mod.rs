//! The driver's own rings: the KIQ, the scheduler's HIQ, and its graphics, compute and SDMA rings.
//!
//! Their packets are privileged: they write registers and page tables, and map queues. User queues
//! and a graphics driver's buffers have none of these, and run on `gpu-sim-engines`.

mod next;
mod pm4;
mod ring;
mod sdma;

use std::collections::BTreeMap;

use self::next::RingChange;
use self::ring::{KernelRing, Progress, RingKind};
use crate::blocks::Blocks;
use crate::model::SdmaEngine;
use crate::registers::{compute_ring_size, doorbell_offset, ring_size};
use crate::stop::Stop;

/// The most packets that a ring runs in one go, in case an indirect buffer leads back to itself.
const PACKETS_PER_TURN: usize = 1 << 16;

/// The rings of one GPU, by doorbell.
#[derive(Default)]
pub struct KernelRings(BTreeMap<u32, KernelRing>);

impl KernelRings {
    /// Starts the kernel interface queue, the only PM4 ring that the driver activates through
    /// registers.
    pub fn start_kiq(&mut self, blocks: &Blocks) {
        let mqd = blocks
            .registers
            .pair(blocks.model.registers.cp_mqd_base_addr_lo);
        if let Err(stop) = self.start_pm4_ring(blocks, mqd, 0) {
            stop.report(blocks.monitor, blocks.facts.index);
        }
    }

    /// A graphics ring's MQD has these fields in the same places as a compute ring's.
    fn start_pm4_ring(&mut self, blocks: &Blocks, mqd: u64, ring_id: u8) -> Result<(), Stop> {
        let layout = &blocks.model.compute_mqd;
        let hub = blocks.hub();
        let ring = KernelRing::new(
            RingKind::Pm4 { ring_id },
            hub.mqd_pair(mqd, layout.cp_hqd_pq_base_lo)? << 8,
            compute_ring_size(hub.mqd_word(mqd, layout.cp_hqd_pq_control)?),
            hub.mqd_pair(mqd, layout.cp_hqd_pq_rptr_report_addr_lo)?,
        );
        self.0.insert(
            doorbell_offset(hub.mqd_word(mqd, layout.cp_hqd_pq_doorbell_control)?),
            ring,
        );
        Ok(())
    }

    /// Starts the ring that the registers of `engine` describe.
    pub fn start_sdma_ring(&mut self, blocks: &Blocks, engine: &'static SdmaEngine) {
        let map = &blocks.model.registers;
        let registers = &blocks.registers;
        let base = engine.base;
        let ring = KernelRing::new(
            RingKind::Sdma(engine),
            registers.pair(base + map.sdma_gfx_rb_base_lo) << 8,
            ring_size(registers.get(base + map.sdma_gfx_rb_cntl)),
            registers.halves(
                base + map.sdma_gfx_rb_rptr_addr_lo,
                base + map.sdma_gfx_rb_rptr_addr_hi,
            ),
        );
        self.0.insert(
            doorbell_offset(registers.get(base + map.sdma_gfx_doorbell_offset)),
            ring,
        );
    }

    /// Forgets the rings of the command processor, which the driver has halted.
    pub fn remove_pm4_rings(&mut self) {
        self.0
            .retain(|_, ring| matches!(ring.kind, RingKind::Sdma(_)));
    }

    /// Whether this doorbell belongs to one of them.
    pub fn has_doorbell(&self, doorbell: u32) -> bool {
        self.0.contains_key(&doorbell)
    }

    /// Whether any has packets left.
    pub fn have_work(&self) -> bool {
        self.0.values().any(KernelRing::has_work)
    }

    /// Gives a ring its new write pointer, and runs it.
    pub fn ring_doorbell(&mut self, blocks: &mut Blocks, doorbell: u32, value: u64) {
        if let Some(ring) = self.0.get_mut(&doorbell) {
            ring.set_write_pointer(value);
        }
        self.run(blocks, doorbell);
    }

    /// Runs those that had to wait.
    pub fn retry(&mut self, blocks: &mut Blocks) {
        let waiting = self.0.iter().filter(|(_, ring)| ring.has_work());
        for doorbell in waiting.map(|(&doorbell, _)| doorbell).collect::<Vec<_>>() {
            self.run(blocks, doorbell);
        }
    }

    /// Runs the ring with this doorbell until it is empty or has to wait.
    fn run(&mut self, blocks: &mut Blocks, doorbell: u32) {
        // It leaves the table meanwhile, since its packets may add and remove other rings.
        let Some(mut ring) = self.0.remove(&doorbell) else {
            return;
        };
        if let Err(stop) = self.run_packets(blocks, &mut ring) {
            stop.report(blocks.monitor, blocks.facts.index);
            ring.stop();
        }
        self.0.entry(doorbell).or_insert(ring);
    }

    fn run_packets(&mut self, blocks: &mut Blocks, ring: &mut KernelRing) -> Result<(), Stop> {
        for _ in 0..PACKETS_PER_TURN {
            if !ring.has_work() {
                break;
            }
            match ring.step(blocks)? {
                Progress::Waiting => break,
                Progress::Advanced => {}
                Progress::Requested(RingChange::Map { mqd, ring_id }) => {
                    self.start_pm4_ring(blocks, mqd, ring_id)?;
                }
                Progress::Requested(RingChange::Unmap { doorbell }) => {
                    self.0.remove(&doorbell);
                }
            }
        }
        Ok(())
    }
}
