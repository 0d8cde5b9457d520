//! User properties in JSON: a list of `[name, value]` and `[name, value, type]`, or an object.

use std::borrow::Cow;
use std::fmt;

use bumpalo::Bump;
use serde::de::{self, MapAccess, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer};
use topicmesh_message::{MAX_PROPERTIES, Property, Scalar};

use super::reading::Text;
use crate::error::Error;
use crate::scalar;

#[derive(Default)]
pub struct Properties<'a>(Vec<Entry<'a>>);

#[derive(Deserialize)]
#[serde(expecting = "a name, a value and perhaps a type")]
struct Entry<'a>(
    #[serde(borrow)] Text<'a>,
    Value<'a>,
    #[serde(default)] Option<Text<'a>>,
);

enum Value<'a> {
    Text(Text<'a>),
    Scalar(Scalar),
}

impl<'a> Properties<'a> {
    pub fn read(self, arena: &'a Bump) -> impl Iterator<Item = Result<Property<'a>, Error>> {
        self.0.into_iter().map(|Entry(name, value, kind)| {
            let name = name.keep(arena);
            match (value, kind) {
                (Value::Text(text), None) => Ok(Property::User(name, text.keep(arena))),
                (Value::Scalar(value), None) => Ok(Property::Typed(name, value)),
                (Value::Text(text), Some(kind)) => scalar::read(name, text.keep(arena), &kind.0),
                (Value::Scalar(value), Some(kind)) => {
                    scalar::read(name, arena.alloc_str(&scalar::write(value).0), &kind.0)
                }
            }
        })
    }

    /// The limit applies as they are read, because each takes many times its size in JSON.
    fn gather<E: de::Error>(
        mut self,
        mut next: impl FnMut() -> Result<Option<Entry<'a>>, E>,
    ) -> Result<Self, E> {
        while let Some(entry) = next()? {
            if self.0.len() == MAX_PROPERTIES {
                let limit = format_args!("a message may have at most {MAX_PROPERTIES} properties");
                return Err(E::custom(limit));
            }
            self.0.push(entry);
        }
        Ok(self)
    }
}

impl<'de: 'a, 'a> Deserialize<'de> for Properties<'a> {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        from.deserialize_any(Self::default())
    }
}

impl<'de: 'a, 'a> Visitor<'de> for Properties<'a> {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("properties as an object, or as a list of pairs")
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut list: A) -> Result<Self, A::Error> {
        self.gather(|| list.next_element())
    }

    fn visit_map<A: MapAccess<'de>>(self, mut object: A) -> Result<Self, A::Error> {
        let entry = |(name, value)| Entry(name, value, None);
        self.gather(|| Ok(object.next_entry()?.map(entry)))
    }
}

impl<'de: 'a, 'a> Deserialize<'de> for Value<'a> {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        from.deserialize_any(AnyValue)
    }
}

/// An untagged enum would first buffer a value of any size and depth.
struct AnyValue;

impl<'de> Visitor<'de> for AnyValue {
    type Value = Value<'de>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a property's value: a string, a number, true, false or null")
    }

    fn visit_borrowed_str<E>(self, text: &'de str) -> Result<Value<'de>, E> {
        Ok(Value::Text(Text(Cow::Borrowed(text))))
    }

    fn visit_str<E>(self, text: &str) -> Result<Value<'de>, E> {
        Ok(Value::Text(Text(Cow::Owned(text.into()))))
    }

    fn visit_unit<E>(self) -> Result<Value<'de>, E> {
        Ok(Value::Scalar(Scalar::Null))
    }

    fn visit_bool<E>(self, truth: bool) -> Result<Value<'de>, E> {
        Ok(Value::Scalar(Scalar::Bool(truth)))
    }

    fn visit_i64<E>(self, number: i64) -> Result<Value<'de>, E> {
        Ok(Value::Scalar(Scalar::I64(number)))
    }

    /// JMS has no unsigned types.
    fn visit_u64<E>(self, number: u64) -> Result<Value<'de>, E> {
        let scalar = i64::try_from(number).map_or(Scalar::U64(number), Scalar::I64);
        Ok(Value::Scalar(scalar))
    }

    fn visit_f64<E>(self, number: f64) -> Result<Value<'de>, E> {
        Ok(Value::Scalar(Scalar::F64(number.to_bits())))
    }
}
