//! Expiring messages that nobody is reading.
//!
//! A queue keeps one alarm for each stretch of 256 message numbers. When it rings, that stretch
//! is read, so expiry costs no memory for each message. A stretch may ring once for each of its
//! messages, so the headers of large ones are remembered for a while.

use std::io;

use topicmesh_resource::QueueKind;

use super::Leader;
use crate::{DeadReason, Header, MessageId, Millis, Queue, QueueId, Storage, Stored};

/// A stretch is read again no sooner than this. Delivery checks the exact time itself.
pub(super) const RECHECK: Millis = 250;
/// What going through a stretch costs from the budget, besides its large messages.
const STRETCH_BYTES: usize = 128 << 10;
const LARGE_BYTES: usize = 2 << 10;
const MAX_HEADERS: usize = 16_384;

impl Leader {
    pub(super) fn expire_due(
        &mut self,
        id: QueueId,
        storage: &mut impl Storage,
        budget: &mut usize,
    ) -> io::Result<()> {
        self.trim_log(id, storage, budget)?;
        while let Some(queue) = self.state.queue(id)
            && let Some((_, stretch)) = queue
                .first_alarm()
                .filter(|&(time, _)| time < self.now && *budget > 0)
        {
            let (entries, mut next) = (queue.stretch(stretch).collect::<Vec<_>>(), None);
            for entry in entries {
                // Only burying and remembering spend the budget here, so the next try gets further.
                if *budget == 0 {
                    return Ok(());
                }
                let (header, length) = self.header(entry.id, storage, budget)?;
                let queue = self.state.queue(id).expect("it has this entry");
                let Some(expiry) = self.expiry(id, queue, entry.id, &header) else {
                    continue;
                };
                if expiry < self.now && !self.is_unsettled(id, entry.id) {
                    *budget = budget.saturating_sub(length);
                    self.large_headers.remove(&entry.id);
                    self.bury(id, entry, DeadReason::Expired, storage)?;
                } else {
                    next = Some(
                        expiry
                            .max(self.now + RECHECK)
                            .min(next.unwrap_or(Millis::MAX)),
                    );
                }
            }
            *budget = budget.saturating_sub(STRETCH_BYTES);
            self.state
                .queue_mut(id)
                .expect("it was just read")
                .set_alarm(stretch, next);
        }
        Ok(())
    }

    /// The times in a queued message's header, and the message's size.
    fn header(
        &mut self,
        id: MessageId,
        storage: &mut impl Storage,
        budget: &mut usize,
    ) -> io::Result<(Header<'static>, usize)> {
        if let Some(&known) = self.large_headers.get(&id) {
            return Ok(known);
        }
        let body = self.state.body(id, storage)?;
        let read = (Stored::decode(body)?.header.without_death(), body.len());
        if body.len() >= LARGE_BYTES {
            if self.large_headers.len() == MAX_HEADERS {
                self.large_headers.clear();
            }
            self.large_headers.insert(id, read);
            *budget = budget.saturating_sub(body.len());
        }
        Ok(read)
    }

    /// When a message expires. Once a session's client may have seen it, it no longer does, since
    /// MQTT requires it to be sent again (section 4.3.3).
    #[inline]
    pub(super) fn expiry(
        &self,
        id: QueueId,
        queue: &Queue,
        message: MessageId,
        header: &Header<'_>,
    ) -> Option<Millis> {
        let is_assigned = || {
            self.state
                .session(id)
                .is_some_and(|session| session.assigned.contains_key(&message))
        };
        let has_begun =
            || queue.kind == QueueKind::Session && (queue.failures(message).0 > 0 || is_assigned());
        queue.expiry(header).filter(|_| !has_begun())
    }
}
