//! Reading last values and replay logs, a little at a time and at a reader's pace.
//!
//! A cursor holds no message. It reads in order of number, which is mostly the order on disk.

use std::io;

use roaring::RoaringTreemap;
use topicmesh_message::VpnId;
use topicmesh_topic::Filter;

use super::Leader;
use super::expiry::RECHECK;
use crate::{Bodies, Floor, Lane, MessageId, QueueId, Stored};

/// How many numbers are taken from a set at a time.
const LOOKAHEAD: usize = 256;
/// What looking at a message costs from the budget, besides its size.
const LOOK_BYTES: usize = 64;
/// What looking at a topic costs.
const SLOT_BYTES: usize = 8;

/// A reader's place among the stored messages that a filter matches.
pub struct Cursor {
    vpn: VpnId,
    filter: Filter<'static>,
    pub(super) next: MessageId,
    source: Source,
}

enum Source {
    Values {
        /// Messages from this one on reach the reader live, and make their topics' values stale.
        live_from: MessageId,
        changes: u64,
        /// The topic from which the search goes on, until all of `ids` are found.
        unsearched: Option<Vec<u8>>,
        ids: RoaringTreemap,
    },
    Logs {
        /// Each with its floor when the reading began.
        logs: Vec<(QueueId, Floor)>,
        /// Whether it is to begin with whatever is oldest, and has passed nothing yet.
        is_afloat: bool,
    },
}

/// Why [`Leader::advance`] stopped.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Progress {
    /// The budget is spent, or the reader has had enough for now.
    Paused,
    /// The reader has had all that is stored now.
    Done,
    /// A log has lost messages that the reader had not reached.
    Overtaken,
}

impl Cursor {
    /// The number of the last message that it has passed.
    pub fn position(&self) -> Option<u64> {
        self.next.0.checked_sub(1)
    }

    /// For a reader who takes whatever is kept when it gets there, and will not go on to live
    /// messages. Trimming does not overtake it, and no value is too old for it.
    pub fn browsing(mut self) -> Self {
        const NEVER: MessageId = MessageId(u64::MAX);
        match &mut self.source {
            Source::Values { live_from, .. } => *live_from = NEVER,
            Source::Logs { logs, is_afloat } => {
                *is_afloat = false;
                logs.iter_mut().for_each(|(_, floor)| floor.id = NEVER);
            }
        }
        self
    }

    /// Without `next`, it begins with the oldest message.
    pub(super) fn over_logs(
        vpn: VpnId,
        filter: Filter<'static>,
        next: Option<MessageId>,
        logs: Vec<(QueueId, Floor)>,
    ) -> Self {
        Self {
            vpn,
            filter,
            next: next.unwrap_or(MessageId(0)),
            source: Source::Logs {
                logs,
                is_afloat: next.is_none(),
            },
        }
    }
}

impl Leader {
    /// A quick look, which spares most subscriptions a cursor.
    pub fn may_have_values(&self, vpn: VpnId, filter: &Filter<'_>) -> bool {
        const STEPS: usize = 32;
        self.state.values(vpn).is_some_and(|values| {
            let mut is_found = false;
            values
                .scan(filter, Vec::new(), STEPS, |_, _| is_found = true)
                .is_some()
                || is_found
        })
    }

    /// A cursor over the last values that a filter matches, for a reader who gets all that is
    /// published from now on by other means.
    pub fn last_values(&self, vpn: VpnId, filter: Filter<'static>) -> Cursor {
        let source = Source::Values {
            live_from: self.state.next_message_id(),
            changes: self.state.cache_changes(vpn),
            unsearched: Some(Vec::new()),
            ids: RoaringTreemap::new(),
        };
        Cursor {
            vpn,
            filter,
            next: MessageId(0),
            source,
        }
    }

