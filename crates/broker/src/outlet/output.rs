use std::sync::Arc;

use arrayvec::ArrayVec;

use super::backlog::{Copies, Piece};
use super::{MAX_PIECES, Outlet};
use crate::inlet::websocket;
use crate::node::Node;

/// A payload this large is written from where it was read, without being copied first.
pub const SPLICE_BYTES: usize = 2 << 10;
/// Once this much is gathered it is written, so that the buffer stays in cache.
pub(super) const WRITE_BYTES: usize = 256 << 10;
/// Each splice makes two pieces, and a WebSocket header and the buffer's end one each.
const MAX_SPLICES: usize = MAX_PIECES / 2 - 1;

/// Gathers packets for one outlet into as few writes as possible.
pub struct Output<'a> {
    node: &'a Node,
    outlet: &'a Arc<Outlet>,
    buffer: &'a mut Vec<u8>,
    copies: &'a mut Copies,
    /// Large payloads, each with the place in `buffer` where it belongs.
    splices: ArrayVec<(usize, &'a [u8]), MAX_SPLICES>,
    spliced_bytes: usize,
    is_dropping: bool,
}

impl<'a> Output<'a> {
    #[inline]
    pub fn new(
        node: &'a Node,
        outlet: &'a Arc<Outlet>,
        buffer: &'a mut Vec<u8>,
        copies: &'a mut Copies,
    ) -> Self {
        let is_dropping = node
            .laggards
            .should_drop(outlet.behind(), &node.settings.limits);
        Self {
            node,
            outlet,
            buffer,
            copies,
            splices: ArrayVec::new(),
            spliced_bytes: 0,
            is_dropping,
        }
    }

    /// Whether the slow-subscriber policy says to leave messages out.
    #[inline]
    pub fn is_dropping(&self) -> bool {
        self.is_dropping
    }

    /// Whether it says so, given that `held` bytes more are kept for the same client.
    #[inline]
    pub fn has_no_room(&self, held: usize) -> bool {
        let (node, behind) = (self.node, self.outlet.behind());
        node.laggards
            .should_drop(behind + held, &node.settings.limits)
    }

    /// Where to put the start of the next packet.
    #[inline]
    pub fn buffer(&mut self) -> &mut Vec<u8> {
        self.buffer
    }

    /// Adds the last bytes of a packet.
    #[inline]
    pub fn finish_packet(&mut self, bytes: &'a [u8]) {
        if bytes.len() < SPLICE_BYTES {
            self.buffer.extend_from_slice(bytes);
        } else {
            self.splices.push((self.buffer.len(), bytes));
            self.spliced_bytes += bytes.len();
        }
        if self.buffer.len() + self.spliced_bytes >= WRITE_BYTES || self.splices.is_full() {
            self.send();
            self.is_dropping = self.has_no_room(0);
        }
    }

    /// Like [`finish_packet`](Self::finish_packet), for bytes that do not outlast the call.
    pub fn finish_briefly(&mut self, bytes: &[u8]) {
        if self.buffer.len() + self.spliced_bytes + bytes.len() < WRITE_BYTES {
            self.buffer.extend_from_slice(bytes);
        } else {
            self.send_with(bytes);
        }
    }

    /// Writes what has been gathered.
    #[inline]
    pub fn send(&mut self) {
        self.send_with(&[]);
    }

    fn send_with(&mut self, tail: &[u8]) {
        let total = self.buffer.len() + self.spliced_bytes + tail.len();
        if total == 0 {
            return;
        }
        let header = self
            .outlet
            .is_websocket
            .then(|| websocket::binary_header(total));
        let mut pieces = ArrayVec::<_, MAX_PIECES>::new();
        pieces.extend(header.as_deref().map(Piece::Own));
        let mut from = 0;
        for &(to, payload) in &self.splices {
            pieces.extend([Piece::Own(&self.buffer[from..to]), Piece::Common(payload)]);
            from = to;
        }
        pieces.push(Piece::Own(&self.buffer[from..]));
        if !tail.is_empty() {
            // The splices are never full between packets, so there is room.
            pieces.push(Piece::Own(tail));
        }
        self.outlet.send(self.node, &pieces, self.copies);
        drop(pieces);
        self.buffer.clear();
        self.splices.clear();
        self.spliced_bytes = 0;
    }
}
