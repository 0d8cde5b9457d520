//! The broker's refusals and endings as MQTT reason codes.

use topicmesh_login::Denial;
use topicmesh_mqtt::{Reason, Version, Violation};
use topicmesh_spool::{Obstacle, Refused};

use crate::ending::Ending;
use crate::refusal::Refusal;

pub fn of(refusal: &Refusal) -> Reason {
    match refusal {
        Refusal::Login(Denial::Wrong | Denial::BadToken(_)) => Reason::BAD_USER_NAME_OR_PASSWORD,
        Refusal::Login(Denial::Busy) => Reason::SERVER_BUSY,
        Refusal::Login(Denial::Unavailable(_)) => Reason::SERVER_UNAVAILABLE,
        Refusal::Unwelcome(_)
        | Refusal::AnonymousAdministrator
        | Refusal::PublishBarred(_)
        | Refusal::SubscriptionBarred(_)
        | Refusal::ReservedTopic(_)
        | Refusal::DeadMessageQueue
        | Refusal::ForeignInbox
        | Refusal::NotMonitor
        | Refusal::BrowsePermission(_)
        | Refusal::QueuePermission(_) => Reason::NOT_AUTHORIZED,
        Refusal::AuthenticationMethod => Reason::BAD_AUTHENTICATION_METHOD,
        Refusal::LongClientId | Refusal::ControlInClientId | Refusal::ClientIdInUse => {
            Reason::CLIENT_IDENTIFIER_NOT_VALID
        }
        Refusal::MessageTooLarge { .. } | Refusal::Properties | Refusal::TinyPacketLimit => {
            Reason::PACKET_TOO_LARGE
        }
        Refusal::Spool(Refused::Queue {
            obstacle: Obstacle::Shut | Obstacle::NotSelected,
            ..
        })
        | Refusal::UnknownQueue(_)
        | Refusal::QueueName(_)
        | Refusal::ConsumerQos
        | Refusal::UnknownSubscription(_)
        | Refusal::SubscriptionInUse(..)
        | Refusal::LostDelivery
        | Refusal::Selector(_)
        | Refusal::PartitionedSelector
        | Refusal::NoLocalWithSelector
        | Refusal::Unreplayable(_)
        | Refusal::ReplayStart(_)
        | Refusal::ReplayTarget
        | Refusal::NameForTopics
        | Refusal::Unresolved(_) => Reason::IMPLEMENTATION_SPECIFIC_ERROR,
        Refusal::OffCatalog(_) => Reason::TOPIC_NAME_INVALID,
        Refusal::OffSchema(_) => Reason::PAYLOAD_FORMAT_INVALID,
        Refusal::Filter(_) => Reason::TOPIC_FILTER_INVALID,
        Refusal::TooManyConnections(_)
        | Refusal::TooFast(_)
        | Refusal::VpnSubscriptions(_)
        | Refusal::TooManySubscriptions(_)
        | Refusal::Spool(_) => Reason::QUOTA_EXCEEDED,
    }
}

/// `None` if the client needs no telling, or cannot be told.
pub fn for_disconnect(ending: &Ending) -> Option<Reason> {
    Some(match ending {
        Ending::Left
        | Ending::Lost
        | Ending::ConnectTimeout
        | Ending::WebSocket(_)
        | Ending::Fault(_)
        | Ending::NotOpened(_) => return None,
        Ending::Stopping => Reason::SERVER_SHUTTING_DOWN,
        Ending::TokenExpired | Ending::Revoked(_) => Reason::NOT_AUTHORIZED,
        Ending::Refused(Refusal::TooFast(_)) => Reason::MESSAGE_RATE_TOO_HIGH,
        Ending::LoginTimeout => Reason::SERVER_BUSY,
        Ending::TakenOver => Reason::SESSION_TAKEN_OVER,
        Ending::KeepAliveTimeout | Ending::IdleTimeout => Reason::KEEP_ALIVE_TIMEOUT,
        Ending::QueueDeleted => Reason::ADMINISTRATIVE_ACTION,
        Ending::Slow { .. }
        | Ending::Slowest { .. }
        | Ending::SessionFull
        | Ending::Overtaken
        | Ending::NoRoomForSnapshot => Reason::QUOTA_EXCEEDED,
        Ending::Violation(violation) => violation.reason(),
        Ending::Refused(refusal) => of(refusal),
    })
}

/// `None` if the connection just closes, as MQTT 3.1.1 demands for a malformed CONNECT.
pub fn for_connack(ending: &Ending, version: Version) -> Option<Reason> {
    match ending {
        Ending::Stopping => Some(Reason::SERVER_UNAVAILABLE),
        Ending::Violation(Violation::UnsupportedVersion(_) | Violation::ClientId) => {
            for_disconnect(ending)
        }
        Ending::Violation(_) if version == Version::V3 => None,
        _ => for_disconnect(ending),
    }
}
