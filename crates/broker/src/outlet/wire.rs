//! A connection's socket, with the TLS over it if there is any.

use std::io::{self, ErrorKind, IoSlice, Read, Write};
use std::net::{Shutdown, TcpStream};
use std::os::fd::{AsRawFd, RawFd};

use super::tls::Tls;

/// A non-blocking connection whose handshakes are done.
pub struct Wire {
    socket: TcpStream,
    tls: Option<Box<Tls>>,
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
    /// Takes a socket away from Tokio.
    pub fn plain(stream: tokio::net::TcpStream) -> io::Result<Self> {
        let socket = stream.into_std()?;
        Ok(Self { socket, tls: None })
    }

    /// Takes a socket away from Tokio, with the state of its TLS.
    pub fn secure(stream: crate::SecureStream) -> io::Result<Self> {
        let (stream, connection) = stream.into_inner();
        Ok(Self {
            socket: stream.into_std()?,
            tls: Some(Box::new(Tls::new(connection))),
        })
    }

    pub(super) fn certificate(&self) -> Option<&[u8]> {
        self.tls.as_ref()?.certificate.as_deref()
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
