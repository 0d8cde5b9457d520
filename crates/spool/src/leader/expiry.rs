//! Expiring messages that nobody is reading.
//!
//! A queue keeps one alarm for each stretch of 256 message numbers. When it rings, that stretch
//! is read, so expiry costs no memory for each message.

use std::io;

use topicmesh_resource::QueueKind;

use super::Leader;
use crate::{DeadReason, Header, MessageId, Millis, Queue, QueueId, Storage, Stored};

/// A stretch is read again no sooner than this. Delivery checks the exact time itself.
const RECHECK: Millis = 250;

impl Leader {
    pub(super) fn expire_due(
        &mut self,
        id: QueueId,
        storage: &mut impl Storage,
        budget: &mut usize,
    ) -> io::Result<()> {
        while let Some(queue) = self.state.queue(id)
            && let Some((_, stretch)) = queue
                .first_alarm()
                .filter(|&(time, _)| time < self.now && *budget > 0)
        {
            let (entries, mut next) = (queue.stretch(stretch).collect::<Vec<_>>(), None);
            for entry in entries {
                let (queue, body) = (self.state.queue(id), self.state.body(entry.id, storage)?);
                let header = Stored::decode(body)?.header;
                let Some(expiry) =
                    queue.and_then(|queue| self.expiry(id, queue, entry.id, &header))
                else {
                    continue;
                };
                if *budget == 0 {
                    return Ok(());
                }
                if expiry < self.now && !self.is_unsettled(id, entry.id) {
                    *budget = budget.saturating_sub(body.len());
                    self.bury(id, entry, DeadReason::Expired, storage)?;
                } else {
                    next = Some(
                        expiry
                            .max(self.now + RECHECK)
                            .min(next.unwrap_or(Millis::MAX)),
                    );
                }
            }
            *budget = budget.saturating_sub(16 << 10);
            self.state
                .queue_mut(id)
                .expect("it was just read")
                .set_alarm(stretch, next);
        }
        Ok(())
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
