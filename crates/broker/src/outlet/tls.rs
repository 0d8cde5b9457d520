//! Encrypting and decrypting on a shard.
//!
//! A backlog holds plaintext, which is encrypted only as the socket takes it. So backlogs still
//! share large payloads, and a slow subscriber can still be cut off between two packets.

use std::io::{self, ErrorKind, IoSlice, Read, Write};
use std::mem;
use std::net::TcpStream;

use parking_lot::Mutex;
use rustls::ServerConnection;

use super::wire::{Received, read_socket};

/// Ciphertext is read this far into the buffer, and its plaintext goes to the start. It is more
/// than the part of a record that rustls can hold from an earlier read, so the two never meet.
const SLACK_BYTES: usize = 19 << 10;

pub(super) struct Tls {
    /// Taken after the outlet's lock, or alone.
    session: Mutex<Session>,
}

struct Session {
    connection: ServerConnection,
    /// The last byte that was encrypted has not been reported as written. It stands in the backlog
    /// for the ciphertext that the socket has yet to take, so that the outlet waits for room.
    is_byte_withheld: bool,
}

impl Tls {
    pub fn new(connection: ServerConnection) -> Self {
        Self {
            session: Mutex::new(Session {
                connection,
                is_byte_withheld: false,
            }),
        }
    }

    pub fn read(&self, socket: &TcpStream, buffer: &mut [u8]) -> io::Result<Received> {
        // Plaintext may have come with the handshake, and an end may be left from the last read.
        if let count @ 1.. = self.session.lock().take_plaintext(buffer)? {
            let (heard, more) = (true, true);
            return Ok(Received { count, heard, more });
        }
        let mut received = read_socket(socket, &mut buffer[SLACK_BYTES..])?;
        let (mut from, to) = (SLACK_BYTES, SLACK_BYTES + mem::take(&mut received.count));
        let mut session = self.session.lock();
        while from < to {
            from += session.connection.read_tls(&mut &buffer[from..to])?;
            match session.take_plaintext(&mut buffer[received.count..from]) {
                Ok(count) => received.count += count,
                // As on TCP, what came before the end is dealt with first.
                Err(_) => {
                    return Ok(Received {
                        more: true,
                        ..received
                    });
                }
            }
        }
        // The end may have come right behind the last plaintext.
        received.more |= session.take_plaintext(&mut []).is_err();
        Ok(received)
    }

    pub fn write(&self, socket: &TcpStream, mut slices: &mut [IoSlice<'_>]) -> io::Result<usize> {
        let mut session = self.session.lock();
        session.flush(socket)?;
        let mut written = usize::from(mem::take(&mut session.is_byte_withheld));
        IoSlice::advance_slices(&mut slices, written);
        while !slices.is_empty() {
            // This takes at most 64 KiB, which bounds what is held outside the backlog.
            let count = session.connection.writer().write_vectored(slices)?;
            if count == 0 {
                return Err(ErrorKind::WriteZero.into());
            }
            written += count;
            IoSlice::advance_slices(&mut slices, count);
            match session.flush(socket) {
                Err(error) if error.kind() == ErrorKind::WouldBlock => {
                    session.is_byte_withheld = true;
                    return Ok(written - 1);
                }
                outcome => outcome?,
            }
        }
        Ok(written)
    }

    /// Sends close_notify, or the alert for a fault, if the socket has room.
    pub fn finish(&self, socket: &TcpStream) {
        let mut session = self.session.lock();
        session.connection.send_close_notify();
        let _ = session.flush(socket);
    }
}

impl Session {
    /// Decrypts what rustls has been given. Once the plaintext has all been taken, the end of the
    /// stream or a fault in it is an error, at this call and every later one.
    fn take_plaintext(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let state = self.connection.process_new_packets();
        match (self.connection.reader().read(buffer), state) {
            (Ok(count @ 1..), _) => Ok(count),
            (_, Err(fault)) => Err(io::Error::new(ErrorKind::InvalidData, fault)),
            (_, Ok(state)) if state.peer_has_closed() => Err(ErrorKind::UnexpectedEof.into()),
            _ => Ok(0),
        }
    }

    fn flush(&mut self, mut socket: &TcpStream) -> io::Result<()> {
        while self.connection.wants_write() {
            self.connection.write_tls(&mut socket)?;
        }
        Ok(())
    }
}
