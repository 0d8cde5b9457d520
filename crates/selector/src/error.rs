//! Why a selector is refused, and where.

use crate::{MAX_BYTES, MAX_DEPTH};

/// A refused selector. It displays as one line with no control characters.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("invalid selector at column {column}: {cause}")]
pub struct Error {
    /// Where the fault is, in characters from the start of the selector. The first is 1.
    pub column: usize,
    /// What is wrong there.
    pub cause: Cause,
}

/// What is wrong with a selector. Each message ends with the fix.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[allow(missing_docs, reason = "each message documents its variant")]
pub enum Cause {
    #[error("it is longer than {MAX_BYTES} bytes; shorten it")]
    TooLong,
    #[error("it nests more than {MAX_DEPTH} deep; use fewer parentheses, NOTs and signs")]
    TooDeep,
    #[error("{0:?} has no meaning here; remove it, or quote the 'text' or \"name\" that holds it")]
    Character(char),
    #[error("{written} is not an operator; write {standard}")]
    ForeignOperator {
        written: &'static str,
        standard: &'static str,
    },
    #[error("this quote is never closed; add the closing {0}, and double any inside")]
    UnclosedQuote(char),
    #[error("this number is malformed; write it like 57, 0x39, 071 (octal), 5.7 or 57e-1")]
    MalformedNumber,
    #[error("this integer does not fit in 64 bits; write it with a decimal point")]
    IntegerRange,
    #[error("this number is too large or small for floating point; use one nearer to 1")]
    FloatRange,
    #[error("the selector ends too soon; add {0}")]
    Incomplete(&'static str),
    #[error("{found} cannot come here; write {expected}")]
    Unexpected {
        found: &'static str,
        expected: &'static str,
    },
    #[error("NULL is not a value; write IS NULL or IS NOT NULL")]
    NullOperand,
    #[error("this is {0}, not a condition; compare it with something")]
    NotCondition(&'static str),
    #[error("this is {0}, which has no order or arithmetic; use a number, or test with = or <>")]
    NotNumber(&'static str),
    #[error("{0} cannot be compared with {1}; give both sides the same type")]
    UnlikeTypes(&'static str, &'static str),
    #[error(
        "only a property can be tested with {0}; put a name here, in double quotes if it holds a -"
    )]
    NotProperty(&'static str),
    #[error("the escape is not one character; write one, as in ESCAPE '!'")]
    EscapeLength,
    #[error("the pattern ends with its escape character; double it or remove it")]
    DanglingEscape,
}

/// A cause at a byte offset, which becomes a column only if it is reported.
pub(crate) struct Fault {
    offset: usize,
    cause: Cause,
}

impl Cause {
    pub(crate) fn at(self, offset: usize) -> Fault {
        Fault {
            offset,
            cause: self,
        }
    }
}

impl Fault {
    pub(crate) fn locate(self, text: &str) -> Error {
        let before = &text[..text.floor_char_boundary(self.offset)];
        Error {
            column: before.chars().count() + 1,
            cause: self.cause,
        }
    }
}
