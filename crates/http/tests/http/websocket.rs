//! MQTT through tungstenite's client, which checks every frame that the broker sends.

use std::collections::VecDeque;
use std::io::{self, Read, Write};
use std::net::TcpStream;
use std::time::Duration;

use topicmesh_mqtt::{Connect, Packet, Reason, Version};
use tungstenite::{ClientRequestBuilder, Message, WebSocket};

use crate::client::{Client, hello, socket, will};
use crate::node::Node;
use crate::port::Port;

/// A WebSocket as a stream of bytes, with a message for each write.
pub struct Tunnel {
    pub socket: WebSocket<TcpStream>,
    data: VecDeque<u8>,
    pub pongs: Vec<Vec<u8>>,
    /// The status in the broker's Close frame, once that has been read.
    pub closed_with: Option<u16>,
}

impl Tunnel {
    pub fn client(socket: WebSocket<TcpStream>) -> Client<Self> {
        Client::over(Self {
            socket,
            data: VecDeque::new(),
            pongs: Vec::new(),
            closed_with: None,
        })
    }
}

impl Read for Tunnel {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self.data.is_empty() && self.closed_with.is_none() {
            match self.socket.read().map_err(io::Error::other)? {
                Message::Binary(bytes) => self.data.extend(&*bytes),
                Message::Pong(bytes) => self.pongs.push(bytes.into()),
                Message::Close(Some(close)) => self.closed_with = Some(close.code.into()),
                other => panic!("unexpected {other:?}"),
            }
        }
        self.data.read(buffer)
    }
}

impl Write for Tunnel {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let sent = self.socket.send(Message::binary(bytes.to_vec()));
        sent.map(|()| bytes.len()).map_err(io::Error::other)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.socket.flush().map_err(io::Error::other)
    }
}

fn open(port: &Port) -> Client<Tunnel> {
    let url = format!("ws://{}/mqtt", port.address).parse().unwrap();
    let request = ClientRequestBuilder::new(url).with_sub_protocol("mqtt");
    Tunnel::client(
        tungstenite::client(request, socket(port.address))
            .unwrap()
            .0,
    )
}

#[test]
fn messages_of_every_size_cross_between_websocket_and_tcp() {
    let port = Port::start();
    let bytes: Vec<_> = (0..2 << 20).map(|at: u32| (at % 251) as u8).collect();
    for version in [Version::V3, Version::V5] {
        let (mut web, mut tcp) = (
            open(&port).connected(Connect {
                version,
                ..hello("")
            }),
            port.node.subscriber("up"),
        );
        web.subscribe("down");
        // Around the sizes at which a frame's length field grows, and beyond every buffer.
        for size in (114..122).chain(65_524..65_532).chain([0, bytes.len()]) {
            web.publish("up", &bytes[..size]);
            assert!(tcp.message().payload == bytes[..size], "{size} up");
            tcp.publish("down", &bytes[..size]);
            assert!(web.message().payload == bytes[..size], "{size} down");
        }
    }
}

#[test]
fn a_close_frame_is_answered_and_publishes_the_will() {
    let port = Port::start();
    let mut watcher = port.node.subscriber("will");
    let mut web = open(&port).connected(Connect {
        will: Some(will("will")),
        ..hello("")
    });
    web.stream.socket.close(None).unwrap();
    assert_eq!(web.receive(), None);
    assert_eq!(web.stream.closed_with, Some(1000));
    assert_eq!(watcher.message().text(), "gone");
}

#[test]
fn a_client_id_is_taken_over_across_transports() {
    let port = Port::start();
    let mut tcp = port.node.connect(hello("same"));
    let mut web = open(&port).connected(hello("same"));
    tcp.ends_with(Reason::SESSION_TAKEN_OVER, "took over");
    let _last = port.node.connect(hello("same"));
    web.ends_with(Reason::SESSION_TAKEN_OVER, "took over");
}

#[test]
fn a_websocket_that_never_sends_connect_times_out() {
    let node = Node::limited(|limits| limits.connect_timeout = Duration::from_secs(1));
    let port = Port::of(node, &[]);
    assert_eq!(open(&port).receive(), None);
    assert_eq!(port.node.broker.tally("CONNECT_TIMEOUT"), 1);
}

#[test]
fn a_slow_subscriber_is_cut_off_between_frames_with_the_reason() {
    let port = Port::of(
        Node::limited(|limits| limits.max_subscriber_backlog = 1 << 20),
        &[],
    );
    let (mut web, mut publisher) = (open(&port).connected(hello("")), port.node.client());
    web.subscribe("a");
    for number in 0..20_000 {
        publisher.publish("a", format!("{number:<1000}"));
    }
    publisher.settle();
    for number in 0.. {
        match web.receive() {
            Some(Packet::Publish(message)) => {
                assert_eq!(message.payload, format!("{number:<1000}").as_bytes())
            }
            Some(Packet::Disconnect(end)) => return assert_eq!(end.reason, Reason::QUOTA_EXCEEDED),
            other => panic!("unexpected {other:?}"),
        }
    }
}

#[test]
fn stopping_gives_the_reason_in_mqtt_and_in_the_close_frame() {
    let port = Port::start();
    let mut web = open(&port).connected(hello(""));
    drop(port);
    web.ends_with(Reason::SERVER_SHUTTING_DOWN, "stopping");
    assert_eq!(web.stream.closed_with, Some(1001));
}
