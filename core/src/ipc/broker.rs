//! The broker: this process's table of exports, and the sockets at which it serves them.

use std::os::fd::AsRawFd;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use dashmap::DashMap;
use device_rocm::fork::ParentOnlyFd;
use nix::sys::socket::{self as net, Backlog, UnixAddr};
use once_cell::sync::OnceCell;

use super::importer::{ConnectedImporter, ImporterList};
use super::server::{Answer, Server};
use super::socket;
use super::wire::{
    self, BrokerId, HandleBytes, IpcHandle, Object, Open, PoolName, Reply, Secret, ShortHandle,
};
use crate::error::{Error, Result, ensure, error};
use crate::memory;
use crate::settings::Settings;

/// Answers an open of one export, on the broker's thread. It returns `None` if the object is gone.
type OpenHandler = Arc<dyn Fn(&Open) -> Option<Answer> + Send + Sync>;

pub struct Broker {
    settings: &'static Settings,
    /// Set by the first export, which starts the thread.
    address: OnceCell<Address>,
    exports: DashMap<Secret, (Object, OpenHandler)>,
    /// The processes that are connected.
    pub importers: ImporterList,
}

/// Where the broker listens.
struct Address {
    id: BrokerId,
    /// `None` if only the abstract socket could be made.
    socket_file: Option<PathBuf>,
}

/// An entry in the broker's table, which is removed on drop.
pub struct Export {
    broker: &'static Broker,
    handle: IpcHandle,
}

impl Export {
    pub fn short_handle(&self) -> ShortHandle {
        self.handle.shorten()
    }
}

impl memory::Export for Export {
    fn handle(&self) -> HandleBytes {
        self.handle.encode()
    }

    fn revoke(&self) {
        self.broker.exports.remove(&self.handle.secret);
    }
}

impl Drop for Export {
    fn drop(&mut self) {
        memory::Export::revoke(self);
    }
}

impl Broker {
    pub fn new(settings: &'static Settings) -> Self {
        Self {
            settings,
            address: OnceCell::new(),
            // The default number would read the cgroup's files, in every process as it starts.
            exports: DashMap::with_shard_amount(16),
            importers: ImporterList::default(),
        }
    }

    /// Offers an object to the holders of a new handle. `pool` is zeros unless it is a pool's
    /// memory.
    pub fn export(
        &'static self,
        object: Object,
        pool: PoolName,
        handler: impl Fn(&Open) -> Option<Answer> + Send + Sync + 'static,
    ) -> Result<Export> {
        let address = self.address.get_or_try_init(|| self.start())?;
        let handle = IpcHandle {
            object,
            host: wire::this_host(),
            broker: address.id,
            secret: wire::new_secret()?,
            pid: std::process::id(),
            any_user: self.settings.ipc_any_user,
            pool,
        };
        self.exports
            .insert(handle.secret, (object, Arc::new(handler)));
        Ok(Export {
            broker: self,
            handle,
        })
    }

    /// Decodes bytes from the application, if they are a handle to an `object` that this process
    /// may open.
    pub fn check_foreign(&self, bytes: &HandleBytes, object: Object) -> Result<IpcHandle> {
        let handle = check_usable(IpcHandle::decode(bytes), object)?;
        let is_own = self
            .address
            .get()
            .is_some_and(|address| address.id == handle.broker);
        // As in CUDA, a process may import its own pools' pointers, but nothing else of its own.
        ensure!(
            !is_own || object == Object::PoolMemory,
            OwnIpcHandle,
            "this process exported the handle itself; use the original instead"
        );
        Ok(handle)
    }

    pub fn remove_socket_file(&self) {
        if let Some(address) = self.address.get() {
            address.remove_socket_file();
        }
    }

    fn start(&'static self) -> Result<Address> {
        let directory = &self.settings.ipc_directory;
        // The sweep connects to every socket file, so it comes before this broker has one.
        socket::remove_stale_files(directory);
        let mut address = Address {
            id: wire::new_broker_id()?,
            socket_file: None,
        };
        let abstract_listener =
            socket::abstract_address(&address.id).and_then(|name| listen(&name));
        let mut listeners =
            vec![abstract_listener.map_err(|errno| Error::os("listening for importers", errno))?];
        let file = socket::file(directory, &address.id);
        match listen_at(&file) {
            Ok(listener) => {
                listeners.push(listener);
                address.socket_file = Some(file);
            }
            Err(error) if matches!(error.raw_os_error(), Some(libc::EMFILE | libc::ENFILE)) => {
                return Err(Error::os("listening for importers", error));
            }
            Err(error) => log::warn!(
                "cannot make a socket in {} ({error}), so other containers cannot open this process's IPC \
                 handles; set COXA_IPC_DIR",
                directory.display()
            ),
        }
        let server = Server::new(listeners, &self.importers, |importer, open| {
            self.answer(importer, open)
        });
        if let Err(error) = hsa_backend::thread::spawn("coxa-broker", move || server.run()) {
            address.remove_socket_file();
            return Err(error.into());
        }
        Ok(address)
    }

    fn answer(&self, importer: &ConnectedImporter, open: &Open) -> Answer {
        if !self.settings.ipc_any_user && !socket::peer_is_this_user(importer) {
            return Answer::bare(Reply::Denied);
        }
        // The entry is copied out, because a handler may drop the last reference to its object, and
        // so its export.
        let export = self.exports.get(&open.secret).map(|entry| entry.clone());
        match export {
            Some((object, handler)) if object == open.object => {
                handler(open).unwrap_or(Answer::bare(Reply::Unknown))
            }
            _ => Answer::bare(Reply::Unknown),
        }
    }
}

/// The handle that was decoded, if it is to an `object` of this machine.
pub fn check_usable(
    decoded: std::result::Result<IpcHandle, String>,
    object: Object,
) -> Result<IpcHandle> {
    let handle = decoded.map_err(|why| error!(InvalidArgument, "{why}"))?;
    ensure!(
        handle.object == object,
        InvalidArgument,
        "the handle is for {}, not for {}",
        handle.object.noun(),
        object.noun()
    );
    ensure!(
        handle.host == wire::this_host(),
        UnusableIpcHandle,
        "the handle comes from another host, or from before a reboot; IPC works within one machine"
    );
    Ok(handle)
}

impl Address {
    fn remove_socket_file(&self) {
        if let Some(file) = &self.socket_file {
            std::fs::remove_file(file).ok();
        }
    }
}

fn listen(address: &UnixAddr) -> nix::Result<ParentOnlyFd> {
    let fd = socket::open()?;
    net::bind(fd.as_raw_fd(), address)?;
    net::listen(&fd, Backlog::MAXCONN)?;
    Ok(ParentOnlyFd::new(fd))
}

/// The file gets its name only once it listens. Before that, another exporter would take it for a
/// stale one.
fn listen_at(file: &Path) -> std::io::Result<ParentOnlyFd> {
    let unready = file.with_file_name(format!(
        ".{}",
        file.file_name().unwrap_or_default().display()
    ));
    let listener = socket::with_file_address(&unready, listen)?;
    // Any user may connect. The broker checks the user itself, so that it can say why it refuses.
    let permitted = std::fs::set_permissions(&unready, PermissionsExt::from_mode(0o666));
    if let Err(error) = permitted.and_then(|()| std::fs::rename(&unready, file)) {
        std::fs::remove_file(&unready).ok();
        return Err(error);
    }
    Ok(listener)
}
