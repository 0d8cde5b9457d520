//! A blocking AMQP client. What a test has not asked for yet is kept for when it does.

use std::collections::HashMap;
use std::io::{ErrorKind, Read, Write};
use std::net::{SocketAddr, TcpStream};

use topicmesh_amqp::composite::*;
use topicmesh_amqp::field::{Built, Encode, Symbol, Symbols};
use topicmesh_amqp::frame::{self, AMQP_HEADER, Layer, SASL_HEADER, Split};
use topicmesh_amqp::{Sections, Value};

use super::terms::{Terms, section, text};
use crate::client::socket;

/// An error's condition and description.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Failure(pub String, pub String);

pub type Result<T> = std::result::Result<T, Failure>;

/// What a client's `open` and `begin` say.
#[derive(Clone, Copy)]
pub struct Hello<'a> {
    /// A user and a password. Without them, SASL is skipped.
    pub login: Option<(&'a str, &'a str)>,
    pub client_id: &'a str,
    pub is_sole: bool,
    pub max_frame_size: Option<u32>,
    pub window: u32,
}

/// A received message.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Letter {
    pub link: u32,
    pub id: u32,
    pub is_settled: bool,
    /// How many it came in.
    pub frames: usize,
    bytes: Vec<u8>,
}

/// Where the broker says that a link's credit stands.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Standing {
    pub count: u32,
    pub credit: u32,
}

#[derive(Debug)]
enum Heard {
    Sasl(u8),
    /// The inbox, unless the connection is refused.
    Open(Option<String>),
    /// The address, unless the link is refused.
    Attach(u32, Option<String>),
    Flow(Option<u32>, Standing),
    Letter(Letter),
    Disposition(bool, std::ops::RangeInclusive<u32>, Built),
    Detach(u32, Option<Failure>),
}

/// It has one session.
pub struct Peer {
    stream: TcpStream,
    received: Vec<u8>,
    layer: Layer,
    heard: Vec<Heard>,
    partial: Option<Letter>,
    /// Why the connection has ended.
    ending: Option<Failure>,
    pub inbox: String,
    pub window: u32,
    pub frames_in: u32,
    frames_out: u32,
    deliveries: u32,
    /// Each link's delivery count, by handle.
    counts: Vec<u32>,
    pub addresses: HashMap<u32, String>,
}

impl Default for Hello<'_> {
    fn default() -> Self {
        Self {
            login: None,
            client_id: "app",
            is_sole: false,
            max_frame_size: None,
            window: 1 << 30,
        }
    }
}

impl Failure {
    fn of(error: Error<'_>) -> Self {
        Self(
            error.condition.0.into(),
            error.description.unwrap_or_default().into(),
        )
    }

    #[track_caller]
    pub fn is(&self, condition: &str, words: &str) {
        assert!(self.0 == condition && self.1.contains(words), "{self:?}");
    }
}

impl Letter {
    pub fn sections(&self) -> Sections<'_> {
        Sections::read(&self.bytes).unwrap()
    }

    pub fn text(&self) -> &str {
        let body = self.sections().first_body;
        body.text()
            .unwrap_or_else(|| str::from_utf8(body.binary().unwrap()).unwrap())
    }

    /// How many deliveries have failed before this one.
    pub fn failures(&self) -> u32 {
        self.sections().header.delivery_count.unwrap_or(0)
    }

    pub fn annotation(&self, name: &str) -> Option<&str> {
        self.sections().annotations.get(name)?.text()
    }
}

