//! Routes each request to the code that serves it.

use std::io::Write;
use std::os::fd::{AsRawFd, OwnedFd};

use nix::errno::Errno;
use serde::Serialize;

use super::{DrmFile, Object, Server};
use crate::protocol::Request;
use crate::{Counter, Kind, Result, wire};

/// A client that breaks a rule tends to go on breaking it.
const MAX_PRINTED_REPORTS: u64 = 10;

/// An encoded answer and the descriptor that goes with it.
pub(super) struct Answer(Vec<u8>, Option<OwnedFd>);

impl Answer {
    pub fn new(value: impl Serialize) -> Self {
        Self(wire::encode(&(0, value)), None)
    }

    pub fn descriptor(fd: OwnedFd) -> Self {
        Self(Self::new(()).0, Some(fd))
    }
}

impl Server {
    pub(super) fn serve(&mut self, client: u64, request: Request, fd: Option<OwnedFd>) {
        let wanted = request.has_answer();
        let Answer(bytes, fd) = self
            .answer(client, request, fd)
            .unwrap_or_else(|errno| Answer(wire::encode(&(errno as i32)), None));
        if wanted && let Ok(client) = self.client(client) {
            // If this fails the client has died, and its socket will say so.
            let _ = wire::send(
                client.socket.as_raw_fd(),
                &bytes,
                fd.as_ref().map(AsRawFd::as_raw_fd),
            );
        }
    }

    fn answer(&mut self, client: u64, request: Request, fd: Option<OwnedFd>) -> Result<Answer> {
        match request {
            Request::Settle => Ok(Answer::new(())),
            Request::Report(text) => {
                if self.board.add(Counter::Violations, 1) <= MAX_PRINTED_REPORTS {
                    let _ = std::io::stderr().write_all(format!("coxa-sim: {text}\n").as_bytes());
                }
                Ok(Answer::new(()))
            }
            Request::Finding(finding) => {
                (self.on_finding)(*finding);
                Ok(Answer::new(()))
            }
            Request::OpenKfd => self
                .open(Kind::Kfd(client), Object::Kfd)
                .map(Answer::descriptor),
            Request::OpenRender(gpu) => self
                .open(Kind::Render(gpu), Object::Render(DrmFile::default()))
                .map(Answer::descriptor),
            Request::Acquire(file) => {
                match std::mem::replace(&mut self.drm_file(file)?.acquired, true) {
                    true => Err(Errno::EINVAL),
                    false => Ok(Answer::new(())),
                }
            }
            Request::Usage(gpu) => Ok(Answer::new(self.ledger.usage(gpu))),
            Request::TakeSdmaQueue(gpu, first, end) => self
                .take_sdma_queue(client, gpu, first..end)
                .map(Answer::new),
            Request::ReturnSdmaQueue(gpu, engine) => {
                let queues = &mut self.client(client)?.sdma_queues;
                queues.swap_remove(
                    queues
                        .iter()
                        .position(|&queue| queue == (gpu, engine))
                        .ok_or(Errno::EINVAL)?,
                );
                Ok(Answer::new(()))
            }
            Request::Allocate(spec) => self.allocate(client, spec).map(Answer::new),
            Request::Import(dma_buf, gpu) => {
                let grant = self.import(client, dma_buf, gpu)?;
                Ok(Answer::new((grant, self.is_mistaken(dma_buf))))
            }
            Request::Export(grant) => self.export(client, grant).map(Answer::descriptor),
            Request::Attach(grant) => {
                let buffer = self.exported_buffer(client, grant)?;
                self.grant(client, buffer, None).map(Answer::new)
            }
            Request::Place(grant) => self.held(client, grant)?.buffer.place().map(Answer::new),
            Request::Release(grant) => {
                let held = self
                    .client(client)?
                    .grants
                    .remove(&grant)
                    .ok_or(Errno::EINVAL)?;
                self.release(held);
                Ok(Answer::new(()))
            }
            Request::Describe(name) => Ok(Answer::new(self.buffer(name)?.info())),
            Request::Hold(name) => self
                .buffer(name)
                .and_then(|buffer| self.grant(client, buffer, None))
                .map(Answer::new),
            Request::Metadata(name, new) => {
                let buffer = self.buffer(name)?;
                let mut metadata = buffer.metadata.borrow_mut();
                if let Some(new) = new {
                    *metadata = new;
                }
                Ok(Answer::new(&*metadata))
            }
            Request::GemCreate(file, spec) => self.gem_create(client, file, spec).map(Answer::new),
            Request::GemClose(file, handle) => self.gem_close(file, handle).map(Answer::new),
            Request::GemExport(file, handle) => {
                self.gem_export(file, handle).map(Answer::descriptor)
            }
            Request::GemImport(file, dma_buf) => {
                self.gem_import(client, file, dma_buf).map(Answer::new)
            }
            Request::Sync(file, request) => {
                let answer = self.answer_sync(client, file, request, fd);
                self.advance_waits();
                answer
            }
            Request::Merge(first, second) => self.merge(first, second).map(Answer::descriptor),
            Request::Poll(wait, cancel) => self.poll(wait, cancel).map(Answer::new),
            Request::Finish(job) => {
                self.client(client)?
                    .jobs
                    .remove(&job)
                    .ok_or(Errno::EINVAL)?
                    .finish();
                self.advance_waits();
                Ok(Answer::new(()))
            }
        }
    }

    fn take_sdma_queue(
        &mut self,
        client: u64,
        gpu: usize,
        engines: std::ops::Range<u32>,
    ) -> Result<u32> {
        let taken = |engine| {
            let all = self
                .state
                .clients
                .values()
                .flat_map(|client| &client.sdma_queues);
            all.filter(|&&queue| queue == (gpu, engine)).count() as u32
        };
        let engine = engines.min_by_key(|&engine| taken(engine));
        let limit = self.ledger.machine.gpus[gpu].chip.sdma_queues;
        let engine = engine
            .filter(|&engine| taken(engine) < limit)
            .ok_or(Errno::ENOMEM)?;
        self.client(client)?.sdma_queues.push((gpu, engine));
        Ok(engine)
    }
}
