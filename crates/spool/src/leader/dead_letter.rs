//! Moving messages to a dead message queue, and back.
//!
//! A move stores the message anew and removes the old one in the same entry, so it is atomic,
//! and a message that dies on two queues is there twice, each time with its own origin.

use std::io;

use topicmesh_resource::{DEAD_MESSAGE_QUEUE, QueueKind, Redriven};

use super::{Leader, Mishap, after};
use crate::{
    Command, DeadLetter, DeadReason, Entry, Header, MessageId, QueueId, Storage, Stored,
    decode_content,
};

/// How many messages one step of a redrive looks at.
const REDRIVE_STEP: usize = 256;
/// Once the pending entry is this large, dead messages wait for a later one.
const LARGE_ENTRY: usize = 8 << 20;

impl Leader {
    /// Buries a message now or soon. A consumer that leaves can kill gigabytes at a stroke.
    pub(super) fn condemn(
        &mut self,
        queue: QueueId,
        entry: Entry,
        reason: DeadReason,
        storage: &mut impl Storage,
    ) -> io::Result<()> {
        if self.condemned.is_empty() && self.state.pending().len() < LARGE_ENTRY {
            return self.bury(queue, entry, reason, storage);
        }
        self.state.execute(Command::SetAside { queue, entry });
        let lane = entry.lane.aside();
        self.condemned
            .push_back((queue, Entry { lane, ..entry }, reason));
        Ok(())
    }

    pub(super) fn bury_condemned(
        &mut self,
        storage: &mut impl Storage,
        budget: &mut usize,
    ) -> io::Result<()> {
        while *budget > 0
            && let Some((queue, entry, reason)) = self.condemned.pop_front()
        {
            if self
                .state
                .queue(queue)
                .is_some_and(|queue| queue.contains(entry))
                && let Some(location) = self.state.location(entry.id)
            {
                *budget = budget.saturating_sub(location.length as usize);
                self.bury(queue, entry, reason, storage)?;
            }
        }
        Ok(())
    }

    /// Takes a message that cannot be delivered out of the way.
    pub(super) fn bury(
        &mut self,
        from: QueueId,
        entry: Entry,
        reason: DeadReason,
        storage: &mut impl Storage,
    ) -> io::Result<()> {
        let Some(queue) = self.state.queue(from) else {
            return Ok(());
        };
        if queue.kind == QueueKind::Cache {
            return self.expire_value(from, entry.id, storage);
        }
        let (origin, named) = (
            queue.name.clone(),
            queue.settings.dead_message_queue.as_deref(),
        );
        let (is_named, to) = (
            named.is_some(),
            self.state
                .queue_named(queue.vpn, named.unwrap_or(DEAD_MESSAGE_QUEUE)),
        );
        if reason == DeadReason::Expired {
            self.count(from, Mishap::Expired);
            if !is_named {
                self.state.execute(Command::Remove { queue: from, entry });
                return Ok(());
            }
        }
        let body = self.state.body(entry.id, storage)?.to_vec();
        let stored = Stored::decode(&body)?;
        // One that dies again keeps its first cause, so that a redrive still takes it home.
        let dead = stored.header.dead.or(Some(DeadLetter {
            reason,
            queue: &origin,
        }));
        if self.transfer(from, entry, stored, to, dead, storage)? {
            self.count(from, Mishap::DeadLettered);
        } else {
            self.state.execute(Command::SetAside { queue: from, entry });
            self.count(from, Mishap::SetAside);
        }
        Ok(())
    }

    /// Sends some of a queue's dead messages with numbers in `range` back to where they came from.
    /// Adds to `tally`, and moves the start of `range` on; it is empty when the redrive is done.
    /// The last step makes what the queue had set aside deliverable again.
    pub fn redrive(
        &mut self,
        from: QueueId,
        range: &mut std::ops::Range<MessageId>,
        tally: &mut Redriven,
        storage: &mut impl Storage,
        budget: usize,
    ) -> io::Result<()> {
        let mut entries = self
            .state
            .queue(from)
            .map_or_else(Vec::new, |queue| queue.oldest(range.start, REDRIVE_STEP));
        entries.retain(|entry| entry.id < range.end);
        if entries.is_empty() {
            range.start = range.end;
        }
        let mut read = 0;
        for entry in entries {
            if read >= budget {
                break;
            }
            range.start = MessageId(entry.id.0 + 1);
            let body = self.state.body(entry.id, storage)?.to_vec();
            read += body.len();
            let stored = Stored::decode(&body)?;
            let Some(dead) = stored.header.dead else {
                tally.moved += u64::from(entry.lane.is_aside());
                continue;
            };
            // An old message must not replace the value that a last value queue has now.
            let origin = self
                .state
                .queue(from)
                .and_then(|it| self.state.queue_named(it.vpn, dead.queue));
            let to = origin.filter(|&to| {
                (self.state.queue(to)).is_some_and(|to| !to.settings.last_value || to.is_empty())
            });
            match !self.is_unsettled(from, entry.id)
                && self.transfer(from, entry, stored, to, None, storage)?
            {
                true => tally.moved += 1,
                false => tally.left += 1,
            }
        }
        if range.is_empty() {
            self.restore_aside(from);
        }
        Ok(())
    }

    fn restore_aside(&mut self, queue: QueueId) {
        if (self.state.queue(queue)).is_some_and(|queue| queue.set_aside_len() > 0) {
            self.state.execute(Command::RestoreAside { queue });
            self.rewind(queue);
            self.touch(queue);
        }
    }

    /// Moves a message if `to` has room, and says whether it did. A dead message does not expire
    /// by its own time to live, and one that is sent back starts that time afresh.
    fn transfer(
        &mut self,
        from: QueueId,
        entry: Entry,
        stored: Stored<'_>,
        to: Option<QueueId>,
        dead: Option<DeadLetter<'_>>,
        storage: &mut impl Storage,
    ) -> io::Result<bool> {
        let Some(to) = to.filter(|&to| to != from) else {
            return Ok(false);
        };
        let arena = bumpalo::Bump::new();
        let handling = self.policies.handling(
            self.state.definitions(),
            &decode_content(stored.content, &arena)?,
        );
        let expires_at = handling
            .ttl
            .filter(|_| dead.is_none())
            .map(|ttl| after(self.now, ttl));
        let header = Header {
            stored_at: self.now,
            expires_at,
            not_before: None,
            dead,
            ..stored.header
        };
        Stored {
            header,
            content: stored.content,
        }
        .encode(&mut self.body);
        let fits = self.aim_at(to, &header, storage);
        if fits {
            self.state.execute(Command::Remove { queue: from, entry });
            self.store(handling.partition_key);
        }
        Ok(fits)
    }
}
