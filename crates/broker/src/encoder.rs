//! The form in which each kind of client is sent its messages.

use tokio::sync::oneshot;
use topicmesh_amqp::Connection;
use topicmesh_message::Message;
use topicmesh_mqtt::{Outbound, Receipt, Scratch, TooLarge};

use crate::guest::write_record;
use crate::transfer::Held;

pub enum Encoder {
    Mqtt(Outbound),
    /// The whole state of the connection, since frames must be numbered in the order that they go out.
    Amqp(Box<Connection<Held>>),
    /// With whoever is waiting for the guest's link to drain.
    Guest(Vec<oneshot::Sender<()>>),
}

impl Encoder {
    /// Only for an MQTT client.
    pub fn mqtt(&mut self) -> &mut Outbound {
        match self {
            Self::Mqtt(outbound) => outbound,
            _ => unreachable!("only MQTT clients are sent MQTT packets"),
        }
    }

    /// Only for an AMQP client.
    pub fn amqp(&mut self) -> &mut Connection<Held> {
        match self {
            Self::Amqp(connection) => connection,
            _ => unreachable!("only AMQP clients are sent AMQP frames"),
        }
    }

    /// Appends a message that comes by no link, up to its payload, which the caller must send next.
    #[inline]
    pub fn encode_head(
        &mut self,
        message: &Message<'_>,
        receipt: Option<Receipt>,
        subscription_ids: &[u32],
        scratch: &mut Scratch,
        out: &mut Vec<u8>,
    ) -> Result<(), TooLarge> {
        match self {
            Self::Mqtt(outbound) => {
                outbound.encode_head(message, receipt, subscription_ids, scratch, out)
            }
            Self::Guest(_) => {
                write_record(message, None, out);
                Ok(())
            }
            Self::Amqp(_) => {
                unreachable!("an AMQP client has no subscription but its links' queues")
            }
        }
    }
}
