//! `$event/NAME@VERSION?field=value&...`

use std::borrow::Cow;
use std::fmt;

use percent_encoding::{AsciiSet, CONTROLS, percent_decode_str, utf8_percent_encode};

use crate::naming::Unresolved;

/// What comes before the name of an event, in place of a topic or filter.
pub const EVENT_PREFIX: &str = "$event/";

/// What means something in a query, or to MQTT.
const SYNTAX: &AsciiSet = &CONTROLS
    .add(b'%')
    .add(b'&')
    .add(b'=')
    .add(b'+')
    .add(b'#')
    .add(b'/')
    .add(b' ');

/// An event by name, with values for some of its fields.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Reference<'a> {
    /// The event's name.
    pub name: &'a str,
    /// Without one, the oldest that is in service is meant.
    pub version: Option<u32>,
    query: &'a str,
}

impl<'a> Reference<'a> {
    /// Reads what follows [`EVENT_PREFIX`].
    #[inline]
    pub fn parse(text: &'a str) -> Result<Self, Unresolved> {
        let (event, query) = text.split_once('?').unwrap_or((text, ""));
        let (name, version) = event
            .split_once('@')
            .map_or((event, None), |(name, version)| (name, Some(version)));
        let version = version
            .map(|it| it.trim_start_matches('v').parse())
            .transpose();
        let version = version.map_err(|_| {
            Unresolved::invalid(format_args!(
                "in {event:?}, a whole number must follow the `@`"
            ))
        })?;
        Ok(Self {
            name,
            version,
            query,
        })
    }

    /// Each field's name and value, percent-decoded.
    #[inline]
    pub fn values(
        &self,
    ) -> impl Iterator<Item = Result<(&'a str, Cow<'a, str>), Unresolved>> + use<'a> {
        self.query
            .split('&')
            .filter(|pair| !pair.is_empty())
            .map(|pair| {
                let (name, value) = pair.split_once('=').ok_or_else(|| {
                    Unresolved::invalid(format_args!("{pair:?} is not of the form field=value"))
                })?;
                let value = match value.contains('%') {
                    true => percent_decode_str(value).decode_utf8().map_err(|_| {
                        Unresolved::invalid(format_args!("the value of {name} is not UTF-8"))
                    })?,
                    false => value.into(),
                };
                Ok((name, value))
            })
    }

    /// The text of a reference, with its prefix.
    pub fn spell<'v>(event: &str, values: impl IntoIterator<Item = (&'v str, &'v str)>) -> String {
        use fmt::Write;
        let mut text = format!("{EVENT_PREFIX}{event}");
        for (at, (name, value)) in values.into_iter().enumerate() {
            _ = write!(
                text,
                "{}{name}={}",
                if at == 0 { '?' } else { '&' },
                utf8_percent_encode(value, SYNTAX)
            );
        }
        text
    }
}
