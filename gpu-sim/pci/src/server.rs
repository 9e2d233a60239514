//! The device's one thread, which takes turns between qemu's messages and the user queues.

use std::io::{self, ErrorKind};
use std::os::fd::AsFd;
use std::os::unix::net::UnixListener;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use gpu_sim_engines::Engines;
use nix::errno::Errno;
use nix::poll::{PollFd, PollFlags, ppoll};

use crate::gpu::Gpu;
use crate::vfio::Connection;

/// A queue may wait for a plain store by the CPU, so it is polled, in naps of a fraction of the
/// idle time.
const NAP_FRACTION: u32 = 8;
const SHORTEST_NAP: Duration = Duration::from_micros(50);
const LONGEST_NAP: Duration = Duration::from_millis(5);
/// The guest's CPU stands still until its access is answered, and accesses come in runs. So the
/// user queues wait for a gap this long, or for the end of the longest run.
const GAP: Duration = Duration::from_micros(50);
const LONGEST_RUN: Duration = Duration::from_millis(2);

/// A GPU and its socket.
struct Slot {
    gpu: Gpu,
    listener: UnixListener,
    connection: Option<Connection>,
}

impl Slot {
    fn poll_entry(&self) -> PollFd<'_> {
        let fd = self
            .connection
            .as_ref()
            .map_or(self.listener.as_fd(), Connection::as_fd);
        PollFd::new(fd, PollFlags::POLLIN)
    }

    fn serve(&mut self) -> io::Result<()> {
        match &mut self.connection {
            Some(connection) => connection.serve(&mut self.gpu)?,
            None => self.connection = Some(Connection::new(self.listener.accept()?.0)),
        }
        self.tell_guest()
    }

    fn tell_guest(&mut self) -> io::Result<()> {
        match &self.connection {
            Some(connection) if std::mem::take(&mut self.gpu.blocks.msi_pending) => {
                connection.raise_msi()
            }
            _ => Ok(()),
        }
    }
}

/// Serves each GPU on its socket, until qemu hangs up.
pub fn serve(engines: &Engines, gpus: Vec<Gpu>, sockets: &[PathBuf]) -> Result<()> {
    let mut slots = Vec::new();
    for (gpu, path) in gpus.into_iter().zip(sockets) {
        let listener = UnixListener::bind(path)
            .with_context(|| format!("cannot create {}", path.display()))?;
        slots.push(Slot {
            gpu,
            listener,
            connection: None,
        });
    }
    let Err(error) = run(engines, &mut slots);
    match error.kind() {
        ErrorKind::UnexpectedEof | ErrorKind::ConnectionReset | ErrorKind::BrokenPipe => Ok(()),
        _ => Err(error).context("cannot serve qemu"),
    }
}

fn run(engines: &Engines, slots: &mut [Slot]) -> io::Result<std::convert::Infallible> {
    let mut last_activity = Instant::now();
    loop {
        let worked = engines.run_turn();
        for slot in &mut *slots {
            slot.gpu.catch_up();
            slot.tell_guest()?;
        }
        let nap = if worked {
            last_activity = Instant::now();
            Some(Duration::ZERO)
        } else if slots.iter().any(|slot| slot.gpu.is_polling()) {
            Some((last_activity.elapsed() / NAP_FRACTION).clamp(SHORTEST_NAP, LONGEST_NAP))
        } else {
            None
        };
        if serve_ready(slots, nap)? {
            last_activity = Instant::now();
            while last_activity.elapsed() < LONGEST_RUN && serve_ready(slots, Some(GAP))? {}
        }
    }
}

/// Waits for at most `limit`, serves each socket that is ready, and returns whether any was.
fn serve_ready(slots: &mut [Slot], limit: Option<Duration>) -> io::Result<bool> {
    let mut entries: Vec<_> = slots.iter().map(Slot::poll_entry).collect();
    match ppoll(&mut entries, limit.map(Into::into), None) {
        Ok(0) | Err(Errno::EINTR) => return Ok(false),
        outcome => outcome?,
    };
    let ready: Vec<_> = entries
        .iter()
        .map(|entry| entry.any() == Some(true))
        .collect();
    for (slot, _) in slots
        .iter_mut()
        .zip(ready)
        .filter(|&(_, is_ready)| is_ready)
    {
        slot.serve()?;
    }
    Ok(true)
}
