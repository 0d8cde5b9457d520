//! The broker's refusals and endings as AMQP errors.

use topicmesh_amqp::Fault;
use topicmesh_amqp::fault::*;
use topicmesh_catalog::Unresolved;
use topicmesh_login::Denial;
use topicmesh_spool::{Obstacle, Refused};

use crate::ending::Ending;
use crate::refusal::Refusal;

pub fn of(refusal: &Refusal) -> Fault {
    let condition = match refusal {
        Refusal::Login(Denial::Busy | Denial::Unavailable(_)) => RESOURCE_LIMIT_EXCEEDED,
        Refusal::Login(_)
        | Refusal::Unwelcome(_)
        | Refusal::AnonymousAdministrator
        | Refusal::PublishBarred(_)
        | Refusal::SubscriptionBarred(_)
        | Refusal::ReservedTopic(_)
        | Refusal::DeadMessageQueue
        | Refusal::ForeignInbox
        | Refusal::NotMonitor
        | Refusal::BrowsePermission(_)
        | Refusal::QueuePermission(_) => UNAUTHORIZED_ACCESS,
        Refusal::MessageTooLarge { .. } | Refusal::Properties => MESSAGE_SIZE_EXCEEDED,
        Refusal::UnknownQueue(_)
        | Refusal::UnknownSubscription(_)
        | Refusal::Unresolved(Unresolved::Unknown(_)) => NOT_FOUND,
        Refusal::ClientIdInUse | Refusal::SubscriptionInUse(..) => RESOURCE_LOCKED,
        Refusal::LongClientId
        | Refusal::ControlInClientId
        | Refusal::Filter(_)
        | Refusal::QueueName(_)
        | Refusal::Unresolved(_)
        | Refusal::NameForTopics
        | Refusal::OffCatalog(_)
        | Refusal::OffSchema(_)
        | Refusal::Selector(_) => INVALID_FIELD,
        Refusal::LostDelivery => TRANSACTION_ROLLBACK,
        Refusal::Spool(Refused::Queue {
            obstacle: Obstacle::Shut | Obstacle::NotSelected,
            ..
        })
        | Refusal::AuthenticationMethod
        | Refusal::TinyPacketLimit
        | Refusal::ConsumerQos
        | Refusal::PartitionedSelector
        | Refusal::NoLocalWithSelector
        | Refusal::Unreplayable(_)
        | Refusal::ReplayStart(_)
        | Refusal::ReplayTarget => NOT_ALLOWED,
        Refusal::TooManyConnections(_)
        | Refusal::TooFast(_)
        | Refusal::VpnSubscriptions(_)
        | Refusal::TooManySubscriptions(_)
        | Refusal::Spool(_) => RESOURCE_LIMIT_EXCEEDED,
    };
    Fault::new(condition, refusal)
}

/// `None` if nothing has gone wrong that the client could be told.
pub fn of_ending(ending: &Ending) -> Option<Fault> {
    let condition = match ending {
        Ending::Left | Ending::Lost => return None,
        Ending::Fault(fault) => return Some(fault.clone()),
        Ending::Refused(refusal) | Ending::NotOpened(refusal) => return Some(of(refusal)),
        Ending::TokenExpired | Ending::Revoked(_) => UNAUTHORIZED_ACCESS,
        Ending::QueueDeleted => RESOURCE_DELETED,
        Ending::Stopping | Ending::TakenOver => CONNECTION_FORCED,
        Ending::Violation(_) | Ending::WebSocket(_) => FRAMING_ERROR,
        Ending::ConnectTimeout
        | Ending::LoginTimeout
        | Ending::KeepAliveTimeout
        | Ending::IdleTimeout
        | Ending::Slow { .. }
        | Ending::Slowest { .. }
        | Ending::SessionFull
        | Ending::Overtaken
        | Ending::NoRoomForSnapshot => RESOURCE_LIMIT_EXCEEDED,
    };
    Some(Fault::new(condition, ending))
}
