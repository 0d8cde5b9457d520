//! What a delivery does for a client that conflates.

use std::sync::Arc;
use std::time::Instant;

use bumpalo::Bump;
use bumpalo::collections::Vec as BumpVec;
use topicmesh_message::{Message, Mode, Property};
use topicmesh_mqtt::extension::CAUGHT_UP;
use topicmesh_spool::decode_content;
use topicmesh_topic::Topic;

use super::{Conflation, Pace, Value};
use crate::client::Client;
use crate::delivery::Handover;
use crate::events::Subject;
use crate::turn::Turn;

impl Client {
    /// When conflation next has something to do.
    pub fn release_at(&self) -> Option<Instant> {
        self.egress.lock().conflation.as_ref()?.alarm
    }

    /// Begins a delivery, which sends the held values that are due and sets a new alarm.
    pub fn release(self: &Arc<Self>, turn: &mut Turn<'_>) {
        if let Some(conflation) = &mut self.egress.lock().conflation {
            conflation.alarm = None;
        }
        turn.parcels().add_answer(self, |_| {});
    }
}

impl<'a, const TRACED: bool> Handover<'a, '_, TRACED> {
    /// Sends what has waited long enough, and what belongs to subscriptions that have ended.
    #[cold]
    pub(crate) fn begin_conflating(&mut self) {
        self.release_due(false);
        let conflation = self.conflation();
        if !conflation.ended.is_empty() {
            let topics = conflation.held_for(&conflation.ended);
            topics.iter().for_each(|topic| self.release_topic(topic));
        }
        self.account();
    }

    /// Sends or holds a live message that only conflating subscriptions have attracted.
    pub(crate) fn conflate(&mut self, message: &Message<'a>, ids: &[u32], pace: Pace) {
        let (topic, conflation) = (message.topic, self.egress.conflation.as_deref());
        // Each answer in an inbox is to a different question.
        if topic.first_level() == "#P2P" || conflation.is_some_and(|it| it.has_ended(topic)) {
            self.make_way(topic);
            return self.send_attracted(message, Mode::Direct, ids);
        }
        let name = topic.as_str();
        let must_wait =
            self.client.outlet.behind() > 0 || conflation.is_some_and(|it| it.knows(name));
        let is_dropped = (must_wait || !pace.time().is_zero())
            && self.output.has_no_room(conflation.map_or(0, |it| it.bytes))
            && !conflation.is_some_and(|it| it.has_value(name));
        if self.withholds(topic) {
            return;
        }
        let now = self.now();
        if is_dropped {
            self.drop_too_slow(message);
        } else if must_wait {
            self.replaced += u64::from(self.conflation().hold(message, ids, pace, now));
        } else {
            self.send(message, None, ids);
            if !pace.time().is_zero() {
                self.conflation().delivered(name, pace, now);
            }
        }
    }

    /// Counts a value of a snapshot as a delivery, while that leaves room for live topics. A
    /// snapshot has any size, and must not get its reader cut off.
    pub(crate) fn note_snapshot(&mut self, topic: Topic<'_>, pace: Pace) {
        let room = self.node.settings.limits.max_subscriber_backlog / 4;
        if !pace.time().is_zero() && self.conflation().bytes < room {
            let now = self.now();
            self.conflation().delivered(topic.as_str(), pace, now);
        }
    }

    /// Sends what must come before a message that is not conflated.
    #[inline]
    pub(crate) fn make_way(&mut self, topic: Topic<'_>) {
        if self.egress.conflation.is_none() {
            return;
        }
        if topic.as_str() == CAUGHT_UP {
            // A snapshot leaves out the topics that have been published to since it began.
            self.release_due(true);
        } else {
            self.release_topic(topic.as_str());
        }
    }

    /// Ends a delivery, and arranges the next.
    #[cold]
    pub(crate) fn finish_conflating(&mut self) {
        self.release_due(false);
        let is_open = self.account();
        self.output.send();
        let (node, outlet) = (self.node, &self.client.outlet);
        if self.replaced > 0 {
            node.tallies.add_quietly("CONFLATED", self.replaced);
        }
        let conflation = self.conflation();
        conflation.ended = Vec::new();
        match conflation.next_due().filter(|_| is_open) {
            None => self.egress.conflation = None,
            // Its shard begins a delivery when the socket has caught up.
            Some(_) if outlet.behind() > 0 => {}
            Some(due) if conflation.alarm.is_some_and(|alarm| alarm <= due) => {}
            Some(due) => {
                conflation.alarm = Some(due);
                outlet.nudge(node);
            }
        }
    }

    fn conflation(&mut self) -> &mut Conflation {
        self.egress.conflation.get_or_insert_default()
    }

    fn now(&mut self) -> Instant {
        *self.began.get_or_insert_with(Instant::now)
    }

    /// Counts what is held as backlog, and says whether the client can still be sent anything.
    fn account(&mut self) -> bool {
        let bytes = self.conflation().bytes;
        self.client.outlet.set_held(self.node, bytes)
    }

    fn release_due(&mut self, even_if_behind: bool) {
        let now = self.now();
        while (even_if_behind || self.client.outlet.behind() == 0)
            && let Some(value) = self.conflation().take_due(now)
        {
            self.release(&value);
        }
    }

    fn release_topic(&mut self, topic: &str) {
        if let Some(value) = self.conflation().take(topic) {
            self.release(&value);
        }
    }

    fn release(&mut self, value: &Value) {
        if self.client.outlet.behind() > 0 {
            // Or it would count twice, as held and in the socket's backlog.
            self.account();
        }
        let (arena, subject) = (Bump::new(), Subject::Client(self.client));
        let message = decode_content(&value.content, &arena).expect("it was encoded to be held");
        if let Some(screen) = self.screen.as_ref().filter(|it| !it.passes(message.topic)) {
            return screen.report(self.node, self.client, 1, message.topic);
        }
        let mut properties = BumpVec::from_iter_in(message.properties.iter().copied(), &arena);
        for property in &mut properties {
            if let Property::TimeToLive(left) = property {
                *left = left.saturating_sub(self.now().saturating_duration_since(value.since));
                if left.is_zero() {
                    let detail = &"a message expired while it was held for conflation";
                    return self.node.report("MESSAGE_EXPIRED", 1, subject, detail);
                }
            }
        }
        let message = Message {
            properties: &properties,
            ..message
        };
        let message = self.label(&message).unwrap_or(message);
        let (encoder, ids) = (&mut self.egress.encoder, &value.subscription_ids);
        match encoder.encode_head(&message, None, ids, self.scratch, self.output.buffer()) {
            Ok(()) => {
                self.trace_sent(&message, None);
                self.output.finish_briefly(message.payload);
            }
            Err(_) => self.give_up(&message, None),
        }
    }
}
