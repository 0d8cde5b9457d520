//! Reads the input as one client's stream of AMQP frames, and answers it the way a broker does.
//!
//! `cargo fuzz run -s none amqp` runs it on stable Rust. A stream that starts with `AMQP` is read
//! from its greeting on. Any other finds a link attached each way, and is also tried as a message.
//! Besides never panicking, all that is written must decode, and a message must survive delivery.
#![no_main]

use std::collections::BTreeMap;
use std::time::Duration;

use bumpalo::Bump;
use libfuzzer_sys::fuzz_target;
use topicmesh_amqp::composite::{
    Attach, Begin, Close, Detach, Disposition, End, Flow, Open, SaslChallenge, SaslMechanisms,
    SaslOutcome, Source, Target, Transfer,
};
use topicmesh_amqp::field::Built;
use topicmesh_amqp::frame::{self, AMQP_HEADER, Frame, Layer, SASL_HEADER, Split};
use topicmesh_amqp::{
    Arrival, Connection, Control, Envelope, Event, Fault, Greeting, Hello, Intent, LinkId,
    Recalled, SaslCode, Sections, Step, Verdict, Welcome, read_message,
};
use topicmesh_message::{Message, Origin, Property, SessionId, VpnId};
use topicmesh_topic::Topic;

const MESSAGE_LIMIT: usize = 1 << 16;
const NOW: u64 = 1_800_000_000_000;
/// The smallest frames, so that messages are often split.
const HELLO: Hello<'_> = Hello {
    container_id: "client",
    is_sole: false,
    is_qpid_jms: false,
    max_frame_size: 512,
    idle_time: None,
};

fuzz_target!(|stream: &[u8]| {
    let mut unread = stream;
    if !stream.starts_with(b"AMQP") {
        let _ = check_message(stream, None, &Bump::new());
        Broker::with_links(3).receive(stream);
    } else if let Some(hello) = greet(&mut unread) {
        Broker::new(&hello).receive(unread);
    }
});

fn greet<'a>(input: &mut &'a [u8]) -> Option<Hello<'a>> {
    let (mut greeting, mut out) = (Greeting::new(true), Vec::new());
    let hello = loop {
        match greeting.receive(input, &mut out) {
            Ok(Step::Login { .. }) => greeting.conclude(&mut out),
            Ok(Step::Open(hello)) => break Some(hello),
            Ok(Step::Needs(bytes)) => {
                assert!(bytes > input.len());
                break None;
            }
            Err(fault) => {
                greeting.refuse(&fault, SaslCode::Auth, &mut out);
                break None;
            }
        }
    };
    decode(&out);
    hello
}

struct Broker {
    connection: Connection<()>,
    frame_size: usize,
    links: BTreeMap<LinkId, Link>,
    /// All that the client has been sent.
    sent: Vec<u8>,
}

enum Link {
    Coordinator,
    /// With its target's topic, if it has one.
    Incoming(Option<String>),
    Outgoing {
        limit: u64,
        spent: u64,
        is_presettled: bool,
    },
}

impl Broker {
    fn new(hello: &Hello<'_>) -> Self {
        let mut connection = Connection::new(hello, MESSAGE_LIMIT);
        connection.open(&Welcome {
            container_id: "broker",
            idle_time: Duration::from_secs(30),
            inbox: "inbox",
        });
        Self {
            connection,
            frame_size: hello.max_frame_size,
            links: BTreeMap::new(),
            sent: Vec::new(),
        }
    }

    /// The client sends on handle 0, and receives on handle 1 up to `window` frames.
    fn with_links(window: u32) -> Self {
        let (mut broker, mut frames) = (Self::new(&HELLO), Vec::new());
        let begin = Begin {
            incoming_window: window,
            ..Begin::default()
        };
        let target = Built::of(&Target {
            address: Some("topic://a/b"),
            ..Target::default()
        });
        let sender = Attach {
            target: target.value(),
            ..Attach::default()
        };
        let receiver = Attach {
            handle: 1,
            is_receiver: true,
            source: Some(Source {
                address: Some("topic://a/>"),
                ..Source::default()
            }),
            ..Attach::default()
        };
        let credit = Flow {
            incoming_window: window,
            handle: Some(1),
            link_credit: Some(8),
            ..Flow::default()
        };
        frame::write(0, &begin, &mut frames);
        frame::write(0, &sender, &mut frames);
        frame::write(0, &receiver, &mut frames);
        frame::write(0, &credit, &mut frames);
        broker.receive(&frames);
        assert_eq!(broker.links.len(), 2);
        broker
    }

