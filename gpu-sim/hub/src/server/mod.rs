//! The hub's thread: it admits processes, reads their requests and hears of their ends.

mod buffers;
mod fence;
mod handles;
mod kfd_handles;
mod requests;
mod store;
mod syncobjs;

use std::collections::{BTreeMap, HashMap, HashSet};
use std::fs::File;
use std::io::{self, Read};
use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::rc::Rc;

use gpu_sim_machine::{Machine, Options};
use nix::errno::Errno;
use nix::sys::epoll::{Epoll, EpollCreateFlags, EpollEvent, EpollFlags, EpollTimeout};
use nix::sys::socket::{AddressFamily, MsgFlags, SockFlag, SockType, bind, socket, socketpair};

use self::buffers::{Buffer, Held, Ledger};
use self::fence::{Fence, Job};
use self::handles::Handles;
use self::kfd_handles::KfdHandles;
use self::store::Store;
use self::syncobjs::{Syncobj, Wait};
use crate::finding::Finding;
use crate::protocol::{Request, Welcome};
use crate::{Address, Board, Counter, Kind, Link, Result, Token, wire};

/// The epoll key of the socket at which processes knock. Links and files have their ids.
const DOOR: u64 = 0;

/// A running machine. It ends with this process.
pub struct Hub {
    address: Address,
    link: Link,
}

impl Hub {
    /// Starts a machine on a thread of its own, which calls `on_finding` with its processes' bugs.
    pub fn start(
        machine: Machine,
        options: Options,
        on_finding: impl FnMut(Finding) + Send + 'static,
    ) -> io::Result<Self> {
        let mut random = [[0; 8]; 2];
        File::open("/dev/urandom")?.read_exact(random.as_flattened_mut())?;
        let address = Address {
            machine: u64::from_le_bytes(random[0]),
            secret: u64::from_le_bytes(random[1]),
        };
        let door = socket(
            AddressFamily::Unix,
            SockType::Datagram,
            SockFlag::SOCK_CLOEXEC,
            None,
        )?;
        bind(door.as_raw_fd(), &address.socket_name()?)?;
        let file = Store::new_file()?;
        let board = Board::map(file.as_fd())?;
        let epoll = Epoll::new(EpollCreateFlags::EPOLL_CLOEXEC)?;
        epoll.add(&door, EpollEvent::new(EpollFlags::EPOLLIN, DOOR))?;
        std::thread::Builder::new()
            .name("coxa-sim-hub".into())
            .spawn(move || {
                let ledger = Rc::new(Ledger::new(machine, Store::new(file), board));
                let state = State {
                    stress: options.stress.map(fastrand::Rng::with_seed),
                    ..State::default()
                };
                Server {
                    address,
                    options,
                    board,
                    door,
                    epoll,
                    ledger,
                    state,
                    on_finding: Box::new(on_finding),
                }
                .run();
            })?;
        Ok(Self {
            address,
            link: Link::connect(address)?,
        })
    }

    /// What clients need in [`ADDRESS_VARIABLE`](crate::ADDRESS_VARIABLE).
    pub fn address(&self) -> Address {
        self.address
    }

    /// The counters, once all that clients have done so far has taken effect.
    pub fn settled_board(&self) -> io::Result<&'static Board> {
        self.link.call::<()>(&Request::Settle)?;
        Ok(self.link.board)
    }
}

struct Server {
    address: Address,
    options: Options,
    board: &'static Board,
    door: OwnedFd,
    epoll: Epoll,
    ledger: Rc<Ledger>,
    state: State,
    on_finding: Box<dyn FnMut(Finding)>,
}

#[derive(Default)]
struct State {
    last_id: u64,
    clients: HashMap<u64, Client>,
    files: HashMap<u64, OpenFile>,
    /// KFD keeps the GEM handles of all processes in one table per GPU.
    kfd_handles: HashMap<usize, KfdHandles>,
    /// Decides when those lose a number, in stress mode.
    stress: Option<fastrand::Rng>,
    waits: BTreeMap<u64, Wait>,
    /// The sync files that are not yet readable.
    unsignalled: Vec<u64>,
}

/// A process.
struct Client {
    socket: OwnedFd,
    grants: HashMap<u64, Held>,
    jobs: HashMap<u64, Rc<Job>>,
    /// The GPU and engine of each of its SDMA queues.
    sdma_queues: Vec<(usize, u32)>,
}

/// Our end of a client's descriptor.
struct OpenFile {
    socket: OwnedFd,
    object: Object,
}

enum Object {
    Kfd,
    Render(DrmFile),
    DmaBuf {
        buffer: Rc<Buffer>,
        /// Whether KFD was asked to export another buffer.
        is_mistaken: bool,
    },
    Syncobj(Rc<Syncobj>),
    SyncFile(Fence),
}

#[derive(Default)]
struct DrmFile {
    acquired: bool,
    buffers: Handles<Rc<Buffer>>,
    /// The handle of each buffer, by its id.
    buffer_handles: HashMap<u64, u32>,
    syncobjs: Handles<Rc<Syncobj>>,
}

/// A request that awaits its answer: who sent it, and the descriptor that came with it.
type Question = (u64, Request, Option<OwnedFd>);

