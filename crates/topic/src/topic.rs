use std::fmt;

use crate::text::{self, Invalid, MQTT_QUEUE_PREFIX, QUEUE_PREFIX};

/// A valid topic in native spelling: levels separated by `/`, where no character is a wildcard.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Topic<'a>(&'a str);

impl<'a> Topic<'a> {
    /// Checks a topic in native spelling.
    #[inline]
    pub fn new(text: &'a str) -> Result<Self, Invalid> {
        text::check(text).map(|()| Self(text))
    }

    /// Checks a topic in MQTT spelling and makes it native.
    ///
    /// Only `$P2P`, `$LOG` and `$queue/` topics change, and `keep` is asked to hold their new text.
    #[inline]
    pub fn from_mqtt(
        text: &'a str,
        keep: impl FnOnce(&[&str]) -> &'a str,
    ) -> Result<Self, Invalid> {
        if text::has_mqtt_wildcard(text) {
            return Err(Invalid::WildcardInTopic);
        }
        let topic = Self::new(text)?;
        if !topic.is_reserved() {
            return Ok(topic);
        }
        if let Some(name) = text.strip_prefix(MQTT_QUEUE_PREFIX) {
            return Self::new(keep(&[QUEUE_PREFIX, name]));
        }
        if let Some(native) = text::native_of_alias(topic.first_level()) {
            return Self::new(keep(&[native, &text[native.len()..]]));
        }
        Ok(topic)
    }

    /// Appends the topic as MQTT clients see it: an alias for a queue, `#P2P` or `#LOG`, and `%2B` and
    /// `%23` for any other `+` and `#`.
    pub fn spell_for_mqtt(self, out: &mut String) {
        let alias = text::alias_of_native(self.first_level()).unwrap_or_default();
        let (alias, mut rest) = match self.queue_name() {
            Some(name) => (MQTT_QUEUE_PREFIX, name),
            None => (alias, &self.0[alias.len()..]),
        };
        out.push_str(alias);
        while let Some(at) = memchr::memchr2(b'+', b'#', rest.as_bytes()) {
            out.push_str(&rest[..at]);
            out.push_str(if rest[at..].starts_with('+') {
                "%2B"
            } else {
                "%23"
            });
            rest = &rest[at + 1..];
        }
        out.push_str(rest);
    }

    /// The queue that this is the network topic of, if any.
    #[inline]
    pub fn queue_name(self) -> Option<&'a str> {
        self.0.strip_prefix(QUEUE_PREFIX)
    }

    /// The native spelling.
    #[inline]
    pub fn as_str(self) -> &'a str {
        self.0
    }

    /// The levels, of which there is at least one. A level may be empty.
    pub fn levels(self) -> impl Iterator<Item = &'a str> {
        self.0.split('/')
    }

    /// The text before the first `/`.
    pub fn first_level(self) -> &'a str {
        self.0.split_once('/').map_or(self.0, |(first, _)| first)
    }

    /// Whether it starts with `$` or `#`, which hides it from a leading whole-level wildcard.
    #[inline]
    pub fn is_reserved(self) -> bool {
        text::is_reserved(self.0)
    }
}

impl fmt::Display for Topic<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.0)
    }
}
