use topicmesh_message::{SessionId, VpnId};
use topicmesh_mqtt::{self as mqtt, Inbound, PropertyList, Publish};

use super::session::require_direct;
use crate::admission::admit;
use crate::ending::Ending;
use crate::turn::Turn;

/// A message to publish for a client that goes without saying so.
pub struct Will {
    topic: Box<str>,
    properties: PropertyList,
    payload: Box<[u8]>,
}

impl Will {
    /// Refuses now a will that would be refused when it fires, while the client can be told.
    pub fn admit<'t>(
        will: &mqtt::Will<'t>,
        vpn: VpnId,
        turn: &Turn<'t>,
    ) -> Result<Box<Self>, Ending> {
        let publish = Publish {
            qos: will.qos,
            retain: will.retain,
            topic: will.topic,
            properties: will.properties,
            payload: will.payload,
            ..Publish::default()
        };
        let message = Inbound::new(vpn, SessionId(0), 0).message(&publish, turn.arena)?;
        require_direct(&publish)?;
        admit(&message, &turn.node.settings)?;
        Ok(Box::new(Self {
            topic: will.topic.into(),
            properties: will.properties.into(),
            payload: will.payload.into(),
        }))
    }

    /// The will as its client would have sent it, lasting to the end of the turn.
    pub fn publish<'t>(&self, turn: &Turn<'t>) -> Publish<'t> {
        Publish {
            topic: turn.arena.alloc_str(&self.topic),
            properties: self.properties.copy_into(turn.arena),
            payload: turn.arena.alloc_slice_copy(&self.payload),
            ..Publish::default()
        }
    }
}
