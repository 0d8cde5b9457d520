//! A webhook's URL, in which a message fills the gaps.

use std::borrow::Cow;
use std::fmt;
use std::num::NonZeroU8;
use std::str::FromStr;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use topicmesh_message::{Message, Property};
use url::Url;

use crate::spelling;

/// All but the unreserved characters of RFC 3986, section 2.3.
const ENCODED: &AsciiSet = &NON_ALPHANUMERIC
    .remove(b'-')
    .remove(b'.')
    .remove(b'_')
    .remove(b'~');

/// An `http` or `https` URL whose path and query values may hold `{topic}`, `{levels}`,
/// `{level:N}`, `{property:NAME}` and `{secret}`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Location {
    text: String,
    /// The scheme, host and port, which nothing is ever put into.
    server: Url,
    path: Vec<Piece>,
    query: Option<Vec<Piece>>,
}

/// Why a message gives no URL. None of these repeats its text.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[allow(missing_docs, reason = "the messages say it")]
pub enum Unfillable {
    #[error("it has nothing for the URL's {{{0}}}")]
    Missing(String),
    #[error("it would leave the URL's {{{0}}}, or a part of it, empty")]
    Empty(String),
    #[error("it would put `.` or `..` into the URL's path")]
    Climbing,
}

#[derive(Clone, Debug, PartialEq, Eq)]
enum Piece {
    Text(String),
    /// As it is written, and what that means.
    Gap(String, Gap),
}

#[derive(Clone, Debug, PartialEq, Eq)]
enum Gap {
    Topic,
    Levels,
    Level(NonZeroU8),
    Property(String),
    Secret,
}

impl Location {
    /// The scheme, host and port.
    pub fn server(&self) -> &Url {
        &self.server
    }

    /// Where `message` is sent.
    pub fn fill(&self, message: &Message<'_>, secret: Option<&str>) -> Result<Url, Unfillable> {
        let path = fill(&self.path, true, message, secret)?;
        if climbs(&path) {
            return Err(Unfillable::Climbing);
        }
        let query = (self.query.as_deref()).map(|query| fill(query, false, message, secret));
        let mut url = self.server.clone();
        url.set_path(&path);
        url.set_query(query.transpose()?.as_deref());
        Ok(url)
    }

    pub(crate) fn has_secret(&self) -> bool {
        let mut pieces = self.path.iter().chain(self.query.iter().flatten());
        pieces.any(|it| matches!(it, Piece::Gap(_, Gap::Secret)))
    }
}

fn fill(
    pieces: &[Piece],
    is_path: bool,
    message: &Message<'_>,
    secret: Option<&str>,
) -> Result<String, Unfillable> {
    let mut filled = String::new();
    for piece in pieces {
        let (name, gap) = match piece {
            Piece::Gap(name, gap) => (name, gap),
            Piece::Text(text) => {
                filled += text;
                continue;
            }
        };
        let value =
            (gap.value(message, secret)).ok_or_else(|| Unfillable::Missing(name.clone()))?;
        for (number, part) in value.split(|c| c == '/' && *gap == Gap::Levels).enumerate() {
            // `/orders/` is not an order, and many servers read `//` as `/`.
            if is_path && part.is_empty() {
                return Err(Unfillable::Empty(name.clone()));
            }
            filled.extend((number > 0).then_some('/'));
            filled.extend(utf8_percent_encode(part, ENCODED));
        }
    }
    Ok(filled)
}

/// Encoding does not disarm a dot segment: `%2E%2E` is one by the URL standard, and some servers
/// decode `%2F` and `%5C`, or drop what follows a `;`, before they resolve a path.
fn climbs(path: &str) -> bool {
    let decoded = percent_decode_str(path).decode_utf8_lossy();
    let mut segments = decoded.split(['/', '\\']);
    segments.any(|it| matches!(it.split(';').next(), Some("." | "..")))
}

