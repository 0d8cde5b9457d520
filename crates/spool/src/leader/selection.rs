//! What a selector can see of a message.

use topicmesh_message::{Message, Mode, Property};
use topicmesh_selector::{Selector, Value};

use crate::Header;

pub(super) fn selects(
    selector: &Selector,
    message: &Message<'_>,
    header: &Header<'_>,
    failures: u32,
) -> bool {
    selector.matches(|name| match name {
        "JMSPriority" => Value::Integer(header.priority.into()),
        "JMSTimestamp" => Value::Integer(header.stored_at as i64),
        "JMSXDeliveryCount" => Value::Integer(i64::from(failures) + 1),
        "JMSDeliveryMode" if message.mode == Mode::Direct => Value::Text("NON_PERSISTENT"),
        "JMSDeliveryMode" => Value::Text("PERSISTENT"),
        _ => message
            .properties
            .iter()
            .find_map(|&property| text_of(property, name))
            .map_or(Value::Null, Value::Text),
    })
}

fn text_of<'a>(property: Property<'a>, name: &str) -> Option<&'a str> {
    match (property, name) {
        (Property::MessageId(text), "JMSMessageID")
        | (Property::PartitionKey(text), "JMSXGroupID") => Some(text),
        (Property::CorrelationId(bytes), "JMSCorrelationID") => str::from_utf8(bytes).ok(),
        (Property::User(key, text), _) if key == name => Some(text),
        _ => None,
    }
}
