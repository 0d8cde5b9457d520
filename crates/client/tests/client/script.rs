//! A broker whose every packet is written by the test.

use std::num::NonZeroU16;
use std::time::Duration;

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use topicmesh_client::{Client, Messages, Options, Result};
use topicmesh_mqtt::Version::V5;
use topicmesh_mqtt::{
    ConnAck, Frame, MAX_PACKET_BYTES, Packet, Property, PropertyList, Publish, QoS, Split,
};

use crate::soon;

pub struct Script {
    pub stream: TcpStream,
    packet: Vec<u8>,
}

pub async fn listen() -> (TcpListener, String) {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("mqtt://{}", listener.local_addr().unwrap());
    (listener, url)
}

/// Connects to a broker that accepts, with `offer` in its CONNACK.
pub async fn connect(options: Options, offer: &[Property<'_>]) -> (Client, Messages, Script) {
    let offer = PropertyList::from_iter(offer.iter().copied());
    let connack = ConnAck {
        properties: offer.as_properties(),
        ..ConnAck::default()
    };
    let (connected, script) = answer(options, connack).await;
    let (client, messages) = connected.unwrap();
    (client, messages, script)
}

/// Answers the CONNECT with `connack`. The CONNECT is then the script's [`last`](Script::last).
/// The client does not reconnect.
pub async fn answer(
    options: Options,
    connack: ConnAck<'_>,
) -> (Result<(Client, Messages)>, Script) {
    let (listener, url) = listen().await;
    let options = options.reconnect_timeout(Duration::ZERO);
    tokio::join!(options.connect(&url), async {
        let mut script = Script::accept(&listener).await;
        script.write(Packet::ConnAck(connack)).await;
        script
    })
}

impl Script {
    /// Takes the next connection, and reads its CONNECT.
    pub async fn accept(listener: &TcpListener) -> Self {
        let (stream, _) = soon(listener.accept()).await.unwrap();
        let packet = Vec::new();
        let mut script = Self { stream, packet };
        script.read().await;
        script
    }

    pub async fn read(&mut self) -> Packet<'_> {
        self.packet.clear();
        while let Split::Needs(bytes) = Frame::split(&self.packet, MAX_PACKET_BYTES).unwrap() {
            let filled = self.packet.len();
            self.packet.resize(bytes, 0);
            soon(self.stream.read_exact(&mut self.packet[filled..]))
                .await
                .unwrap();
        }
        self.last()
    }

    pub fn last(&self) -> Packet<'_> {
        match Frame::split(&self.packet, MAX_PACKET_BYTES).unwrap() {
            Split::Whole(frame, _) => Packet::decode(frame, V5).unwrap(),
            Split::Needs(_) => panic!("nothing has been read"),
        }
    }

    pub async fn read_publish(&mut self) -> Publish<'_> {
        match self.read().await {
            Packet::Publish(publish) => publish,
            other => panic!("expected a PUBLISH, not {other:?}"),
        }
    }

    pub async fn write(&mut self, packet: Packet<'_>) {
        soon(self.stream.write_all(&encoded(packet))).await.unwrap();
    }
}

pub fn encoded(packet: Packet<'_>) -> Vec<u8> {
    let mut bytes = Vec::new();
    packet.encode(V5, &mut bytes);
    bytes
}

/// A direct message if `id` is 0, and otherwise a persistent one.
pub fn message(id: u16, payload: &[u8]) -> Packet<'_> {
    let id = NonZeroU16::new(id);
    let qos = id.map_or(QoS::AtMostOnce, |_| QoS::AtLeastOnce);
    Packet::Publish(Publish {
        topic: "t",
        id,
        qos,
        payload,
        ..Publish::default()
    })
}

pub fn because(text: &str) -> PropertyList {
    PropertyList::from_iter([Property::ReasonString(text)])
}
