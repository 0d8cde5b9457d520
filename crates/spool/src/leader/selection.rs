//! What a selector can see of a message.

use topicmesh_message::{Message, Mode, Property, Scalar};
use topicmesh_selector::{Selector, Value};

use crate::Header;

pub(super) fn selects(
    selector: &Selector,
    message: &Message<'_>,
    header: &Header<'_>,
    failures: u32,
) -> bool {
    let own = |name: &str| message.properties.iter().find_map(|&it| value_of(it, name));
    selector.matches(|name| match name {
        "JMSPriority" => Value::Integer(header.priority.into()),
        "JMSXDeliveryCount" => Value::Integer(i64::from(failures) + 1),
        "JMSTimestamp" => own(name).unwrap_or(Value::Integer(header.stored_at as i64)),
        "JMSDeliveryMode" if message.mode == Mode::Direct => Value::Text("NON_PERSISTENT"),
        "JMSDeliveryMode" => own(name).unwrap_or(Value::Text("PERSISTENT")),
        _ => own(name).unwrap_or(Value::Null),
    })
}

fn value_of<'a>(property: Property<'a>, name: &str) -> Option<Value<'a>> {
    Some(match (property, name) {
        (Property::MessageId(text) | Property::Label(text), "JMSMessageID")
        | (Property::Subject(text), "JMSType")
        | (Property::PartitionKey(text), "JMSXGroupID") => Value::Text(text),
        (Property::CorrelationId(id), "JMSCorrelationID") => Value::Text(str::from_utf8(id).ok()?),
        (Property::Timestamp(time), "JMSTimestamp") => Value::Integer(time as i64),
        (Property::NonPersistent, "JMSDeliveryMode") => Value::Text("NON_PERSISTENT"),
        (_, "JMSTimestamp" | "JMSDeliveryMode") => return None,
        (Property::User(key, text), _) if key == name => Value::Text(text),
        (Property::Typed(key, value), _) if key == name => match value {
            Scalar::Bool(truth) => Value::Bool(truth),
            Scalar::F32(bits) => Value::Float(f32::from_bits(bits).into()),
            Scalar::F64(bits) => Value::Float(f64::from_bits(bits)),
            _ => {
                let number = value.as_integer()?;
                number
                    .try_into()
                    .map_or(Value::Float(number as f64), Value::Integer)
            }
        },
        _ => return None,
    })
}
