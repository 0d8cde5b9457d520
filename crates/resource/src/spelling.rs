//! Reading values so that an error points at the one that is wrong.
//!
//! TOML gives an error the position of the value whose visitor raised it. A check made after
//! `deserialize` has returned would point at the enclosing array or table instead.

use std::fmt::{self, Display};
use std::marker::PhantomData;

use serde::de::value::MapAccessDeserializer;
use serde::de::{Error, MapAccess, Visitor};
use serde::{Deserialize, Deserializer};

use crate::{DEFAULT_VPN, Login, Resource};

/// Reads a string and parses it.
pub fn read<'de, D: Deserializer<'de>, T, E: Display>(
    deserializer: D,
    expected: &'static str,
    parse: impl FnOnce(&str) -> Result<T, E>,
) -> Result<T, D::Error> {
    struct Text<F>(&'static str, F);

    impl<T, E: Display, F: FnOnce(&str) -> Result<T, E>> Visitor<'_> for Text<F> {
        type Value = T;

        fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
            f.write_str(self.0)
        }

        fn visit_str<V: Error>(self, text: &str) -> Result<T, V> {
            (self.1)(text).map_err(V::custom)
        }
    }

    deserializer.deserialize_str(Text(expected, parse))
}

/// Reads a string. Serde's own error for a value of another type would quote it.
pub fn secret<'de, D: Deserializer<'de>>(deserializer: D) -> Result<String, D::Error> {
    String::deserialize(deserializer)
        .map_err(|_| Error::custom("a password or its hash must be text, in quotes"))
}

/// Reads a list of resources, checking each one.
pub fn checked<'de, D: Deserializer<'de>, T: Deserialize<'de> + Resource>(
    deserializer: D,
) -> Result<Vec<T>, D::Error> {
    let all = Vec::<Checked<T>>::deserialize(deserializer)?;
    Ok(all.into_iter().map(|checked| checked.0).collect())
}

struct Checked<T>(T);

impl<'de, T: Deserialize<'de> + Resource> Deserialize<'de> for Checked<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Table(PhantomData)).map(Self)
    }
}

struct Table<T>(PhantomData<T>);

impl<'de, T: Deserialize<'de> + Resource> Visitor<'de> for Table<T> {
    type Value = T;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a table of settings")
    }

    fn visit_map<A: MapAccess<'de>>(self, map: A) -> Result<T, A::Error> {
        let resource = T::deserialize(MapAccessDeserializer::new(map))?;
        resource.check().map_err(Error::custom)?;
        Ok(resource)
    }
}

pub fn default_vpn() -> String {
    DEFAULT_VPN.into()
}

pub fn vpn<'de, D: Deserializer<'de>>(deserializer: D) -> Result<String, D::Error> {
    read(deserializer, "the name of a VPN", |name| {
        let is_plain = |c: char| c.is_alphanumeric() || matches!(c, '-' | '_' | '.');
        ((1..=64).contains(&name.len()) && name.chars().all(is_plain))
            .then(|| name.into())
            .ok_or("a VPN's name is 1 to 64 letters, digits, `-`, `_` or `.`")
    })
}

pub fn name<'de, D: Deserializer<'de>>(deserializer: D) -> Result<String, D::Error> {
    read(deserializer, "a name", |name| {
        Login::is_name(name)
            .then(|| name.into())
            .ok_or("a name has 1 to 256 bytes, no control characters, and no space at either end")
    })
}

pub fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

/// Reads a number from `MIN` to `MAX`.
pub fn between<'de, D, T, const MIN: i64, const MAX: i64>(deserializer: D) -> Result<T, D::Error>
where
    D: Deserializer<'de>,
    T: Deserialize<'de>,
{
    let number = serde_json::Value::deserialize(deserializer)?;
    let allowed = |number: i64| (MIN..=MAX).contains(&number);
    (number.is_null() || number.as_i64().is_some_and(allowed))
        .then(|| T::deserialize(number).ok())
        .flatten()
        .ok_or_else(|| Error::custom(format_args!("expected a number from {MIN} to {MAX}")))
}
