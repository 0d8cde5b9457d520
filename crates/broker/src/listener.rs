use std::fmt::Display;
use std::io::{self, ErrorKind};
use std::net::SocketAddr;
use std::os::fd::AsRawFd;
use std::sync::Arc;
use std::time::Duration;

use rlimit::Resource;
use tokio::net::{TcpListener, TcpSocket, TcpStream};
use topicmesh_tls::Credentials;

use crate::handshake::shake_hands;
use crate::settings::Settings;
use crate::visitor::{Peer, Stream, Visitor};

/// Deep enough for a fleet that reconnects at once. The kernel may cap it lower.
const BACKLOG: u32 = 4096;
/// How long to leave connections waiting in the kernel after running out of descriptors.
const RETRY: Duration = Duration::from_millis(200);

/// No client is served on one of this many highest descriptors, so storage always finds one free.
/// It needs up to 32 at once, backups included, and each listener takes two while it waits.
const RESERVED_DESCRIPTORS: u64 = 48;

/// Whom a listener works for.
pub trait Host: Clone + Send + Sync + 'static {
    /// What the broker runs with.
    fn settings(&self) -> &Settings;

    /// Counts, logs and announces a refusal or fault that happened outside the shards.
    fn report(&self, cause: &'static str, peer: Option<SocketAddr>, detail: &dyn Display);
}

/// A listening socket that outlasts a shortage of file descriptors, and leaves some for storage.
#[derive(Debug)]
pub struct Listener {
    socket: TcpListener,
    address: SocketAddr,
    tls: Option<Arc<Credentials>>,
}

impl Listener {
    /// Binds `address`. Must be called within a Tokio runtime.
    pub fn bind(address: SocketAddr) -> io::Result<Self> {
        let socket = match address {
            SocketAddr::V4(_) => TcpSocket::new_v4()?,
            SocketAddr::V6(_) => TcpSocket::new_v6()?,
        };
        socket.set_reuseaddr(true)?;
        // Accepted sockets inherit this. The broker batches its own writes.
        socket.set_nodelay(true)?;
        socket.bind(address)?;
        let socket = socket.listen(BACKLOG)?;
        Ok(Self {
            address: socket.local_addr()?,
            socket,
            tls: None,
        })
    }

    /// Makes this a listener for TLS.
    pub fn with_tls(mut self, credentials: Arc<Credentials>) -> Self {
        self.tls = Some(credentials);
        self
    }

    /// The bound address, with the port that was chosen if it was given as 0.
    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// Has a task `welcome` each connection, until the future is dropped.
    pub async fn serve<F: Future<Output = ()> + Send>(
        self,
        host: impl Host,
        welcome: impl FnOnce(Visitor) -> F + Clone + Send + 'static,
    ) {
        loop {
            let (socket, address) = self.accept(&host).await;
            let (host, welcome, tls) = (host.clone(), welcome.clone(), self.tls.clone());
            tokio::spawn(async move {
                let (stream, certificate) = match tls {
                    None => (Stream::Left(socket), None),
                    Some(tls) => {
                        // Boxed, or every connection's task would have room for a handshake.
                        let stream = Box::pin(shake_hands(&tls, socket, address, &host)).await?;
                        let chain = stream.get_ref().1.peer_certificates();
                        let certificate = chain.and_then(|it| Some(Arc::from(&**it.first()?)));
                        (Stream::Right(stream.into()), certificate)
                    }
                };
                let peer = Peer {
                    address,
                    certificate,
                    relay: None,
                };
                welcome(Visitor { stream, peer }).await;
                Some(())
            });
        }
    }

    /// The next connection. Failures are reported and retried.
    async fn accept(&self, host: &impl Host) -> (TcpStream, SocketAddr) {
        loop {
            match self.admit(host).await {
                Ok(connection) => return connection,
                Err(error) if error.kind() == ErrorKind::ConnectionAborted => {}
                Err(error) => self.pause(host, &error.to_string()).await,
            }
        }
    }

    /// Holds a connection back until it has a descriptor below the reserved ones. The kernel hands
    /// out the lowest that is free, so a copy moves down as soon as another client has left.
    async fn admit(&self, host: &impl Host) -> io::Result<(TcpStream, SocketAddr)> {
        let (stream, peer) = self.socket.accept().await?;
        if !is_reserved(&stream) {
            return Ok((stream, peer));
        }
        let held = stream.into_std()?;
        loop {
            if let Some(copy) = held.try_clone().ok().filter(|copy| !is_reserved(copy)) {
                return Ok((TcpStream::from_std(copy)?, peer));
            }
            self.pause(host, "the last file descriptors are kept for storage")
                .await;
        }
    }

    async fn pause(&self, host: &impl Host, cause: &str) {
        let detail = format!(
            "cannot accept connections on {}: {cause}; new clients wait until others leave or the \
             limit on open files (`ulimit -n`) is raised",
            self.address
        );
        host.report("ACCEPT_FAILED", None, &detail);
        tokio::time::sleep(RETRY).await;
    }
}

/// Whether a socket has one of the descriptors that are kept for storage. The limit is read each
/// time, as it can be changed from outside.
pub fn is_reserved(socket: &impl AsRawFd) -> bool {
    let number = u64::from(socket.as_raw_fd().unsigned_abs());
    (Resource::NOFILE.get_soft()).is_ok_and(|limit| number + RESERVED_DESCRIPTORS >= limit)
}
