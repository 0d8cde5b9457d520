//! A stream of bytes to the broker, over TCP or TLS, bare or inside WebSocket messages.

use std::io::ErrorKind;
use std::sync::Arc;

use bytes::{Bytes, BytesMut};
use futures_util::stream::{SplitSink, SplitStream};
use futures_util::{SinkExt, StreamExt};
use http::header::SEC_WEBSOCKET_PROTOCOL;
use http::{HeaderValue, StatusCode};
use tokio::io::{
    self, AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, BufReader, ReadHalf, WriteHalf,
};
use tokio::net::TcpStream;
use tokio::net::tcp::{OwnedReadHalf, OwnedWriteHalf};
use tokio_rustls::TlsConnector;
use tokio_tungstenite::tungstenite::client::IntoClientRequest;
use tokio_tungstenite::tungstenite::protocol::WebSocketConfig;
use tokio_tungstenite::tungstenite::{self, Message};
use tokio_tungstenite::{WebSocketStream, client_async_with_config};
use topicmesh_mqtt::MAX_PACKET_BYTES;
use topicmesh_tls::ClientFiles;

use crate::address::Address;
use crate::error::{Error, Result};

/// The size of a read buffer, and of the largest WebSocket message that is sent.
pub(crate) const CHUNK_BYTES: usize = 64 * 1024;
/// A read buffer with less room than this is replaced.
const MIN_READ_BYTES: usize = 4096;

pub(crate) trait Duplex: AsyncRead + AsyncWrite + Send + Unpin {}

impl<T: AsyncRead + AsyncWrite + Send + Unpin> Duplex for T {}

type Stream = Box<dyn Duplex>;

pub(crate) enum Source {
    Tcp(OwnedReadHalf),
    Tls(ReadHalf<Stream>),
    WebSocket(SplitStream<WebSocketStream<Stream>>),
}

pub(crate) enum Sink {
    Tcp(OwnedWriteHalf),
    Tls(WriteHalf<Stream>),
    WebSocket(SplitSink<WebSocketStream<Stream>, Message>),
}

pub(crate) async fn open(address: &Address, files: &ClientFiles) -> Result<(Source, Sink)> {
    let config = address.tls_name.as_ref().map(|_| files.load()).transpose();
    let config = config.map_err(|cause| Error::TlsFiles(cause.to_string()))?;
    let stream = TcpStream::connect(&address.socket).await;
    let stream = stream.map_err(|cause| address.unreachable(cause))?;
    stream.set_nodelay(true).map_err(Error::lost)?;
    let stream: Stream = match address.tls_name.clone().zip(config) {
        Some((name, config)) => {
            // rustls asks for 4 KiB at a time, which would be a system call each.
            let stream = BufReader::with_capacity(CHUNK_BYTES, stream);
            let handshake = TlsConnector::from(Arc::new(config)).connect(name, stream);
            Box::new(handshake.await.map_err(Error::broken)?)
        }
        None if address.websocket.is_some() => Box::new(stream),
        None => {
            let (source, sink) = stream.into_split();
            return Ok((Source::Tcp(source), Sink::Tcp(sink)));
        }
    };
    let Some(url) = &address.websocket else {
        let (source, sink) = io::split(stream);
        return Ok((Source::Tls(source), Sink::Tls(sink)));
    };
    let socket = upgrade(stream, url).await.map_err(|cause| {
        let is_unready = matches!(&cause, tungstenite::Error::Http(answer)
            if answer.status() == StatusCode::SERVICE_UNAVAILABLE);
        match Error::broken(cause) {
            _ if is_unready => {
                Error::lost("the broker is not ready (HTTP 503); its /readyz says why")
            }
            Error::Lost(cause) => {
                address.unreachable(format!("the WebSocket handshake failed: {cause}"))
            }
            error => error,
        }
    });
    let (sink, source) = socket?.split();
    Ok((Source::WebSocket(source), Sink::WebSocket(sink)))
}

async fn upgrade(stream: Stream, url: &str) -> tungstenite::Result<WebSocketStream<Stream>> {
    let mut request = url.into_client_request()?;
    let headers = request.headers_mut();
    headers.insert(SEC_WEBSOCKET_PROTOCOL, HeaderValue::from_static("mqtt"));
    let config = WebSocketConfig::default()
        .read_buffer_size(CHUNK_BYTES)
        .max_frame_size(Some(MAX_PACKET_BYTES))
        .max_message_size(Some(MAX_PACKET_BYTES));
    let (socket, _) = client_async_with_config(request, stream, Some(config)).await?;
    Ok(socket)
}

impl Source {
    /// Appends what arrives next to `input`, and returns how many bytes that was.
    pub async fn read(&mut self, input: &mut BytesMut) -> Result<usize> {
        let closed = || Error::lost("the broker closed it without giving a reason");
        if input.capacity() - input.len() < MIN_READ_BYTES {
            // Doubling keeps the copying of one large packet linear.
            input.reserve(CHUNK_BYTES.max(input.len()));
        }
        match self {
            Self::Tcp(stream) => match stream.read_buf(input).await.map_err(Error::lost)? {
                0 => Err(closed()),
                count => Ok(count),
            },
            Self::Tls(stream) => match stream.read_buf(input).await {
                Ok(0) => Err(closed()),
                Err(error) if error.kind() == ErrorKind::UnexpectedEof => Err(closed()),
                outcome => outcome.map_err(Error::broken),
            },
            Self::WebSocket(socket) => loop {
                match socket.next().await.transpose().map_err(Error::broken)? {
                    Some(Message::Binary(bytes)) => {
                        input.extend_from_slice(&bytes);
                        return Ok(bytes.len());
                    }
                    Some(Message::Text(_)) => {
                        return Err(Error::protocol("a WebSocket message is text"));
                    }
                    Some(Message::Close(_)) | None => return Err(closed()),
                    Some(_) => {}
                }
            },
        }
    }
}

impl Sink {
    pub async fn write(&mut self, bytes: &[u8]) -> Result<()> {
        match self {
            Self::Tcp(stream) => stream.write_all(bytes).await.map_err(Error::lost),
            Self::Tls(stream) => {
                stream.write_all(bytes).await.map_err(Error::broken)?;
                stream.flush().await.map_err(Error::broken)
            }
            Self::WebSocket(socket) => {
                for chunk in bytes.chunks(CHUNK_BYTES) {
                    let message = Message::Binary(Bytes::copy_from_slice(chunk));
                    socket.send(message).await.map_err(Error::lost)?;
                }
                Ok(())
            }
        }
    }

    /// Tells the broker that nothing more will come.
    pub async fn close(&mut self) -> Result<()> {
        match self {
            Self::Tcp(stream) => stream.shutdown().await.map_err(Error::lost),
            Self::Tls(stream) => stream.shutdown().await.map_err(Error::lost),
            Self::WebSocket(socket) => socket.close().await.map_err(Error::lost),
        }
    }
}