impl Gap {
    fn named(name: &str) -> Option<Self> {
        Some(match name.split_once(':') {
            None if name == "topic" => Self::Topic,
            None if name == "levels" => Self::Levels,
            None if name == "secret" => Self::Secret,
            Some(("level", number)) => Self::Level(number.parse().ok()?),
            Some(("property", name)) if !name.is_empty() => Self::Property(name.into()),
            _ => return None,
        })
    }

    fn value<'a>(&self, message: &Message<'a>, secret: Option<&'a str>) -> Option<Cow<'a, str>> {
        let (topic, mut properties) = (message.topic, message.properties.iter());
        match self {
            Self::Topic | Self::Levels => Some(topic.as_str().into()),
            Self::Level(number) => {
                (topic.levels().nth(usize::from(number.get()) - 1)).map(Into::into)
            }
            Self::Property(wanted) => properties.find_map(|property| match *property {
                Property::User(name, value) | Property::Field(name, value) if name == wanted => {
                    Some(value.into())
                }
                Property::Typed(name, value) if name == wanted => Some(value.to_string().into()),
                _ => None,
            }),
            Self::Secret => secret.map(Into::into),
        }
    }
}

/// No error repeats the text, which may hold a password.
impl FromStr for Location {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        const NOT_A_URL: &str = "give an http or https URL, such as \"https://example.com/orders\"";
        let (scheme, rest) = text.split_once("://").ok_or(NOT_A_URL)?;
        let (authority, rest) = rest.split_at(rest.find(['/', '?']).unwrap_or(rest.len()));
        if text.contains(|c: char| c.is_whitespace() || c.is_control() || matches!(c, '\\' | '#')) {
            return Err("a webhook's URL holds no space, `\\` or `#`; percent-encode it");
        } else if authority.contains('@') {
            return Err("the URL holds a login; give `username` and `password_env` instead");
        } else if authority.contains(['{', '}']) {
            return Err("a message cannot choose the host or port; put `{...}` after a `/`");
        }
        let server = Url::parse(&format!("{scheme}://{authority}")).ok();
        let server = server.filter(|it| matches!(it.scheme(), "http" | "https"));
        let (path, query) = rest
            .split_once('?')
            .map_or((rest, None), |it| (it.0, Some(it.1)));
        let mut parameters = query.into_iter().flat_map(|it| it.split('&'));
        if climbs(path) {
            return Err("the URL's path holds `.` or `..`; give the path that it leads to");
        } else if parameters.any(|it| it.split('=').next().is_some_and(|it| it.contains('{'))) {
            return Err("a message cannot name a query parameter; write `?name={...}`");
        }
        Ok(Self {
            text: text.into(),
            server: server.ok_or(NOT_A_URL)?,
            path: pieces(path)?,
            query: query.map(pieces).transpose()?,
        })
    }
}

fn pieces(mut rest: &str) -> Result<Vec<Piece>, &'static str> {
    const UNKNOWN: &str = "the substitutions are {topic}, {levels}, {level:N} counting from 1, \
                           {property:NAME} and {secret}; write other braces as %7B and %7D";
    let is_escape = |it: &str| it.bytes().take(2).filter(u8::is_ascii_hexdigit).count() == 2;
    let mut pieces = Vec::new();
    loop {
        let (text, gap) = rest.split_at(rest.find(['{', '}']).unwrap_or(rest.len()));
        // Or a message could complete the escape.
        if !text.split('%').skip(1).all(is_escape) {
            return Err("each `%` in a URL needs two hexadecimal digits; write `%` itself as %25");
        }
        pieces.push(Piece::Text(text.into()));
        if gap.is_empty() {
            return Ok(pieces);
        }
        let (name, after) =
            (gap.strip_prefix('{').and_then(|it| it.split_once('}'))).ok_or(UNKNOWN)?;
        pieces.push(Piece::Gap(name.into(), Gap::named(name).ok_or(UNKNOWN)?));
        rest = after;
    }
}

impl fmt::Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}

impl Serialize for Location {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl<'de> Deserialize<'de> for Location {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        spelling::read(deserializer, "a URL", str::parse)
    }
}
