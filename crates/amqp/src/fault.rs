//! What goes wrong, in the terms that a peer is told.

use std::fmt::Display;

/// An error condition of the standard, and what it means in this case.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{description}")]
pub struct Fault {
    /// One of this module's constants.
    pub condition: &'static str,
    /// For a person.
    pub description: Box<str>,
}

macro_rules! conditions {
    ($($name:ident $symbol:literal;)*) => {
        $(#[doc = concat!("`", $symbol, "`")] pub const $name: &str = $symbol;)*
    };
}

conditions! {
    DECODE_ERROR "amqp:decode-error";
    ILLEGAL_STATE "amqp:illegal-state";
    INVALID_FIELD "amqp:invalid-field";
    NOT_ALLOWED "amqp:not-allowed";
    NOT_FOUND "amqp:not-found";
    NOT_IMPLEMENTED "amqp:not-implemented";
    RESOURCE_DELETED "amqp:resource-deleted";
    RESOURCE_LIMIT_EXCEEDED "amqp:resource-limit-exceeded";
    RESOURCE_LOCKED "amqp:resource-locked";
    UNAUTHORIZED_ACCESS "amqp:unauthorized-access";
    CONNECTION_FORCED "amqp:connection:forced";
    FRAMING_ERROR "amqp:connection:framing-error";
    HANDLE_IN_USE "amqp:session:handle-in-use";
    UNATTACHED_HANDLE "amqp:session:unattached-handle";
    MESSAGE_SIZE_EXCEEDED "amqp:link:message-size-exceeded";
    TRANSFER_LIMIT_EXCEEDED "amqp:link:transfer-limit-exceeded";
    TRANSACTION_ROLLBACK "amqp:transaction:rollback";
    UNKNOWN_TRANSACTION "amqp:transaction:unknown-id";
}

/// Leaves room for the rest of a frame of 512 bytes, which is all that a peer has to accept.
const MAX_DESCRIPTION_BYTES: usize = 360;

pub(crate) type Result<T> = std::result::Result<T, Fault>;

impl Fault {
    /// A long description is cut short.
    #[cold]
    pub fn new(condition: &'static str, description: impl Display) -> Self {
        let mut description = description.to_string();
        description.truncate(description.floor_char_boundary(MAX_DESCRIPTION_BYTES));
        Self {
            condition,
            description: description.into(),
        }
    }
}

#[cold]
pub(crate) fn undecodable(why: impl Display) -> Fault {
    Fault::new(DECODE_ERROR, why)
}
