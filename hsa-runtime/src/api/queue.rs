//! Making queues, their indices, and their settings.

use std::sync::Arc;
use std::sync::atomic::Ordering::{Release, SeqCst};

use hsa_backend::{Priority, QueueHeader};

use super::pool::region;
use super::prelude::*;
use super::signal::plain_signal;
use crate::queue::{
    HardwareQueue, MAX_PACKETS, MIN_PACKETS, QUEUES, Queue, Request, SoftwareQueue, kind, monitor,
};

// `hsa_queue_info_attribute_t`.
const QUEUE_INFO_AGENT: u32 = 0;
const QUEUE_INFO_DOORBELL_ID: u32 = 1;

fn check_size(packets: u32) -> Result {
    ensure!(
        packets.is_power_of_two(),
        INVALID_ARGUMENT,
        "the size, {packets}, is not a power of 2"
    );
    ensure!(
        packets <= MAX_PACKETS,
        OUT_OF_RESOURCES,
        "a queue has at most {MAX_PACKETS} packets"
    );
    Ok(())
}

/// The segments' sizes are hints. Scratch comes when firmware asks for it.
pub fn hsa_queue_create(
    hsa: Hsa,
    agent: u64,
    packets: u32,
    kind: u32,
    callback: Option<ErrorCallback>,
    data: u64,
    _private_segment_size: u32,
    _group_segment_size: u32,
    queue: Out<u64>,
) -> Result {
    check_size(packets)?;
    ensure!(
        kind <= kind::COOPERATIVE,
        INVALID_ARGUMENT,
        "{kind} is no hsa_queue_type_t"
    );
    let Agent::Gpu(index) = hsa.agents.get(agent)? else {
        return Err(error!(
            INVALID_QUEUE_CREATION,
            "a CPU takes no packets; see hsa_soft_queue_create"
        ));
    };
    ensure!(
        kind != kind::COOPERATIVE || hsa.agents.device(index).model.runs_cooperative_grids(),
        INVALID_QUEUE_CREATION,
        "this GPU's firmware has no cooperative queues"
    );
    let core = hsa.core()?;
    queue.fill(|| {
        if kind == kind::COOPERATIVE
            && let Some(shared) = QUEUES.share_cooperative(index)
        {
            return Ok(shared);
        }
        let request = Request {
            gpu: &core.system.gpus()[index],
            packets: packets.max(MIN_PACKETS),
            kind,
            callback,
            data,
        };
        let made = HardwareQueue::create(core, request, QUEUES.new_id(), monitor::start(core)?)?;
        let address = made.address;
        QUEUES.insert(address, Queue::Hardware(Arc::new(made)));
        Ok(address)
    })
}

pub fn hsa_soft_queue_create(
    hsa: Hsa,
    handle: u64,
    packets: u32,
    kind: u32,
    features: u32,
    doorbell_signal: u64,
    queue: Out<u64>,
) -> Result {
    check_size(packets)?;
    ensure!(
        kind <= kind::SINGLE,
        INVALID_ARGUMENT,
        "{kind} is no type of a soft queue"
    );
    ensure!(
        doorbell_signal != 0,
        INVALID_ARGUMENT,
        "the doorbell signal is null"
    );
    ensure!(
        region(hsa, handle)?.is_on_host(),
        INVALID_REGION,
        "the region is not a CPU's"
    );
    plain_signal(doorbell_signal)?;
    queue.fill(|| {
        let header = QueueHeader {
            kind,
            features,
            ring: 0,
            doorbell_signal,
            packets,
            id: QUEUES.new_id(),
        };
        let made = SoftwareQueue::create(hsa.core()?, header)?;
        let address = made.address;
        QUEUES.insert(address, Queue::Software(Arc::new(made)));
        Ok(address)
    })
}

pub fn hsa_queue_destroy(hsa: Hsa, queue: u64) -> Result {
    ensure!(queue != 0, INVALID_ARGUMENT, "the queue is null");
    // A queue can be destroyed after a GPU's failure, but not in a forked child.
    if device_rocm::fork::is_child() {
        hsa.core()?;
    }
    QUEUES.destroy(queue)
}

pub fn hsa_queue_inactivate(hsa: Hsa, queue: u64) -> Result {
    ensure!(queue != 0, INVALID_ARGUMENT, "the queue is null");
    hardware_queue(hsa, queue)?.stop().map(drop)
}

pub(super) fn hardware_queue(hsa: Hsa, queue: u64) -> Result<Arc<HardwareQueue>> {
    hsa.core()?;
    QUEUES.hardware(queue)
}

#[doc(
    alias = "hsa_queue_load_read_index_acquire",
    alias = "hsa_queue_load_read_index_relaxed"
)]
pub unsafe fn hsa_queue_load_read_index_scacquire(queue: u64) -> Result<u64> {
    // SAFETY: the application does not destroy a queue that it is using.
    let descriptor = unsafe { QUEUES.descriptor(queue) }?;
    Ok(descriptor.read_index().load(SeqCst))
}

