//! HTTP requests to a member, which may fail, and may come from a chosen address.

use std::io::{self, Read, Write};
use std::net::{IpAddr, Ipv4Addr, SocketAddr, TcpStream};
use std::time::Duration;

use socket2::{Domain, Socket, Type};

/// Longer than a member holds a request while there is no leader.
const SILENCE: Duration = Duration::from_secs(5);
pub const LOCALHOST: IpAddr = IpAddr::V4(Ipv4Addr::LOCALHOST);

#[derive(Debug)]
pub struct Response {
    pub status: u16,
    /// In lower case.
    pub head: String,
    pub body: String,
}

pub fn dial(from: IpAddr, to: SocketAddr) -> io::Result<TcpStream> {
    let socket = Socket::new(Domain::IPV4, Type::STREAM, None)?;
    socket.bind(&SocketAddr::new(from, 0).into())?;
    socket.connect(&to.into())?;
    socket.set_read_timeout(Some(SILENCE))?;
    socket.set_write_timeout(Some(SILENCE))?;
    Ok(socket.into())
}

/// Sends a request such as `GET /readyz`, on a connection of its own.
pub fn send(
    mut socket: TcpStream,
    line: &str,
    headers: &[&str],
    body: &str,
) -> io::Result<Response> {
    let (host, length) = (socket.peer_addr()?, body.len());
    let headers: String = headers.iter().map(|it| format!("{it}\r\n")).collect();
    let request = format!(
        "{line} HTTP/1.1\r\nHost: {host}\r\nConnection: close\r\n\
         Content-Length: {length}\r\n{headers}\r\n{body}"
    );
    socket.write_all(request.as_bytes())?;
    let mut text = String::new();
    socket.read_to_string(&mut text)?;
    let (head, body) = (text.split_once("\r\n\r\n")).ok_or(io::ErrorKind::UnexpectedEof)?;
    Ok(Response {
        status: head.split(' ').nth(1).unwrap().parse().unwrap(),
        head: head.to_lowercase(),
        body: body.into(),
    })
}

pub fn get(address: SocketAddr, path: &str) -> io::Result<Response> {
    send(dial(LOCALHOST, address)?, &format!("GET {path}"), &[], "")
}

impl Response {
    /// Fails unless it has this status.
    pub fn having(self, status: u16) -> io::Result<Self> {
        if self.status == status {
            return Ok(self);
        }
        Err(io::Error::other(format!("{self:?}")))
    }

    /// Fails if it says to try again.
    pub fn decided(self) -> io::Result<Self> {
        if self.status == 503 {
            return Err(io::Error::other(self.body));
        }
        Ok(self)
    }
}