    fn receive(&mut self, mut input: &[u8]) {
        let arena = Bump::new();
        // Where a read ends decides which answers cross which frames, so the channel of an empty
        // frame at the start says how long reads are.
        let read_bytes = match input {
            [0, 0, 0, 8, 2, 0, _, bytes @ (1..), ..] => usize::from(*bytes),
            _ => input.len(),
        };
        let mut wanted = read_bytes;
        loop {
            let (read, mut events) = (&input[..wanted.min(input.len())], Vec::new());
            let (mut rest, is_last) = (read, read.len() == input.len());
            let outcome = self.connection.receive(&mut rest, &arena, &mut events);
            input = &input[read.len() - rest.len()..];
            let closes = matches!(events.last(), Some(Event::Close));
            events.into_iter().for_each(|it| self.act(it, &arena));
            match outcome {
                Err(fault) => break self.connection.close(Some(&fault)),
                Ok(_) if closes => break self.connection.close(None),
                Ok(Some(_)) if is_last => break,
                Ok(Some(bytes)) => {
                    assert!(bytes > rest.len());
                    wanted = bytes.max(read_bytes);
                }
                Ok(None) => {}
            }
        }
        self.sent.extend(self.connection.take_output());
        for frame in decode(&self.sent) {
            // Only messages can be split. An attach is as long as the terminus that it echoes.
            if frame.performative.descriptor == Some(Transfer::CODE) {
                let size = 8 + frame.performative.encoded.len() + frame.payload.len();
                assert!(size <= self.frame_size);
            }
        }
    }

    fn act(&mut self, event: Event<'_, ()>, arena: &Bump) {
        match event {
            Event::Attach { link, intent, .. } => {
                if let Err(fault) = intent.and_then(|it| self.attach(link, it, arena)) {
                    self.connection.detach(link, Some(&fault));
                }
            }
            Event::Message(arrival) => {
                let verdict = self.take(&arrival, arena);
                let verdict = verdict.unwrap_or_else(|fault| Verdict::Rejected(fault.into()));
                self.connection.decide(arrival.receipt, verdict);
                // The others wait, as for the disk, and are answered together with a later one.
                if arrival.receipt.get() % 3 != 2 {
                    self.connection.answer_through(arrival.receipt);
                }
            }
            Event::Credit {
                link,
                limit: granted,
                drains,
                echoes,
            } => {
                if let Some(Link::Outgoing { limit, spent, .. }) = self.links.get_mut(&link) {
                    *limit = granted;
                    if drains {
                        *spent = granted.max(*spent);
                    }
                    if drains || echoes {
                        self.connection.spend(link, *spent);
                    }
                }
            }
            Event::Settle(settlement) => match (settlement.awaited, settlement.transaction) {
                (Some(delivery), Some(_)) => self.connection.unsettle(delivery, ()),
                (Some(delivery), None) => self.connection.settle(delivery),
                (None, _) => {}
            },
            Event::Detach { link, .. } => {
                self.links.remove(&link);
                self.connection.detach(link, None);
            }
            Event::Unblocked | Event::Close => {}
        }
    }

    fn attach(&mut self, id: LinkId, intent: Intent<'_>, arena: &Bump) -> Result<(), Fault> {
        let outgoing = |is_presettled| Link::Outgoing {
            limit: 0,
            spent: 0,
            is_presettled,
        };
        let (mut made, mut recalled) = (None, None);
        let link = match intent {
            Intent::Coordinate => Link::Coordinator,
            Intent::Send(address) => {
                let topic = address.map(|it| it.topic(arena)).transpose()?;
                Link::Incoming(topic.map(|it| it.as_str().to_owned()))
            }
            Intent::Create(kind) => {
                made = Some(kind.address("inbox", id));
                Link::Incoming(made.clone())
            }
            Intent::Receive(reading) => outgoing(reading.is_presettled),
            Intent::Recall(name) => {
                recalled = Some(Recalled {
                    subscription: "a/>".into(),
                    selector: Some("size > 1".into()),
                    no_local: name.is_global,
                    is_shared: name.is_shared,
                });
                outgoing(false)
            }
        };
        self.links.insert(id, link);
        (self.connection).accept(id, made.as_deref(), recalled.as_ref());
        Ok(())
    }

    fn take(&mut self, arrival: &Arrival<'_>, arena: &Bump) -> Result<Verdict, Fault> {
        let target = match self.links.get(&arrival.link) {
            Some(Link::Incoming(target)) => target.as_deref(),
            Some(Link::Coordinator) => {
                return Ok(match Sections::read(arrival.sections)?.control()? {
                    Control::Declare => Verdict::Declared([1; 8]),
                    Control::Discharge { .. } => Verdict::Accepted,
                });
            }
            _ => return Ok(Verdict::Accepted),
        };
        let target = target.map(|it| Topic::new(arena.alloc_str(it)).expect("it was checked"));
        let message = check_message(arrival.sections, target, arena)?;
        self.deliver(&message);
        Ok(Verdict::Accepted)
    }

