//! From the first byte to `open`: the protocol headers, and SASL (section 5.3).

use std::time::Duration;

use crate::composite::{
    Close, Error, Open, SaslChallenge, SaslInit, SaslMechanisms, SaslOutcome, SaslResponse,
};
use crate::connection::{MAX_CHANNEL, MAX_FRAME_BYTES};
use crate::fault::{
    FRAMING_ERROR, Fault, INVALID_FIELD, RESOURCE_LOCKED, Result, UNAUTHORIZED_ACCESS,
};
use crate::field::{Built, Encode, Symbol, Symbols};
use crate::frame::{self, AMQP_HEADER, Layer, SASL_HEADER, Split};

/// Room for a long token.
const MAX_GREETING_BYTES: usize = 64 << 10;
/// The least `max-frame-size` that the standard allows.
const SMALLEST_FRAME: u32 = 512;
/// Heartbeats are sent no more often than half of this.
const SHORTEST_IDLE_TIME: Duration = Duration::from_millis(100);
const SOLE: &str = "sole-connection-for-container";

/// A connection that has not been opened.
#[derive(Debug)]
pub struct Greeting {
    phase: Phase,
    has_certificate: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Phase {
    FirstHeader,
    Init,
    Response,
    Checking,
    SecondHeader,
    Open,
}

/// Why [`Greeting::receive`] stopped.
#[derive(Debug)]
pub enum Step<'a> {
    /// What is left is the start of something that has this many bytes.
    Needs(usize),
    /// The client has said who it is, and [`Greeting::conclude`] must come next.
    Login {
        /// From PLAIN.
        user: Option<&'a str>,
        /// From PLAIN: a password or a token.
        secret: Option<&'a [u8]>,
    },
    /// The client has sent `open`.
    Open(Hello<'a>),
}

/// What a client's `open` says.
#[derive(Clone, Copy, Debug)]
pub struct Hello<'a> {
    /// Its client id.
    pub container_id: &'a str,
    /// Whether no other connection is to have that id.
    pub is_sole: bool,
    /// Whether it is Qpid JMS, whose ways with closing and with failed commits need allowing for.
    pub is_qpid_jms: bool,
    /// The largest frame that it takes.
    pub max_frame_size: usize,
    /// How long the broker may stay silent.
    pub idle_time: Option<Duration>,
}

/// What the broker's `open` says.
#[derive(Clone, Copy, Debug)]
pub struct Welcome<'a> {
    /// The node's name.
    pub container_id: &'a str,
    /// How long the client may stay silent.
    pub idle_time: Duration,
    /// The client's inbox topic.
    pub inbox: &'a str,
}

/// How a login ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SaslCode {
    /// The client is who it says.
    Ok = 0,
    /// Its credentials are wrong.
    Auth = 1,
    /// They could not be checked just now.
    Temporary = 4,
}

impl Greeting {
    /// EXTERNAL is offered to a client that TLS has identified.
    pub fn new(has_certificate: bool) -> Self {
        Self {
            phase: Phase::FirstHeader,
            has_certificate,
        }
    }

