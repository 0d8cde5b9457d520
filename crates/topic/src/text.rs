//! The rules of spelling that topics and filters share.

use std::fmt::Write;

/// The longest topic or filter, in bytes.
pub const MAX_BYTES: usize = 4096;
/// The most levels in a topic or filter.
pub const MAX_LEVELS: usize = 128;

/// First levels that MQTT cannot spell, as `(alias, native)`.
const ALIASES: [(&str, &str); 2] = [("$P2P", "#P2P"), ("$LOG", "#LOG")];

/// What comes before a queue's name in its network topic.
pub const QUEUE_PREFIX: &str = "#P2P/QUE/";
/// What comes before the name of a catalog's event, in place of a topic or filter.
pub const EVENT_PREFIX: &str = "$event/";
/// What MQTT clients write instead of [`QUEUE_PREFIX`].
pub const MQTT_QUEUE_PREFIX: &str = "$queue/";

/// Why some text is not a topic, filter or subscription.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[allow(missing_docs, reason = "the messages say it")]
pub enum Invalid {
    #[error("it is empty")]
    Empty,
    #[error("it has {0} bytes, and the limit is {MAX_BYTES}")]
    TooLong(usize),
    #[error("it has {0} levels, and the limit is {MAX_LEVELS}")]
    TooDeep(usize),
    #[error("it holds the control character or non-character {0:?}")]
    Character(char),
    #[error("MQTT allows `+` and `#` in subscriptions only")]
    WildcardInTopic,
    #[error("in MQTT syntax `+` must be a whole level, and `#` the whole last level")]
    MisplacedWildcard,
    #[error("a shared subscription needs a name without wildcards, then a filter")]
    ShareName,
}

/// The first control character or Unicode non-character in `text`.
///
/// Stock MQTT clients drop their connection on receiving one (MQTT 5, section 5.4.9), so letting
/// one through would let a publisher disconnect its subscribers.
#[inline]
pub fn forbidden_character(text: &str) -> Option<char> {
    if !any_byte(text, |byte| !(b' '..=b'~').contains(&byte)) {
        return None;
    }
    text.chars().find(|&c| {
        c.is_control() || ('\u{fdd0}'..='\u{fdef}').contains(&c) || u32::from(c) & 0xfffe == 0xfffe
    })
}

/// Percent-encodes whatever would keep `name` from being one literal level in either syntax.
pub fn escape_level(name: &str) -> String {
    let mut level = String::with_capacity(name.len());
    for c in name.chars() {
        if matches!(c, '/' | '*' | '>' | '+' | '#' | '%') {
            let _ = write!(level, "%{:02X}", u32::from(c));
        } else {
            level.push(c);
        }
    }
    level
}

#[inline]
pub(crate) fn check(text: &str) -> Result<(), Invalid> {
    match text.len() {
        0 => return Err(Invalid::Empty),
        1..MAX_LEVELS => {}
        MAX_LEVELS..=MAX_BYTES => {
            let levels = memchr::memchr_iter(b'/', text.as_bytes()).count() + 1;
            if levels > MAX_LEVELS {
                return Err(Invalid::TooDeep(levels));
            }
        }
        bytes => return Err(Invalid::TooLong(bytes)),
    }
    forbidden_character(text).map_or(Ok(()), |c| Err(Invalid::Character(c)))
}

/// Whether `text` holds a `+` or a `#`, which an MQTT topic cannot.
#[inline]
pub fn has_mqtt_wildcard(text: &str) -> bool {
    any_byte(text, |byte| matches!(byte, b'+' | b'#'))
}

/// Tests 16 bytes at a time. A fold has no early exit, so it compiles to vector instructions, and
/// the last block overlaps the one before so that no bytes are left for a slow loop.
#[inline]
fn any_byte(text: &str, test: impl Fn(u8) -> bool) -> bool {
    let any = |bytes: &[u8]| bytes.iter().fold(false, |any, &byte| any | test(byte));
    let bytes = text.as_bytes();
    match bytes.last_chunk::<16>() {
        Some(last) => any(last) || bytes.as_chunks::<16>().0.iter().any(|block| any(block)),
        None => any(bytes),
    }
}

/// Whether a first level is out of reach of whole-level wildcards.
#[inline]
pub fn is_reserved(first_level: &str) -> bool {
    matches!(first_level.as_bytes(), [b'$' | b'#', ..])
}

pub(crate) fn native_of_alias(level: &str) -> Option<&'static str> {
    ALIASES
        .iter()
        .find(|pair| pair.0 == level)
        .map(|pair| pair.1)
}

pub(crate) fn alias_of_native(level: &str) -> Option<&'static str> {
    ALIASES
        .iter()
        .find(|pair| pair.1 == level)
        .map(|pair| pair.0)
}