impl Peer {
    pub fn connect(address: SocketAddr, hello: Hello<'_>) -> Result<Self> {
        let mut peer = Self {
            stream: socket(address),
            received: Vec::new(),
            layer: Layer::Sasl,
            heard: Vec::new(),
            partial: None,
            ending: None,
            inbox: String::new(),
            window: hello.window,
            frames_in: 0,
            frames_out: 0,
            deliveries: 0,
            counts: Vec::new(),
            addresses: HashMap::new(),
        };
        if let Some((user, password)) = hello.login {
            peer.exchange_header(SASL_HEADER);
            let response = format!("\0{user}\0{password}");
            peer.write(
                &SaslInit {
                    mechanism: Symbol("PLAIN"),
                    initial_response: Some(response.as_bytes()),
                },
                &[],
            );
            let code = peer.wait(|it| {
                if let Heard::Sasl(code) = it {
                    Some(*code)
                } else {
                    None
                }
            })?;
            if code != 0 {
                return Err(Failure("sasl".into(), code.to_string()));
            }
        }
        peer.layer = Layer::Amqp;
        peer.exchange_header(AMQP_HEADER);
        let sole = Built::of(
            &hello
                .is_sole
                .then_some(Symbol("sole-connection-for-container")),
        );
        let open = Open {
            container_id: hello.client_id,
            max_frame_size: hello.max_frame_size,
            desired_capabilities: sole.value(),
            ..Open::default()
        };
        peer.write(&open, &[]);
        peer.inbox = peer.wait(|it| {
            if let Heard::Open(inbox) = it {
                inbox.clone()
            } else {
                None
            }
        })?;
        peer.write(
            &Begin {
                incoming_window: hello.window,
                outgoing_window: u32::MAX,
                ..Begin::default()
            },
            &[],
        );
        Ok(peer)
    }

    /// A connection that has ended shows at the next read.
    pub fn write_bytes(&mut self, bytes: &[u8]) {
        _ = self.stream.write_all(bytes);
    }

    pub fn write(&mut self, performative: &impl Encode, payload: &[u8]) {
        let mut bytes = Vec::new();
        frame::write_head(self.layer, 0, performative, payload.len(), &mut bytes);
        bytes.extend(payload);
        self.write_bytes(&bytes);
    }

    /// Returns the link's handle.
    pub fn attach(&mut self, attach: Attach<'_>) -> Result<u32> {
        let handle = self.counts.len() as u32;
        self.counts.push(0);
        self.write(&Attach { handle, ..attach }, &[]);
        let address = self.wait(|it| match it {
            Heard::Attach(link, address) if *link == handle => Some(address.clone()),
            _ => None,
        })?;
        let Some(address) = address else {
            return Err(self.link_failure(handle));
        };
        self.addresses.insert(handle, address);
        if !attach.is_receiver {
            self.standing(handle)?;
        }
        Ok(handle)
    }

    pub fn sender_to(&mut self, target: &impl Encode) -> Result<u32> {
        let target = Built::of(target);
        self.attach(Attach {
            name: "link",
            target: target.value(),
            initial_delivery_count: Some(0),
            ..Attach::default()
        })
    }

    /// With no address, it is the anonymous relay.
    pub fn sender(&mut self, address: &str) -> Result<u32> {
        self.sender_to(&Target {
            address: Some(address).filter(|it| !it.is_empty()),
            ..Target::default()
        })
    }

