//! A connection to a durable session, which may break at any byte.

use std::io::{self, BufWriter, ErrorKind, Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::num::NonZeroU16;

use topicmesh_mqtt::{
    Ack, AckKind, Connect, Frame, MAX_PACKET_BYTES, Packet, Property, Reason, Split, Version,
};

use crate::client::{PATIENCE, encode, hello, list};

#[derive(Debug)]
pub struct Identity {
    pub name: &'static str,
    version: Version,
    has_session: bool,
}

pub struct Link {
    output: BufWriter<TcpStream>,
    version: Version,
    received: Vec<u8>,
    /// How much of `received` has been handed out as packets.
    used: usize,
}

impl Identity {
    pub fn new(name: &'static str, version: Version) -> Self {
        Self {
            name,
            version,
            has_session: false,
        }
    }

    /// Connects. A session that was once confirmed must still be there.
    pub fn connect(&mut self, broker: SocketAddr) -> io::Result<Link> {
        let socket = TcpStream::connect(broker)?;
        socket.set_nodelay(true)?;
        socket.set_read_timeout(Some(PATIENCE))?;
        socket.set_write_timeout(Some(PATIENCE))?;
        let mut link = Link {
            output: BufWriter::new(socket),
            version: self.version,
            received: Vec::new(),
            used: 0,
        };
        link.send(Packet::Connect(Connect {
            version: self.version,
            clean_start: false,
            properties: list(&[Property::SessionExpiryInterval(3600)]).as_properties(),
            ..hello(self.name)
        }))?;
        let Packet::ConnAck(connack) = link.receive()? else {
            panic!("{self:?} got no CONNACK");
        };
        assert_eq!(connack.reason, Reason::SUCCESS);
        assert!(connack.session_present || !self.has_session, "{self:?}");
        self.has_session = true;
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

    /// What was sent goes out when this has to wait.
    pub fn receive(&mut self) -> io::Result<Packet<'_>> {
        while let Ok(Split::Needs(_)) = Frame::split(&self.received[self.used..], MAX_PACKET_BYTES)
        {
            self.output.flush()?;
            self.received.drain(..std::mem::take(&mut self.used));
            let mut buffer = [0; 32 << 10];
            match self.output.get_mut().read(&mut buffer)? {
                0 => return Err(ErrorKind::UnexpectedEof.into()),
                count => self.received.extend_from_slice(&buffer[..count]),
            }
        }
        let split = Frame::split(&self.received[self.used..], MAX_PACKET_BYTES);
        let Ok(Split::Whole(frame, rest)) = split else {
            panic!("the broker sent no packet: {split:?}");
        };
        self.used = self.received.len() - rest.len();
        Ok(Packet::decode(frame, self.version).unwrap())
    }
}
