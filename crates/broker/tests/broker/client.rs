//! A blocking MQTT client that sends exactly what a test tells it to, and hides no packet.

use std::io::{Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::num::NonZeroU16;
use std::time::Duration;

use topicmesh_mqtt::{
    ConnAck, Connect, Disconnect, FilterList, Frame, MAX_PACKET_BYTES, Packet, Properties,
    Property, PropertyList, Publish, QoS, Reason, Split, Subscribe, SubscribeOptions, Unsubscribe,
    Version, Will,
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
}

impl Delivery {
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
        }
    }
}

pub struct Client<S = TcpStream> {
    pub stream: S,
    pub version: Version,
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
        assert_eq!(self.greet(connect).reason, Reason::SUCCESS);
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
