//! Bytes that a socket has not yet taken.

use std::collections::VecDeque;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Weak};

use hashbrown::HashMap;

use super::laggards::Laggards;

/// Small pieces are gathered into chunks of up to this size.
const CHUNK_BYTES: usize = 64 << 10;

/// Part of one write.
#[derive(Clone, Copy)]
pub(super) enum Piece<'a> {
    /// Bytes made for this connection.
    Own(&'a [u8]),
    /// A large payload that other connections may be sent too.
    Common(&'a [u8]),
}

/// The common payloads that backlogs hold, by address and length, so that each is copied once.
/// Must be cleared before that memory is reused.
#[derive(Default)]
pub struct Copies(HashMap<(usize, usize), Weak<Held>>);

#[derive(Default)]
pub(super) struct Backlog {
    chunks: VecDeque<Chunk>,
    len: usize,
}

struct Chunk {
    held: Arc<Held>,
    written: usize,
    /// Whether the stream may be cut after this chunk without splitting a packet or frame.
    ends_packet: bool,
}

/// Memory that counts toward the broker-wide cap for as long as any backlog needs it.
struct Held {
    bytes: Vec<u8>,
    total: Arc<AtomicUsize>,
}

impl<'a> Piece<'a> {
    #[inline]
    pub fn bytes(&self) -> &'a [u8] {
        let (Self::Own(bytes) | Self::Common(bytes)) = *self;
        bytes
    }
}

impl Copies {
    #[inline]
    pub fn clear(&mut self) {
        self.0.clear();
    }

    fn of(&mut self, payload: &[u8], laggards: &Laggards) -> Arc<Held> {
        let copy = self
            .0
            .entry((payload.as_ptr().addr(), payload.len()))
            .or_default();
        copy.upgrade().unwrap_or_else(|| {
            let held = Held::new(payload, laggards);
            *copy = Arc::downgrade(&held);
            held
        })
    }
}

impl Backlog {
    #[inline]
    pub fn len(&self) -> usize {
        self.len
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    pub fn chunks(&self) -> impl Iterator<Item = &[u8]> {
        self.chunks.iter().map(Chunk::unwritten)
    }

    /// Keeps what follows the first `skip` bytes of `pieces`, which end on a packet boundary.
    #[inline]
    pub fn append(
        &mut self,
        pieces: &[Piece<'_>],
        mut skip: usize,
        copies: &mut Copies,
        laggards: &Laggards,
    ) {
        // The last chunk takes all of a write or none, or it would no longer end a packet.
        let fits = self.chunks.back().is_some_and(|last| last.fits(pieces));
        for &piece in pieces {
            match skip.checked_sub(piece.bytes().len()) {
                Some(further) => skip = further,
                None if fits && self.absorb(piece.bytes()) => {}
                None => self.keep(piece, std::mem::take(&mut skip), copies, laggards),
            }
        }
        if let Some(last) = self.chunks.back_mut() {
            last.ends_packet = true;
        }
    }

    /// Takes whole packets from the front: at least `bytes` of them, if there are so many.
    pub fn take(&mut self, bytes: usize) -> Vec<u8> {
        let mut taken = Vec::with_capacity(self.len.min(bytes));
        for chunk in &self.chunks {
            taken.extend_from_slice(chunk.unwritten());
            if chunk.ends_packet && taken.len() >= bytes {
                break;
            }
        }
        self.advance(taken.len());
        taken
    }

    /// Forgets `count` bytes that have been written.
    pub fn advance(&mut self, mut count: usize) {
        self.len -= count;
        while let Some(front) = self.chunks.front_mut() {
            let Some(further) = count.checked_sub(front.unwritten().len()) else {
                front.written += count;
                return;
            };
            count = further;
            self.chunks.pop_front();
        }
        self.chunks = VecDeque::new();
    }

    /// Discards all but what completes the packet that the peer is in the middle of.
    pub fn keep_only_started(&mut self) {
        if let Some(last) = self.chunks.iter().position(|chunk| chunk.ends_packet) {
            self.chunks.truncate(last + 1);
            self.chunks.shrink_to_fit();
            self.len = self.chunks().map(<[u8]>::len).sum();
        }
    }

    /// Adds `bytes` to the last chunk, unless another backlog can see it.
    fn absorb(&mut self, bytes: &[u8]) -> bool {
        let last = self.chunks.back_mut();
        let Some(held) = last.and_then(|last| Arc::get_mut(&mut last.held)) else {
            return false;
        };
        let before = held.bytes.capacity();
        held.bytes.extend_from_slice(bytes);
        held.total
            .fetch_add(held.bytes.capacity() - before, Relaxed);
        self.len += bytes.len();
        true
    }

    fn keep(&mut self, piece: Piece<'_>, written: usize, copies: &mut Copies, laggards: &Laggards) {
        let rest = &piece.bytes()[written..];
        self.len += rest.len();
        let (held, written) = match piece {
            Piece::Common(payload) => (copies.of(payload, laggards), written),
            Piece::Own(_) => (Held::new(rest, laggards), 0),
        };
        self.chunks.push_back(Chunk {
            held,
            written,
            ends_packet: false,
        });
    }
}

impl Chunk {
    fn unwritten(&self) -> &[u8] {
        &self.held.bytes[self.written..]
    }

    /// Whether there is room for all of `pieces`, and none of them is worth sharing.
    fn fits(&self, pieces: &[Piece<'_>]) -> bool {
        let bytes: usize = pieces.iter().map(|piece| piece.bytes().len()).sum();
        self.held.bytes.len() + bytes <= CHUNK_BYTES
            && pieces.iter().all(|piece| matches!(piece, Piece::Own(_)))
    }
}

impl Held {
    fn new(bytes: &[u8], laggards: &Laggards) -> Arc<Self> {
        let (bytes, total) = (bytes.to_vec(), laggards.total.clone());
        total.fetch_add(bytes.capacity(), Relaxed);
        Arc::new(Self { bytes, total })
    }
}

impl Drop for Held {
    fn drop(&mut self) {
        self.total.fetch_sub(self.bytes.capacity(), Relaxed);
    }
}
