//! Peer access, and the links between devices.

use device_rocm::topology::Link;

use crate::api::prelude::*;
use coxa_core::machine::Machine;

const LINK_PCIE: u32 = 2;
const LINK_XGMI: u32 = 4;

#[entry_point(node = "4.2")]
fn hipDeviceCanAccessPeer(
    Query { machine, .. }: Query,
    answer: Out<c_int>,
    device: c_int,
    peer: c_int,
) -> Result {
    answer.fill(|| Ok(machine.are_peers(machine.ordinal(device)?, machine.ordinal(peer)?).into()))
}

#[entry_point(node = "4.2")]
fn hipDeviceEnablePeerAccess(hip: Call, peer: c_int, flags: c_uint) -> Result {
    no_flags(flags)?;
    Ok(hip.core.memory.peer_access.enable(hip.current().index(), hip.machine.ordinal(peer)?)?)
}

#[entry_point(node = "4.2")]
fn hipDeviceDisablePeerAccess(hip: Call, peer: c_int) -> Result {
    Ok(hip.core.memory.peer_access.disable(hip.current().index(), hip.machine.ordinal(peer)?)?)
}

fn link(machine: &Machine, from: c_int, to: c_int) -> Result<Option<Link>> {
    Ok(machine.device(from)?.model.node.link_to(&machine.device(to)?.model.node))
}

fn link_type(link: Option<Link>) -> u32 {
    if link.is_some_and(|link| link.xgmi) { LINK_XGMI } else { LINK_PCIE }
}

#[entry_point(node = "4.2")]
fn hipDeviceGetP2PAttribute(
    Query { machine, .. }: Query,
    value: Out<c_int>,
    attribute: u32,
    from: c_int,
    to: c_int,
) -> Result {
    value.fill(|| {
        let link = link(machine, from, to)?;
        ensure!(from != to, InvalidDevice, "device {from} is not its own peer");
        match attribute {
            0 => Ok(link_type(link) as c_int),
            1 => Ok(link.is_some().into()),
            2 => Ok(link.is_some_and(|link| link.atomics).into()),
            // Access to arrays, which are not supported.
            3 => Ok(0),
            _ => Err(error!(InvalidValue, "{attribute} is not a hipDeviceP2PAttr")),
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
    ensure!(from != to && from >= 0 && to >= 0, InvalidValue, "{from} and {to} are not two devices");
    hops.check().and(kind.check())?;
    let link_type = link_type(link(machine, from, to)?);
    // PCIe goes by way of the CPU.
    kind.set(link_type).and(hops.set(if link_type == LINK_XGMI { 1 } else { 2 }))
}
