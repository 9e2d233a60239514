//! The broker, which hands an exporter's descriptors to the holders of its handles: where it listens,
//! and what it answers.

use std::os::fd::AsRawFd;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use device_rocm::fork::ParentOnlyFd;
use nix::sys::socket::{self as net, Backlog, UnixAddr};

use super::importer::Importer;
use super::server::{Answer, Server};
use super::wire::{BrokerId, Object, Open, Reply};
use super::{Exported, memory, random, socket};
use crate::error::{Result, os_error};
use crate::runtime::Runtime;

pub struct Broker {
    pub id: BrokerId,
    socket_file: Option<PathBuf>,
}

impl Broker {
    pub fn start(runtime: &'static Runtime) -> Result<Self> {
        let (id, settings) = (random()?, &runtime.machine.settings);
        // First, or it would connect to this broker too.
        socket::sweep(&settings.ipc_directory);
        let by_name = socket::abstract_address(&id)
            .and_then(|address| listen(&address))
            .map_err(|errno| os_error("listening for importers", errno))?;
        let mut listeners = vec![by_name];
        let file = socket::file(&settings.ipc_directory, &id);
        let mut broker = Self { id, socket_file: None };
        match listen_at(&file) {
            Ok(listener) => {
                listeners.push(listener);
                broker.socket_file = Some(file);
            }
            Err(error) if matches!(error.raw_os_error(), Some(libc::EMFILE | libc::ENFILE)) => {
                return Err(os_error("listening for importers", error));
            }
            Err(error) => log::warn!(
                "cannot make a socket in {} ({error}), so other containers cannot open this process's IPC handles; set COXA_IPC_DIR",
                settings.ipc_directory.display()
            ),
        }
        let answer = move |importer: &Importer, open: &Open| answer(runtime, importer, open);
        let server = Server::new(listeners, &runtime.ipc.importers, answer);
        hsa_backend::thread::spawn("coxa-broker", move || server.run())
            .inspect_err(|_| broker.remove_socket_file())?;
        Ok(broker)
    }

    pub fn remove_socket_file(&self) {
        self.socket_file.iter().for_each(|file| drop(std::fs::remove_file(file)));
    }
}

fn listen(address: &UnixAddr) -> nix::Result<ParentOnlyFd> {
    let fd = socket::open()?;
    net::bind(fd.as_raw_fd(), address)?;
    net::listen(&fd, Backlog::MAXCONN)?;
    Ok(ParentOnlyFd::new(fd))
}

/// The file gets its name only once it listens, or another exporter's sweep could remove it.
fn listen_at(file: &Path) -> std::io::Result<ParentOnlyFd> {
    let unready = file.with_file_name(format!(".{}", file.file_name().unwrap_or_default().display()));
    let listener = socket::with_file_address(&unready, listen)?;
    // Anyone may connect, to be told why not: the broker checks each client's user itself.
    let named = std::fs::set_permissions(&unready, PermissionsExt::from_mode(0o666))
        .and_then(|()| std::fs::rename(&unready, file));
    named.map(|()| listener).inspect_err(|_| drop(std::fs::remove_file(&unready)))
}

fn answer(runtime: &'static Runtime, importer: &Importer, open: &Open) -> Answer {
    if !runtime.machine.settings.ipc_any_user && !socket::peer_is_this_user(importer) {
        return Answer::bare(Reply::Denied);
    }
    match (runtime.ipc.exported(&open.secret), open.object) {
        (Some(Exported::Memory(allocation)), Object::Memory)
        | (Some(Exported::PoolMemory(allocation, _)), Object::PoolMemory) => match allocation.upgrade() {
            Some(allocation) => memory::grant(runtime, &allocation),
            None => Answer::bare(Reply::Unknown),
        },
        (Some(Exported::Event(event)), Object::Event) => {
            let Some(event) = event.upgrade() else { return Answer::bare(Reply::Unknown) };
            let (reply, board) = event.grant();
            let mut answer = Answer::bare(reply);
            if open.wants_descriptor {
                // It is never duplicated: closing any descriptor of it would drop this process's lock.
                answer.descriptor = Some(board);
            }
            answer
        }
        _ => Answer::bare(Reply::Unknown),
    }
}
