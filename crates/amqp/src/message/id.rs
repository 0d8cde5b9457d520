//! Message and correlation ids as text. Other types are marked as in AMQP's mapping to JMS, so
//! that a reply by another protocol comes back with the type of its request's id.

use bumpalo::{Bump, format};
use data_encoding::HEXUPPER;
use uuid::Uuid;

use crate::field::{Built, Encode, fixed};
use crate::value::{Value, code};

const ULONG: &str = "ID:AMQP_ULONG:";
const UUID: &str = "ID:AMQP_UUID:";
const BINARY: &str = "ID:AMQP_BINARY:";

#[inline]
pub fn to_text<'a>(id: Value<'a>, arena: &'a Bump) -> Option<&'a str> {
    let text = match (id.integer::<u64>(), uuid(id), id.binary()) {
        (Some(number), ..) => format!(in arena, "{ULONG}{number}",),
        (_, Some(uuid), _) => format!(in arena, "{UUID}{uuid}",),
        (.., Some(bytes)) => format!(in arena, "{BINARY}{}", HEXUPPER.encode_display(bytes)),
        _ => return id.text(),
    };
    Some(text.into_bump_str())
}

pub fn from_bytes(id: &[u8]) -> Built {
    let Ok(text) = str::from_utf8(id) else {
        return Built::of(&id);
    };
    if let Some(number) = text
        .strip_prefix(ULONG)
        .and_then(|it| it.parse::<u64>().ok())
    {
        Built::of(&number)
    } else if let Some(uuid) = text
        .strip_prefix(UUID)
        .and_then(|it| Uuid::try_parse(it).ok())
    {
        Built::of(&uuid)
    } else if let Some(bytes) = text
        .strip_prefix(BINARY)
        .and_then(|it| HEXUPPER.decode(it.as_bytes()).ok())
    {
        Built::of(&&bytes[..])
    } else {
        Built::of(&text)
    }
}

pub fn uuid(value: Value<'_>) -> Option<Uuid> {
    Uuid::from_slice(value.data)
        .ok()
        .filter(|_| value.code == code::UUID)
}

impl Encode for Uuid {
    fn encode(&self, out: &mut Vec<u8>) {
        fixed(code::UUID, self.into_bytes(), out);
    }
}
