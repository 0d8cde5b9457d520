//! A blocking MQTT client that sends exactly what a test tells it to, and hides no packet.

use std::io::{Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::num::NonZeroU16;
use std::time::Duration;

use topicmesh_mqtt::{
    Ack, AckKind, ConnAck, Connect, Disconnect, FilterList, Frame, MAX_PACKET_BYTES, Packet,
    Properties, Property, PropertyList, Publish, QoS, Reason, Split, Subscribe, SubscribeOptions,
    Unsubscribe, Version, Will,
};

/// Only a failing test waits this long.
pub const PATIENCE: Duration = Duration::from_secs(30);
const READ_BYTES: usize = 64 << 10;

/// A plain MQTT 5 CONNECT, for a test to vary.
pub fn hello(client_id: &str) -> Connect<'_> {
    Connect {
        version: Version::V5,
        clean_start: true,
        keep_alive: 0,
        properties: Properties::default(),
        client_id,
        will: None,
        user_name: None,
        password: None,
    }
}

/// A plain will, for a test to vary.
pub fn will(topic: &str) -> Will<'_> {
    Will {
        qos: QoS::AtMostOnce,
        retain: false,
        properties: Properties::default(),
        topic,
        payload: b"gone",
    }
}

/// A plain PUBLISH, for a test to vary.
pub fn publication<'a>(topic: &'a str, payload: &'a [u8]) -> Publish<'a> {
    Publish {
        topic,
        payload,
        ..Publish::default()
    }
}

pub fn list(properties: &[Property<'_>]) -> PropertyList {
    properties.iter().copied().collect()
}

/// Subscription options that ask for `qos` and nothing else.
pub fn at(qos: QoS) -> SubscribeOptions {
    SubscribeOptions {
        qos,
        ..SubscribeOptions::default()
    }
}

pub fn texts(messages: &[Delivery]) -> Vec<&str> {
    messages.iter().map(Delivery::text).collect()
}

pub fn encode(packet: Packet<'_>, version: Version) -> Vec<u8> {
    let mut bytes = Vec::new();
    packet.encode(version, &mut bytes);
    bytes
}

/// A socket on which no read or write waits for ever.
pub fn socket(address: SocketAddr) -> TcpStream {
    let socket = TcpStream::connect(address).unwrap();
    socket.set_nodelay(true).unwrap();
    socket.set_read_timeout(Some(PATIENCE)).unwrap();
    socket.set_write_timeout(Some(PATIENCE)).unwrap();
    socket
}

/// A received PUBLISH.
#[derive(Debug, PartialEq, Eq)]
pub struct Delivery {
    pub topic: String,
    pub payload: Vec<u8>,
    pub properties: PropertyList,
    pub qos: QoS,
    pub id: Option<NonZeroU16>,
    pub duplicate: bool,
    pub retain: bool,
}

impl Delivery {
    /// The value of the first user property with this name.
    pub fn user_property(&self, wanted: &str) -> Option<&str> {
        self.properties
            .as_properties()
            .iter()
            .find_map(|property| match property {
                Property::User((name, value)) if name == wanted => Some(value),
                _ => None,
            })
    }

    pub fn text(&self) -> &str {
        str::from_utf8(&self.payload).unwrap()
    }

    /// In ascending order.
    pub fn subscription_ids(&self) -> Vec<u32> {
        let mut ids = Vec::new();
        for property in self.properties.as_properties().iter() {
            if let Property::SubscriptionIdentifier(id) = property {
                ids.push(id);
            }
        }
        ids.sort_unstable();
        ids
    }
}

impl From<Publish<'_>> for Delivery {
    fn from(publish: Publish<'_>) -> Self {
        Self {
            topic: publish.topic.into(),
            payload: publish.payload.into(),
            properties: publish.properties.into(),
            qos: publish.qos,
            id: publish.id,
            duplicate: publish.duplicate,
            retain: publish.retain,
        }
    }
}

/// The broker's answer to a PUBLISH, PUBREC or PUBREL.
#[derive(Debug, PartialEq, Eq)]
pub struct Answer {
    pub reason: Reason,
    /// Its Reason String, or nothing.
    pub text: String,
}

