//! A connection's socket, with the TLS over it if there is any.

use std::io::{self, ErrorKind, IoSlice, Read, Write};
use std::net::{Shutdown, TcpStream};
use std::os::fd::{AsRawFd, RawFd};

use super::tls::Tls;
use crate::visitor::{Peer, Stream, Visitor};

/// A non-blocking connection whose handshakes are done.
pub struct Wire {
    socket: TcpStream,
    tls: Option<Box<Tls>>,
    /// Kept only if there is more to it than the address.
    peer: Option<Box<Peer>>,
}

/// The outcome of one read.
#[derive(Default)]
pub struct Received {
    /// How many bytes it left at the start of the buffer.
    pub count: usize,
    /// Whether anything came from the peer, if only part of a TLS record.
    pub heard: bool,
    /// Whether another read may find something without a new event.
    pub more: bool,
}

impl Wire {
    /// Takes a socket away from Tokio, with the state of its TLS.
    pub fn new(Visitor { stream, peer }: Visitor) -> io::Result<Self> {
        let (socket, tls) = match stream {
            Stream::Left(socket) => (socket, None),
            Stream::Right(stream) => {
                let (socket, connection) = stream.into_inner();
                (socket, Some(Box::new(Tls::new(connection))))
            }
        };
        let is_notable = peer.certificate.is_some() || peer.relay.is_some();
        Ok(Self {
            socket: socket.into_std()?,
            tls,
            peer: is_notable.then(|| peer.into()),
        })
    }

    pub(super) fn certificate(&self) -> Option<&[u8]> {
        self.peer.as_ref()?.certificate.as_deref()
    }

    /// The member that relays it.
    pub fn relay(&self) -> Option<&str> {
        Some(&self.peer.as_ref()?.relay.as_ref()?.member)
    }

    /// Reads once. The end of the stream is an error.
    #[inline]
    pub(crate) fn read(&self, buffer: &mut [u8]) -> io::Result<Received> {
        match &self.tls {
            None => read_socket(&self.socket, buffer),
            Some(tls) => tls.read(&self.socket, buffer),
        }
    }

    /// How many bytes the socket took, or `None` if it is broken. The next write must begin with
    /// the first byte that it did not take.
    #[inline]
    pub(super) fn write(&self, slices: &mut [IoSlice<'_>]) -> Option<usize> {
        let outcome = match (&self.tls, slices) {
            (Some(tls), slices) => tls.write(&self.socket, slices),
            (None, [only]) => (&self.socket).write(only),
            (None, several) => (&self.socket).write_vectored(several),
        };
        match outcome {
            Ok(written) => Some(written),
            Err(error) if error.kind() == ErrorKind::WouldBlock => Some(0),
            Err(_) => None,
        }
    }

    /// Tells the peer that nothing more will be written.
    pub(super) fn finish(&self) {
        if let Some(tls) = &self.tls {
            tls.finish(&self.socket);
        }
        let _ = self.socket.shutdown(Shutdown::Write);
    }
}

impl AsRawFd for Wire {
    fn as_raw_fd(&self) -> RawFd {
        self.socket.as_raw_fd()
    }
}

#[inline]
pub(super) fn read_socket(mut socket: &TcpStream, buffer: &mut [u8]) -> io::Result<Received> {
    match socket.read(buffer) {
        Ok(0) => Err(ErrorKind::UnexpectedEof.into()),
        Ok(count) => Ok(Received {
            count,
            heard: true,
            // A short read means the socket is empty, and the next bytes will raise a new event.
            more: count == buffer.len(),
        }),
        Err(error) if error.kind() == ErrorKind::WouldBlock => Ok(Received::default()),
        Err(error) => Err(error),
    }
}
