//! The writing half of a connection, which any shard may use.
//!
//! The shard that read a message writes it too, under the outlet's lock, taken once for a whole
//! parcel. A publisher is read by one shard, so its messages stay in order.

mod backlog;
mod laggards;
mod output;
mod tls;
mod wire;

use std::io::IoSlice;
use std::net::SocketAddr;
use std::os::fd::AsRawFd;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};

use arrayvec::ArrayVec;
use mio::unix::SourceFd;
use mio::{Interest, Token};
use parking_lot::Mutex;
use tokio::sync::Notify;

pub use backlog::Copies;
use backlog::{Backlog, Piece};
pub use laggards::Laggards;
use output::WRITE_BYTES;
pub use output::{Output, SPLICE_BYTES};
pub use wire::{Received, Wire};

use crate::ending::Ending;
use crate::mailbox::Address;
use crate::node::Node;

/// The most pieces in one vectored write.
const MAX_PIECES: usize = 128;
/// About how much a task takes at a time.
const COLLECT_BYTES: usize = 1 << 20;

pub struct Outlet {
    reader: Reader,
    pub peer: SocketAddr,
    pub is_websocket: bool,
    /// The backlog's size, readable without the lock.
    behind: AtomicUsize,
    /// Whether `state.ending` is set, readable without the lock.
    doomed: AtomicBool,
    /// Whether `state.held_kib` is above 0, readable without the lock.
    is_holding: AtomicBool,
    state: Mutex<State>,
}

/// Who takes the bytes.
enum Reader {
    Socket(Socket),
    /// A task of this process, which is woken to [`collect`](Outlet::collect) the backlog.
    Task(Box<Notify>),
}

pub struct Socket {
    pub wire: Wire,
    pub home: Address,
}

#[derive(Default)]
struct State {
    backlog: Backlog,
    phase: Phase,
    /// What conflation keeps for the connection, which counts as backlog.
    held_kib: u32,
    /// Why the connection's shard should end it.
    ending: Option<Box<Ending>>,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum Phase {
    #[default]
    Open,
    /// Cut off for being slow. Taking more would leave a gap, so only the farewell may follow.
    Cut,
    /// The farewell is in the backlog.
    Closing,
    Closed,
}

impl State {
    #[inline]
    fn held(&self) -> usize {
        self.held_kib as usize * 1024
    }

    /// What counts toward the limits. A reader that conflates is found to be behind only by a write
    /// that its socket does not take, so that write is not held against it.
    #[inline]
    fn load(&self) -> usize {
        match self.held() {
            0 => self.backlog.len(),
            held => held + self.backlog.len().saturating_sub(2 * WRITE_BYTES),
        }
    }
}

impl Outlet {
    pub fn new(wire: Wire, peer: SocketAddr, home: Address, is_websocket: bool) -> Self {
        Self::with(Reader::Socket(Socket { wire, home }), peer, is_websocket)
    }

    pub fn for_task(peer: SocketAddr) -> Self {
        Self::with(Reader::Task(Box::default()), peer, false)
    }

    fn with(reader: Reader, peer: SocketAddr, is_websocket: bool) -> Self {
        Self {
            reader,
            peer,
            is_websocket,
            behind: AtomicUsize::new(0),
            doomed: AtomicBool::new(false),
            is_holding: AtomicBool::new(false),
            state: Mutex::default(),
        }
    }

    /// The certificate that the client proved to be its own, in DER.
    pub fn certificate(&self) -> Option<&[u8]> {
        self.socket().wire.certificate()
    }

    /// Only for a shard, of its own connections.
    #[inline]
    pub fn socket(&self) -> &Socket {
        match &self.reader {
            Reader::Socket(socket) => socket,
            Reader::Task(_) => unreachable!("a shard's connections have sockets"),
        }
    }

    /// Asks the connection's shard or task to look at it again.
    pub fn nudge(&self, node: &Node) {
        match &self.reader {
            Reader::Socket(socket) => node.nudge(socket.home),
            Reader::Task(task) => task.notify_one(),
        }
    }

    /// Waits, in a task, for a nudge or for something to collect.
    pub async fn nudged(&self) {
        if let Reader::Task(task) = &self.reader {
            task.notified().await;
        }
    }

    /// Takes some of what is waiting for a task. The rest still counts toward the limits.
    pub fn collect(self: &Arc<Self>, node: &Node) -> Vec<u8> {
        let mut taken = Vec::new();
        self.change(node, |state| taken = state.backlog.take(COLLECT_BYTES));
        taken
    }

    /// How many bytes wait for the socket.
    #[inline]
    pub fn behind(&self) -> usize {
        self.behind.load(Relaxed)
    }

    /// Like [`behind`](Self::behind), but the most possible for a connection about to end.
    #[inline]
    pub fn lag(&self) -> usize {
        if self.doomed.load(Relaxed) {
            usize::MAX
        } else {
            self.behind()
        }
    }

    /// Whether conflation is keeping anything for the connection.
    #[inline]
    pub fn is_holding(&self) -> bool {
        self.is_holding.load(Relaxed)
    }

    /// Says how much conflation is keeping, and returns whether more can ever be sent.
    pub fn set_held(self: &Arc<Self>, node: &Node, bytes: usize) -> bool {
        self.change(node, |state| {
            let kib = bytes.div_ceil(1024).try_into().unwrap_or(u32::MAX);
            if kib > std::mem::replace(&mut state.held_kib, kib) && state.phase == Phase::Open {
                self.enforce_limit(node, state);
            }
        });
        node.laggards.enforce_cap(node);
        self.is_open()
    }

    /// Why another part of the broker wants this connection ended, if one does.
    #[inline]
    pub fn ending(&self) -> Option<Ending> {
        self.doomed
            .load(Relaxed)
            .then(|| self.state.lock().ending.as_deref().cloned())?
    }

