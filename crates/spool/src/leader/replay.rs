//! Replay logs: bounding them, finding a place in them, and refilling a queue from them.
//!
//! A log is a queue that nobody consumes, so a message that other queues hold too is stored once.

use std::io;
use std::time::{Duration, UNIX_EPOCH};

use topicmesh_message::VpnId;
use topicmesh_resource::{QueueKind, Replayed, Since};
use topicmesh_topic::{Filter, Topic};

use super::enqueue::partition_hash;
use super::selection::selects;
use super::{Cursor, Leader, Progress, Refused, after};
use crate::{
    Bodies, Command, Floor, Lane, MessageId, Millis, Queue, QueueId, Storage, Stored,
    decode_content,
};

/// How many messages one command may trim.
const TRIM_STEP: usize = 16_384;
/// How far below its size a log is trimmed at most. A longer stride would overtake a reader who
/// has just begun, however fast.
const TRIM_SLACK: u64 = 256 << 10;
/// A log is trimmed by age no more often than this.
const TRIM_PAUSE: Millis = 250;

/// Why a replay cannot begin.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[allow(missing_docs, reason = "the messages say it")]
pub enum Unreplayable {
    #[error("no replay log records any of these topics; declare one with [[replay]]")]
    Unrecorded,
    #[error(
        "the replay log does not reach back that far: its earliest point is {}{}; replay from \
         `start` to get all that it has",
        Since::Time(UNIX_EPOCH + Duration::from_millis(.0.time)),
        .0.id.0.checked_sub(1).map(|last| format!(", or position {last}")).unwrap_or_default()
    )]
    TooEarly(Floor),
    #[error("no message has position {0} yet")]
    TooLate(u64),
}

impl Leader {
    /// A cursor over what a VPN's logs have for a filter.
    pub fn replay(
        &self,
        vpn: VpnId,
        filter: Filter<'static>,
        since: Since,
        bodies: &mut impl Bodies,
    ) -> io::Result<Result<Cursor, Unreplayable>> {
        let logs = self
            .state
            .queues_from(vpn, "#replay/")
            .take_while(|(_, it)| it.kind == QueueKind::Replay);
        let logs = logs.filter(|(_, log)| {
            log.settings
                .subscriptions
                .iter()
                .any(|it| it.filter.overlaps(&filter))
        });
        let logs: Vec<_> = logs
            .filter_map(|(id, log)| Some((id, log.floor?)))
            .collect();
        let floors = logs.iter().map(|log| log.1);
        let latest = |a: Floor, b: Floor| Floor {
            id: a.id.max(b.id),
            time: a.time.max(b.time),
        };
        let Some(floor) = floors.reduce(latest) else {
            return Ok(Err(Unreplayable::Unrecorded));
        };
        let end = self.state.next_message_id();
        let millis = |time: Duration| after(0, time);
        let time = match since {
            Since::Start => return Ok(Ok(Cursor::over_logs(vpn, filter, None, logs))),
            Since::After(last) if last >= end.0 => return Ok(Err(Unreplayable::TooLate(last))),
            Since::After(last) if last + 1 < floor.id.0 => {
                return Ok(Err(Unreplayable::TooEarly(floor)));
            }
            Since::After(last) => {
                return Ok(Ok(Cursor::over_logs(
                    vpn,
                    filter,
                    Some(MessageId(last + 1)),
                    logs,
                )));
            }
            Since::Time(time) => time.duration_since(UNIX_EPOCH).map_or(0, millis),
            Since::Age(age) => self.now.saturating_sub(millis(age)),
        };
        if time < floor.time {
            return Ok(Err(Unreplayable::TooEarly(floor)));
        }
        let mut next = end;
        for log in logs.iter().filter_map(|log| self.state.queue(log.0)) {
            next = next.min(self.first_since(log, time, bodies)?.unwrap_or(end));
        }
        Ok(Ok(Cursor::over_logs(vpn, filter, Some(next), logs)))
    }

    /// Holds back a queue's deliveries while it is refilled, so that it delivers in order.
    pub fn begin_refill(&mut self, queue: QueueId) {
        *self.refilling.entry(queue).or_default() += 1;
    }

    /// The end of [`begin_refill`](Self::begin_refill).
    pub fn end_refill(&mut self, queue: QueueId) {
        self.refilling.entry(queue).and_modify(|count| *count -= 1);
        self.refilling.retain(|_, count| *count > 0);
        self.rewind(queue);
        self.touch(queue);
    }

