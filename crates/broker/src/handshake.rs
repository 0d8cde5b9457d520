//! The TLS handshake, which runs in a task of its own before a shard has the connection.

use std::io::ErrorKind;
use std::net::SocketAddr;

use tokio::io::{self, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::time::{Instant, timeout_at};
use tokio_rustls::TlsAcceptor;
use tokio_rustls::server::TlsStream;
use topicmesh_tls::Credentials;

use crate::listener::Host;

pub const TLS_FAILED: &str = "TLS_FAILED";

/// Waits for at most the `connect_timeout`. A failure is reported to `host`.
pub async fn shake_hands(
    credentials: &Credentials,
    stream: TcpStream,
    peer: SocketAddr,
    host: &impl Host,
) -> Option<TlsStream<TcpStream>> {
    let patience = host.settings().limits.connect_timeout;
    let deadline = Instant::now() + patience;
    let report = |cause: &str| {
        let detail = format_args!("the TLS handshake failed: {cause}");
        host.report(TLS_FAILED, Some(peer), &detail);
    };
    let handshake = async {
        // One who leaves without a word, as a health check does, has not failed at anything.
        stream
            .peek(&mut [0])
            .await
            .ok()
            .filter(|&count| count > 0)?;
        let acceptor = TlsAcceptor::from(credentials.current());
        Some(acceptor.accept(stream).into_fallible().await)
    };
    match timeout_at(deadline, handshake).await {
        Ok(None) => {}
        Ok(Some(Ok(stream))) => {
            // With no session ticket to carry it, the ACK of the client's last flight would be
            // delayed by 40 ms, and Nagle's algorithm would hold its first packet as long.
            #[cfg(target_os = "linux")]
            let _ = stream.get_ref().0.set_quickack(true);
            return Some(stream);
        }
        Ok(Some(Err((error, stream)))) => {
            report(&match topicmesh_tls::explain(&error) {
                Some(cause) => cause,
                None if error.kind() == ErrorKind::UnexpectedEof => {
                    "the client left, perhaps because it does not trust the certificate".into()
                }
                None => error.to_string(),
            });
            let _ = timeout_at(deadline, linger(stream)).await;
        }
        Err(_) => report(&format!("it was not finished within {patience:?}")),
    }
    None
}

/// Closing with bytes unread would reset the connection, and the client might miss the alert.
async fn linger(mut stream: TcpStream) -> io::Result<u64> {
    stream.shutdown().await?;
    io::copy(&mut stream, &mut io::sink()).await
}
