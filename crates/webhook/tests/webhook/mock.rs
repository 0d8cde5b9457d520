//! An HTTP server on loopback whose every answer is the test's to give.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{SocketAddr, TcpListener};
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, Sender};
use std::thread;
use std::time::{Duration, Instant};

use rustls::{ServerConfig, ServerConnection, StreamOwned};
use socket2::{Domain, Socket, Type};

/// Only a failing test waits this long.
pub const PATIENCE: Duration = Duration::from_secs(30);

pub struct Mock {
    pub address: SocketAddr,
    socket: Socket,
    calls: (Sender<Call>, Receiver<Call>),
}

/// A request that waits for its answer. Dropping it closes its connection.
#[derive(Debug)]
pub struct Call {
    /// The method and the target.
    pub line: String,
    pub headers: Vec<(String, String)>,
    pub body: String,
    pub arrived: Instant,
    answer: Sender<String>,
}

impl Mock {
    pub fn start() -> Self {
        let mock = Self::down();
        mock.listen(None);
        mock
    }

    /// It has its port, but refuses connections until it listens.
    pub fn down() -> Self {
        let socket = Socket::new(Domain::IPV4, Type::STREAM, None).unwrap();
        let any_port = SocketAddr::from(([127, 0, 0, 1], 0));
        socket.bind(&any_port.into()).unwrap();
        Self {
            address: socket.local_addr().unwrap().as_socket().unwrap(),
            socket,
            calls: mpsc::channel(),
        }
    }

    pub fn listen(&self, tls: Option<Arc<ServerConfig>>) {
        self.socket.listen(128).unwrap();
        let listener = TcpListener::from(self.socket.try_clone().unwrap());
        let calls = self.calls.0.clone();
        thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                let (calls, tls) = (calls.clone(), tls.clone());
                thread::spawn(move || match tls.map(ServerConnection::new) {
                    Some(session) => serve(StreamOwned::new(session.unwrap(), stream), &calls),
                    None => serve(stream, &calls),
                });
            }
        });
    }

    #[track_caller]
    pub fn next(&self) -> Call {
        self.calls.1.recv_timeout(PATIENCE).expect("a request")
    }

    /// Answers the next request, which must have this body.
    #[track_caller]
    pub fn expect(&self, body: &str, status: u16) -> Call {
        let call = self.next();
        assert_eq!(call.body, body);
        call.answer(status);
        call
    }

    pub fn is_idle(&self) -> bool {
        self.calls.1.try_recv().is_err()
    }
}

impl Call {
    /// All of its values.
    pub fn header(&self, name: &str) -> Vec<&str> {
        let named = self.headers.iter().filter(|it| it.0 == name);
        named.map(|it| &*it.1).collect()
    }

    pub fn answer(&self, status: u16) {
        self.answer_with(status, &[], "");
    }

    pub fn answer_with(&self, status: u16, headers: &[&str], body: &str) {
        let (length, headers) = (body.len(), headers.iter().flat_map(|it| [it, "\r\n"]));
        let headers: String = headers.collect();
        self.write(format!(
            "HTTP/1.1 {status} X\r\ncontent-length: {length}\r\n{headers}\r\n{body}"
        ));
    }

    pub fn write(&self, response: String) {
        _ = self.answer.send(response);
    }
}

fn serve(stream: impl Read + Write, calls: &Sender<Call>) -> Option<()> {
    let mut stream = BufReader::new(stream);
    loop {
        let lines = stream.by_ref().lines().map_while(io::Result::ok);
        let mut head = lines.take_while(|line| !line.is_empty());
        let line = head.next()?.strip_suffix(" HTTP/1.1")?.into();
        let split = |line: String| line.split_once(": ").map(|it| (it.0.into(), it.1.into()));
        let headers: Vec<(String, String)> = head.map(split).collect::<Option<_>>()?;
        let length = headers.iter().find(|it| it.0 == "content-length")?;
        let mut body = vec![0; length.1.parse().ok()?];
        stream.read_exact(&mut body).ok()?;
        let (answer, answered) = mpsc::channel();
        let call = Call {
            line,
            headers,
            body: String::from_utf8(body).ok()?,
            arrived: Instant::now(),
            answer,
        };
        calls.send(call).ok()?;
        stream
            .get_mut()
            .write_all(answered.recv().ok()?.as_bytes())
            .ok()?;
    }
}
