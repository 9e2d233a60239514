//! Copies of two and three dimensions.

use crate::api::convert::copy::{copy_2d, copy_3d};
use crate::api::prelude::*;
use crate::api::types::copy::{Copy3d, PeerCopy3d};
use crate::transfer::{Direction, Transfer};

#[entry_point(node = "4.2")]
#[entry_point(node = "5.2", name = hipMemcpy2D_spt)]
unsafe fn hipMemcpy2D(
    hip: Call,
    to: Address,
    to_pitch: u64,
    from: Address,
    from_pitch: u64,
    width: u64,
    height: u64,
    kind: u32,
) -> Result {
    hip.copy(
        copy_2d(to, to_pitch, from, from_pitch, width, height, kind)?,
        When::Now,
    )
}

#[entry_point(node = "4.2")]
#[entry_point(node = "5.3", name = hipMemcpy2DAsync_spt)]
unsafe fn hipMemcpy2DAsync(
    hip: Call,
    to: Address,
    to_pitch: u64,
    from: Address,
    from_pitch: u64,
    width: u64,
    height: u64,
    kind: u32,
    stream: Handle<Stream>,
) -> Result {
    hip.copy(
        copy_2d(to, to_pitch, from, from_pitch, width, height, kind)?,
        When::In(stream),
    )
}

#[entry_point(node = "4.2")]
#[entry_point(node = "5.2", name = hipMemcpy3D_spt)]
unsafe fn hipMemcpy3D(hip: Call, copy: Option<&Copy3d>) -> Result {
    hip.copy(copy_3d(hip, required(copy, "the parameters")?)?, When::Now)
}

#[entry_point(node = "4.2")]
#[entry_point(node = "5.3", name = hipMemcpy3DAsync_spt)]
unsafe fn hipMemcpy3DAsync(hip: Call, copy: Option<&Copy3d>, stream: Handle<Stream>) -> Result {
    hip.copy(
        copy_3d(hip, required(copy, "the parameters")?)?,
        When::In(stream),
    )
}

#[entry_point(node = "7.1", sonames = [7])]
unsafe fn hipMemcpy3DPeer(hip: Call, copy: Option<&PeerCopy3d>) -> Result {
    hip.copy(peer_copy_3d(hip, copy)?, When::Now)
}

#[entry_point(node = "7.1", sonames = [7])]
unsafe fn hipMemcpy3DPeerAsync(
    hip: Call,
    copy: Option<&PeerCopy3d>,
    stream: Handle<Stream>,
) -> Result {
    hip.copy(peer_copy_3d(hip, copy)?, When::In(stream))
}

fn peer_copy_3d(hip: Call<'_>, copy: Option<&PeerCopy3d>) -> Result<Transfer> {
    let &PeerCopy3d {
        from,
        from_device,
        to,
        to_device,
        extent,
    } = required(copy, "the parameters")?;
    hip.device(from_device)?;
    hip.device(to_device)?;
    copy_3d(
        hip,
        &Copy3d {
            from,
            to,
            extent,
            kind: Direction::DeviceToDevice as u32,
        },
    )
}
