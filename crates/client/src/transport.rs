//! A stream of bytes to the broker, over TCP or inside WebSocket messages.

use bytes::{Bytes, BytesMut};
use futures_util::stream::{SplitSink, SplitStream};
use futures_util::{SinkExt, StreamExt};
use http::HeaderValue;
use http::header::SEC_WEBSOCKET_PROTOCOL;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::net::tcp::{OwnedReadHalf, OwnedWriteHalf};
use tokio_tungstenite::tungstenite::client::IntoClientRequest;
use tokio_tungstenite::tungstenite::protocol::WebSocketConfig;
use tokio_tungstenite::tungstenite::{self, Message};
use tokio_tungstenite::{WebSocketStream, client_async_with_config};
use topicmesh_mqtt::MAX_PACKET_BYTES;

use crate::address::Address;
use crate::error::{Error, Result};

/// The size of a read buffer, and of the largest WebSocket message that is sent.
pub(crate) const CHUNK_BYTES: usize = 64 * 1024;
/// A read buffer with less room than this is replaced.
const MIN_READ_BYTES: usize = 4096;

pub(crate) enum Source {
    Tcp(OwnedReadHalf),
    WebSocket(SplitStream<WebSocketStream<TcpStream>>),
}

pub(crate) enum Sink {
    Tcp(OwnedWriteHalf),
    WebSocket(SplitSink<WebSocketStream<TcpStream>, Message>),
}

pub(crate) async fn open(address: &Address) -> Result<(Source, Sink)> {
    let stream = TcpStream::connect(&address.socket).await;
    let stream = stream.map_err(Error::lost)?;
    stream.set_nodelay(true).map_err(Error::lost)?;
    let Some(url) = &address.websocket else {
        let (source, sink) = stream.into_split();
        return Ok((Source::Tcp(source), Sink::Tcp(sink)));
    };
    let (sink, source) = upgrade(stream, url)
        .await
        .map_err(|cause| Error::Lost(format!("the WebSocket handshake failed: {cause}")))?
        .split();
    Ok((Source::WebSocket(source), Sink::WebSocket(sink)))
}

async fn upgrade(stream: TcpStream, url: &str) -> tungstenite::Result<WebSocketStream<TcpStream>> {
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
            Self::WebSocket(socket) => loop {
                match socket.next().await.transpose().map_err(Error::lost)? {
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
            Self::WebSocket(socket) => socket.close().await.map_err(Error::lost),
        }
    }
}
