//! An HTTP port on loopback, and requests written out by hand.

use std::io::{Read, Write};
use std::net::{SocketAddr, TcpStream};

use topicmesh_http::AdminToken;

use crate::client::socket;
use crate::node::{Node, listen};

/// The headers of an opening handshake, with the sample key of RFC 6455 and no subprotocol.
pub const UPGRADE: [&str; 4] = [
    "Connection: keep-alive, Upgrade",
    "Upgrade: websocket",
    "Sec-WebSocket-Version: 13",
    "Sec-WebSocket-Key: dGhlIHNhbXBsZSBub25jZQ==",
];
pub const LOCALHOST: &str = "Host: localhost";
pub const MQTT: &str = "Sec-WebSocket-Protocol: mqtt";

pub struct Port {
    pub node: Node,
    pub address: SocketAddr,
}

#[derive(Debug)]
pub struct Response {
    pub status: u16,
    head: String,
    pub body: String,
}

impl Port {
    pub fn start() -> Self {
        Self::of(Node::start(), &[])
    }

    pub fn of(node: Node, allowed_origins: &[&str]) -> Self {
        let origins = allowed_origins.iter().map(|text| text.parse().unwrap());
        let listener = listen(&node.runtime);
        let address = listener.address();
        node.runtime.spawn(topicmesh_http::serve(
            [listener],
            node.broker.clone(),
            origins.collect(),
            AdminToken::load_or_create(&node.broker.settings().data_dir).unwrap(),
        ));
        Self { node, address }
    }

    pub fn get(&self, path: &str, headers: &[&str]) -> Response {
        self.send(&request(path, headers)).0
    }

    /// Asks for a WebSocket at `/mqtt`, with `headers` beside those of [`UPGRADE`].
    pub fn upgrade(&self, headers: &[&str]) -> Response {
        self.get("/mqtt", &[&UPGRADE, headers].concat())
    }

    /// Sends `bytes` in one write, and reads no further than the end of the response.
    pub fn send(&self, bytes: &[u8]) -> (Response, TcpStream) {
        let (mut socket, mut head) = (socket(self.address), String::new());
        socket.write_all(bytes).unwrap();
        while !head.ends_with("\r\n\r\n") {
            let mut byte = [0];
            socket.read_exact(&mut byte).unwrap();
            head.push(byte[0].into());
        }
        let mut response = Response {
            status: head[9..12].parse().unwrap(),
            head,
            body: String::new(),
        };
        let length = response
            .header("content-length")
            .map_or(0, |text| text.parse().unwrap());
        (&socket)
            .take(length)
            .read_to_string(&mut response.body)
            .unwrap();
        (response, socket)
    }
}

impl Response {
    pub fn header(&self, name: &str) -> Option<&str> {
        let mut headers = self.head.lines().filter_map(|line| line.split_once(": "));
        headers
            .find(|header| header.0.eq_ignore_ascii_case(name))
            .map(|header| header.1)
    }
}

pub fn request(path: &str, headers: &[&str]) -> Vec<u8> {
    format!("GET {path} HTTP/1.1\r\n{}\r\n\r\n", headers.join("\r\n")).into()
}
