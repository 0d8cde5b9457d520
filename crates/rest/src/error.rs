use topicmesh_topic::Invalid;

/// Why a request is not a message.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[allow(missing_docs, reason = "the messages say it")]
pub enum Error {
    #[error("`{name}` must be {expected}")]
    Value {
        name: String,
        expected: &'static str,
    },
    #[error("`{0}` is given more than once")]
    Repeated(String),
    #[error("give `{0}` or `{1}`, but not both")]
    Either(&'static str, &'static str),
    #[error("`{0}` is not a valid topic: {1}")]
    Topic(&'static str, Invalid),
    #[error("{0}")]
    Json(String),
}

impl Error {
    /// The header or field `name` holds something other than what is `expected`.
    pub fn value(name: &str, expected: &'static str) -> Self {
        Self::Value {
            name: name.into(),
            expected,
        }
    }
}
