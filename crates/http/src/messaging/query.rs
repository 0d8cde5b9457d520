//! The parameters after `?`, of which one may repeat.

use std::fmt::Display;
use std::ops::RangeInclusive;
use std::str::FromStr;
use std::time::Duration;

use axum::http::Uri;
use percent_encoding::percent_decode;
use topicmesh_resource::Span;

use crate::failure::Failure;

/// The parameters that have not been taken yet.
pub struct Query(Vec<(String, String)>);

impl Query {
    pub fn of(uri: &Uri) -> Result<Self, Failure> {
        let query = uri.query().unwrap_or_default().as_bytes();
        // The parser would replace what it cannot read, and so name some other topic or queue.
        if percent_decode(query).decode_utf8().is_err() {
            return Err(Failure::bad(
                "the parameters must be UTF-8 text, with a `%` written as %25",
            ));
        }
        Ok(Self(
            url::form_urlencoded::parse(query).into_owned().collect(),
        ))
    }

    pub fn take_all(&mut self, name: &str) -> Vec<String> {
        let taken = self.0.extract_if(.., |pair| pair.0 == name);
        taken.map(|pair| pair.1).collect()
    }

    pub fn take<T: FromStr<Err: Display>>(&mut self, name: &str) -> Result<Option<T>, Failure> {
        match &self.take_all(name)[..] {
            [] => Ok(None),
            [text] => text.parse().map(Some).map_err(|why| {
                Failure::bad(format_args!("the parameter `{name}` is not valid: {why}"))
            }),
            _ => Err(topicmesh_rest::Error::Repeated(name.into()).into()),
        }
    }

    pub fn take_time(
        &mut self,
        name: &str,
        range: RangeInclusive<Duration>,
    ) -> Result<Option<Duration>, Failure> {
        match self.take(name)? {
            Some(Span(time)) if !range.contains(&time) => {
                let (least, most) = (Span(*range.start()), Span(*range.end()));
                Err(Failure::bad(format_args!(
                    "the parameter `{name}` must be from {least} to {most}"
                )))
            }
            span => Ok(span.map(|span| span.0)),
        }
    }

    #[inline]
    pub fn rest(&self) -> &[(String, String)] {
        &self.0
    }

    /// Refuses what is left, or a misspelled `selector` would select everything.
    pub fn finish(&self) -> Result<(), Failure> {
        self.0.first().map_or(Ok(()), |(name, _)| {
            Err(Failure::bad(format_args!(
                "this path takes no parameter `{name}`; in a name, write `?` as %3F and `&` as %26"
            )))
        })
    }
}
