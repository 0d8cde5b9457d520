//! Publishing, subscribing and consuming over HTTP.

mod access;
mod batches;
mod catalog;
mod events;
mod publishing;
mod pulling;
mod replies;

use std::io::{BufRead, BufReader};
use std::net::TcpStream;

use serde_json::{Value, json};
use topicmesh_resource::{QueueStatus, Source};

use crate::node::Node;
use crate::port::{LOCALHOST, Port, Response};

/// An open stream of server-sent events.
struct Events(BufReader<TcpStream>);

#[derive(Debug, Default, PartialEq)]
struct Event {
    name: Option<String>,
    id: Option<String>,
    data: Value,
}

fn site(resources: Value) -> Port {
    let port = Port::of(Node::start(), &["https://app.example.com"]);
    port.apply(resources);
    port
}

fn posting(path: &str, headers: &[&str], body: &[u8]) -> Vec<u8> {
    let length = format!("Content-Length: {}", body.len());
    let headers = [&[LOCALHOST, &length], headers].concat().join("\r\n");
    let head = format!("POST {path} HTTP/1.1\r\n{headers}\r\n\r\n");
    [head.as_bytes(), body].concat()
}

/// HTTP/1.0 has the events come as they are, and not in chunks.
fn subscribing(query: &str, headers: &[&str]) -> Vec<u8> {
    let headers = [&[LOCALHOST], headers].concat().join("\r\n");
    format!("GET /subscribe?{query} HTTP/1.0\r\n{headers}\r\n\r\n").into()
}

#[track_caller]
fn lines(response: &Response) -> Vec<Value> {
    assert_eq!(response.status, 200, "{response:?}");
    let parse = |line| serde_json::from_str(line).unwrap();
    response.body.lines().map(parse).collect()
}

fn each<'a>(messages: &'a [Value], field: &str) -> Vec<&'a str> {
    let text = |message: &'a Value| message[field].as_str().unwrap();
    messages.iter().map(text).collect()
}

impl Port {
    #[track_caller]
    fn apply(&self, resources: Value) {
        let (admin, resources) = (self.node.broker.admin(), serde_json::from_value(resources));
        let applying = admin.apply(resources.unwrap(), Source::Api, false, false);
        self.node.runtime.block_on(applying).unwrap();
    }

    fn post(&self, path: &str, headers: &[&str], body: impl AsRef<[u8]>) -> Response {
        self.send(&posting(path, headers, body.as_ref())).0
    }

    #[track_caller]
    fn publish(&self, path: &str, headers: &[&str], body: impl AsRef<[u8]>) {
        let response = self.post(path, headers, body);
        assert_eq!((response.status, &*response.body), (200, ""));
    }

    #[track_caller]
    fn pull(&self, query: &str, headers: &[&str]) -> Vec<Value> {
        lines(&self.post(&format!("/pull?{query}"), headers, ""))
    }

    /// Returns how many were settled.
    #[track_caller]
    fn settle(&self, verdict: &str, messages: &[Value], headers: &[&str]) -> u64 {
        let body = json!({verdict: each(messages, "receipt")}).to_string();
        let answer = &lines(&self.post("/settle", headers, body))[0];
        let count = |name: &str| answer[name].as_u64().unwrap();
        assert_eq!(count("settled") + count("lapsed"), messages.len() as u64);
        count("settled")
    }

    #[track_caller]
    fn subscribe(&self, query: &str, headers: &[&str]) -> Events {
        let (response, socket) = self.send(&subscribing(query, headers));
        assert_eq!(
            (response.status, response.header("content-type")),
            (200, Some("text/event-stream")),
            "{response:?}"
        );
        Events(BufReader::new(socket))
    }

    fn try_subscribe(&self, query: &str, headers: &[&str]) -> Response {
        self.send(&subscribing(query, headers)).0
    }

    #[track_caller]
    fn queue(&self, name: &str) -> QueueStatus {
        self.node.queue(name).unwrap()
    }
}

impl Events {
    fn line(&mut self) -> Option<String> {
        (&mut self.0).lines().next().map(Result::unwrap)
    }

    /// Skips comments, and gives nothing once the stream has ended.
    fn next(&mut self) -> Option<Event> {
        let mut event = Event::default();
        loop {
            let line = self.line()?;
            assert!(!line.contains('\r'), "that would end a line too");
            match line.split_once(": ") {
                Some(("event", name)) => event.name = Some(name.into()),
                Some(("id", id)) => event.id = Some(id.into()),
                Some(("data", data)) => event.data = serde_json::from_str(data).unwrap(),
                Some(("", _)) => {}
                None if line.is_empty() && event.data.is_null() => {}
                None if line.is_empty() => return Some(event),
                _ => panic!("{line:?} is no part of an event"),
            }
        }
    }

    /// The next message, after any `caught-up` events.
    #[track_caller]
    fn message(&mut self) -> Value {
        loop {
            let event = self.next().unwrap();
            match event.name.as_deref() {
                None => return event.data,
                name => assert_eq!(name, Some("caught-up"), "{event:?}"),
            }
        }
    }

    /// The events before the next `caught-up`.
    #[track_caller]
    fn catch_up(&mut self) -> Vec<Event> {
        let is_message = |event: &Event| {
            assert_ne!(event.name.as_deref(), Some("end"), "{event:?}");
            event.name.is_none()
        };
        Vec::from_iter(std::iter::from_fn(|| self.next()).take_while(is_message))
    }

    /// Reads to the end. Returns how many messages came first.
    #[track_caller]
    fn ends_with(&mut self, words: &str) -> usize {
        let events = Vec::from_iter(std::iter::from_fn(|| self.next()));
        let last = events.last().unwrap();
        let reason = last.data["error"].as_str().unwrap_or_default();
        assert_eq!(last.name.as_deref(), Some("end"));
        assert!(reason.contains(words), "{last:?}");
        events.iter().filter(|event| event.name.is_none()).count()
    }
}
