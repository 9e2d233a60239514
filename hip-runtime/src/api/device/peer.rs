//! Peer access, and the links between devices.

use coxa_core::machine::Machine;
use device_rocm::topology::Link;

use crate::api::prelude::*;
use crate::api::types::device::{link_type, peer_attribute};

#[entry_point(node = "4.2")]
fn hipDeviceCanAccessPeer(
    Query { machine, .. }: Query,
    answer: Out<c_int>,
    device: c_int,
    peer: c_int,
) -> Result {
    answer.fill(|| {
        Ok(machine
            .are_peers(machine.ordinal(device)?, machine.ordinal(peer)?)
            .into())
    })
}

#[entry_point(node = "4.2")]
fn hipDeviceEnablePeerAccess(hip: Call, peer: c_int, flags: c_uint) -> Result {
    no_flags(flags)?;
    let peer = hip.device(peer)?;
    Ok(hip
        .runtime
        .core
        .memory
        .peer_access
        .enable(hip.current().index(), peer.index())?)
}

#[entry_point(node = "4.2")]
fn hipDeviceDisablePeerAccess(hip: Call, peer: c_int) -> Result {
    let peer = hip.device(peer)?;
    Ok(hip
        .runtime
        .core
        .memory
        .peer_access
        .disable(hip.current().index(), peer.index())?)
}

#[entry_point(node = "4.2")]
fn hipDeviceGetP2PAttribute(
    Query { machine, .. }: Query,
    value: Out<c_int>,
    attribute: u32,
    from: c_int,
    to: c_int,
) -> Result {
    value.check()?;
    let link = link(machine, from, to)?;
    ensure!(
        from != to,
        InvalidDevice,
        "device {from} is not its own peer"
    );
    value.set(match attribute {
        peer_attribute::PERFORMANCE_RANK => type_of(link) as c_int,
        peer_attribute::ACCESS_SUPPORTED => link.is_some().into(),
        peer_attribute::NATIVE_ATOMIC_SUPPORTED => link.is_some_and(|link| link.atomics).into(),
        peer_attribute::ARRAY_ACCESS_SUPPORTED => 0,
        _ => {
            return Err(error!(
                InvalidValue,
                "{attribute} is not a hipDeviceP2PAttr"
            ));
        }
    })
}

#[entry_point(node = "4.2")]
fn hipExtGetLinkTypeAndHopCount(
    Query { machine, .. }: Query,
    from: c_int,
    to: c_int,
    kind: Out<u32>,
    hops: Out<u32>,
) -> Result {
    ensure!(
        from != to && from >= 0 && to >= 0,
        InvalidValue,
        "{from} and {to} are not two devices"
    );
    hops.check()?;
    kind.check()?;
    let found = type_of(link(machine, from, to)?);
    kind.offer(found);
    // PCIe goes by way of the CPU.
    hops.set(if found == link_type::XGMI { 1 } else { 2 })
}

fn link(machine: &Machine, from: c_int, to: c_int) -> Result<Option<Link>> {
    Ok(machine
        .device(from)?
        .model
        .node
        .link_to(&machine.device(to)?.model.node))
}

fn type_of(link: Option<Link>) -> u32 {
    if link.is_some_and(|link| link.xgmi) {
        link_type::XGMI
    } else {
        link_type::PCIE
    }
}
