//! Encoding a stretch of messages once, for all the subscribers that get the same bytes.

use std::ops::Range;

use arrayvec::ArrayVec;
use bumpalo::Bump;
use topicmesh_message::Message;
use topicmesh_mqtt::Version;

use crate::outlet::SPLICE_BYTES;

/// A shorter stretch is as quickly encoded again as looked up.
pub const SHORTEST: usize = 8;
/// How many different stretches are remembered.
const REMEMBERED: usize = 16;
/// How many bytes of encodings one delivery may keep.
const MAX_BYTES: usize = 4 << 20;

/// Positions in a turn's batch, and the protocol that they are wanted in.
pub type Stretch = (Range<usize>, Version);

/// The stretches that one delivery has met lately.
pub struct Broadcasts<'a> {
    arena: &'a Bump,
    recent: ArrayVec<(Stretch, Option<&'a [u8]>), REMEMBERED>,
    kept_bytes: usize,
}

impl<'a> Broadcasts<'a> {
    pub fn new(arena: &'a Bump) -> Self {
        Self {
            arena,
            recent: ArrayVec::new(),
            kept_bytes: 0,
        }
    }

    /// The bytes of a stretch that has been asked for before. Most have only one subscriber, for
    /// whom keeping the bytes would be a wasted copy.
    pub fn get<'b>(
        &mut self,
        stretch: Stretch,
        encode: impl FnOnce() -> Option<&'b [u8]>,
    ) -> Option<&'a [u8]> {
        let Some((_, bytes)) = self.recent.iter_mut().find(|known| known.0 == stretch) else {
            if self.recent.is_full() {
                self.recent.remove(0);
            }
            self.recent.push((stretch, None));
            return None;
        };
        if bytes.is_none() && self.kept_bytes < MAX_BYTES {
            *bytes = encode().map(|encoded| &*self.arena.alloc_slice_copy(encoded));
            self.kept_bytes += bytes.map_or(0, <[u8]>::len);
        }
        *bytes
    }
}

/// Large payloads are shared as they are, and aliases can make a stretch far longer than was read.
pub fn is_worth_keeping(messages: &[Message<'_>]) -> bool {
    let bytes = messages.iter().try_fold(0, |sum, message| {
        let payload = Some(message.payload.len()).filter(|&bytes| bytes < SPLICE_BYTES)?;
        Some(sum + message.topic.as_str().len() + payload)
    });
    bytes.is_some_and(|bytes| bytes <= MAX_BYTES / 2)
}