    /// Asks the connection's shard to end it. Being slow cuts off the output at once.
    pub fn request_end(self: &Arc<Self>, node: &Node, ending: Ending) {
        self.change(node, |state| self.doom(node, state, ending));
    }

    /// Sends bytes that need no framing.
    pub fn send_raw(self: &Arc<Self>, node: &Node, bytes: &[u8]) {
        self.send(node, &[Piece::Own(bytes)], &mut Copies::default());
    }

    /// Sends `farewell` after what is waiting, and then closes this half of the socket.
    pub fn close(self: &Arc<Self>, node: &Node, farewell: &[u8]) {
        self.change(node, |state| {
            if matches!(state.phase, Phase::Open | Phase::Cut) {
                let copies = &mut Copies::default();
                state
                    .backlog
                    .append(&[Piece::Own(farewell)], 0, copies, &node.laggards);
                state.phase = Phase::Closing;
                self.write_backlog(state);
            }
        });
    }

    /// Discards what is waiting, and writes nothing more.
    pub fn abandon(self: &Arc<Self>, node: &Node) {
        self.change(node, |state| self.shut(state));
    }

    /// Writes as much of the backlog as the socket takes.
    pub fn drain(self: &Arc<Self>, node: &Node) {
        self.change(node, |state| self.write_backlog(state));
    }

    /// All that the broker is keeping for the connection.
    fn weight(&self) -> usize {
        let state = self.state.lock();
        state.backlog.len() + state.held()
    }

    #[inline]
    fn enforce_limit(&self, node: &Node, state: &mut State) {
        let limit = node.settings.limits.max_subscriber_backlog;
        if state.load() > node.settings.limits.cutoff(limit) {
            self.doom(node, state, Ending::Slow { limit });
        }
    }

    fn is_open(&self) -> bool {
        self.state.lock().phase == Phase::Open
    }

    /// Writes `pieces`, which end on a packet boundary, and keeps what the socket does not take.
    fn send(self: &Arc<Self>, node: &Node, pieces: &[Piece<'_>], copies: &mut Copies) {
        self.change(node, |state| {
            if state.phase != Phase::Open {
                return;
            }
            let was_behind = !state.backlog.is_empty();
            let bytes = pieces.iter().map(Piece::bytes);
            let Some(written) = (if was_behind {
                Some(0)
            } else {
                self.write(bytes)
            }) else {
                return self.shut(state);
            };
            state
                .backlog
                .append(pieces, written, copies, &node.laggards);
            if was_behind {
                self.enforce_limit(node, state);
            }
        });
        if self.behind() > 0 {
            node.laggards.enforce_cap(node);
        }
    }

    /// Changes the state under the lock, and keeps what mirrors the backlog in step with it.
    #[inline]
    fn change(self: &Arc<Self>, node: &Node, change: impl FnOnce(&mut State)) {
        let mut state = self.state.lock();
        let (was_behind, held) = (!state.backlog.is_empty(), state.held());
        change(&mut state);
        let is_behind = !state.backlog.is_empty();
        if was_behind || is_behind {
            self.behind.store(state.backlog.len(), Relaxed);
        }
        if held > 0 || state.held_kib > 0 {
            if state.phase != Phase::Open {
                state.held_kib = 0;
            }
            self.is_holding.store(state.held_kib > 0, Relaxed);
            node.laggards.recount(held, state.held());
        }
        let is_laggard = is_behind || state.held_kib > 0;
        if is_laggard != (was_behind || held > 0) {
            node.laggards.note(self, is_laggard);
        }
        match &self.reader {
            _ if was_behind == is_behind => {}
            Reader::Task(task) => task.notify_one(),
            Reader::Socket(Socket { wire, home }) => {
                let interest = match is_behind {
                    true => Interest::READABLE | Interest::WRITABLE,
                    false => Interest::READABLE,
                };
                let (registry, source) = (&node.mailboxes[home.shard].registry, wire.as_raw_fd());
                if registry
                    .reregister(&mut SourceFd(&source), Token(home.slot), interest)
                    .is_err()
                {
                    self.doom(node, &mut state, Ending::Lost);
                }
            }
        }
    }

    fn doom(&self, node: &Node, state: &mut State, ending: Ending) {
        if ending.is_slow() && state.phase == Phase::Open {
            state.phase = Phase::Cut;
            state.backlog.keep_only_started();
        }
        if state.ending.is_none() {
            state.ending = Some(Box::new(ending));
            self.doomed.store(true, Relaxed);
            self.nudge(node);
        }
    }

    /// After a failed write the connection still ends from its reading side, so that whatever the
    /// peer sent before it went is not lost.
    fn shut(&self, state: &mut State) {
        if state.phase != Phase::Closed {
            (state.phase, state.backlog) = (Phase::Closed, Backlog::default());
            if let Reader::Socket(socket) = &self.reader {
                socket.wire.finish();
            }
        }
    }

    fn write_backlog(&self, state: &mut State) {
        while !state.backlog.is_empty() {
            match self.write(state.backlog.chunks().take(MAX_PIECES)) {
                Some(0) => return,
                Some(written) => state.backlog.advance(written),
                None => return self.shut(state),
            }
        }
        if state.phase == Phase::Closing {
            self.shut(state);
        }
    }

    /// How many bytes the socket took, or `None` if it is broken.
    #[inline]
    fn write<'a>(&self, pieces: impl Iterator<Item = &'a [u8]>) -> Option<usize> {
        let Reader::Socket(socket) = &self.reader else {
            return Some(0);
        };
        let mut slices: ArrayVec<_, MAX_PIECES> = pieces.map(IoSlice::new).collect();
        socket.wire.write(&mut slices)
    }
}
