//! Acknowledges as section 4.3 says, and checks each topic's numbers as they come.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::net::SocketAddr;
use std::num::NonZeroU16;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use topicmesh_mqtt::{AckKind, Packet, Publish, QoS};

use super::link::Identity;
use super::publisher::number_of;

#[derive(Debug)]
pub struct Consumer {
    pub identity: Identity,
    filter: &'static str,
    qos: QoS,
    topics: BTreeMap<&'static str, Sequence>,
    /// The QoS 2 messages that it has taken, and whose PUBREL has not come.
    unreleased: BTreeSet<NonZeroU16>,
}

#[derive(Debug)]
struct Sequence {
    may_repeat: bool,
    next: u64,
    end: u64,
}

impl Consumer {
    pub fn new(identity: Identity, filter: &'static str, qos: QoS) -> Self {
        Self {
            identity,
            filter,
            qos,
            topics: BTreeMap::new(),
            unreleased: BTreeSet::new(),
        }
    }

    /// All of this topic's messages must come, and each for the first time in order.
    pub fn expect(&mut self, topic: &'static str, may_repeat: bool) {
        let sequence = Sequence {
            may_repeat,
            next: 0,
            end: u64::MAX,
        };
        self.topics.insert(topic, sequence);
    }

    pub fn end_at(&mut self, totals: impl Iterator<Item = (&'static str, u64)>) {
        for (topic, total) in totals {
            self.topics.entry(topic).and_modify(|it| it.end = total);
        }
    }

    /// Subscribes, and leaves without acknowledging any message.
    pub fn subscribe(&mut self, broker: SocketAddr) -> io::Result<()> {
        let mut link = self.identity.connect(broker)?;
        link.subscribe(self.filter, self.qos)?;
        loop {
            if let Packet::SubAck(suback) = link.receive()? {
                assert_eq!(suback.reasons, [self.qos as u8]);
                return Ok(());
            }
        }
    }

    /// Goes on until the connection breaks, or every topic has ended.
    pub fn run(&mut self, broker: SocketAddr, received: &AtomicU64) -> io::Result<()> {
        let mut link = self.identity.connect(broker)?;
        while self.topics.values().any(|it| it.next < it.end) {
            let (answer, id) = match link.receive()? {
                Packet::Publish(message) => self.take(message),
                Packet::Ack(ack) if ack.kind == AckKind::PubRel => {
                    self.unreleased.remove(&ack.id);
                    (AckKind::PubComp, ack.id)
                }
                other => panic!("{self:#?} got {other:?}"),
            };
            link.acknowledge(answer, id)?;
            received.fetch_add(1, Relaxed);
        }
        Ok(())
    }

    fn take(&mut self, message: Publish<'_>) -> (AckKind, NonZeroU16) {
        let id = message.id.expect("nothing comes at QoS 0");
        if message.qos == QoS::AtLeastOnce {
            self.check(message);
            return (AckKind::PubAck, id);
        }
        if self.unreleased.insert(id) {
            self.check(message);
        }
        (AckKind::PubRec, id)
    }

    fn check(&mut self, message: Publish<'_>) {
        let number = number_of(&message);
        let (name, topic) = (self.identity.name, message.topic);
        let Sequence {
            may_repeat, next, ..
        } = self.topics.get_mut(topic).unwrap();
        assert!(
            number == *next || number < *next && *may_repeat,
            "{name} got {topic} {number} in place of {next}"
        );
        *next += u64::from(number == *next);
    }
}
