//! What the tests of named queues add to the node and the client.

use serde_json::Value;
use topicmesh_broker::AdminError;
use topicmesh_mqtt::{AckKind, Packet, Property, QoS, Reason, extension};
use topicmesh_resource::{QueueStatus, QueuedMessage, Redriven, Source};
use topicmesh_selector::Selector;

use crate::client::{Answer, Client, Delivery, at};
use crate::node::{Node, eventually};

impl Node {
    /// A broker with these resources, as the API takes them.
    #[track_caller]
    pub fn with(resources: Value) -> Self {
        let node = Self::start();
        node.apply(resources).unwrap();
        node
    }

    /// A broker with a queue `q` that subscribes to `t`, and has these other settings.
    #[track_caller]
    pub fn with_queue(settings: Value) -> Self {
        let node = Self::start();
        node.set_queue(settings);
        node
    }

    /// Replaces the other settings of `q`.
    #[track_caller]
    pub fn set_queue(&self, mut settings: Value) {
        (settings["name"], settings["subscriptions"]) = ("q".into(), ["t"].into());
        self.apply(serde_json::json!({"queue": [settings]}))
            .unwrap();
    }

    #[track_caller]
    pub fn apply(&self, resources: Value) -> Result<(), AdminError> {
        let (admin, resources) = (
            self.broker.admin(),
            serde_json::from_value(resources).unwrap(),
        );
        self.runtime
            .block_on(admin.apply(resources, Source::Api, false, false))
            .map(drop)
    }

    #[track_caller]
    pub fn status(&self, queue: &str) -> QueueStatus {
        self.queue(queue).unwrap()
    }

    /// Publishes each payload at QoS 1 from a new client.
    #[track_caller]
    pub fn store(&self, topic: &str, payloads: &[&str]) {
        let mut publisher = self.client();
        payloads
            .iter()
            .for_each(|payload| publisher.persist(topic, payload));
    }

    #[track_caller]
    pub fn consumer(&self, queue: &str) -> Client {
        self.client().consuming(queue)
    }

    /// Every message that `selector` selects, read two to a page.
    pub fn browse(&self, queue: &str, selector: Option<&str>) -> Vec<QueuedMessage> {
        let selector = selector.map(|text| Selector::parse(text).unwrap());
        let (admin, mut messages, mut after) = (self.broker.admin(), Vec::new(), None);
        loop {
            let page = admin.browse(queue.into(), after, 2, selector.clone());
            let page = self.runtime.block_on(page).unwrap();
            messages.extend(page.items);
            let Some(next) = page.next else {
                return messages;
            };
            after = Some(next.parse().unwrap());
        }
    }

    /// The payloads in a queue, oldest first.
    pub fn contents(&self, queue: &str) -> Vec<String> {
        let messages = self.browse(queue, None).into_iter();
        messages
            .map(|message| String::from_utf8(message.message.payload).unwrap())
            .collect()
    }

    #[track_caller]
    pub fn redrive(&self, queue: &str) -> Redriven {
        self.runtime
            .block_on(self.broker.admin().redrive(queue.into()))
            .unwrap()
    }

    /// Rejects all that a queue offers.
    #[track_caller]
    pub fn reject_all(&self, queue: &str) {
        let mut consumer = self.consumer(queue);
        for message in consumer.settle_queues() {
            consumer.reject(&message);
        }
        self.dismiss(consumer, queue);
    }

    /// Drops a consumer's connection, and waits until the queue has noticed.
    #[track_caller]
    pub fn dismiss(&self, mut consumer: Client, queue: &str) {
        consumer.settle_queues();
        let before = self.status(queue).consumers;
        drop(consumer);
        eventually(|| self.status(queue).consumers < before);
    }
}

impl Client {
    #[track_caller]
    pub fn consuming(mut self, queue: &str) -> Self {
        let filter = format!("$queue/{}", queue.replace('#', "%23"));
        self.subscribe_at(&filter, QoS::AtLeastOnce);
        self
    }

    /// Subscribes at QoS 1 with one user property.
    #[track_caller]
    pub fn ask_for(&mut self, filter: &str, property: (&str, &str)) -> Answer {
        self.send_subscribe(&[filter], at(QoS::AtLeastOnce), &[Property::User(property)]);
        match self.receive() {
            Some(Packet::SubAck(suback)) => Answer {
                reason: Reason(suback.reasons[0]),
                text: suback.properties.reason_string().unwrap_or_default().into(),
            },
            other => panic!("expected SUBACK, got {other:?}"),
        }
    }

    #[track_caller]
    pub fn selecting(mut self, filter: &str, selector: &str) -> Self {
        let answer = self.ask_for(filter, (extension::SELECTOR, selector));
        assert_eq!(answer.reason, Reason::GRANTED_QOS_1, "{answer:?}");
        self
    }

    /// Publishes at QoS 1 with one user property, which must not be refused.
    #[track_caller]
    pub fn persist_tagged(&mut self, topic: &str, payload: &str, property: (&str, &str)) {
        self.persist_with(topic, payload, &[Property::User(property)]);
    }

    #[track_caller]
    pub fn try_persist(&mut self, topic: &str, payload: &str) -> Answer {
        self.try_publish_at(QoS::AtLeastOnce, topic, payload, &[])
    }

    #[track_caller]
    pub fn fail(&mut self, message: &Delivery) {
        self.send_ack(
            AckKind::PubAck,
            message.id.unwrap(),
            Reason::UNSPECIFIED_ERROR,
        );
    }

    #[track_caller]
    pub fn reject(&mut self, message: &Delivery) {
        self.send_ack(
            AckKind::PubAck,
            message.id.unwrap(),
            Reason::PAYLOAD_FORMAT_INVALID,
        );
    }
}

impl Answer {
    #[track_caller]
    pub fn refuses(&self, reason: Reason, words: &str) {
        assert!(
            self.reason == reason && self.text.contains(words),
            "{self:?}"
        );
    }
}