    /// Puts a cursor's next messages on a queue, by reference. After a refusal the cursor is at the
    /// message that was refused.
    pub fn refill(
        &mut self,
        queue: QueueId,
        cursor: &mut Cursor,
        is_allowed: impl Fn(Topic<'_>) -> bool,
        tally: &mut Replayed,
        storage: &mut impl Storage,
        mut budget: usize,
    ) -> io::Result<Result<Progress, Refused>> {
        let mut found = Vec::new();
        let progress = self.advance(cursor, storage, &mut budget, |id, _| {
            found.push(id);
            Ok(true)
        })?;
        for id in found {
            self.body.clear();
            self.body.extend_from_slice(self.state.body(id, storage)?);
            if let Err(refused) = self.link(queue, id, &is_allowed, tally, storage)? {
                cursor.next = id;
                return Ok(Err(refused));
            }
        }
        Ok(Ok(progress))
    }

    /// Has a log trimmed soon, if that may be needed.
    #[inline]
    pub(super) fn watch_log(&mut self, id: QueueId) {
        let Some(log) = self.state.queue(id) else {
            return;
        };
        let is_unwatched =
            log.settings.max_ttl.is_some() && !log.is_empty() && !self.armed.contains_key(&id);
        if is_unwatched || log.bytes() > log.settings.max_size.0 {
            self.arm(id, self.now);
        }
    }

    /// Drops the oldest messages of a queue that is a replay log, as far as its bounds demand.
    pub(super) fn trim_log(
        &mut self,
        id: QueueId,
        bodies: &mut impl Bodies,
        budget: &mut usize,
    ) -> io::Result<()> {
        let Some(log) = self.state.queue(id).filter(|log| log.floor.is_some()) else {
            return Ok(());
        };
        let (max_age, max_size) = (
            log.settings.max_ttl.map(|age| after(0, age.0)),
            log.settings.max_size.0,
        );
        let young = match max_age {
            Some(age) => self.first_since(log, self.now.saturating_sub(age), bodies)?,
            None => Some(MessageId(0)),
        };
        // A little more than it must, so that a busy log is not trimmed in every round.
        let mut excess = log.bytes().saturating_sub(max_size);
        excess += excess.min(1) * (max_size / 128).min(TRIM_SLACK);
        let doomed = log
            .entries(Lane(0), MessageId(0))
            .take(TRIM_STEP)
            .take_while(|entry| {
                let goes = excess > 0 || young.is_none_or(|young| entry.id < young);
                excess = excess.saturating_sub(
                    self.state
                        .location(entry.id)
                        .map_or(0, |it| it.length.into()),
                );
                goes
            });
        let (count, last) = doomed.fold((0, None), |(count, _), entry| (count + 1, Some(entry.id)));
        if let Some(last) = last {
            let floor = Floor {
                id: MessageId(last.0 + 1),
                time: self.stored_at(last, bodies)? + 1,
            };
            self.state.execute(Command::Trim { queue: id, floor });
        }
        *budget = budget.saturating_sub(count * 64);
        let oldest = self
            .state
            .queue(id)
            .and_then(Queue::ids)
            .and_then(|ids| ids.min());
        if let Some((age, oldest)) = max_age.zip(oldest) {
            let due = self
                .stored_at(MessageId(oldest), bodies)?
                .saturating_add(age + 1);
            self.arm(
                id,
                due.max(self.now + if count == TRIM_STEP { 0 } else { TRIM_PAUSE }),
            );
        }
        Ok(())
    }

    /// Puts the stored message in `self.body` on a queue, unless it should not be there.
    fn link(
        &mut self,
        to: QueueId,
        id: MessageId,
        is_allowed: impl Fn(Topic<'_>) -> bool,
        tally: &mut Replayed,
        storage: &mut impl Storage,
    ) -> io::Result<Result<(), Refused>> {
        let Some(queue) = self.state.queue(to) else {
            return Ok(Ok(()));
        };
        let Stored { header, content } = Stored::decode(&self.body)?;
        let header = header.without_death();
        self.arena.reset();
        let (message, selector) = (
            decode_content(content, &self.arena)?,
            queue.settings.selector.as_ref(),
        );
        if queue.find(id).is_some() {
            tally.present += 1;
            return Ok(Ok(()));
        } else if !is_allowed(message.topic)
            || queue
                .expiry(&header)
                .is_some_and(|expiry| expiry < self.now)
            || selector.is_some_and(|it| !selects(it, &message, &header, 0))
        {
            tally.skipped += 1;
            return Ok(Ok(()));
        }
        let handling = self.policies.handling(self.state.definitions(), &message);
        self.targets.splice(.., [to]);
        let obstacle = self
            .obstacle(to, queue, &header)
            .map(|obstacle| Refused::Queue {
                name: queue.name.clone(),
                obstacle,
            });
        if let Some(refused) = obstacle.or_else(|| self.shortage(queue.vpn, storage)) {
            return Ok(Err(refused));
        }
        let key = partition_hash(handling.partition_key, id);
        self.state.execute(Command::Link {
            queue: to,
            id,
            key,
            header,
        });
        tally.added += 1;
        Ok(Ok(()))
    }

    /// A log's first message that was stored at `time` or later.
    fn first_since(
        &self,
        log: &Queue,
        time: Millis,
        bodies: &mut impl Bodies,
    ) -> io::Result<Option<MessageId>> {
        let nth = |rank| log.ids()?.select(rank).map(MessageId);
        let (mut low, mut high) = (0_u64, log.len());
        while let Some(middle) = Some(low.midpoint(high)).filter(|_| low < high)
            && let Some(id) = nth(middle)
        {
            match self.stored_at(id, bodies)? < time {
                true => low = middle + 1,
                false => high = middle,
            }
        }
        Ok(nth(low))
    }

    fn stored_at(&self, id: MessageId, bodies: &mut impl Bodies) -> io::Result<Millis> {
        Ok(Stored::decode(self.state.body(id, bodies)?)?
            .header
            .stored_at)
    }
}