impl Server {
    fn run(mut self) {
        let mut buffer = vec![0; wire::MAX_MESSAGE];
        let mut events = vec![EpollEvent::empty(); 1024];
        let mut questions: Vec<Question> = Vec::new();
        loop {
            // A question waits one more round, so that every close and exit before it comes first.
            let due = std::mem::take(&mut questions);
            let timeout = if due.is_empty() {
                EpollTimeout::NONE
            } else {
                EpollTimeout::ZERO
            };
            let count = self.epoll.wait(&mut events, timeout).unwrap_or(0);
            for id in events[..count].iter().map(EpollEvent::data) {
                if id == DOOR {
                    // A process that cannot be admitted sees its socket close.
                    let _ = self.admit();
                } else if self.state.files.remove(&id).is_none() {
                    self.read_requests(id, &mut buffer, &mut questions);
                }
            }
            for (client, request, fd) in due {
                self.serve(client, request, fd);
            }
        }
    }

    fn new_id(&mut self) -> u64 {
        self.state.last_id += 1;
        self.state.last_id
    }

    fn admit(&mut self) -> Result<()> {
        let mut secret = [0; 8];
        let (_, socket) =
            wire::receive(self.door.as_raw_fd(), &mut secret, MsgFlags::MSG_DONTWAIT)?;
        let socket = socket
            .filter(|_| u64::from_le_bytes(secret) == self.address.secret)
            .ok_or(Errno::EACCES)?;
        let link = self.new_id();
        let welcome = Welcome {
            machine: self.ledger.machine.clone(),
            options: self.options.clone(),
            link,
        };
        wire::send(
            socket.as_raw_fd(),
            &wire::encode(&welcome),
            Some(self.ledger.store.file.as_raw_fd()),
        )?;
        self.epoll
            .add(&socket, EpollEvent::new(EpollFlags::EPOLLIN, link))?;
        let client = Client {
            socket,
            grants: HashMap::new(),
            jobs: HashMap::new(),
            sdma_queues: Vec::new(),
        };
        self.state.clients.insert(link, client);
        Ok(())
    }

    fn read_requests(&mut self, client: u64, buffer: &mut [u8], questions: &mut Vec<Question>) {
        while let Some(socket) = self
            .state
            .clients
            .get(&client)
            .map(|client| client.socket.as_raw_fd())
        {
            let (length, fd) = match wire::receive(socket, buffer, MsgFlags::MSG_DONTWAIT) {
                Err(Errno::EAGAIN) => return,
                result => result.unwrap_or((0, None)),
            };
            match postcard::from_bytes::<Request>(&buffer[..length]) {
                Ok(request) if request.has_answer() => {
                    return questions.push((client, request, fd));
                }
                Ok(request) => self.serve(client, request, fd),
                Err(_) => self.dismiss(client),
            }
        }
    }

    /// Frees what a process held. Its jobs' fences signal, as the scheduler's do when it is killed.
    fn dismiss(&mut self, id: u64) {
        let Some(client) = self.state.clients.remove(&id) else {
            return;
        };
        let _ = self.epoll.delete(&client.socket);
        let buffers: HashSet<u64> = client
            .grants
            .values()
            .filter(|held| held.buffer.is_memory())
            .map(|held| held.buffer.id)
            .collect();
        self.board.add(Counter::BuffersAtExit, buffers.len() as u64);
        client
            .grants
            .into_values()
            .for_each(|held| self.release(held));
        client.jobs.values().for_each(|job| job.finish());
        self.state.waits.retain(|_, wait| !wait.is_polled_by(id));
        self.advance_waits();
    }

    /// Makes a descriptor that stands for `object`.
    fn open(&mut self, kind: Kind, object: Object) -> Result<OwnedFd> {
        let (socket, theirs) = socketpair(
            AddressFamily::Unix,
            SockType::Stream,
            None,
            SockFlag::SOCK_CLOEXEC,
        )
        .map_err(|_| Errno::ENFILE)?;
        let id = self.new_id();
        bind(
            theirs.as_raw_fd(),
            &Token { id, kind }.socket_name(self.address)?,
        )?;
        self.epoll
            .add(&socket, EpollEvent::new(EpollFlags::empty(), id))?;
        match kind {
            Kind::Render(_) => {}
            Kind::SyncFile => self.state.unsignalled.push(id),
            // `poll` finds these readable at all times.
            Kind::Kfd(_) | Kind::DmaBuf(_) | Kind::Syncobj => {
                wire::send(socket.as_raw_fd(), &[0], None)?
            }
        }
        self.state.files.insert(id, OpenFile { socket, object });
        Ok(theirs)
    }

    fn object(&self, id: u64) -> Result<&Object> {
        self.state
            .files
            .get(&id)
            .map(|file| &file.object)
            .ok_or(Errno::EBADF)
    }

    fn drm_file(&mut self, id: u64) -> Result<&mut DrmFile> {
        match self.state.files.get_mut(&id).map(|file| &mut file.object) {
            Some(Object::Render(file)) => Ok(file),
            _ => Err(Errno::EBADF),
        }
    }

    fn client(&mut self, id: u64) -> Result<&mut Client> {
        self.state.clients.get_mut(&id).ok_or(Errno::ESRCH)
    }
}
