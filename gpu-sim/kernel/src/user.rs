//! `copy_from_user` and `copy_to_user`.

use bytemuck::Pod;
use gpu_sim_engines::guard;
use gpu_sim_hub::Result;
use nix::errno::Errno;

/// The most bytes that one array in an ioctl may have.
const MAX_ARRAY_BYTES: usize = 16 << 20;

/// An ioctl's request word and argument.
#[derive(Clone, Copy)]
pub(crate) struct Ioctl {
    pub request: u32,
    pub argument: u64,
}

impl Ioctl {
    pub fn number(self) -> u8 {
        self.request as u8
    }

    pub fn family(self) -> u8 {
        (self.request >> 8) as u8
    }

    /// Runs `body` on the argument. As in the kernel, a short struct is extended with zeros, and
    /// the result is copied back even on failure.
    pub fn with<T: Pod>(self, body: impl FnOnce(&mut T) -> Result<()>) -> Result<()> {
        const WRITE: u32 = 1 << 30;
        const READ: u32 = 1 << 31;
        let size = size_of::<T>().min(self.request as usize >> 16 & 0x3fff);
        let mut value = T::zeroed();
        if self.request & WRITE != 0 {
            read_into(
                self.argument,
                &mut bytemuck::bytes_of_mut(&mut value)[..size],
            )?;
        }
        let result = body(&mut value);
        if self.request & READ != 0 {
            write_all(self.argument, &bytemuck::bytes_of(&value)[..size])?;
        }
        result
    }
}

fn read_into(address: u64, bytes: &mut [u8]) -> Result<()> {
    // SAFETY: the destination is our own slice.
    unsafe { guard::copy(address as usize, bytes.as_mut_ptr() as usize, bytes.len()) }
        .map_err(|_| Errno::EFAULT)
}

pub(crate) fn read<T: Pod>(address: u64) -> Result<T> {
    let mut value = T::zeroed();
    read_into(address, bytemuck::bytes_of_mut(&mut value)).map(|()| value)
}

pub(crate) fn read_all<T: Pod>(address: u64, count: u32) -> Result<Vec<T>> {
    if count as usize * size_of::<T>() > MAX_ARRAY_BYTES {
        return Err(Errno::ENOMEM);
    }
    let mut values = vec![T::zeroed(); count as usize];
    read_into(address, bytemuck::cast_slice_mut(&mut values)).map(|()| values)
}

pub(crate) fn write_all<T: Pod>(address: u64, values: &[T]) -> Result<()> {
    // SAFETY: the client has named this address as the place for a result.
    unsafe {
        guard::copy(
            values.as_ptr() as usize,
            address as usize,
            size_of_val(values),
        )
    }
    .map_err(|_| Errno::EFAULT)
}

/// Checks that KFD could get the pages of a userptr, without making them all resident. It asks for
/// them for writing, whatever the GPU may do with them.
pub(crate) fn check_pages(address: u64, size: u64) -> Result<()> {
    let last = address
        .checked_add(size - crate::PAGE)
        .ok_or(Errno::EFAULT)?;
    let ends_allow = |advice| {
        // SAFETY: populating does not change what the memory holds.
        let populate =
            |page| unsafe { libc::madvise(page as *mut _, crate::PAGE as usize, advice) == 0 };
        populate(address) && populate(last)
    };
    // SAFETY: this only finds out whether the range is mapped.
    if unsafe { libc::msync(address as *mut _, size as usize, libc::MS_ASYNC) } != 0 {
        Err(Errno::EFAULT)
    } else if ends_allow(libc::MADV_POPULATE_WRITE) {
        Ok(())
    } else if ends_allow(libc::MADV_POPULATE_READ) {
        Err(Errno::EPERM)
    } else {
        Err(Errno::EFAULT)
    }
}