#[doc(
    alias = "hsa_queue_load_write_index_acquire",
    alias = "hsa_queue_load_write_index_relaxed"
)]
pub unsafe fn hsa_queue_load_write_index_scacquire(queue: u64) -> Result<u64> {
    // SAFETY: the application does not destroy a queue that it is using.
    let descriptor = unsafe { QUEUES.descriptor(queue) }?;
    Ok(descriptor.write_index().load(SeqCst))
}

#[doc(
    alias = "hsa_queue_store_read_index_release",
    alias = "hsa_queue_store_read_index_relaxed"
)]
pub unsafe fn hsa_queue_store_read_index_screlease(queue: u64, index: u64) -> Result {
    // SAFETY: the application does not destroy a queue that it is using.
    let descriptor = unsafe { QUEUES.descriptor(queue) }?;
    descriptor.read_index().store(index, Release);
    Ok(())
}

#[doc(
    alias = "hsa_queue_store_write_index_release",
    alias = "hsa_queue_store_write_index_relaxed"
)]
pub unsafe fn hsa_queue_store_write_index_screlease(queue: u64, index: u64) -> Result {
    // SAFETY: the application does not destroy a queue that it is using.
    let descriptor = unsafe { QUEUES.descriptor(queue) }?;
    descriptor.write_index().store(index, Release);
    Ok(())
}

#[doc(
    alias = "hsa_queue_add_write_index_acq_rel",
    alias = "hsa_queue_add_write_index_scacquire",
    alias = "hsa_queue_add_write_index_acquire",
    alias = "hsa_queue_add_write_index_relaxed",
    alias = "hsa_queue_add_write_index_screlease",
    alias = "hsa_queue_add_write_index_release"
)]
pub unsafe fn hsa_queue_add_write_index_scacq_screl(queue: u64, count: u64) -> Result<u64> {
    // SAFETY: the application does not destroy a queue that it is using.
    let descriptor = unsafe { QUEUES.descriptor(queue) }?;
    Ok(descriptor.write_index().fetch_add(count, SeqCst))
}

#[doc(
    alias = "hsa_queue_cas_write_index_acq_rel",
    alias = "hsa_queue_cas_write_index_scacquire",
    alias = "hsa_queue_cas_write_index_acquire",
    alias = "hsa_queue_cas_write_index_relaxed",
    alias = "hsa_queue_cas_write_index_screlease",
    alias = "hsa_queue_cas_write_index_release"
)]
pub unsafe fn hsa_queue_cas_write_index_scacq_screl(
    queue: u64,
    expected: u64,
    index: u64,
) -> Result<u64> {
    // SAFETY: the application does not destroy a queue that it is using.
    let descriptor = unsafe { QUEUES.descriptor(queue) }?;
    let (Ok(found) | Err(found)) = descriptor
        .write_index()
        .compare_exchange(expected, index, SeqCst, SeqCst);
    Ok(found)
}

pub fn hsa_amd_queue_set_priority(hsa: Hsa, queue: u64, priority: u32) -> Result {
    let queue = hardware_queue(hsa, queue)?;
    queue.set_priority(match priority {
        0 => Priority::Low,
        1 => Priority::Normal,
        2 => Priority::High,
        _ => {
            return Err(error!(
                INVALID_ARGUMENT,
                "{priority} is no hsa_amd_queue_priority_t"
            ));
        }
    })
}

fn words_of_mask(bits: u32) -> Result<usize> {
    ensure!(
        bits.is_multiple_of(32),
        INVALID_ARGUMENT,
        "{bits} bits are not whole words"
    );
    Ok(bits as usize / 32)
}

pub unsafe fn hsa_amd_queue_cu_set_mask(
    hsa: Hsa,
    queue: u64,
    bits: u32,
    mask: Array<u32>,
) -> Result {
    let queue = hardware_queue(hsa, queue)?;
    // SAFETY: the mask has that many bits.
    queue.set_cu_mask(unsafe { mask.get(words_of_mask(bits)?, "the mask") }?)
}

pub unsafe fn hsa_amd_queue_cu_get_mask(
    hsa: Hsa,
    queue: u64,
    bits: u32,
    mask: Array<u32>,
) -> Result {
    let mut words = hardware_queue(hsa, queue)?.cu_mask()?;
    ensure!(bits != 0, INVALID_ARGUMENT, "the mask has no bits");
    words.resize(words_of_mask(bits)?, 0);
    // SAFETY: the mask has that many bits.
    unsafe { mask.write(&words, "the mask") }
}

pub fn hsa_amd_queue_get_info(hsa: Hsa, queue: u64, attribute: u32, value: Value) -> Result {
    let queue = hardware_queue(hsa, queue)?;
    match attribute {
        QUEUE_INFO_AGENT => value.set(Agent::Gpu(queue.request.gpu.index()).handle()),
        QUEUE_INFO_DOORBELL_ID => value.set(queue.doorbell_address),
        _ => Err(unknown_attribute(attribute, "a queue")),
    }
}
