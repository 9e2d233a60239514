//! The exporter's end of a connection, with the loans of memory that were made over it.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};
use std::sync::Arc;

use device_rocm::fork::ParentOnlyFd;
use nix::errno::Errno;
use nix::sys::socket::{self as net, MsgFlags};
use parking_lot::Mutex;

use super::wire::{Open, REQUEST_SIZE, Request, Secret};
use crate::memory::heap::{Importers, Loan};
use crate::sweep::sweep_if_full;

/// This is more than a socket's buffer holds. The limit frees the reader from an importer that
/// never stops sending.
const CLOSES_AT_ONCE: usize = 1024;

pub struct ConnectedImporter {
    socket: ParentOnlyFd,
    /// The lock is also held while a message is read, since any thread may read closes.
    loans: Mutex<HashMap<Secret, Vec<Loan>>>,
}

/// What follows the closes that an importer has sent.
pub enum Next {
    Nothing,
    Open(Open),
    /// It has hung up, or has sent something that is no request.
    End,
}

impl ConnectedImporter {
    pub fn new(socket: OwnedFd) -> Self {
        Self {
            socket: ParentOnlyFd::new(socket),
            loans: Mutex::default(),
        }
    }

    /// Acts on the closes that have come. An open after them stays in the socket.
    pub fn read_closes(&self) -> Next {
        let mut loans = self.loans.lock();
        for _ in 0..CLOSES_AT_ONCE {
            // The extra byte shows whether the message is too long.
            let mut bytes = [0; REQUEST_SIZE + 1];
            let length = match net::recv(self.as_fd().as_raw_fd(), &mut bytes, MsgFlags::MSG_PEEK) {
                Err(Errno::EAGAIN) => break,
                received => received.unwrap_or(0),
            };
            match Request::decode(&bytes[..length]) {
                Ok(Request::Open(open)) => return Next::Open(open),
                Ok(Request::Close(secret)) => {
                    self.discard_message();
                    end_one(&mut loans, secret);
                }
                Err(why) => {
                    if length != 0 {
                        log::debug!("dropping an IPC client: {why}");
                    }
                    loans.values_mut().flatten().for_each(Loan::start_expiry);
                    return Next::End;
                }
            }
        }
        Next::Nothing
    }

    /// Takes the first message out of the socket, with any descriptors in it.
    pub fn discard_message(&self) {
        net::recv(self.as_fd().as_raw_fd(), &mut [0], MsgFlags::empty()).ok();
    }

    pub fn add_loan(&self, secret: Secret, loan: Loan) {
        let mut loans = self.loans.lock();
        // An importer that never closes must not make this table grow.
        sweep_if_full(&mut loans, |same| same.iter().any(Loan::matters));
        loans
            .entry(secret)
            .or_insert_with(|| Vec::with_capacity(1))
            .push(loan);
    }

    pub fn end_loan(&self, secret: Secret) {
        end_one(&mut self.loans.lock(), secret);
    }

    pub fn has_loans(&self) -> bool {
        !self.loans.lock().is_empty()
    }

    /// Gives up the loans of an importer that has ended.
    pub fn take_loans(&self) -> Vec<Loan> {
        std::mem::take(&mut *self.loans.lock())
            .into_values()
            .flatten()
            .collect()
    }
}

fn end_one(loans: &mut HashMap<Secret, Vec<Loan>>, secret: Secret) {
    if let Entry::Occupied(mut same) = loans.entry(secret) {
        same.get_mut().pop();
        if same.get().is_empty() {
            same.remove();
        }
    }
}

impl AsFd for ConnectedImporter {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.socket.as_fd()
    }
}

/// The broker's connections. A thread that counts or needs free memory reads their closes itself,
/// since the broker's thread may not have run yet.
#[derive(Default)]
pub struct ImporterList(Mutex<Vec<Arc<ConnectedImporter>>>);

impl ImporterList {
    pub fn add(&self, importer: Arc<ConnectedImporter>) {
        self.0.lock().push(importer);
    }

    pub fn remove(&self, importer: &Arc<ConnectedImporter>) {
        self.0.lock().retain(|other| !Arc::ptr_eq(other, importer));
    }
}

impl Importers for ImporterList {
    fn catch_up(&self) {
        let importers = self.0.lock().clone();
        for importer in importers {
            importer.read_closes();
        }
    }
}
