//! What comes due while a stored session has no connection: its will, and its expiry.

use topicmesh_message::Origin;
use topicmesh_spool::{Command, Millis, QueueId, Session};

use super::engine::{Engine, Round};
use crate::mqtt::Will;

/// How many sessions one round expires.
const EXPIRIES_AT_ONCE: usize = 1024;

impl Engine {
    /// Fires the wills that are due, and ends the sessions that have expired.
    pub(super) fn ring_sessions(&mut self, round: &mut Round<'_>) {
        for _ in 0..EXPIRIES_AT_ONCE {
            let now = self.leader.now;
            let Some(&(due, queue)) = self.session_timers.first().filter(|timer| timer.0 <= now)
            else {
                break;
            };
            self.session_timers.remove(&(due, queue));
            match self
                .leader
                .state
                .session(queue)
                .and_then(Session::expires_at)
            {
                Some(end) if end <= now => self.end_session(queue, round),
                _ => self.fire_will(queue, round),
            }
        }
    }

    /// Stores a connection's will unless that is done already, and says whether the disk had room.
    pub(super) fn keep_will(&mut self, queue: QueueId, will: &Will) -> bool {
        let pending = self.leader.state.pending().len();
        if !self.has_will(queue) && self.store.has_room(pending + will.content.len()) {
            let will = Some((Millis::from(will.delay) * 1000, &*will.content));
            self.leader.state.execute(Command::SetWill { queue, will });
        }
        self.has_will(queue)
    }

    pub(super) fn clear_will(&mut self, queue: QueueId) {
        if self.has_will(queue) {
            self.leader
                .state
                .execute(Command::SetWill { queue, will: None });
        }
    }

    pub(super) fn fire_will(&mut self, queue: QueueId, round: &mut Round<'_>) {
        let session = self.leader.state.session(queue);
        if let Some((_, content)) = session.and_then(|session| session.will.as_ref()) {
            if let Some(rights) = self.rights_of(queue) {
                Will::fire(content, Origin::Spool, &rights, &mut round.turn);
            }
            self.clear_will(queue);
            // Or a crash could fire it again after subscribers have had it.
            round.must_commit = true;
        }
    }

    /// A session's entries for `session_timers`.
    pub(super) fn timers(&self, queue: QueueId) -> impl Iterator<Item = (Millis, QueueId)> + use<> {
        let session = self.leader.state.session(queue);
        [
            session.and_then(Session::expires_at),
            session.and_then(Session::will_due_at),
        ]
        .into_iter()
        .flatten()
        .map(move |due| (due, queue))
    }

    fn has_will(&self, queue: QueueId) -> bool {
        self.leader
            .state
            .session(queue)
            .is_some_and(|session| session.will.is_some())
    }
}