    /// It has no credit yet.
    pub fn receiver<'a>(&mut self, terms: impl Into<Terms<'a>>) -> Result<u32> {
        let terms = terms.into();
        let source = terms.source();
        self.attach(Attach {
            name: terms.name,
            is_receiver: true,
            snd_settle_mode: terms.is_presettled.then_some(1),
            source: Source::read(source.value()).ok(),
            max_message_size: terms.max_message_size,
            ..Attach::default()
        })
    }

    /// Takes up a durable subscription by its name alone.
    pub fn recall(&mut self, name: &str, capabilities: &[&str]) -> Result<u32> {
        let capabilities = Built::of(&Symbols(capabilities));
        self.attach(Attach {
            name,
            is_receiver: true,
            desired_capabilities: capabilities.value(),
            ..Attach::default()
        })
    }

    #[track_caller]
    pub fn detach(&mut self, handle: u32, closes: bool) {
        self.write(
            &Detach {
                handle,
                closed: Some(closes),
                error: None,
            },
            &[],
        );
        assert_eq!(self.detached(handle), Ok(None));
    }

    /// Waits for the broker to end a link, and answers.
    #[track_caller]
    pub fn link_failure(&mut self, handle: u32) -> Failure {
        let failure = self.detached(handle).unwrap().unwrap();
        self.write(
            &Detach {
                handle,
                closed: Some(true),
                error: None,
            },
            &[],
        );
        failure
    }

    /// Waits for the broker to end the connection.
    pub fn failure(&mut self) -> Failure {
        self.wait(|_| None::<()>).unwrap_err()
    }

    pub fn try_close(&mut self) -> Result<()> {
        self.write(&Close::default(), &[]);
        Some(self.failure())
            .filter(|it| !it.0.is_empty())
            .map_or(Ok(()), Err)
    }

    #[track_caller]
    pub fn close(mut self) {
        self.try_close().unwrap();
    }

    pub fn transfer(&mut self, transfer: Transfer<'_>, payload: &[u8]) {
        self.frames_out += 1;
        self.write(&transfer, payload);
    }

    /// Begins a delivery, and returns its id.
    pub fn post(&mut self, transfer: Transfer<'_>, message: &[u8]) -> u32 {
        let id = self.deliveries;
        self.deliveries += 1;
        self.transfer(
            Transfer {
                delivery_id: Some(id),
                delivery_tag: Some(&id.to_be_bytes()),
                ..transfer
            },
            message,
        );
        id
    }

    pub fn post_settled(&mut self, handle: u32, message: &[u8]) {
        self.post(
            Transfer {
                handle,
                settled: Some(true),
                ..Transfer::default()
            },
            message,
        );
    }

    /// Waits for the outcome of a delivery, and returns it unless it is a rejection.
    pub fn outcome(&mut self, id: u32) -> Result<Built> {
        let state = self.wait(|it| match it {
            Heard::Disposition(true, ids, state) if ids.contains(&id) => Some(state.clone()),
            _ => None,
        })?;
        let outcome =
            TransactionalState::read(state.value()).map_or(state.value(), |it| it.outcome);
        match Rejected::read(outcome) {
            Ok(rejected) => Err(Failure::of(rejected.error.unwrap())),
            Err(_) => Ok(Built::of(&outcome)),
        }
    }

    pub fn send(&mut self, handle: u32, message: &[u8]) -> Result<()> {
        self.send_with(handle, message, Value::NULL)
    }

    pub fn send_in(&mut self, txn_id: &[u8], handle: u32, message: &[u8]) -> Result<()> {
        let state = Built::of(&TransactionalState {
            txn_id,
            outcome: Value::NULL,
        });
        self.send_with(handle, message, state.value())
    }

    /// Sends each text on a new link.
    #[track_caller]
    pub fn store(&mut self, address: &str, texts: &[&str]) {
        let link = self.sender(address).unwrap();
        texts
            .iter()
            .for_each(|it| self.send(link, &text(it)).unwrap());
    }

    /// With no link, it only says where the session's window stands.
    pub fn flow(&mut self, flow: Flow<'_>) {
        let flow = Flow {
            next_incoming_id: Some(self.frames_in),
            incoming_window: self.window,
            next_outgoing_id: self.frames_out,
            outgoing_window: u32::MAX,
            delivery_count: flow.handle.map(|handle| self.counts[handle as usize]),
            ..flow
        };
        self.write(&flow, &[]);
    }

    pub fn credit(&mut self, link: u32, credit: u32) {
        self.flow(Flow {
            handle: Some(link),
            link_credit: Some(credit),
            ..Flow::default()
        });
    }

    /// Waits for the broker's next word on a link's credit.
    pub fn standing(&mut self, link: u32) -> Result<Standing> {
        self.wait(|it| match it {
            Heard::Flow(handle, standing) if *handle == Some(link) => Some(*standing),
            _ => None,
        })
    }

    /// Grants credit with `drain`, and returns the link's messages up to the answer.
    pub fn drain(&mut self, link: u32, credit: u32) -> Result<Vec<Letter>> {
        let count = self.counts[link as usize] + credit;
        self.flow(Flow {
            handle: Some(link),
            link_credit: Some(credit),
            drain: Some(true),
            ..Flow::default()
        });
        assert_eq!(self.standing(link)?, Standing { count, credit: 0 });
        Ok(self.arrived(link))
    }

    /// The texts of all that a link can be given now, which stays unsettled.
    #[track_caller]
    pub fn texts(&mut self, link: u32) -> Vec<String> {
        self.drain(link, 1000)
            .unwrap()
            .iter()
            .map(|it| it.text().into())
            .collect()
    }

    /// The link's messages that have been read already.
    pub fn arrived(&mut self, link: u32) -> Vec<Letter> {
        std::iter::from_fn(|| self.find(&letter_on(link))).collect()
    }

    #[track_caller]
    pub fn letter(&mut self, link: u32) -> Letter {
        self.wait(letter_on(link)).unwrap()
    }

    /// Grants one credit, and waits for the message.
    #[track_caller]
    pub fn next(&mut self, link: u32) -> Letter {
        self.credit(link, 1);
        self.letter(link)
    }

    pub fn decide(&mut self, letter: &Letter, settles: bool, state: &impl Encode) {
        let state = Built::of(state);
        self.write(
            &Disposition {
                is_receiver: true,
                first: letter.id,
                last: None,
                settled: Some(settles),
                state: state.value(),
            },
            &[],
        );
    }

    /// Gives an outcome, and waits for the broker to settle.
    #[track_caller]
    pub fn settle(&mut self, letter: &Letter, outcome: &impl Encode) {
        self.decide(letter, false, outcome);
        self.wait(|it| {
            matches!(it, Heard::Disposition(false, ids, _) if ids.contains(&letter.id))
                .then_some(())
        })
        .unwrap();
    }

    /// Returns once the shard has read all before this.
    #[track_caller]
    pub fn ping(&mut self) {
        self.flow(Flow {
            echo: Some(true),
            ..Flow::default()
        });
        self.wait(|it| matches!(it, Heard::Flow(None, _)).then_some(()))
            .unwrap();
    }

    /// Returns a new coordinator link, and the id of a transaction on it.
    #[track_caller]
    pub fn declare(&mut self) -> (u32, Vec<u8>) {
        let handle = self.sender_to(&Coordinator::default()).unwrap();
        let id = self.post(
            Transfer {
                handle,
                ..Transfer::default()
            },
            &section(VALUE, &Declare::default()),
        );
        (
            handle,
            Declared::read(self.outcome(id).unwrap().value())
                .unwrap()
                .txn_id
                .into(),
        )
    }

    pub fn discharge(&mut self, coordinator: u32, txn_id: &[u8], fails: bool) -> Result<()> {
        self.send(
            coordinator,
            &section(
                VALUE,
                &Discharge {
                    txn_id,
                    fail: Some(fails),
                },
            ),
        )
    }

    fn send_with(&mut self, handle: u32, message: &[u8], state: Value<'_>) -> Result<()> {
        let id = self.post(
            Transfer {
                handle,
                state,
                ..Transfer::default()
            },
            message,
        );
        Accepted::read(self.outcome(id)?.value()).unwrap();
        Ok(())
    }

    fn detached(&mut self, link: u32) -> Result<Option<Failure>> {
        self.wait(|it| match it {
            Heard::Detach(handle, failure) if *handle == link => Some(failure.clone()),
            _ => None,
        })
    }

    fn exchange_header(&mut self, header: &[u8; 8]) {
        self.write_bytes(header);
        let mut answer = [0; 8];
        self.stream.read_exact(&mut answer).unwrap();
        assert_eq!(&answer, header);
    }

    fn find<T>(&mut self, wanted: &impl Fn(&Heard) -> Option<T>) -> Option<T> {
        let (at, found) = self
            .heard
            .iter()
            .enumerate()
            .find_map(|(at, it)| Some((at, wanted(it)?)))?;
        self.heard.remove(at);
        Some(found)
    }

    fn wait<T>(&mut self, wanted: impl Fn(&Heard) -> Option<T>) -> Result<T> {
        loop {
            match (self.find(&wanted), &self.ending) {
                (Some(found), _) => return Ok(found),
                (None, Some(failure)) => return Err(failure.clone()),
                (None, None) => self.read(),
            }
        }
    }

    /// Takes in one frame, or some more bytes.
    fn read(&mut self) {
        let mut received = std::mem::take(&mut self.received);
        let mut rest = &received[..];
        if let Split::Whole(frame) = frame::split(&mut rest, self.layer, usize::MAX).unwrap() {
            let heard = self.hear(frame.performative, frame.payload);
            self.heard.extend(heard);
            received.drain(..received.len() - rest.len());
        } else {
            let mut buffer = [0; 16 << 10];
            match self.stream.read(&mut buffer) {
                Ok(count @ 1..) => received.extend(&buffer[..count]),
                Err(error) if error.kind() != ErrorKind::ConnectionReset => {
                    panic!("{error}, after {:?}", self.heard)
                }
                _ => self.ending = Some(Failure("lost".into(), String::new())),
            }
        }
        self.received = received;
    }

    fn hear(&mut self, body: Value<'_>, payload: &[u8]) -> Option<Heard> {
        Some(match body.descriptor? {
            SaslOutcome::CODE => Heard::Sasl(SaslOutcome::read(body).unwrap().code),
            Open::CODE => {
                let inbox = Open::read(body).unwrap().properties.get("topicmesh-inbox");
                Heard::Open(inbox.map(|it| it.text().unwrap().into()))
            }
            Attach::CODE => {
                let attach = Attach::read(body).unwrap();
                let address = match attach.is_receiver {
                    true => (!attach.target.is_null())
                        .then(|| Target::read(attach.target).unwrap_or_default().address),
                    false => attach.source.map(|it| it.address),
                };
                Heard::Attach(
                    attach.handle,
                    address.map(|it| it.unwrap_or_default().into()),
                )
            }
            Flow::CODE => {
                let flow = Flow::read(body).unwrap();
                let (count, credit) = (
                    flow.delivery_count.unwrap_or(0),
                    flow.link_credit.unwrap_or(0),
                );
                if let Some(handle) = flow.handle {
                    self.counts[handle as usize] = count;
                }
                Heard::Flow(flow.handle, Standing { count, credit })
            }
            Transfer::CODE => {
                let transfer = Transfer::read(body).unwrap();
                let letter = self.partial.get_or_insert_with(|| Letter {
                    link: transfer.handle,
                    id: transfer.delivery_id.unwrap(),
                    is_settled: transfer.settled == Some(true),
                    frames: 0,
                    bytes: Vec::new(),
                });
                letter.bytes.extend(payload);
                (letter.frames, self.frames_in) = (letter.frames + 1, self.frames_in + 1);
                let letter = self.partial.take_if(|_| transfer.more != Some(true))?;
                self.counts[letter.link as usize] += 1;
                Heard::Letter(letter)
            }
            Disposition::CODE => {
                let it = Disposition::read(body).unwrap();
                Heard::Disposition(
                    it.is_receiver,
                    it.first..=it.last.unwrap_or(it.first),
                    Built::of(&it.state),
                )
            }
            Detach::CODE => {
                let detach = Detach::read(body).unwrap();
                Heard::Detach(detach.handle, detach.error.map(Failure::of))
            }
            Close::CODE => {
                self.ending = Some(
                    Close::read(body)
                        .unwrap()
                        .error
                        .map(Failure::of)
                        .unwrap_or_default(),
                );
                return None;
            }
            _ => return None,
        })
    }
}

fn letter_on(link: u32) -> impl Fn(&Heard) -> Option<Letter> {
    move |it| match it {
        Heard::Letter(letter) if letter.link == link => Some(letter.clone()),
        _ => None,
    }
}
