//! User properties that have a type, under Solace's names for the types.

use topicmesh_message::{Property, Scalar};

use crate::error::Error;

const TYPES: &str = "of type string, wchar, bool, int8 to int64, uint8 to uint64, float, double \
                     or null";

/// The user property `name`, whose value of type `kind` is spelled `text`.
pub fn read<'a>(name: &'a str, text: &'a str, kind: &str) -> Result<Property<'a>, Error> {
    let scalar = match &*kind.to_ascii_lowercase() {
        "string" => return Ok(Property::User(name, text)),
        "null" => Some(Scalar::Null),
        "bool" => truth(text.as_bytes()).map(Scalar::Bool),
        "wchar" => text.parse().ok().map(Scalar::Char),
        "int8" => text.parse().ok().map(Scalar::I8),
        "int16" => text.parse().ok().map(Scalar::I16),
        "int32" => text.parse().ok().map(Scalar::I32),
        "int64" => text.parse().ok().map(Scalar::I64),
        "uint8" => text.parse().ok().map(Scalar::U8),
        "uint16" => text.parse().ok().map(Scalar::U16),
        "uint32" => text.parse().ok().map(Scalar::U32),
        "uint64" => text.parse().ok().map(Scalar::U64),
        "float" => text.parse().ok().map(f32::to_bits).map(Scalar::F32),
        "double" => text.parse().ok().map(f64::to_bits).map(Scalar::F64),
        _ => return Err(Error::value(name, TYPES)),
    };
    scalar
        .map(|scalar| Property::Typed(name, scalar))
        .ok_or_else(|| Error::value(name, "a value of the type that it is given"))
}

/// The value's spelling, and its type.
pub fn write(scalar: Scalar) -> (String, &'static str) {
    let kind = match scalar {
        Scalar::Null => return (String::new(), "null"),
        Scalar::Bool(_) => "bool",
        Scalar::Char(_) => "wchar",
        Scalar::I8(_) => "int8",
        Scalar::I16(_) => "int16",
        Scalar::I32(_) => "int32",
        Scalar::I64(_) => "int64",
        Scalar::U8(_) => "uint8",
        Scalar::U16(_) => "uint16",
        Scalar::U32(_) => "uint32",
        Scalar::U64(_) => "uint64",
        Scalar::F32(_) => "float",
        Scalar::F64(_) => "double",
    };
    (scalar.to_string(), kind)
}

pub fn truth(text: &[u8]) -> Option<bool> {
    let is = |word: &[u8], digit: &[u8]| text.eq_ignore_ascii_case(word) || text == digit;
    (is(b"true", b"1") || is(b"false", b"0")).then(|| is(b"true", b"1"))
}
