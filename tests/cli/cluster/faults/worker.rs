//! A consumer of a queue that always holds some messages, and learns which settlements are stored.
//!
//! MQTT does not confirm a PUBACK. But a connection's packets take effect in order, so the answer
//! to a stored publish confirms every PUBACK that went before it.

use std::io::{self, ErrorKind};
use std::net::SocketAddr;
use std::num::NonZeroU16;
use std::ops::Range;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use topicmesh_mqtt::{AckKind, Packet, Publish, QoS, Reason};

use super::fleet::TOPICS;
use super::history::{Delivery, Flow, History, Message};
use crate::client::{self, publication};
use crate::crashes::link::{Identity, Link};
use crate::crashes::publisher::{connection_of, number_of};

/// How often it accepts the messages that it already held the time before.
const BEAT: Duration = Duration::from_millis(40);

pub struct Worker {
    pub identity: Identity,
    pub queue: &'static str,
}

impl Worker {
    /// Works until the connection breaks or `is_done`, and then leaves without a word.
    pub fn run(
        &mut self,
        (member, address): (usize, SocketAddr),
        history: &Mutex<History>,
        mut is_done: impl FnMut() -> bool,
    ) -> io::Result<()> {
        let opened = Instant::now();
        let mut link = self.identity.connect(address)?;
        link.subscribe(&format!("$queue/{}", self.queue), QoS::AtLeastOnce)?;
        let flow = {
            let flows = &mut history.lock().unwrap().flows;
            flows.push(Flow {
                queue: self.queue,
                member,
                opened,
                deliveries: Vec::new(),
            });
            flows.len() - 1
        };
        let (mut ids, mut accepted, mut ripe) = (Vec::new(), 0, 0);
        let (mut unconfirmed, mut beat) = (None::<Range<usize>>, Instant::now());
        while !is_done() {
            if unconfirmed.is_none() && beat.elapsed() >= BEAT {
                beat = Instant::now();
                accept(&mut link, &ids[accepted..ripe])?;
                (unconfirmed, accepted, ripe) = (Some(accepted..ripe), ripe, ids.len());
            } else if beat.elapsed() > self.identity.patience {
                return Err(ErrorKind::TimedOut.into());
            }
            if !link.wait(Instant::now() + BEAT)? {
                continue;
            }
            let packet = link.receive()?;
            let deliveries = &mut history.lock().unwrap().flows[flow].deliveries;
            match packet {
                Packet::SubAck(suback) => assert_eq!(suback.reasons, [1]),
                Packet::Publish(message) => {
                    ids.push(message.id.unwrap());
                    deliveries.push(delivery(message));
                }
                Packet::Ack(ack) if ack.reason == Reason::SUCCESS => {
                    for it in &mut deliveries[unconfirmed.take().unwrap()] {
                        it.settlement = Some(beat..Instant::now());
                    }
                }
                other => panic!("{} got {other:?}", self.identity.name),
            }
        }
        Ok(())
    }
}

/// Accepts messages, and asks for confirmation.
fn accept(link: &mut Link, ids: &[NonZeroU16]) -> io::Result<()> {
    for &id in ids {
        link.acknowledge(AckKind::PubAck, id)?;
    }
    link.send(Packet::Publish(Publish {
        qos: QoS::AtLeastOnce,
        id: Some(NonZeroU16::MIN),
        ..publication("$queue/receipts", b"")
    }))
}

fn delivery(publish: Publish<'_>) -> Delivery {
    let mut topics = TOPICS.iter().map(|it| it.0);
    let message = Message {
        topic: topics.find(|it| *it == publish.topic).unwrap(),
        number: number_of(&publish),
        connection: connection_of(&publish),
    };
    let seen = client::Delivery::from(publish);
    let count = seen.user_property("topicmesh-delivery-count");
    assert_eq!(seen.duplicate, count.is_some(), "DUP of {message:?}");
    Delivery {
        message,
        at: Instant::now(),
        is_marked: seen.duplicate,
        settlement: None,
    }
}
