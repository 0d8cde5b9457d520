//! Between AMQP's message format and the protocol-neutral message (section 3.2).
//!
//! A message keeps the bytes that its AMQP publisher sent, and AMQP consumers get those. What is
//! read out of them is for selectors, queues and the other protocols.

mod id;
mod inbound;
mod json;
mod outbound;
mod sections;

pub use inbound::{Envelope, read_message};
pub(crate) use outbound::write_head;
pub use sections::{Control, Sections};

const JMS_DESTINATION: &str = "x-opt-jms-dest";
const JMS_REPLY_TO: &str = "x-opt-jms-reply-to";
