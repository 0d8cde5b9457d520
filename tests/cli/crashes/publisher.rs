//! Publishes numbered messages, and resends what is unfinished as section 4.4 says.

use std::collections::VecDeque;
use std::io;
use std::net::SocketAddr;
use std::num::NonZeroU16;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use topicmesh_mqtt::{AckKind, Packet, Property, Publish, QoS};

use super::link::{Identity, Link};
use crate::client::{list, publication};

/// Also how many packet identifiers it uses, so that each comes again as early as it may.
const WINDOW: u64 = 24;

pub struct Publisher {
    pub identity: Identity,
    topic: &'static str,
    qos: QoS,
    /// The numbers of the messages that wait for PUBACK or PUBREC, and those that wait for PUBCOMP.
    sent: VecDeque<u64>,
    released: VecDeque<u64>,
    next: u64,
    end: u64,
    connections: u64,
}

/// The number, and filler that follows from it. A few are large, so that segments fill up.
fn payload(number: u64) -> Vec<u8> {
    let repeats = if number % 50 == 49 {
        16_000
    } else {
        number % 50 + 1
    };
    number.to_le_bytes().repeat(repeats as usize)
}

/// The number of a message, which must be intact.
pub fn number_of(message: &Publish<'_>) -> u64 {
    let number = u64::from_le_bytes(*message.payload.first_chunk().unwrap());
    assert!(
        message.payload == payload(number),
        "{} {number} is damaged",
        message.topic
    );
    number
}

/// Which of its publisher's connections brought a message, or 0 if that was in MQTT 3.1.1. This
/// tells a message that was stored twice from one that is delivered twice.
pub fn connection_of(message: &Publish<'_>) -> u64 {
    let found = message.properties.iter().find_map(|it| match it {
        Property::CorrelationData(bytes) => Some(u64::from_le_bytes(bytes.try_into().unwrap())),
        _ => None,
    });
    found.unwrap_or(0)
}

fn packet_id(number: u64) -> NonZeroU16 {
    NonZeroU16::MIN.saturating_add((number % WINDOW) as u16)
}

impl Publisher {
    pub fn new(identity: Identity, topic: &'static str, qos: QoS) -> Self {
        Self {
            identity,
            topic,
            qos,
            sent: VecDeque::new(),
            released: VecDeque::new(),
            next: 0,
            end: u64::MAX,
            connections: 0,
        }
    }

    /// Its topic, and how many messages it has begun.
    pub fn total(&self) -> (&'static str, u64) {
        (self.topic, self.next)
    }

    /// Whoever has seen that last message has also seen any repeats of the others.
    pub fn end_after_one_more(&mut self) {
        self.end = self.next + 1;
    }

    /// Goes on until the connection breaks, or the last message is acknowledged.
    pub fn run(&mut self, broker: SocketAddr, received: &AtomicU64) -> io::Result<()> {
        let mut link = self.resume(broker)?;
        loop {
            while self.begin(&mut link)?.is_some() {}
            if self.unfinished() == 0 {
                return Ok(());
            }
            self.take_answer(&mut link)?;
            received.fetch_add(1, Relaxed);
        }
    }

    /// Connects, and resends what is unfinished.
    pub fn resume(&mut self, broker: SocketAddr) -> io::Result<Link> {
        let mut link = self.identity.connect(broker)?;
        self.connections += 1;
        for &number in &self.released {
            link.acknowledge(AckKind::PubRel, packet_id(number))?;
        }
        for &number in &self.sent {
            self.publish(&mut link, number, true)?;
        }
        Ok(link)
    }

    /// Publishes the next message if there is room for it, and returns its number.
    pub fn begin(&mut self, link: &mut Link) -> io::Result<Option<u64>> {
        let number = self.next;
        if self.unfinished() == WINDOW || number == self.end {
            return Ok(None);
        }
        self.sent.push_back(number);
        self.next += 1;
        self.publish(link, number, false)?;
        Ok(Some(number))
    }

    /// Reads one answer. If it is a PUBACK or PUBREC, returns the number of its message.
    pub fn take_answer(&mut self, link: &mut Link) -> io::Result<Option<u64>> {
        let (kind, id) = match link.receive()? {
            // A repeated PUBREL may find that the first one was stored.
            Packet::Ack(ack) if !ack.reason.is_error() || ack.kind == AckKind::PubComp => {
                (ack.kind, ack.id)
            }
            other => panic!("{} got {other:?}", self.topic),
        };
        let answered = match kind {
            AckKind::PubComp => self.released.pop_front(),
            _ => self.sent.pop_front(),
        };
        assert_eq!(answered.map(packet_id), Some(id), "{kind:?} out of order");
        if kind == AckKind::PubRec {
            self.released.extend(answered);
            link.acknowledge(AckKind::PubRel, id)?;
        }
        Ok(answered.filter(|_| kind != AckKind::PubComp))
    }

    fn unfinished(&self) -> u64 {
        (self.sent.len() + self.released.len()) as u64
    }

    fn publish(&self, link: &mut Link, number: u64, duplicate: bool) -> io::Result<()> {
        let connection = self.connections.to_le_bytes();
        link.send(Packet::Publish(Publish {
            duplicate,
            qos: self.qos,
            id: Some(packet_id(number)),
            properties: list(&[Property::CorrelationData(&connection)]).as_properties(),
            ..publication(self.topic, &payload(number))
        }))
    }
}