    /// Acts on the start of `input`, and leaves the rest in it.
    pub fn receive<'a>(&mut self, input: &mut &'a [u8], out: &mut Vec<u8>) -> Result<Step<'a>> {
        loop {
            let layer = match self.phase {
                Phase::FirstHeader | Phase::SecondHeader => {
                    match input.split_off(..AMQP_HEADER.len()) {
                        None if b"AMQP".starts_with(&input[..input.len().min(4)]) => {
                            return Ok(Step::Needs(AMQP_HEADER.len()));
                        }
                        header => {
                            self.take_header(header.unwrap_or_default(), out)?;
                            continue;
                        }
                    }
                }
                Phase::Open => Layer::Amqp,
                _ => Layer::Sasl,
            };
            let body = match frame::split(input, layer, MAX_GREETING_BYTES)? {
                Split::Whole(frame) if frame.performative.is_null() => continue,
                Split::Whole(frame) => frame.performative,
                Split::Needs(bytes) => return Ok(Step::Needs(bytes)),
            };
            let (mechanism, response) = match self.phase {
                Phase::Open => return Hello::of(Open::read(body)?).map(Step::Open),
                Phase::Response => ("PLAIN", Some(SaslResponse::read(body)?.response)),
                _ => SaslInit::read(body).map(|it| (it.mechanism.0, it.initial_response))?,
            };
            self.phase = Phase::Checking;
            match (mechanism, response) {
                ("PLAIN", Some(response)) => return plain(response),
                ("PLAIN", None) => {
                    write_sasl(&SaslChallenge { challenge: &[] }, out);
                    self.phase = Phase::Response;
                }
                _ if self.mechanisms().contains(&mechanism) => {
                    return Ok(Step::Login {
                        user: None,
                        secret: None,
                    });
                }
                _ => {
                    return Err(Fault::new(
                        UNAUTHORIZED_ACCESS,
                        "the client chose a SASL mechanism that was not offered",
                    ));
                }
            }
        }
    }

    /// Says that the client's login has succeeded.
    pub fn conclude(&mut self, out: &mut Vec<u8>) {
        write_sasl(
            &SaslOutcome {
                code: SaslCode::Ok as u8,
            },
            out,
        );
        self.phase = Phase::SecondHeader;
    }

    /// Appends as much of why the connection ends as can be said at this point.
    pub fn refuse(&self, fault: &Fault, code: SaslCode, out: &mut Vec<u8>) {
        match self.phase {
            Phase::FirstHeader => out.extend(SASL_HEADER),
            Phase::SecondHeader => out.extend(AMQP_HEADER),
            Phase::Init | Phase::Response | Phase::Checking => {
                write_sasl(&SaslOutcome { code: code as u8 }, out)
            }
            Phase::Open => {
                // This is how Qpid JMS learns to wait for the reason, and that the id is at fault.
                let properties = Built::map(|it| {
                    it.entry(&Symbol("amqp:connection-establishment-failed"), &true)
                });
                let info =
                    Built::map(|it| it.entry(&Symbol("invalid-field"), &Symbol("container-id")));
                let error = match fault.condition {
                    RESOURCE_LOCKED => Error {
                        condition: Symbol(INVALID_FIELD),
                        info: info.value(),
                        ..fault.into()
                    },
                    _ => fault.into(),
                };
                frame::write(
                    0,
                    &Open {
                        container_id: "topicmesh",
                        properties: properties.value(),
                        ..Open::default()
                    },
                    out,
                );
                frame::write(0, &Close { error: Some(error) }, out);
            }
        }
    }

    fn take_header(&mut self, header: &[u8], out: &mut Vec<u8>) -> Result<()> {
        if header == AMQP_HEADER {
            out.extend(AMQP_HEADER);
            self.phase = Phase::Open;
        } else if header == SASL_HEADER && self.phase == Phase::FirstHeader {
            out.extend(SASL_HEADER);
            let mechanisms = Built::of(&Symbols(self.mechanisms()));
            write_sasl(
                &SaslMechanisms {
                    mechanisms: mechanisms.value(),
                },
                out,
            );
            self.phase = Phase::Init;
        } else {
            let why = "the client does not speak AMQP 1.0 here; AMQP 0-9-1 is another protocol, and TLS has its own port";
            return Err(Fault::new(FRAMING_ERROR, why));
        }
        Ok(())
    }

    fn mechanisms(&self) -> &'static [&'static str] {
        &["EXTERNAL", "PLAIN", "ANONYMOUS"][usize::from(!self.has_certificate)..]
    }
}

impl<'a> Hello<'a> {
    fn of(open: Open<'a>) -> Result<Self> {
        let max_frame_size = open.max_frame_size.unwrap_or(u32::MAX);
        if max_frame_size < SMALLEST_FRAME {
            return Err(Fault::new(
                INVALID_FIELD,
                format_args!("max-frame-size must be at least {SMALLEST_FRAME}"),
            ));
        }
        let idle_time = open.idle_time_out.filter(|&millis| millis > 0);
        Ok(Self {
            container_id: open.container_id,
            is_sole: open.desired_capabilities.includes(SOLE),
            is_qpid_jms: open.properties.get("product").and_then(|it| it.text()) == Some("QpidJMS"),
            max_frame_size: max_frame_size as usize,
            idle_time: idle_time
                .map(|millis| Duration::from_millis(millis.into()).max(SHORTEST_IDLE_TIME)),
        })
    }
}

impl Welcome<'_> {
    pub(crate) fn write(&self, out: &mut Vec<u8>) {
        let capabilities = Built::of(&Symbols(&[
            "ANONYMOUS-RELAY",
            "DELAYED_DELIVERY",
            "SHARED-SUBS",
            SOLE,
        ]));
        let properties = Built::map(|map| {
            for (key, value) in [
                ("product", "topicmesh"),
                ("version", env!("CARGO_PKG_VERSION")),
                ("queue-prefix", "queue://"),
                ("topic-prefix", "topic://"),
                ("topicmesh-inbox", self.inbox),
            ] {
                map.entry(&Symbol(key), &value);
            }
        });
        let open = Open {
            container_id: self.container_id,
            max_frame_size: Some(MAX_FRAME_BYTES as u32),
            channel_max: Some(MAX_CHANNEL),
            idle_time_out: self.idle_time.as_millis().try_into().ok(),
            offered_capabilities: capabilities.value(),
            properties: properties.value(),
            ..Open::default()
        };
        frame::write(0, &open, out);
    }
}

/// RFC 4616.
fn plain(response: &[u8]) -> Result<Step<'_>> {
    let mut parts = response.splitn(3, |&byte| byte == 0);
    match (parts.next(), parts.next().map(str::from_utf8), parts.next()) {
        (Some(acting_as), Some(Ok(user)), Some(secret))
            if acting_as.is_empty() || acting_as == user.as_bytes() =>
        {
            Ok(Step::Login {
                user: Some(user).filter(|it| !it.is_empty()),
                secret: Some(secret).filter(|it| !it.is_empty()),
            })
        }
        _ => Err(Fault::new(
            UNAUTHORIZED_ACCESS,
            "the PLAIN response is malformed, or asks to act as another user",
        )),
    }
}

fn write_sasl(body: &impl Encode, out: &mut Vec<u8>) {
    frame::write_head(Layer::Sasl, 0, body, 0, out);
}
