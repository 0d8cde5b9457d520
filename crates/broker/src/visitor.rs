//! A connection that has been accepted, here or by another member of the cluster.

use std::net::SocketAddr;
use std::sync::Arc;

use tokio::net::TcpStream;
use tokio_rustls::server::TlsStream;
use tokio_util::either::Either;

/// A socket, with its TLS handshake done if it has one.
pub type Stream = Either<TcpStream, Box<TlsStream<TcpStream>>>;

/// A connection, and whose it is.
pub struct Visitor {
    /// If it is relayed, this leads to the relaying member, and says nothing about the client.
    pub stream: Stream,
    /// The client.
    pub peer: Peer,
}

/// What is known of a client before it has said anything.
#[derive(Clone)]
pub struct Peer {
    /// Where it is.
    pub address: SocketAddr,
    /// The certificate that it proved to be its own, in DER.
    pub certificate: Option<Arc<[u8]>>,
    /// The member that it connected to, if that is not this one.
    pub relay: Option<Arc<Relay>>,
}

/// A member that passes a client's connection on to its leader.
pub struct Relay {
    /// Its name.
    pub member: String,
    /// Its admin token, which is the one that its own clients can show.
    pub admin_token: String,
}
