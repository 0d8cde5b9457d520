//! The members' port, which carries Raft and relayed clients.
//!
//! A caller says which of the two it brings before any TLS, so that the socket can go to the right
//! thread first: clients must not hold up heartbeats.

use std::io::{self, ErrorKind};
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::BoxFuture;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream, lookup_host};
use tokio::runtime::Handle;
use tokio::sync::Semaphore;
use tokio::time::{sleep, timeout};
use tokio_rustls::{TlsAcceptor, TlsConnector};
use topicmesh_broker::{Host, Stream, is_reserved};
use topicmesh_replica::{Duplex, Network};
use topicmesh_tls::{MemberCredentials, certifies_member, member_host};

use crate::front::Front;

const MAGIC: [u8; 4] = *b"\0tmc";
/// How long each step of making a connection may take.
pub const PATIENCE: Duration = Duration::from_secs(2);
/// How many of the descriptors that are kept from clients may go to peers.
const SPARE_DESCRIPTORS: usize = 8;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Purpose {
    Raft = 1,
    Relay = 2,
}

pub struct Port {
    tls: Option<MemberCredentials>,
}

impl Port {
    pub fn new(tls: Option<MemberCredentials>) -> Self {
        Self { tls }
    }

    pub async fn call(
        &self,
        name: &str,
        address: &str,
        purpose: Purpose,
    ) -> io::Result<Box<dyn Duplex>> {
        let found: Vec<_> = lookup_host(address).await?.collect();
        if self.tls.is_none() && !found.iter().all(is_loopback) {
            return Err(refusal(
                "it is off loopback, which needs TLS under [cluster]",
            ));
        }
        let mut socket = TcpStream::connect(&found[..]).await?;
        if purpose == Purpose::Relay && is_reserved(&socket) {
            return Err(io::Error::other(
                "this member has no file descriptors left for clients",
            ));
        }
        socket.set_nodelay(true)?;
        socket
            .write_all(&[&MAGIC[..], &[purpose as u8, self.tls.is_some().into()]].concat())
            .await?;
        let Some(tls) = &self.tls else {
            return Ok(Box::new(socket));
        };
        let host = member_host(name).try_into().map_err(io::Error::other)?;
        let stream = TlsConnector::from(tls.calling())
            .connect(host, socket)
            .await;
        Ok(Box::new(stream.map_err(explained)?))
    }

    async fn purpose_of(&self, socket: &mut TcpStream) -> io::Result<Purpose> {
        let mut opening = [0; MAGIC.len() + 2];
        timeout(PATIENCE, socket.read_exact(&mut opening)).await??;
        match opening {
            [magic @ .., _, _] if magic != MAGIC => Err(refusal(
                "this port is for the members of the cluster; clients have others",
            )),
            [.., has_tls] if (has_tls == 1) != self.tls.is_some() => Err(refusal(
                "only one of the two members has TLS under [cluster]",
            )),
            [.., purpose, _] if purpose == Purpose::Relay as u8 => Ok(Purpose::Relay),
            _ => Ok(Purpose::Raft),
        }
    }

    /// The stream, and whether its other end has proved to be the member with some name.
    async fn secure(
        &self,
        socket: TcpStream,
        from: SocketAddr,
    ) -> io::Result<(Stream, impl Fn(&str) -> bool + use<>)> {
        let (stream, certificate) = match &self.tls {
            None if is_loopback(&from) => (Stream::Left(socket), None),
            None => return Err(refusal("a member off loopback needs TLS under [cluster]")),
            Some(tls) => {
                let handshake = TlsAcceptor::from(tls.answering()).accept(socket);
                let stream = timeout(PATIENCE, handshake).await?.map_err(explained)?;
                let chain = stream
                    .get_ref()
                    .1
                    .peer_certificates()
                    .and_then(<[_]>::first);
                let certificate = chain
                    .cloned()
                    .ok_or_else(|| refusal("it has no certificate"))?;
                (Stream::Right(stream.into()), Some(certificate))
            }
        };
        Ok((stream, move |name: &str| {
            certificate
                .as_ref()
                .is_none_or(|it| certifies_member(it, name))
        }))
    }
}

impl Network for Port {
    fn dial<'a>(
        &'a self,
        name: &'a str,
        address: &'a str,
    ) -> BoxFuture<'a, io::Result<Box<dyn Duplex>>> {
        Box::pin(self.call(name, address, Purpose::Raft))
    }
}

/// Answers peers on the runtime that this runs on, and has `main` take their clients.
pub async fn answer(socket: std::net::TcpListener, front: Front, main: Handle) -> io::Result<()> {
    socket.set_nonblocking(true)?;
    let (listener, spare) = (
        TcpListener::from_std(socket)?,
        Arc::new(Semaphore::new(SPARE_DESCRIPTORS)),
    );
    loop {
        let Ok((socket, from)) = listener.accept().await else {
            sleep(PATIENCE / 20).await;
            continue;
        };
        let permit = is_reserved(&socket).then(|| spare.clone().try_acquire_owned());
        let Ok(permit) = permit.transpose() else {
            continue;
        };
        let (front, main) = (front.clone(), main.clone());
        tokio::spawn(async move {
            report(&front, from, take(socket, from, &front, &main).await);
            drop(permit);
        });
    }
}

async fn take(
    mut socket: TcpStream,
    from: SocketAddr,
    front: &Front,
    main: &Handle,
) -> io::Result<()> {
    socket.set_nodelay(true)?;
    if front.port.purpose_of(&mut socket).await? == Purpose::Raft {
        let (stream, is_certified) = front.port.secure(socket, from).await?;
        return front.member.answer(Box::new(stream), is_certified).await;
    }
    if is_reserved(&socket) {
        return Err(refusal("the last file descriptors are kept for storage"));
    }
    let (socket, front) = (socket.into_std()?, front.clone());
    main.spawn(async move {
        let opening = Box::pin(async {
            let (stream, is_certified) = front
                .port
                .secure(TcpStream::from_std(socket)?, from)
                .await?;
            front.take_relayed(stream, is_certified).await
        });
        report(&front, from, opening.await);
    });
    Ok(())
}

/// A connection that merely ends is no news.
fn report(front: &Front, from: SocketAddr, outcome: io::Result<()>) {
    if let Some(cause) = outcome
        .err()
        .filter(|it| it.kind() == ErrorKind::PermissionDenied)
    {
        front.report(
            "MEMBER_REFUSED",
            Some(from),
            &format_args!("a connection to the members' port was refused: {cause}"),
        );
    }
}

pub fn refusal(reason: impl Into<String>) -> io::Error {
    io::Error::new(ErrorKind::PermissionDenied, reason.into())
}

fn explained(error: io::Error) -> io::Error {
    topicmesh_tls::explain(&error).map_or(error, refusal)
}

fn is_loopback(address: &SocketAddr) -> bool {
    address.ip().to_canonical().is_loopback()
}