pub struct Client<S = TcpStream> {
    pub stream: S,
    pub version: Version,
    /// What the CONNACK said.
    pub session_present: bool,
    last_id: u16,
    received: Vec<u8>,
    /// How much of `received` has been handed out as packets.
    used: usize,
}

impl Client {
    /// Opens a socket and sends nothing.
    pub fn open(address: SocketAddr) -> Self {
        Self::over(socket(address))
    }
}

impl<S: Read + Write> Client<S> {
    pub fn over(stream: S) -> Self {
        Self {
            stream,
            version: Version::V5,
            session_present: false,
            last_id: 0,
            received: Vec::new(),
            used: 0,
        }
    }

    /// Sends CONNECT, and returns the answer whatever it is.
    #[track_caller]
    pub fn greet(&mut self, connect: Connect<'_>) -> ConnAck<'_> {
        self.version = connect.version;
        self.send(Packet::Connect(connect));
        self.connack()
    }

    /// Sends CONNECT, which must be accepted.
    #[track_caller]
    pub fn connected(mut self, connect: Connect<'_>) -> Self {
        let connack = self.greet(connect);
        assert_eq!(connack.reason, Reason::SUCCESS);
        self.session_present = connack.session_present;
        self
    }

    #[track_caller]
    pub fn send(&mut self, packet: Packet<'_>) {
        self.send_bytes(&encode(packet, self.version));
    }

    #[track_caller]
    pub fn send_bytes(&mut self, bytes: &[u8]) {
        self.stream.write_all(bytes).unwrap();
    }

    #[track_caller]
    pub fn publish(&mut self, topic: &str, payload: impl AsRef<[u8]>) {
        self.publish_with(topic, payload, &[]);
    }

    #[track_caller]
    pub fn publish_with(
        &mut self,
        topic: &str,
        payload: impl AsRef<[u8]>,
        properties: &[Property<'_>],
    ) {
        let properties = list(properties);
        self.send(Packet::Publish(Publish {
            properties: properties.as_properties(),
            ..publication(topic, payload.as_ref())
        }));
    }

    /// Sends a PUBLISH above QoS 0 under a new identifier, and reads nothing.
    #[track_caller]
    pub fn send_at(
        &mut self,
        qos: QoS,
        topic: &str,
        payload: impl AsRef<[u8]>,
        properties: &[Property<'_>],
    ) -> NonZeroU16 {
        self.last_id = self.last_id % u16::MAX + 1;
        let id = NonZeroU16::new(self.last_id);
        self.send(Packet::Publish(Publish {
            qos,
            id,
            properties: list(properties).as_properties(),
            ..publication(topic, payload.as_ref())
        }));
        id.unwrap()
    }

    /// Publishes above QoS 0 to the end of the exchange, and returns the PUBACK or PUBREC.
    #[track_caller]
    pub fn try_publish_at(
        &mut self,
        qos: QoS,
        topic: &str,
        payload: impl AsRef<[u8]>,
        properties: &[Property<'_>],
    ) -> Answer {
        let id = self.send_at(qos, topic, payload, properties);
        if qos == QoS::AtLeastOnce {
            return self.answer(AckKind::PubAck, id);
        }
        let answer = self.answer(AckKind::PubRec, id);
        if !answer.reason.is_error() {
            self.send_ack(AckKind::PubRel, id, Reason::SUCCESS);
            assert_eq!(self.answer(AckKind::PubComp, id).reason, Reason::SUCCESS);
        }
        answer
    }

    /// Publishes at QoS 1, which must not be refused.
    #[track_caller]
    pub fn persist(&mut self, topic: &str, payload: impl AsRef<[u8]>) {
        self.persist_with(topic, payload, &[]);
    }

    #[track_caller]
    pub fn persist_with(
        &mut self,
        topic: &str,
        payload: impl AsRef<[u8]>,
        properties: &[Property<'_>],
    ) {
        let answer = self.try_publish_at(QoS::AtLeastOnce, topic, payload, properties);
        assert!(!answer.reason.is_error(), "{answer:?}");
    }

    #[track_caller]
    pub fn send_ack(&mut self, kind: AckKind, id: NonZeroU16, reason: Reason) {
        self.send(Packet::Ack(Ack::new(kind, id, reason)));
    }

    /// The next packet, which must be of this kind and for this identifier.
    #[track_caller]
    pub fn answer(&mut self, kind: AckKind, id: NonZeroU16) -> Answer {
        match self.receive() {
            Some(Packet::Ack(ack)) if (ack.kind, ack.id) == (kind, id) => Answer {
                reason: ack.reason,
                text: ack.properties.reason_string().unwrap_or_default().into(),
            },
            other => panic!("expected {kind:?} for {id}, got {other:?}"),
        }
    }

    /// Acknowledges a message as its QoS demands. At QoS 2 the next packet must be the PUBREL.
    #[track_caller]
    pub fn accept(&mut self, message: &Delivery) {
        match (message.qos, message.id) {
            (QoS::ExactlyOnce, Some(id)) => {
                self.send_ack(AckKind::PubRec, id, Reason::SUCCESS);
                self.answer(AckKind::PubRel, id);
                self.send_ack(AckKind::PubComp, id, Reason::SUCCESS);
            }
            (_, Some(id)) => self.send_ack(AckKind::PubAck, id, Reason::SUCCESS),
            (_, None) => {}
        }
    }

    /// Receives `count` messages, accepting each as it comes.
    #[track_caller]
    pub fn take(&mut self, count: usize) -> Vec<Delivery> {
        let mut messages = Vec::new();
        for _ in 0..count {
            let message = self.message();
            self.accept(&message);
            messages.push(message);
        }
        messages
    }

    /// Every message that queues have for this client now, as far as its credit goes. The spool
    /// has also stored all that this client sent before.
    ///
    /// It takes two UNSUBSCRIBEs that only the spool can answer, because the first answer may
    /// leave in the same round as the messages, and ahead of them.
    #[track_caller]
    pub fn settle_queues(&mut self) -> Vec<Delivery> {
        let mut messages = Vec::new();
        for _ in 0..2 {
            self.send_unsubscribe("$queue/never subscribed");
            loop {
                match self.receive() {
                    Some(Packet::Publish(publish)) => messages.push(publish.into()),
                    Some(Packet::UnsubAck(_)) => break,
                    other => panic!("expected PUBLISH or UNSUBACK, got {other:?}"),
                }
            }
        }
        messages
    }

    /// Subscribes, which must be granted at `qos`.
    #[track_caller]
    pub fn subscribe_at(&mut self, filter: &str, qos: QoS) {
        assert_eq!(
            self.subscribe_with(filter, at(qos), &[]),
            Reason(qos as u8),
            "{filter}"
        );
    }

    /// Subscribes, which must be granted.
    #[track_caller]
    pub fn subscribe(&mut self, filter: &str) {
        assert_eq!(self.try_subscribe(filter), Reason::SUCCESS, "{filter}");
    }

    #[track_caller]
    pub fn try_subscribe(&mut self, filter: &str) -> Reason {
        self.subscribe_with(filter, SubscribeOptions::default(), &[])
    }

    #[track_caller]
    pub fn subscribe_with(
        &mut self,
        filter: &str,
        options: SubscribeOptions,
        properties: &[Property<'_>],
    ) -> Reason {
        self.send_subscribe(&[filter], options, properties);
        match self.receive() {
            Some(Packet::SubAck(suback)) => Reason(suback.reasons[0]),
            other => panic!("expected SUBACK, got {other:?}"),
        }
    }

    pub fn send_subscribe(
        &mut self,
        filters: &[&str],
        options: SubscribeOptions,
        properties: &[Property<'_>],
    ) {
        let filters = FilterList::to_subscribe(filters.iter().map(|&filter| (filter, options)));
        self.send(Packet::Subscribe(Subscribe {
            id: NonZeroU16::MIN,
            properties: list(properties).as_properties(),
            filters: filters.as_filters(),
        }));
    }

    /// MQTT 3.1.1 gives no reason, which counts as success.
    #[track_caller]
    pub fn unsubscribe(&mut self, filter: &str) -> Reason {
        self.send_unsubscribe(filter);
        match self.receive() {
            Some(Packet::UnsubAck(unsuback)) => Reason(*unsuback.reasons.first().unwrap_or(&0)),
            other => panic!("expected UNSUBACK, got {other:?}"),
        }
    }

    pub fn send_unsubscribe(&mut self, filter: &str) {
        self.send(Packet::Unsubscribe(Unsubscribe {
            id: NonZeroU16::MIN,
            properties: Properties::default(),
            filters: FilterList::to_unsubscribe([filter]).as_filters(),
        }));
    }

    /// Sends DISCONNECT, and returns once the broker has ended the session.
    #[track_caller]
    pub fn disconnect(mut self, reason: Reason) {
        self.send(Packet::Disconnect(Disconnect {
            reason,
            ..Disconnect::default()
        }));
        assert_eq!(self.receive(), None);
    }

    /// The next packet, or `None` if the broker has closed the connection between two packets.
    #[track_caller]
    pub fn receive(&mut self) -> Option<Packet<'_>> {
        while let Split::Needs(_) =
            Frame::split(&self.received[self.used..], MAX_PACKET_BYTES).unwrap()
        {
            self.received.drain(..std::mem::take(&mut self.used));
            let mut buffer = [0; READ_BYTES];
            let count = self
                .stream
                .read(&mut buffer)
                .expect("the broker sends or closes");
            if count == 0 {
                assert!(self.received.is_empty(), "closed within a packet");
                return None;
            }
            self.received.extend_from_slice(&buffer[..count]);
        }
        let Ok(Split::Whole(frame, rest)) =
            Frame::split(&self.received[self.used..], MAX_PACKET_BYTES)
        else {
            unreachable!("the loop read a whole packet");
        };
        self.used = self.received.len() - rest.len();
        Some(Packet::decode(frame, self.version).unwrap())
    }

    #[track_caller]
    pub fn connack(&mut self) -> ConnAck<'_> {
        match self.receive() {
            Some(Packet::ConnAck(connack)) => connack,
            other => panic!("expected CONNACK, got {other:?}"),
        }
    }

    #[track_caller]
    pub fn message(&mut self) -> Delivery {
        match self.receive() {
            Some(Packet::Publish(publish)) => publish.into(),
            other => panic!("expected PUBLISH, got {other:?}"),
        }
    }

    /// Every message that the broker has sent this client so far.
    ///
    /// When it returns, all that this client published has also been handed to its subscribers'
    /// connections. That takes two pings: the first answer may leave in the same batch as those
    /// messages, and ahead of them.
    #[track_caller]
    pub fn settle(&mut self) -> Vec<Delivery> {
        let mut messages = Vec::new();
        for _ in 0..2 {
            self.send(Packet::PingReq);
            loop {
                match self.receive() {
                    Some(Packet::Publish(publish)) => messages.push(publish.into()),
                    Some(Packet::PingResp) => break,
                    other => panic!("expected PUBLISH or PINGRESP, got {other:?}"),
                }
            }
        }
        messages
    }

    /// The topics of what [`settle`](Self::settle) returns.
    #[track_caller]
    pub fn topics(&mut self) -> Vec<String> {
        self.settle()
            .into_iter()
            .map(|message| message.topic)
            .collect()
    }

    /// Asserts that the broker now closes the connection, in MQTT 5 with `reason` and a text that
    /// holds `words`.
    #[track_caller]
    pub fn ends_with(&mut self, reason: Reason, words: &str) {
        if self.version == Version::V5 {
            match self.receive() {
                Some(Packet::Disconnect(disconnect)) => {
                    let text = disconnect.properties.reason_string().unwrap_or_default();
                    assert_eq!(disconnect.reason, reason, "{text}");
                    assert!(text.contains(words), "no {words:?} in {text:?}");
                }
                other => panic!("expected DISCONNECT, got {other:?}"),
            }
        }
        assert_eq!(self.receive(), None);
    }
}
