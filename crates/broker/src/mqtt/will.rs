use topicmesh_access::Rights;
use topicmesh_message::{Message, Origin, SessionId};
use topicmesh_mqtt::{self as mqtt, Inbound, Publish};
use topicmesh_spool::{decode_content, encode_content};

use crate::admission::admit;
use crate::ending::Ending;
use crate::events::Subject;
use crate::turn::Turn;

/// A message to publish for a client that goes without saying so.
#[derive(Clone)]
pub struct Will {
    /// In the spool's encoding.
    pub content: Box<[u8]>,
    /// How many seconds the client has to come back first.
    pub delay: u32,
}

impl Will {
    /// Refuses now a will that would be refused when it fires, while the client can be told.
    pub fn admit<'t>(
        will: &mqtt::Will<'t>,
        publisher: &Rights,
        turn: &Turn<'t>,
    ) -> Result<Box<Self>, Ending> {
        let mqtt::Will {
            qos,
            topic,
            properties,
            payload,
            retain,
        } = *will;
        let publish = Publish {
            qos,
            topic,
            properties,
            payload,
            retain,
            ..Publish::default()
        };
        let message =
            Inbound::new(publisher.vpn().id, SessionId(0), 0).message(&publish, turn.arena)?;
        // It is kept as it came, so that an event gets the topic that it has when the will fires.
        admit(&mut { message }, publisher, &turn.node.settings, turn.arena)?;
        let mut content = Vec::new();
        encode_content(&message, &mut content);
        Ok(Box::new(Self {
            content: content.into(),
            delay: properties.will_delay_interval().unwrap_or(0),
        }))
    }

    /// Publishes a will's content, which is admitted again like any message.
    pub fn fire(content: &[u8], origin: Origin, publisher: &Rights, turn: &mut Turn<'_>) {
        let message = decode_content(turn.arena.alloc_slice_copy(content), turn.arena);
        let message = Message {
            origin,
            ..message.expect("the broker encoded it")
        };
        if let Err(refusal) = turn.publish_unmetered(message, publisher) {
            turn.node
                .report("WILL_REFUSED", 1, Subject::Vpn(message.vpn), &refusal);
        }
    }
}
