//! The driver-style copies of two and three dimensions.

use crate::api::convert::copy::copy_3d;
use crate::api::convert::driver_copy;
use crate::api::prelude::*;
use crate::api::types::copy::{DriverCopy2d, DriverCopy3d};

#[entry_point(node = "4.2")]
#[entry_point(node = "4.3", name = hipDrvMemcpy2DUnaligned)]
unsafe fn hipMemcpyParam2D(hip: Call, copy: Option<&DriverCopy2d>) -> Result {
    driver_copy_2d(hip, copy, When::Now)
}

#[entry_point(node = "4.2")]
unsafe fn hipMemcpyParam2DAsync(
    hip: Call,
    copy: Option<&DriverCopy2d>,
    stream: Handle<Stream>,
) -> Result {
    driver_copy_2d(hip, copy, When::In(stream))
}

#[entry_point(node = "4.2")]
unsafe fn hipDrvMemcpy3D(hip: Call, copy: Array<DriverCopy3d>) -> Result {
    driver_copy_3d(hip, copy, When::Now)
}

#[entry_point(node = "4.2")]
unsafe fn hipDrvMemcpy3DAsync(
    hip: Call,
    copy: Array<DriverCopy3d>,
    stream: Handle<Stream>,
) -> Result {
    driver_copy_3d(hip, copy, When::In(stream))
}

/// # Safety
///
/// As for [`Call::copy`].
unsafe fn driver_copy_2d(hip: Call<'_>, copy: Option<&DriverCopy2d>, when: When) -> Result {
    let copy = required(copy, "the parameters")?;
    if copy.width == 0 || copy.height == 0 {
        return Ok(());
    }
    let transfer = copy_3d(hip, &driver_copy::from_2d(hip.abi(), copy)?)?;
    // SAFETY: the caller answers for the memory.
    unsafe { hip.copy(transfer, when) }
}

/// # Safety
///
/// As for [`driver_copy::read_3d`] and [`Call::copy`].
unsafe fn driver_copy_3d(hip: Call<'_>, copy: Array<DriverCopy3d>, when: When) -> Result {
    // SAFETY: the caller answers for the pointer.
    let copy = unsafe { driver_copy::read_3d(hip.abi(), copy) }?;
    if copy.extent.0.contains(&0) {
        return Ok(());
    }
    // SAFETY: the caller answers for the memory.
    unsafe { hip.copy(copy_3d(hip, &copy)?, when) }
}