    /// Gives `take` the next messages that have not expired, until it wants no more.
    pub fn advance(
        &self,
        cursor: &mut Cursor,
        bodies: &mut impl Bodies,
        budget: &mut usize,
        mut take: impl FnMut(MessageId, Stored<'_>) -> io::Result<bool>,
    ) -> io::Result<Progress> {
        if let Some(progress) = self.prepare_cursor(cursor, budget) {
            return Ok(progress);
        }
        let is_unchanged = self.is_unchanged(cursor);
        let is_doubtful = matches!(cursor.source, Source::Values { .. })
            && self.may_have_expired_values(cursor.vpn);
        loop {
            let ahead = self.ahead(cursor);
            for &id in &ahead {
                if *budget == 0 {
                    return Ok(Progress::Paused);
                }
                (cursor.next, *budget) = (MessageId(id.0 + 1), budget.saturating_sub(LOOK_BYTES));
                let Some(location) = self.state.location(id) else {
                    continue;
                };
                if is_doubtful && self.has_expired_successor(cursor.vpn, id, bodies)? {
                    continue;
                }
                let body = self.state.body_at(location, bodies)?;
                *budget = budget.saturating_sub(body.len());
                let stored = Stored::decode(body)?;
                let is_due = stored
                    .header
                    .expires_at
                    .is_none_or(|expiry| expiry >= self.now)
                    && (is_unchanged || self.is_due(cursor, id, &stored)?);
                if is_due && !take(id, stored)? {
                    return Ok(Progress::Paused);
                }
            }
            if ahead.is_empty() {
                return Ok(Progress::Done);
            }
        }
    }

    /// Says why nothing can be read yet, or any more.
    fn prepare_cursor(&self, cursor: &mut Cursor, budget: &mut usize) -> Option<Progress> {
        match &mut cursor.source {
            Source::Logs { logs, is_afloat } => {
                *is_afloat &= cursor.next.0 == 0;
                for (log, first) in logs {
                    match self.state.queue(*log).and_then(|log| log.floor) {
                        Some(floor) if *is_afloat => *first = floor,
                        Some(floor) if floor.id <= first.id.max(cursor.next) => {}
                        _ => return Some(Progress::Overtaken),
                    }
                }
                None
            }
            Source::Values {
                unsearched,
                ids,
                live_from,
                ..
            } => {
                let (from, values, mut found) = (
                    unsearched.take()?,
                    self.state.values(cursor.vpn)?,
                    Vec::new(),
                );
                *unsearched = values.scan(
                    &cursor.filter,
                    from,
                    (*budget / SLOT_BYTES).max(1),
                    |leaf, slots| {
                        found.extend(
                            leaf.ids[slots]
                                .iter()
                                .filter(|&id| id < live_from)
                                .map(|id| id.0),
                        );
                    },
                );
                found.sort_unstable();
                *budget = unsearched
                    .as_ref()
                    .map_or(budget.saturating_sub(found.len() * SLOT_BYTES), |_| 0);
                *ids |= RoaringTreemap::from_sorted_iter(found).expect("a message has one topic");
                unsearched.is_some().then_some(Progress::Paused)
            }
        }
    }

    fn ahead(&self, cursor: &Cursor) -> Vec<MessageId> {
        match &cursor.source {
            Source::Values { ids, .. } => {
                let mut ids = ids.iter();
                ids.advance_to(cursor.next.0);
                ids.take(LOOKAHEAD).map(MessageId).collect()
            }
            Source::Logs { logs, .. } => {
                let logs = logs.iter().filter_map(|(log, _)| self.state.queue(*log));
                let entries =
                    logs.flat_map(|log| log.entries(Lane(0), cursor.next).take(LOOKAHEAD));
                let mut ids: Vec<_> = entries.map(|entry| entry.id).collect();
                ids.sort_unstable();
                ids.dedup();
                ids.truncate(LOOKAHEAD);
                ids
            }
        }
    }

    /// Whether every value that a cursor has found is sure to be current still.
    fn is_unchanged(&self, cursor: &Cursor) -> bool {
        matches!(cursor.source, Source::Values { changes, .. } if changes == self.state.cache_changes(cursor.vpn))
            && self
                .state
                .caches(cursor.vpn)
                .all(|(_, cache)| cache.settings.max_ttl.is_none())
    }

    /// Whether a value may have expired that has not been removed yet.
    fn may_have_expired_values(&self, vpn: VpnId) -> bool {
        let mut alarms = self
            .state
            .caches(vpn)
            .filter_map(|(_, cache)| cache.first_alarm());
        alarms.any(|(time, _)| time <= self.now + RECHECK)
    }

    /// Whether the newest value of a message's topic has expired, so that it would pass for current.
    fn has_expired_successor(
        &self,
        vpn: VpnId,
        id: MessageId,
        bodies: &mut impl Bodies,
    ) -> io::Result<bool> {
        let topic = Stored::decode(self.state.body(id, bodies)?)?.topic()?;
        let newest = self
            .state
            .history(vpn, topic.as_str())
            .last()
            .filter(|&&it| it != id);
        let Some((newest, (_, cache))) =
            newest.and_then(|&it| Some((it, self.state.cache_of(vpn, it)?)))
        else {
            return Ok(false);
        };
        let header = Stored::decode(self.state.body(newest, bodies)?)?.header;
        Ok(cache
            .expiry(&header)
            .is_some_and(|expiry| expiry < self.now))
    }

    #[inline]
    fn is_due(&self, cursor: &Cursor, id: MessageId, stored: &Stored<'_>) -> io::Result<bool> {
        let is_fresh = |expiry: Option<u64>| expiry.is_none_or(|expiry| expiry >= self.now);
        let Source::Values {
            live_from, changes, ..
        } = cursor.source
        else {
            return Ok(cursor.filter.matches(stored.topic()?));
        };
        let cache = self.state.cache_of(cursor.vpn, id);
        if !cache.is_some_and(|(_, cache)| is_fresh(cache.expiry(&stored.header))) {
            return Ok(false);
        }
        Ok(changes == self.state.cache_changes(cursor.vpn)
            || self
                .state
                .history(cursor.vpn, stored.topic()?.as_str())
                .last()
                < Some(&live_from))
    }
}
