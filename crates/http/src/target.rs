//! Lets `>`, `<` and `"` stand in a URL as they are typed.
//!
//! Filters and selectors are full of them, and curl sends them unescaped. Hyper would answer with a
//! 400 that gives no cause, before any handler could. Browsers and libraries escape them, so it is
//! enough to do so in a connection's first line, the only one that is found without framing.

use std::io::{self, IoSlice};
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use bytes::{BufMut, BytesMut};
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};

const FIRST_READ_BYTES: usize = 2 << 10;

/// A connection whose first line has those characters escaped.
pub struct Escaping<S> {
    stream: S,
    is_in_first_line: bool,
    unread: BytesMut,
}

impl<S> Escaping<S> {
    pub fn new(stream: S) -> Self {
        Self {
            stream,
            is_in_first_line: true,
            unread: BytesMut::new(),
        }
    }

    /// The connection, and what was taken from it but not yet read from this.
    pub fn into_parts(self) -> (S, BytesMut) {
        (self.stream, self.unread)
    }
}

impl<S: AsyncRead + Unpin> AsyncRead for Escaping<S> {
    fn poll_read(
        self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let this = self.get_mut();
        if this.unread.is_empty() {
            if !this.is_in_first_line {
                return Pin::new(&mut this.stream).poll_read(context, buffer);
            }
            let mut bytes = [0; FIRST_READ_BYTES];
            let mut raw = ReadBuf::new(&mut bytes);
            ready!(Pin::new(&mut this.stream).poll_read(context, &mut raw))?;
            this.unread.reserve(raw.filled().len());
            for &byte in raw.filled() {
                this.is_in_first_line &= byte != b'\n';
                match byte {
                    b'>' if this.is_in_first_line => this.unread.put_slice(b"%3E"),
                    b'<' if this.is_in_first_line => this.unread.put_slice(b"%3C"),
                    b'"' if this.is_in_first_line => this.unread.put_slice(b"%22"),
                    _ => this.unread.put_u8(byte),
                }
            }
        }
        let length = this.unread.len().min(buffer.remaining());
        buffer.put_slice(&this.unread.split_to(length));
        Poll::Ready(Ok(()))
    }
}

impl<S: AsyncWrite + Unpin> AsyncWrite for Escaping<S> {
    fn poll_write(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.stream).poll_write(context, bytes)
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        slices: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.stream).poll_write_vectored(context, slices)
    }

    fn is_write_vectored(&self) -> bool {
        self.stream.is_write_vectored()
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_flush(context)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_shutdown(context)
    }
}
