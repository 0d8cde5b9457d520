use std::io::{self, ErrorKind};
use std::net::SocketAddr;
use std::time::Duration;

use tokio::net::{TcpListener, TcpSocket, TcpStream};

use crate::broker::Broker;

/// Deep enough for a fleet that reconnects at once. The kernel may cap it lower.
const BACKLOG: u32 = 4096;
/// How long to leave connections waiting in the kernel after running out of descriptors.
const RETRY: Duration = Duration::from_millis(200);

/// A listening socket that outlasts a shortage of file descriptors.
#[derive(Debug)]
pub struct Listener {
    socket: TcpListener,
    address: SocketAddr,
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
        })
    }

    /// The bound address, with the port that was chosen if it was given as 0.
    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// The next connection. Failures are reported to `broker` and retried.
    pub async fn accept(&self, broker: &Broker) -> (TcpStream, SocketAddr) {
        loop {
            match self.socket.accept().await {
                Ok(connection) => return connection,
                Err(error) if error.kind() == ErrorKind::ConnectionAborted => {}
                Err(error) => {
                    let detail = format!(
                        "cannot accept connections on {}: {error}; new clients wait until others \
                         leave or the limit on open files (`ulimit -n`) is raised",
                        self.address
                    );
                    broker.report("ACCEPT_FAILED", None, &detail);
                    tokio::time::sleep(RETRY).await;
                }
            }
        }
    }
}
