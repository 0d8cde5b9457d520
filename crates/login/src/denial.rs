//! Why a login did not succeed.

use topicmesh_credential::InvalidToken;

/// Why a login did not succeed. It holds no secret.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Denial {
    /// The password is wrong or the user is unknown, with no telling which.
    #[error("the user name or password is wrong")]
    Wrong,
    /// The token is refused, for this reason.
    #[error("the token is refused: {0}")]
    BadToken(String),
    /// The credential was not judged, because too many logins are waiting.
    #[error("too many logins are waiting; try again shortly")]
    Busy,
    /// The token was not judged, because its issuer's keys cannot be had.
    #[error("the token cannot be checked now: {0}")]
    Unavailable(String),
}

impl From<InvalidToken> for Denial {
    fn from(reason: InvalidToken) -> Self {
        Self::BadToken(reason.to_string())
    }
}