    /// Sends a message on each link that has credit.
    fn deliver(&mut self, message: &Message<'_>) {
        self.links.retain(|&id, link| match link {
            Link::Outgoing {
                limit,
                spent,
                is_presettled,
            } if *spent < *limit => {
                *spent += 1;
                self.sent.extend(self.connection.take_output());
                let ticket = (!*is_presettled).then_some(());
                let rest = (self.connection).transfer(id, message, ticket, NOW, &mut self.sent);
                rest.map(|rest| self.sent.extend(rest)).is_ok()
            }
            _ => true,
        });
    }
}

/// Reads a message, and checks that a consumer would get what its publisher sent.
fn check_message<'a>(
    bytes: &'a [u8],
    target: Option<Topic<'a>>,
    arena: &'a Bump,
) -> Result<Message<'a>, Fault> {
    let sections = Sections::read(bytes)?;
    let message = read(&sections, target, arena)?;

    let delivered = delivery_of(&message);
    let again = Sections::read(&delivered).expect("valid sections");
    assert_eq!(again.body, sections.body);
    assert_eq!(again.footer, sections.footer);
    assert_eq!(
        again.application_properties,
        sections.application_properties
    );
    let received = read(&again, Some(message.topic), arena).expect("a valid message");
    assert_eq!(received.payload, message.payload);
    assert_eq!(portable(&received), portable(&message));

    // The same, as if it had come by another protocol.
    let delivered = delivery_of(&Message {
        properties: &portable(&message),
        ..message
    });
    let again = Sections::read(&delivered).expect("valid sections");
    let received = read(&again, Some(message.topic), arena).expect("a valid message");
    assert_eq!(received.payload, message.payload);
    Ok(message)
}

fn read<'a>(
    sections: &Sections<'a>,
    target: Option<Topic<'a>>,
    arena: &'a Bump,
) -> Result<Message<'a>, Fault> {
    let envelope = Envelope {
        target,
        is_settled: false,
        user: None,
        now: NOW,
        max_size: MESSAGE_LIMIT,
        vpn: VpnId::DEFAULT,
        origin: Origin::Amqp(SessionId(1)),
    };
    read_message(sections, &envelope, arena)
}

/// The properties, without the copy of the publisher's bytes, and without the time to live, which
/// is at least a millisecond on delivery.
fn portable<'a>(message: &Message<'a>) -> Vec<Property<'a>> {
    use Property::{Original, TimeToLive, Wrapping};
    let all = message.properties.iter().copied();
    all.filter(|it| !matches!(it, Wrapping(..) | Original(_) | TimeToLive(_)))
        .collect()
}

/// The sections that a consumer with an open window is sent.
fn delivery_of(message: &Message<'_>) -> Vec<u8> {
    let mut broker = Broker::with_links(u32::MAX);
    broker.sent.clear();
    broker.deliver(message);
    broker.receive(&[]);
    let frames = decode(&broker.sent);
    frames.iter().flat_map(|it| it.payload).copied().collect()
}

/// Fails unless `output` is headers and whole frames, each with a performative that can be read.
fn decode(mut output: &[u8]) -> Vec<Frame<'_>> {
    let (mut layer, mut frames) = (Layer::Amqp, Vec::new());
    while !output.is_empty() {
        if let Some(rest) = output.strip_prefix(SASL_HEADER) {
            (layer, output) = (Layer::Sasl, rest);
            continue;
        } else if let Some(rest) = output.strip_prefix(AMQP_HEADER) {
            (layer, output) = (Layer::Amqp, rest);
            continue;
        }
        let frame = match frame::split(&mut output, layer, usize::MAX) {
            Ok(Split::Whole(frame)) => frame,
            other => panic!("not a whole frame: {other:02x?}"),
        };
        macro_rules! read_as_one_of {
            ($($name:ident)*) => {
                match frame.performative.descriptor {
                    $(Some($name::CODE) => $name::read(frame.performative).map(drop),)*
                    _ => panic!("not a performative: {frame:02x?}"),
                }
            };
        }
        read_as_one_of!(
            Open Begin Attach Flow Transfer Disposition Detach End Close
            SaslMechanisms SaslChallenge SaslOutcome
        )
        .expect("valid fields");
        frames.push(frame);
    }
    frames
}
