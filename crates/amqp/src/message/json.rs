//! Structured values as JSON, for consumers that do not speak AMQP.

use std::io;

use bumpalo::Bump;
use bumpalo::collections::Vec as BumpVec;
use data_encoding::BASE64;
use serde::{Serialize, Serializer};
use topicmesh_message::Scalar;

use super::id::uuid;
use super::sections::Sections;
use crate::fault::{Fault, MESSAGE_SIZE_EXCEEDED, Result};
use crate::value::{Value, code};

/// A value that has been checked. Binary is written in Base64, and descriptors are left out.
pub struct Json<'a>(pub Value<'a>);

/// The items of all of a body's sequence sections, as one array.
pub struct Sequence<'a>(pub &'a Sections<'a>);

/// A map's key, which JSON needs to be a string.
struct Key<'a>(Value<'a>);

struct Bounded<'a> {
    bytes: BumpVec<'a, u8>,
    limit: usize,
}

/// A few bytes of AMQP can stand for much JSON, so it is refused as soon as it passes `limit`.
pub fn render<'a>(value: &impl Serialize, limit: usize, arena: &'a Bump) -> Result<&'a [u8]> {
    let mut out = Bounded {
        bytes: BumpVec::new_in(arena),
        limit,
    };
    let too_large = |_| {
        Fault::new(
            MESSAGE_SIZE_EXCEEDED,
            format_args!("as JSON, a value is over the limit of {limit} bytes"),
        )
    };
    serde_json::to_writer(&mut out, value).map_err(too_large)?;
    Ok(out.bytes.into_bump_slice())
}

impl Serialize for Json<'_> {
    fn serialize<S: Serializer>(&self, to: S) -> std::result::Result<S::Ok, S::Error> {
        let value = self.0;
        match value.scalar() {
            Some(Scalar::Null) => to.serialize_unit(),
            Some(Scalar::Bool(truth)) => truth.serialize(to),
            Some(Scalar::F32(bits)) => f32::from_bits(bits).serialize(to),
            Some(Scalar::F64(bits)) => f64::from_bits(bits).serialize(to),
            Some(scalar) if let Some(number) = scalar.as_integer() => number.serialize(to),
            _ if value.is(code::MAP) => {
                let entries = value.entries().into_iter().flatten().flatten();
                to.collect_map(entries.map(|(key, value)| (Key(key), Json(value))))
            }
            _ if value.code >= code::LIST || value.code == code::LIST0 => {
                to.collect_seq(value.items().into_iter().flatten().flatten().map(Json))
            }
            _ => Key(value).serialize(to),
        }
    }
}

impl Serialize for Sequence<'_> {
    fn serialize<S: Serializer>(&self, to: S) -> std::result::Result<S::Ok, S::Error> {
        let lists = self.0.body_sections().flat_map(|it| it.items());
        to.collect_seq(lists.flatten().flatten().map(Json))
    }
}

impl Serialize for Key<'_> {
    fn serialize<S: Serializer>(&self, to: S) -> std::result::Result<S::Ok, S::Error> {
        match (self.0.text(), self.0.scalar(), uuid(self.0)) {
            (Some(text), ..) => to.serialize_str(text),
            (_, Some(scalar), _) => to.collect_str(&scalar),
            (.., Some(uuid)) => to.collect_str(&uuid),
            _ => to.collect_str(&BASE64.encode_display(self.0.data)),
        }
    }
}

impl io::Write for Bounded<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if self.bytes.len() + bytes.len() > self.limit {
            return Err(io::ErrorKind::FileTooLarge.into());
        }
        self.bytes.extend_from_slice_copy(bytes);
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
