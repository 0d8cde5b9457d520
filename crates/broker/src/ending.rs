use std::time::Duration;

use topicmesh_amqp::Fault;
use topicmesh_amqp::fault::MESSAGE_SIZE_EXCEEDED;
use topicmesh_mqtt::Violation;

use crate::events::Subject;
use crate::node::Node;
use crate::refusal::Refusal;

/// Why a connection ends.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Ending {
    #[error("the client disconnected")]
    Left,
    #[error("the connection was lost")]
    Lost,
    #[error("the broker is stopping")]
    Stopping,
    #[error("another connection took over this client id")]
    TakenOver,
    #[error("no CONNECT or open was completed in time")]
    ConnectTimeout,
    #[error("the login could not be checked in time; try again shortly")]
    LoginTimeout,
    #[error("nothing was heard for one and a half times the keep-alive")]
    KeepAliveTimeout,
    #[error("nothing was heard for twice the idle time-out")]
    IdleTimeout,
    #[error("slow subscriber: it fell more than {limit} bytes behind")]
    Slow { limit: usize },
    #[error("slow subscriber: it was the furthest behind when all backlogs passed {limit} bytes")]
    Slowest { limit: usize },
    #[error("the session has ended, because its queue is full or the broker's disk is")]
    SessionFull,
    #[error("a queue that the client was reading has been deleted")]
    QueueDeleted,
    #[error("the token has expired; connect again with a new one")]
    TokenExpired,
    #[error("access has been revoked: {0}")]
    Revoked(Refusal),
    #[error("the replay log has dropped messages that this replay had not reached")]
    Overtaken,
    #[error(
        "the session's queue, its VPN or the disk has no room for a snapshot, which \
         begins again at the next connection"
    )]
    NoRoomForSnapshot,
    /// The CONNACK has given the reason.
    #[error(transparent)]
    NotOpened(Refusal),
    #[error("WebSocket error: {0}")]
    WebSocket(&'static str),
    #[error(transparent)]
    Violation(#[from] Violation),
    #[error(transparent)]
    Fault(#[from] Fault),
    #[error(transparent)]
    Refused(#[from] Refusal),
}

impl Ending {
    /// The name that it is counted and announced under, unless it is routine.
    pub fn cause(&self) -> Option<&'static str> {
        Some(match self {
            Self::Left | Self::Lost | Self::Stopping | Self::SessionFull | Self::QueueDeleted => {
                return None;
            }
            // Reported where it was checked, with what the client is not told.
            Self::Refused(Refusal::Login(_)) => return None,
            Self::LoginTimeout => "LOGIN_POSTPONED",
            Self::Overtaken => "REPLAY_OVERTAKEN",
            Self::NoRoomForSnapshot => "QUOTA_EXCEEDED",
            Self::TokenExpired => "TOKEN_EXPIRED",
            Self::Revoked(_) => "ACCESS_REVOKED",
            Self::TakenOver => "SESSION_TAKEN_OVER",
            Self::ConnectTimeout => "CONNECT_TIMEOUT",
            Self::KeepAliveTimeout | Self::IdleTimeout => "KEEP_ALIVE_TIMEOUT",
            Self::Slow { .. } | Self::Slowest { .. } => "SLOW_SUBSCRIBER",
            Self::Violation(Violation::TooLarge { .. }) => "MESSAGE_TOO_LARGE",
            Self::Fault(fault) if fault.condition == MESSAGE_SIZE_EXCEEDED => "MESSAGE_TOO_LARGE",
            Self::Violation(_) | Self::Fault(_) | Self::WebSocket(_) => "PROTOCOL_VIOLATION",
            Self::Refused(refusal) | Self::NotOpened(refusal) => refusal.cause(),
        })
    }

    /// Counts, logs and announces it, unless it is routine.
    pub fn report(&self, node: &Node, subject: Subject<'_>) {
        if let Some(cause) = self.cause() {
            node.report(
                cause,
                1,
                subject,
                &format_args!("connection closed: {self}"),
            );
        }
    }

    pub fn is_slow(&self) -> bool {
        matches!(self, Self::Slow { .. } | Self::Slowest { .. })
    }

    /// How long the socket stays open for the peer to read the reason. Closing at once would
    /// answer its next packet with a reset, which can destroy what it has not yet read.
    pub fn linger(&self) -> Duration {
        Duration::from_secs(match self {
            Self::Lost | Self::ConnectTimeout => 0,
            Self::Slow { .. } | Self::Slowest { .. } | Self::SessionFull => 60,
            _ => 5,
        })
    }
}
