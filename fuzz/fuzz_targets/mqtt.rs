//! Reads the input as one client's stream of MQTT packets, the way a broker does.
//!
//! `cargo fuzz run -s none mqtt` runs it on stable Rust. Besides never panicking, a packet must
//! survive encoding, a message must survive delivery, and the index must agree with its filters.
#![no_main]

use bumpalo::Bump;
use libfuzzer_sys::fuzz_target;
use topicmesh_message::{Message, SessionId, VpnId};
use topicmesh_mqtt::{
    Connect, Frame, Inbound, MAX_PACKET_BYTES, Outbound, Packet, Properties, Publish, Scratch,
    Split, Version,
};
use topicmesh_topic::{Filter, Index, Subscription, Syntax, Walk};

const PACKET_LIMIT: usize = 1 << 16;
const ALIAS_LIMIT: u16 = 3;

/// Stands in until the stream has a CONNECT of its own.
fn plain_connect() -> Connect<'static> {
    Connect {
        version: Version::V5,
        clean_start: true,
        keep_alive: 0,
        properties: Properties::default(),
        client_id: "",
        will: None,
        user_name: None,
        password: None,
    }
}

fuzz_target!(|stream: &[u8]| {
    let mut session = Session::new(&plain_connect());
    let mut unread = stream;
    // A broker stops at the first violation. Carrying on gets more from each input.
    while let Ok(Split::Whole(frame, rest)) = Frame::split(unread, PACKET_LIMIT) {
        session.receive(frame);
        unread = rest;
    }
});

struct Session<'a> {
    version: Version,
    packet_limit: usize,
    inbound: Inbound,
    outbound: Outbound,
    /// The client's record of the aliases that `outbound` has set.
    client: Inbound,
    /// Each is in the index, held by its position here.
    filters: Vec<Filter<'a>>,
    index: Index<usize, ()>,
}

impl<'a> Session<'a> {
    fn new(connect: &Connect<'_>) -> Self {
        let inbound = |aliases| Inbound::new(VpnId::DEFAULT, SessionId(1), aliases);
        let offer = connect.properties;
        Self {
            version: connect.version,
            packet_limit: offer.maximum_packet_size().unwrap_or(u32::MAX) as usize,
            inbound: inbound(ALIAS_LIMIT),
            outbound: Outbound::new(connect, ALIAS_LIMIT),
            client: inbound(offer.topic_alias_maximum().unwrap_or(0)),
            filters: Vec::new(),
            index: Index::default(),
        }
    }

    fn receive(&mut self, frame: Frame<'a>) {
        let Ok(packet) = Packet::decode(frame, self.version) else {
            Connect::claimed_version(frame);
            return;
        };
        let mut encoded = Vec::new();
        packet.encode(self.version, &mut encoded);
        assert_eq!(Packet::decode(whole(&encoded), self.version), Ok(packet));

        match packet {
            Packet::Connect(connect) => *self = Self::new(&connect),
            Packet::Subscribe(request) => {
                for (text, _) in request.filters.iter() {
                    self.subscribe(text);
                }
            }
            Packet::Publish(publish) => {
                assert_eq!(publish.encoded_len(self.version), encoded.len());
                if let Ok(message) = self.inbound.message(&publish, &Bump::new()) {
                    self.route(message);
                    self.deliver(message);
                }
            }
            _ => {}
        }
    }

    fn subscribe(&mut self, text: &'a str) {
        if let Ok(Subscription { filter, .. }) = Subscription::parse(text, Syntax::Mqtt) {
            self.index.insert(&filter, self.filters.len(), ());
            self.filters.push(filter);
        }
    }

    fn route(&self, message: Message<'_>) {
        let mut found: Vec<_> = (self.index.matches(&[message.topic], &mut Walk::default()))
            .flat_map(|(_, entries)| entries.iter().map(|&(holder, ())| holder))
            .collect();
        found.sort_unstable();
        let expected: Vec<_> = (0..self.filters.len())
            .filter(|&holder| self.filters[holder].matches(message.topic))
            .collect();
        assert_eq!(found, expected);
    }

    fn deliver(&mut self, message: Message<'_>) {
        let (mut scratch, mut out) = (Scratch::default(), Vec::new());
        let head = (self.outbound).encode_head(&message, None, &[], &mut scratch, &mut out);
        if head.is_err() {
            return assert!(out.is_empty());
        }
        out.extend(message.payload);
        assert!(out.len() <= self.packet_limit);
        let publish = Publish::decode(whole(&out), self.version).expect("a valid PUBLISH");
        let mode = topicmesh_message::Mode::Direct;
        assert_eq!(
            self.client.message(&publish, &Bump::new()),
            Ok(Message {
                mode,
                retention: topicmesh_message::Retention::None,
                ..message
            })
        );
    }
}

fn whole(bytes: &[u8]) -> Frame<'_> {
    match Frame::split(bytes, MAX_PACKET_BYTES) {
        Ok(Split::Whole(frame, [])) => frame,
        other => panic!("not one whole packet: {other:02x?}"),
    }
}
