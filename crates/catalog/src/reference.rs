//! `$event/NAME@VERSION?field=value&...`

use std::borrow::Cow;

use percent_encoding::percent_decode_str;
use topicmesh_topic::EVENT_PREFIX;

use crate::naming::Unresolved;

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
    /// Reads a topic or filter, if it starts with [`EVENT_PREFIX`].
    #[inline]
    pub fn of(text: &'a str) -> Option<Result<Self, Unresolved>> {
        text.strip_prefix(EVENT_PREFIX).map(Self::parse)
    }

    pub(crate) fn bare(name: &'a str, version: Option<u32>) -> Self {
        Self {
            name,
            version,
            query: "",
        }
    }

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
}
