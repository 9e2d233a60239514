//! The event boards that this process has joined: its own, and one for each exporter of an open
//! event.

use std::collections::HashMap;
use std::sync::{Arc, Weak};

use once_cell::sync::OnceCell;
use parking_lot::Mutex;

use super::board::Board;
use super::event_wait::EventWait;
use super::wire::BrokerId;
use crate::error::Result;
use crate::work::Poller;

/// A board, and the poller that serves the timelines' waits for its events.
#[derive(Clone)]
pub struct JoinedBoard {
    pub board: Arc<Board>,
    pub poller: Arc<Poller<EventWait>>,
}

impl JoinedBoard {
    pub fn new(board: Board) -> Self {
        Self {
            board: Arc::new(board),
            poller: Arc::default(),
        }
    }
}

/// Another process's board, for as long as any of its events is open here.
#[derive(Default)]
pub struct ForeignBoard {
    board: Weak<Board>,
    poller: Weak<Poller<EventWait>>,
    open_file: Weak<()>,
}

impl ForeignBoard {
    /// The board, or `None` if it has to be received from its owner.
    pub fn get(&self) -> Option<JoinedBoard> {
        let Some(board) = self.board.upgrade() else {
            // Another thread may be dropping it. Its close would also drop the lock of a new
            // descriptor.
            while self.is_open() {
                std::thread::yield_now();
            }
            return None;
        };
        Some(JoinedBoard {
            board,
            poller: self.poller.upgrade().unwrap_or_default(),
        })
    }

    pub fn set(&mut self, joined: &JoinedBoard) {
        self.board = Arc::downgrade(&joined.board);
        self.poller = Arc::downgrade(&joined.poller);
        self.open_file = joined.board.open_file_token();
    }

    fn is_open(&self) -> bool {
        self.open_file.strong_count() > 0
    }
}

#[derive(Default)]
pub struct Boards {
    own: OnceCell<JoinedBoard>,
    foreign: Mutex<HashMap<BrokerId, Arc<Mutex<ForeignBoard>>>>,
}

impl Boards {
    pub fn own(&self) -> Result<&JoinedBoard> {
        self.own
            .get_or_try_init(|| Board::create().map(JoinedBoard::new))
    }

    /// The entry for an exporter's board. An open holds its lock throughout, so that it is received
    /// only once.
    pub fn of(&self, exporter: BrokerId) -> Arc<Mutex<ForeignBoard>> {
        let mut foreign = self.foreign.lock();
        foreign.retain(|_, entry| Arc::strong_count(entry) > 1 || entry.lock().is_open());
        foreign.entry(exporter).or_default().clone()
    }
}
