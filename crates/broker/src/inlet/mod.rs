//! The reading half of a connection.
//!
//! Bytes are read into the shard's buffer and decoded there. A connection keeps only the part of
//! a packet that has arrived so far, so an idle one holds no memory, and a declared length
//! reserves none.

pub mod websocket;

use std::cell::OnceCell;
use std::mem;
use std::sync::Arc;

use crate::broker::Transport;
use crate::ending::Ending;
use crate::events::Subject;
use crate::handshake::TLS_FAILED;
use crate::node::Node;
use crate::outlet::{Outlet, Received};
use websocket::Deframer;

/// The size of a shard's buffer. A larger one makes fewer, larger writes, but leaves the cache.
pub const BUFFER_BYTES: usize = 1 << 20;
/// The most that one connection adds to a turn before others are heard.
const READ_BYTES: usize = 256 << 10;
/// A part of a packet up to this size is completed in the shard's buffer, a larger one in its own.
const CARRY_BYTES: usize = 256 << 10;
const MAX_SPARES: usize = 16;

pub struct Inlet {
    /// Bytes that have been read and not used.
    held: Vec<u8>,
    /// How long `held` must be before any of it can be used.
    needs: usize,
    deframer: Option<Box<Deframer>>,
}

/// Where a turn's reads go.
pub struct Space<'t> {
    free: &'t mut [u8],
    /// Keeps one packet that outgrew the buffer alive until the turn ends.
    oversize: &'t OnceCell<Vec<u8>>,
    /// Emptied `held` buffers, so that a packet split between reads allocates nothing.
    spares: &'t mut Vec<Vec<u8>>,
}

/// The outcome of one read.
pub struct Arrival<'t> {
    /// What was held, then what is new. Whatever is left unused goes to [`Inlet::hold`].
    pub bytes: &'t [u8],
    /// Whether anything came from the peer.
    pub heard: bool,
    /// Whether the socket may have more already.
    pub more: bool,
    /// Set if nothing can follow `bytes`.
    pub end: Option<Ending>,
}

impl<'t> Space<'t> {
    pub fn new(
        free: &'t mut [u8],
        oversize: &'t OnceCell<Vec<u8>>,
        spares: &'t mut Vec<Vec<u8>>,
    ) -> Self {
        Self {
            free,
            oversize,
            spares,
        }
    }

    /// Whether this turn has room for a worthwhile read from `inlet`.
    pub fn suits(&self, inlet: &Inlet) -> bool {
        self.free.len() >= inlet.carried() + READ_BYTES / 4 && self.oversize.get().is_none()
    }
}

impl Inlet {
    pub fn new(transport: Transport) -> Self {
        let deframer = match transport {
            Transport::Tcp | Transport::Amqp => None,
            Transport::WebSocket { early_bytes } => Some(Box::new(Deframer::new(early_bytes))),
        };
        Self {
            held: Vec::new(),
            needs: 1,
            deframer,
        }
    }

    /// Reads once. `space` must suit this inlet.
    #[inline]
    pub fn read<'t>(
        &mut self,
        outlet: &Arc<Outlet>,
        node: &Node,
        space: &mut Space<'t>,
    ) -> Arrival<'t> {
        let carried = self.carried();
        let limit = space.free.len().min(carried + READ_BYTES);
        // What is held and usable goes first, or a client that keeps being parked would pile it up.
        let (mut arrival, new) = match self.held.len() >= self.needs {
            true => (
                Arrival {
                    bytes: &[],
                    heard: false,
                    more: true,
                    end: None,
                },
                0,
            ),
            false => self.fill(outlet, node, &mut space.free[carried..limit]),
        };
        let is_enough = self.held.len() + new >= self.needs;
        if is_enough && carried == self.held.len() {
            let bytes = space
                .free
                .split_off_mut(..carried + new)
                .expect("the read was within it");
            if carried > 0 {
                bytes[..carried].copy_from_slice(&self.held);
                self.release(space);
            }
            (arrival.bytes, self.needs) = (bytes, 1);
        } else {
            self.held.extend_from_slice(&space.free[carried..][..new]);
            if is_enough {
                arrival.bytes = space.oversize.get_or_init(|| mem::take(&mut self.held));
                self.needs = 1;
            }
        }
        arrival
    }

    /// Keeps the unused end of an arrival, and offers it again once it is `needs` bytes long.
    #[inline]
    pub fn hold(&mut self, unused: &[u8], needs: usize, space: &mut Space<'_>) {
        if !unused.is_empty() {
            (self.held, self.needs) = (space.spares.pop().unwrap_or_default(), needs);
            self.held.extend_from_slice(unused);
        }
    }

    /// From now on reads yield raw bytes, of use only for noticing that the peer has closed.
    pub fn stop_decoding(&mut self) {
        *self = Self::new(Transport::Tcp);
    }

    #[inline]
    fn carried(&self) -> usize {
        if self.held.len() <= CARRY_BYTES {
            self.held.len()
        } else {
            0
        }
    }

    fn release(&mut self, space: &mut Space<'_>) {
        let mut spare = mem::take(&mut self.held);
        if space.spares.len() < MAX_SPARES && spare.capacity() <= CARRY_BYTES {
            spare.clear();
            space.spares.push(spare);
        }
    }

    /// Reads into `buffer`, and returns how many bytes of the protocol that left at its start.
    #[inline]
    fn fill<'t>(
        &mut self,
        outlet: &Arc<Outlet>,
        node: &Node,
        buffer: &mut [u8],
    ) -> (Arrival<'t>, usize) {
        let early = self
            .deframer
            .as_mut()
            .and_then(|deframer| deframer.take_early_bytes(buffer));
        let early = early.map(|count| Received {
            count,
            heard: true,
            more: true,
        });
        let (Received { count, heard, more }, mut end) =
            match early.map_or_else(|| outlet.socket().wire.read(buffer), Ok) {
                Ok(received) => (received, None),
                Err(error) => {
                    if let Some(cause) = topicmesh_tls::explain(&error) {
                        let detail = format_args!("connection closed: {cause}");
                        node.report(TLS_FAILED, 1, Subject::Stranger(outlet.peer), &detail);
                    }
                    (Received::default(), Some(Ending::Lost))
                }
            };
        let mut new = count;
        if let Some(deframer) = self.deframer.as_mut().filter(|_| count > 0) {
            (new, end) = deframer.strip(&mut buffer[..count], |pong| outlet.send_raw(node, pong));
        }
        (
            Arrival {
                bytes: &[],
                heard,
                more,
                end,
            },
            new,
        )
    }
}
