//! Percent-encoding, by which any text or bytes can stand in a header.

use std::borrow::Cow;

use bumpalo::Bump;
use http::{HeaderName, HeaderValue};
use percent_encoding::{AsciiSet, CONTROLS, NON_ALPHANUMERIC, percent_decode, percent_encode};

use crate::error::Error;
use crate::header::USER_PROPERTY;

/// All but the unreserved characters of RFC 3986, which a header's name may hold too.
pub const RESERVED: &AsciiSet = &NON_ALPHANUMERIC
    .remove(b'-')
    .remove(b'.')
    .remove(b'_')
    .remove(b'~');

/// A `;` would begin a type, and many servers join or split repeated headers at a `,`.
const IN_VALUES: &AsciiSet = &CONTROLS.add(b'%').add(b';').add(b',');
/// HTTP drops spaces at either end of a value.
const IN_PADDED_VALUES: &AsciiSet = &IN_VALUES.add(b' ');

/// A header's name cannot hold the longest of property names. The list of names has them whole.
const LONGEST_HEADER_NAME: usize = 8 << 10;

pub fn value(bytes: &[u8]) -> Cow<'_, str> {
    let is_padded = bytes.starts_with(b" ") || bytes.ends_with(b" ");
    let escaped = match is_padded {
        true => IN_PADDED_VALUES,
        false => IN_VALUES,
    };
    percent_encode(bytes, escaped).into()
}

pub fn name(text: &str) -> Cow<'_, str> {
    percent_encode(text.as_bytes(), RESERVED).into()
}

/// The header of the user property whose name is spelled like this, once escaped.
pub fn property_header(escaped: &[u8]) -> Option<HeaderName> {
    let kept = &escaped[..escaped.len().min(LONGEST_HEADER_NAME)];
    HeaderName::from_bytes(&[USER_PROPERTY.as_bytes(), kept].concat()).ok()
}

/// For text that needs no escaping.
pub fn verbatim(text: &str) -> Option<HeaderValue> {
    let is_plain = text.bytes().all(|byte| matches!(byte, b' '..=b'~')) && text.trim() == text;
    HeaderValue::from_str(text).ok().filter(|_| is_plain)
}

/// A `%` that begins no escape stands for itself.
pub fn bytes_of<'a>(escaped: &'a [u8], arena: &'a Bump) -> &'a [u8] {
    match percent_decode(escaped).into() {
        Cow::Borrowed(bytes) => bytes,
        Cow::Owned(bytes) => arena.alloc_slice_copy(&bytes),
    }
}

/// `place` is what an error calls the text.
pub fn text_of<'a>(escaped: &'a [u8], place: &str, arena: &'a Bump) -> Result<&'a str, Error> {
    str::from_utf8(bytes_of(escaped, arena))
        .map_err(|_| Error::value(place, "UTF-8 text, with a `%` written as %25"))
}
