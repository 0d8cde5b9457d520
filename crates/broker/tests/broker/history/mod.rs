//! Last values and replay, and what their tests add to the node and the client.

mod caches;
mod refills;
mod replays;
mod retained;
mod snapshots;

use std::fmt::Display;
use std::num::NonZeroU16;

use serde_json::{Value, json};
use topicmesh_broker::{Admin, AdminError};
use topicmesh_mqtt::extension::{CAUGHT_UP, REPLAY};
use topicmesh_mqtt::{AckKind, Packet, Property, Publish, QoS, Reason};
use topicmesh_resource::{Replayed, StoredMessage, Uncached};
use topicmesh_topic::Filter;

use crate::client::{Answer, Client, Delivery, at, encode, publication};
use crate::node::Node;

fn native(filter: &str) -> Filter<'static> {
    Filter::native(filter).unwrap().into_owned()
}

/// Each as `topic=payload`.
fn pairs(messages: &[Delivery]) -> Vec<String> {
    messages
        .iter()
        .map(|it| format!("{}={}", it.topic, it.text()))
        .collect()
}

impl Node {
    /// A broker with a cache named `c` for `c/>`, which has these other settings.
    fn with_cache(mut settings: Value) -> Self {
        (settings["name"], settings["topics"]) = ("c".into(), ["c/>"].into());
        Self::with(json!({"cache": [settings]}))
    }

    /// A broker with a replay log named `log` for `o/>`, which has these other settings.
    fn with_log(mut settings: Value) -> Self {
        (settings["name"], settings["topics"]) = ("log".into(), ["o/>"].into());
        Self::with(json!({"replay": [settings]}))
    }

    pub fn values_for(
        &self,
        caller: &Admin,
        filter: &str,
    ) -> Result<Vec<StoredMessage>, AdminError> {
        let (mut reader, mut values) = (caller.last_values(native(filter))?, Vec::new());
        while let Some(page) = self.runtime.block_on(reader.next_page())? {
            values.extend(page);
        }
        Ok(values)
    }

    /// Every last value as `topic=payload`, in order of topic.
    pub fn values(&self) -> Vec<String> {
        let values = self.values_for(&self.broker.admin(), ">").unwrap();
        values
            .iter()
            .map(|it| format!("{}={}", it.topic, str::from_utf8(&it.payload).unwrap()))
            .collect()
    }

    pub fn delete_values(&self, caller: &Admin, filter: &str) -> Result<Uncached, AdminError> {
        self.runtime.block_on(caller.delete_values(native(filter)))
    }

    pub fn refill(
        &self,
        caller: &Admin,
        queue: &str,
        filter: &str,
        since: &str,
    ) -> Result<Replayed, AdminError> {
        self.runtime.block_on(caller.replay_into(
            queue.into(),
            native(filter),
            since.parse().unwrap(),
        ))
    }
}

impl Client {
    /// Publishes at QoS 1 with the retain flag.
    #[track_caller]
    pub fn try_retain(&mut self, topic: &str, payload: &str) -> Answer {
        let id = NonZeroU16::MAX;
        self.send(Packet::Publish(Publish {
            qos: QoS::AtLeastOnce,
            id: Some(id),
            retain: true,
            ..publication(topic, payload.as_bytes())
        }));
        self.answer(AckKind::PubAck, id)
    }

    #[track_caller]
    pub fn retain(&mut self, topic: &str, payload: &str) {
        let answer = self.try_retain(topic, payload);
        assert!(!answer.reason.is_error(), "{answer:?}");
    }

    /// Publishes at QoS 0 or 1 in bursts, and returns once the spool has taken them all.
    #[track_caller]
    fn pour(
        &mut self,
        qos: QoS,
        messages: impl IntoIterator<Item = (impl AsRef<str>, impl Display)>,
    ) {
        let mut messages = messages.into_iter().peekable();
        while messages.peek().is_some() {
            let (mut burst, mut ids) = (Vec::new(), Vec::new());
            for (id, (topic, payload)) in (1..2000).zip(&mut messages) {
                let (id, payload) = (
                    NonZeroU16::new(id).filter(|_| qos > QoS::AtMostOnce),
                    payload.to_string(),
                );
                let publish = Publish {
                    qos,
                    id,
                    ..publication(topic.as_ref(), payload.as_bytes())
                };
                burst.extend(encode(Packet::Publish(publish), self.version));
                ids.extend(id);
            }
            self.send_bytes(&burst);
            for id in ids {
                assert!(!self.answer(AckKind::PubAck, id).reason.is_error());
            }
        }
        self.settle_queues();
    }

    /// Subscribes to the marker, and then to the filter.
    #[track_caller]
    fn joining(mut self, filter: &str, qos: QoS) -> Self {
        self.subscribe(CAUGHT_UP);
        self.subscribe_at(filter, qos);
        self
    }

    #[track_caller]
    fn replaying(mut self, filter: &str, qos: QoS, since: &str) -> Self {
        self.subscribe(CAUGHT_UP);
        assert_eq!(
            self.subscribe_with(filter, at(qos), &[Property::User((REPLAY, since))]),
            Reason(qos as u8)
        );
        self
    }

    /// Accepts messages up to the marker.
    #[track_caller]
    fn catch_up(&mut self) -> Vec<Delivery> {
        std::iter::repeat_with(|| self.take(1).remove(0))
            .take_while(|it| it.topic != CAUGHT_UP)
            .collect()
    }
}
