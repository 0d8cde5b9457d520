//! JMS message selectors (Jakarta Messaging, section 3.8.1): conditions over named values.
//!
//! ```
//! use topicmesh_selector::{Selector, Value};
//!
//! let selector = Selector::parse("region LIKE 'eu-%' AND JMSPriority > 4")?;
//! assert!(selector.matches(|name| match name {
//!     "region" => Value::Text("eu-west"),
//!     "JMSPriority" => Value::Integer(7),
//!     _ => Value::Null,
//! }));
//! # Ok::<(), topicmesh_selector::Error>(())
//! ```

mod error;
mod expression;
mod grammar;
mod like;
mod number;
mod operand;
mod token;
mod value;

use std::{fmt, str::FromStr, sync::Arc};

pub use error::{Cause, Error};
use expression::Expression;
pub use value::Value;

/// The longest selector, in bytes.
pub const MAX_BYTES: usize = 2000;

/// How deep parentheses, `NOT` and signs may nest.
pub const MAX_DEPTH: usize = 32;

/// A valid selector. Clones share one parsed form, and selectors are equal when their text is.
#[derive(Clone)]
pub struct Selector(Arc<Parsed>);

struct Parsed {
    text: Box<str>,
    condition: Expression,
}

impl Selector {
    /// Checks the syntax and types of `text`. An empty or blank selector selects everything.
    pub fn parse(text: &str) -> Result<Self, Error> {
        let condition = grammar::parse(text).map_err(|fault| fault.locate(text))?;
        let text = text.into();
        Ok(Self(Arc::new(Parsed { text, condition })))
    }

    /// Whether the condition is true, rather than false or unknown. Does not allocate.
    ///
    /// `lookup` gives the value of a name, or [`Value::Null`] if it has none.
    pub fn matches<'a>(&self, lookup: impl Fn(&str) -> Value<'a>) -> bool {
        self.0.condition.evaluate(&lookup).truth() == Some(true)
    }

    /// The text as it was given.
    pub fn as_str(&self) -> &str {
        &self.0.text
    }
}

impl FromStr for Selector {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        Self::parse(text)
    }
}

impl PartialEq for Selector {
    fn eq(&self, other: &Self) -> bool {
        self.as_str() == other.as_str()
    }
}

impl Eq for Selector {}

impl fmt::Display for Selector {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.as_str())
    }
}

impl fmt::Debug for Selector {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Selector").field(&self.as_str()).finish()
    }
}
