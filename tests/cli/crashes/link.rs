//! A connection to a durable session, which may break at any byte.

use std::io::{self, BufWriter, ErrorKind, Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::num::NonZeroU16;
use std::time::{Duration, Instant};

use topicmesh_mqtt::{
    Ack, AckKind, Connect, FilterList, Frame, MAX_PACKET_BYTES, Packet, Properties, Property, QoS,
    Reason, Split, Subscribe, Version,
};

use crate::client::{PATIENCE, at, encode, hello, list};

/// What a broker may say to a client that has done nothing wrong. A session can be taken over by an
/// earlier CONNECT of its own client, which a member of a cluster has held up.
const COME_AGAIN: [Reason; 4] = [
    Reason::SERVER_UNAVAILABLE,
    Reason::SERVER_SHUTTING_DOWN,
    Reason::USE_ANOTHER_SERVER,
    Reason::SESSION_TAKEN_OVER,
];

#[derive(Debug)]
pub struct Identity {
    pub name: &'static str,
    /// After this long a silence, the connection counts as broken.
    pub patience: Duration,
    /// Whether the session ends with each connection.
    pub is_clean: bool,
    version: Version,
    has_session: bool,
}

pub struct Link {
    output: BufWriter<TcpStream>,
    version: Version,
    patience: Duration,
    received: Vec<u8>,
    /// How much of `received` has been handed out as packets.
    used: usize,
}

impl Identity {
    pub fn new(name: &'static str, version: Version) -> Self {
        Self {
            name,
            patience: PATIENCE,
            is_clean: false,
            version,
            has_session: false,
        }
    }

    /// Connects. A session that was once confirmed must still be there.
    pub fn connect(&mut self, broker: SocketAddr) -> io::Result<Link> {
        let socket = TcpStream::connect(broker)?;
        socket.set_nodelay(true)?;
        socket.set_write_timeout(Some(self.patience))?;
        let mut link = Link {
            output: BufWriter::new(socket),
            version: self.version,
            patience: self.patience,
            received: Vec::new(),
            used: 0,
        };
        let expiry = if self.is_clean { 0 } else { 3600 };
        link.send(Packet::Connect(Connect {
            version: self.version,
            clean_start: self.is_clean,
            properties: list(&[Property::SessionExpiryInterval(expiry)]).as_properties(),
            ..hello(self.name)
        }))?;
        let Packet::ConnAck(connack) = link.receive()? else {
            panic!("{self:?} got no CONNACK");
        };
        if COME_AGAIN.contains(&connack.reason) {
            return Err(io::Error::other(format!("{connack:?}")));
        }
        assert_eq!(connack.reason, Reason::SUCCESS);
        assert!(connack.session_present || !self.has_session, "{self:?}");
        self.has_session = !self.is_clean;
        Ok(link)
    }
}

impl Link {
    pub fn send(&mut self, packet: Packet<'_>) -> io::Result<()> {
        self.output.write_all(&encode(packet, self.version))
    }

    pub fn acknowledge(&mut self, kind: AckKind, id: NonZeroU16) -> io::Result<()> {
        self.send(Packet::Ack(Ack::new(kind, id, Reason::SUCCESS)))
    }

    /// Sends SUBSCRIBE, and reads nothing.
    pub fn subscribe(&mut self, filter: &str, qos: QoS) -> io::Result<()> {
        self.send(Packet::Subscribe(Subscribe {
            id: NonZeroU16::MIN,
            properties: Properties::default(),
            filters: FilterList::to_subscribe([(filter, at(qos))]).as_filters(),
        }))
    }

    /// Whether a packet has come by `deadline`. What was sent goes out when this has to wait.
    pub fn wait(&mut self, deadline: Instant) -> io::Result<bool> {
        while let Ok(Split::Needs(_)) = Frame::split(&self.received[self.used..], MAX_PACKET_BYTES)
        {
            self.output.flush()?;
            self.received.drain(..std::mem::take(&mut self.used));
            let left = deadline.saturating_duration_since(Instant::now());
            if left.is_zero() {
                return Ok(false);
            }
            let (socket, mut buffer) = (self.output.get_mut(), [0; 32 << 10]);
            socket.set_read_timeout(Some(left))?;
            match socket.read(&mut buffer) {
                Ok(0) => return Err(ErrorKind::UnexpectedEof.into()),
                Ok(count) => self.received.extend_from_slice(&buffer[..count]),
                Err(error) if error.kind() == ErrorKind::WouldBlock => return Ok(false),
                Err(error) => return Err(error),
            }
        }
        Ok(true)
    }

    pub fn receive(&mut self) -> io::Result<Packet<'_>> {
        if !self.wait(Instant::now() + self.patience)? {
            return Err(ErrorKind::TimedOut.into());
        }
        let split = Frame::split(&self.received[self.used..], MAX_PACKET_BYTES);
        let Ok(Split::Whole(frame, rest)) = split else {
            panic!("the broker sent no packet: {split:?}");
        };
        self.used = self.received.len() - rest.len();
        match Packet::decode(frame, self.version).unwrap() {
            Packet::Disconnect(end) if COME_AGAIN.contains(&end.reason) => {
                Err(io::Error::other(format!("{end:?}")))
            }
            packet => Ok(packet),
        }
    }
}
