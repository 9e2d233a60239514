//! Listing simulated directories. Each stream is a real one on `/`, whose entries are replaced.

use std::ffi::{c_char, c_int};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Mutex, PoisonError};

use gpu_sim_hub::Result;
use gpu_sim_machine::files::Node;
use libc::{DIR, dirent64};
use nix::errno::Errno;

use crate::machine::tree;
use crate::paths::{Found, find};
use crate::status::file_type;

struct Listing {
    stream: usize,
    entries: Vec<dirent64>,
    next: usize,
}

static LISTINGS: Mutex<Vec<Listing>> = Mutex::new(Vec::new());
/// Whether there are any, so that real streams never take the lock.
static ANY: AtomicBool = AtomicBool::new(false);

hooks! {
    [opendir](path: *const c_char) -> *mut DIR, next => find(path, true).map(|found| list(found?, || next(c"/".as_ptr())));
    [readdir, readdir64](stream: *mut DIR) -> *mut dirent64, _next => with_listing(stream, |listings, index| {
        let listing = &mut listings[index];
        listing.next += 1;
        Ok(listing.entries.get_mut(listing.next - 1).map_or(std::ptr::null_mut(), std::ptr::from_mut))
    });
    [closedir](stream: *mut DIR) -> c_int, _next => {
        with_listing(stream, |listings, index| listings.swap_remove(index));
        None
    };
}

fn list((path, node): Found, open_real: impl FnOnce() -> *mut DIR) -> Result<*mut DIR> {
    if *node != Node::Directory {
        return Err(Errno::ENOTDIR);
    }
    let children = [(".", node), ("..", node)]
        .into_iter()
        .chain(tree()?.children(path));
    let entries = children.zip(1..).map(|((name, node), number)| {
        let mut d_name = [0; 256];
        d_name
            .iter_mut()
            .zip(name.bytes())
            .for_each(|(to, byte)| *to = byte as c_char);
        let (d_reclen, d_type) = (size_of::<dirent64>() as u16, (file_type(node) >> 12) as u8);
        dirent64 {
            d_ino: number,
            d_off: number as i64,
            d_reclen,
            d_type,
            d_name,
        }
    });
    let stream = open_real();
    if !stream.is_null() {
        let mut listings = LISTINGS.lock().unwrap_or_else(PoisonError::into_inner);
        listings.push(Listing {
            stream: stream as usize,
            entries: entries.collect(),
            next: 0,
        });
        ANY.store(true, Ordering::Release);
    }
    Ok(stream)
}

fn with_listing<T>(
    stream: *mut DIR,
    action: impl FnOnce(&mut Vec<Listing>, usize) -> T,
) -> Option<T> {
    let mut listings = ANY
        .load(Ordering::Acquire)
        .then(|| LISTINGS.lock().unwrap_or_else(PoisonError::into_inner))?;
    let index = listings
        .iter()
        .position(|listing| listing.stream == stream as usize)?;
    let result = action(&mut listings, index);
    ANY.store(!listings.is_empty(), Ordering::Release);
    Some(result)
}
