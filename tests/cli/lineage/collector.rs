//! An OTLP/HTTP collector on loopback, whose every answer the test gives.

use std::io::{BufRead, BufReader, ErrorKind, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::thread;
use std::time::{Duration, Instant};

use serde_json::Value;

use crate::process::PATIENCE;

pub struct Collector(TcpListener);

pub struct Request {
    /// The request line and the headers.
    pub head: String,
    pub body: Value,
    stream: TcpStream,
}

pub struct Span(pub Value);

impl Collector {
    pub fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        listener.set_nonblocking(true).unwrap();
        Self(listener)
    }

    pub fn url(&self) -> String {
        format!("http://{}", self.0.local_addr().unwrap())
    }

    /// A `[tracing]` table that names it.
    pub fn table(&self, sample_ratio: f64) -> String {
        format!(
            "[tracing]\nendpoint = {:?}\nheaders_env = \"OTLP_HEADERS\"\n\
             topics = [\"orders/>\", \"live/>\"]\nsample_ratio = {sample_ratio}\n",
            self.url()
        )
    }

    pub fn waiting(&self) -> Option<Request> {
        match self.0.accept() {
            Err(error) if error.kind() == ErrorKind::WouldBlock => None,
            accepted => Some(Request::read(accepted.unwrap().0)),
        }
    }

    pub fn request(&self) -> Request {
        let deadline = Instant::now() + PATIENCE;
        loop {
            if let Some(request) = self.waiting() {
                return request;
            }
            assert!(Instant::now() < deadline, "no spans came");
            thread::sleep(Duration::from_millis(5));
        }
    }

    /// Accepts requests until one has a span that `is_last`.
    pub fn spans_until(&self, mut is_last: impl FnMut(&Span) -> bool) -> Vec<Span> {
        let mut spans = Vec::new();
        loop {
            let new = self.request().answer("200 OK", "{}");
            let is_done = new.iter().any(&mut is_last);
            spans.extend(new);
            if is_done {
                return spans;
            }
        }
    }

    /// Accepts requests until at least so many spans have come.
    pub fn spans(&self, count: usize) -> Vec<Span> {
        let mut numbers = 1..;
        self.spans_until(|_| numbers.next() == Some(count))
    }
}

impl Request {
    fn read(stream: TcpStream) -> Self {
        stream.set_nonblocking(false).unwrap();
        stream.set_read_timeout(Some(PATIENCE)).unwrap();
        let (mut reader, mut head) = (BufReader::new(&stream), String::new());
        while reader.read_line(&mut head).unwrap() > 2 {}
        let length = head
            .lines()
            .find_map(|it| it.strip_prefix("content-length: "));
        let mut body = vec![0; length.unwrap().parse().unwrap()];
        reader.read_exact(&mut body).unwrap();
        let body = serde_json::from_slice(&body).unwrap();
        Self { head, body, stream }
    }

    /// `head` is the status, and any header lines after it. Returns the request's spans.
    pub fn answer(mut self, head: &str, body: &str) -> Vec<Span> {
        write!(
            self.stream,
            "HTTP/1.1 {head}\r\nconnection: close\r\n\r\n{body}"
        )
        .unwrap();
        let spans = self.body["resourceSpans"][0]["scopeSpans"][0]["spans"].as_array();
        spans.unwrap().iter().cloned().map(Span).collect()
    }
}

impl Span {
    /// An attribute's text, which is empty if there is none.
    pub fn get(&self, key: &str) -> &str {
        let attributes = self.0["attributes"].as_array().unwrap();
        let found = attributes.iter().find(|it| it["key"] == key);
        found.map_or("", |it| it["value"]["stringValue"].as_str().unwrap())
    }

    pub fn operation(&self) -> &str {
        self.get("messaging.operation.name")
    }

    pub fn topic(&self) -> &str {
        self.get("messaging.destination.name")
    }
}
