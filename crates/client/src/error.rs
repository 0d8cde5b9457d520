use std::fmt;
use std::time::Duration;

use topicmesh_mqtt::{Properties, Reason, Violation};
use topicmesh_topic::Invalid;

/// The outcome of any call in this crate.
pub type Result<T> = std::result::Result<T, Error>;

/// Why a call failed. It is `Clone` because one lost connection fails many calls.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "the messages say it")]
pub enum Error {
    #[error("{url:?} is not a broker's address: {problem}")]
    Address { url: String, problem: &'static str },
    /// Each address, with its cause.
    #[error("cannot connect to {}", each(.0))]
    Unreachable(Vec<(String, String)>),
    #[error("TLS failed: {0}")]
    Tls(String),
    #[error("{0}")]
    TlsFiles(String),
    #[error("the broker refused the connection: {0}")]
    ConnectionRefused(Verdict),
    #[error("the broker refused: {0}")]
    Refused(Verdict),
    #[error("the broker ended the connection: {0}")]
    Disconnected(Verdict),
    #[error("the connection to the broker was lost: {0}")]
    Lost(String),
    #[error("the broker has answered nothing for {0:?}")]
    Silent(Duration),
    #[error("{cause}, and reconnecting failed for {time:?}: {failure}")]
    GaveUp {
        cause: Box<Error>,
        time: Duration,
        failure: Box<Error>,
    },
    #[error("after reconnecting, the broker refused the subscription to {filter:?}: {verdict}")]
    NotRenewed { filter: String, verdict: Verdict },
    #[error("{cause}, and the replay of {filter:?} has no position from which to go on exactly")]
    ReplayCut { filter: String, cause: Box<Error> },
    #[error("direct messages that were sent just before a lost connection may not have arrived")]
    Unconfirmed,
    #[error("the connection was lost before a reply came, and the request may have been acted on")]
    Interrupted,
    #[error("the broker broke MQTT's rules: {0}")]
    Protocol(Violation),
    #[error("this client has disconnected")]
    Closed,
    #[error(
        "over {limit} bytes of messages went unread while a call waited for the broker; \
         receive them in another task, or raise the backlog limit"
    )]
    Backlog { limit: usize },
    #[error("{text:?} is not a valid topic: {cause}")]
    Topic { text: String, cause: Invalid },
    #[error("{text:?} is not a valid filter: {cause}")]
    Filter { text: String, cause: Invalid },
    #[error("the {name} is not valid: {problem}")]
    Field {
        name: &'static str,
        problem: &'static str,
    },
    #[error("the {part} of event {name} and its type do not fit: {cause}")]
    Event {
        name: &'static str,
        part: &'static str,
        cause: String,
    },
    #[error("the packet has {bytes} bytes, and the broker takes at most {limit}")]
    TooLarge { bytes: usize, limit: usize },
    #[error("this broker does not offer persistent (QoS 1) messages")]
    PersistenceUnavailable,
    #[error("this broker does not offer retained messages")]
    RetainUnavailable,
    #[error("this broker gives its clients no inbox for replies, and none was named")]
    NoInbox,
    #[error("no reply came within {0:?}")]
    NoReply(Duration),
    #[error("the message names no topic to reply to")]
    NoReplyTo,
}

/// What the broker said about a request or a connection.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Verdict {
    /// The MQTT reason code.
    pub reason: Reason,
    /// The broker's own words, if it sent any.
    pub explanation: Option<String>,
}

impl Verdict {
    pub(crate) fn new(reason: Reason, properties: Properties<'_>) -> Self {
        let explanation = properties.reason_string().map(str::to_owned);
        Self {
            reason,
            explanation,
        }
    }
}

impl fmt::Display for Verdict {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.explanation {
            Some(explanation) => write!(f, "{}: {explanation}", self.reason),
            None => self.reason.fmt(f),
        }
    }
}

fn each(causes: &[(String, String)]) -> String {
    let causes = causes.iter().map(|(url, cause)| format!("{url}: {cause}"));
    Vec::from_iter(causes).join("; nor to ")
}

impl Error {
    /// Whether another connection could fare better. Any other ending was meant.
    pub(crate) fn may_pass(&self) -> bool {
        const PASSING: [Reason; 7] = [
            Reason::SERVER_UNAVAILABLE,
            Reason::SERVER_BUSY,
            Reason::SERVER_SHUTTING_DOWN,
            Reason::KEEP_ALIVE_TIMEOUT,
            Reason::USE_ANOTHER_SERVER,
            Reason::SERVER_MOVED,
            Reason::CONNECTION_RATE_EXCEEDED,
        ];
        match self {
            Self::Unreachable(_) | Self::Lost(_) | Self::Silent(_) => true,
            Self::ConnectionRefused(why) | Self::Disconnected(why) => PASSING.contains(&why.reason),
            _ => false,
        }
    }

    pub(crate) fn lost(cause: impl fmt::Display) -> Self {
        Self::Lost(cause.to_string())
    }

    /// A failure of the transport, which TLS may be behind.
    pub(crate) fn broken(cause: impl std::error::Error + 'static) -> Self {
        topicmesh_tls::explain(&cause).map_or_else(|| Self::lost(cause), Self::Tls)
    }

    pub(crate) fn protocol(breach: &'static str) -> Self {
        Self::Protocol(Violation::Protocol(breach))
    }
}

impl From<Violation> for Error {
    fn from(violation: Violation) -> Self {
        Self::Protocol(violation)
    }
}
