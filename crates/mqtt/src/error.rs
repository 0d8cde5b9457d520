use topicmesh_topic::Invalid;

use crate::reason::Reason;

/// A breach of the protocol, after which the connection must close.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[allow(missing_docs, reason = "the messages say it")]
pub enum Violation {
    #[error("malformed packet: {0}")]
    Malformed(&'static str),
    #[error("protocol error: {0}")]
    Protocol(&'static str),
    #[error("a packet of {bytes} bytes is over the limit of {limit}")]
    TooLarge { bytes: u32, limit: u32 },
    #[error("protocol level {0} is not supported; use MQTT 3.1.1 or 5")]
    UnsupportedVersion(u8),
    #[error("the client identifier is not valid")]
    ClientId,
    #[error("topic alias {alias} is not between 1 and {limit}")]
    Alias { alias: u16, limit: u16 },
    #[error("{0}")]
    Property(&'static str),
    #[error("invalid topic: {0}")]
    Topic(Invalid),
    #[error("invalid filter: {0}")]
    Filter(Invalid),
}

impl Violation {
    /// The code that tells the other end.
    pub fn reason(self) -> Reason {
        match self {
            Self::Topic(Invalid::TooLong(_) | Invalid::TooDeep(_)) => Reason::TOPIC_NAME_INVALID,
            Self::Topic(Invalid::Empty) | Self::Protocol(_) => Reason::PROTOCOL_ERROR,
            Self::Malformed(_) | Self::Topic(_) | Self::Filter(_) => Reason::MALFORMED_PACKET,
            Self::TooLarge { .. } => Reason::PACKET_TOO_LARGE,
            Self::UnsupportedVersion(_) => Reason::UNSUPPORTED_PROTOCOL_VERSION,
            Self::Property(_) => Reason::IMPLEMENTATION_SPECIFIC_ERROR,
            Self::ClientId => Reason::CLIENT_IDENTIFIER_NOT_VALID,
            Self::Alias { .. } => Reason::TOPIC_ALIAS_INVALID,
        }
    }
}
