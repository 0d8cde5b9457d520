//! Sizes and times, written so that reading them back gives exactly the same value.

use std::fmt;
use std::str::FromStr;
use std::time::Duration;

use bytesize::ByteSize;
use serde::de::Error;
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use utoipa::ToSchema;

use crate::{Invalid, spelling};

/// A positive number of bytes, given as a number or as text such as `"5 GiB"`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, ToSchema)]
#[schema(value_type = String, examples("5 GiB"))]
pub struct Size(pub u64);

/// A length of time, such as `"1h 30m"`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, ToSchema)]
#[schema(value_type = String, examples("1h 30m"))]
pub struct Span(pub Duration);

impl Size {
    const UNITS: [(&str, u64); 8] = [
        ("TiB", bytesize::TIB),
        ("TB", bytesize::TB),
        ("GiB", bytesize::GIB),
        ("GB", bytesize::GB),
        ("MiB", bytesize::MIB),
        ("MB", bytesize::MB),
        ("KiB", bytesize::KIB),
        ("kB", bytesize::KB),
    ];

    /// The number of bytes, or as many as this machine can address.
    pub fn in_memory(self) -> usize {
        self.0.try_into().unwrap_or(usize::MAX)
    }
}

impl FromStr for Size {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        match text.parse() {
            Ok(ByteSize(bytes @ 1..)) => Ok(Self(bytes)),
            _ => Err(Invalid::Size(text.into())),
        }
    }
}

impl fmt::Display for Size {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let bytes = self.0;
        // A number with a unit is read as a float, and a bare one as an integer.
        if bytes >> f64::MANTISSA_DIGITS != 0 {
            return write!(f, "{bytes}");
        }
        let whole = Self::UNITS.iter().find(|unit| bytes.is_multiple_of(unit.1));
        let (name, unit) = whole.unwrap_or(&("B", 1));
        write!(f, "{} {name}", bytes / unit)
    }
}

impl Serialize for Size {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl<'de> Deserialize<'de> for Size {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        match ByteSize::deserialize(deserializer) {
            Ok(ByteSize(bytes @ 1..)) => Ok(Self(bytes)),
            _ => Err(Error::custom(
                "expected a positive size, such as \"64 MiB\" or 65536",
            )),
        }
    }
}

impl Span {
    /// Short enough that adding it to a clock cannot overflow. A year is 365.25 days.
    const LONGEST: Duration = Duration::from_secs(1000 * 31_557_600);
}

impl FromStr for Span {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        match humantime::parse_duration(text) {
            Ok(time) if time <= Self::LONGEST => Ok(Self(time)),
            _ => Err(Invalid::Span(text.into())),
        }
    }
}

impl fmt::Display for Span {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        humantime::format_duration(self.0).fmt(f)
    }
}

impl Serialize for Span {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl<'de> Deserialize<'de> for Span {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        spelling::read(deserializer, "a time such as \"30s\"", str::parse)
    }
}
