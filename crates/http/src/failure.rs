//! Every way that a request can fail, as a status and a JSON body.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::time::Duration;

use axum::extract::rejection::{JsonRejection, PathRejection, QueryRejection};
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::{Extension, Json};
use topicmesh_broker::{
    AdminError, ChangeError, Denial, Ended, Obstacle, Refusal, Refused, Unwelcome,
};
use topicmesh_resource::{Invalid, Problem, Size, Span};
use utoipa::IntoResponses;
use utoipa::openapi::{self, Content, Ref, RefOr, ResponseBuilder};

use crate::api::{MAX_BACKUPS, MAX_BODY_BYTES, PREFIX};
use crate::browser::Foreign;

/// Marks a response that refuses a caller who has logged in, with the reason.
#[derive(Clone)]
pub struct Forbidden(pub String);

#[derive(Debug, thiserror::Error)]
pub enum Failure {
    #[error(transparent)]
    Browser(#[from] Foreign),
    #[error("`Authorization` must be `Basic` with a user and a password, or `Bearer` with a token")]
    Authorization,
    #[error("that is not this broker's admin token")]
    WrongToken,
    #[error(
        "nothing is served at this path; see {PREFIX}/openapi.json, and write a `/` in a queue's \
         name as %2F"
    )]
    Path,
    #[error("nothing is served at this path; to publish, post to /TOPIC/a/b or /QUEUE/NAME")]
    Route,
    #[error("this path does not take that method; see the `Allow` header")]
    Method,
    #[error("the body is over the limit of {}; send it in parts", Size(*.0 as u64))]
    TooLarge(usize),
    #[error("the body came too slowly: each {} must take under {}", Size(*.0 as u64), Span(*.1))]
    Slow(usize, Duration),
    #[error("too many large bodies are on their way; try again shortly")]
    Crowded,
    #[error("{0} of this user's pulls are waiting or unsettled already; settle some first")]
    TooManyPulls(usize),
    #[error("the request was published, but no reply came within {}", Span(*.0))]
    NoReply(Duration),
    #[error(transparent)]
    Message(#[from] topicmesh_rest::Error),
    #[error("line {0}: {1}")]
    Line(usize, Box<Failure>),
    #[error(transparent)]
    Ended(#[from] Ended),
    #[error("{MAX_BACKUPS} backups are running already; try again when one has ended")]
    TooManyBackups,
    #[error("{0}")]
    NotReady(String),
    #[error("{1}")]
    Unreadable(StatusCode, String),
    #[error("the selector is not valid: {0}")]
    Selector(#[from] topicmesh_selector::Error),
    #[error("the topic or filter is not valid: {0}")]
    Topic(#[from] topicmesh_topic::Invalid),
    #[error(transparent)]
    Admin(#[from] AdminError),
}

impl Failure {
    /// The request cannot be understood.
    pub fn bad(why: impl Display) -> Self {
        Self::Unreadable(StatusCode::BAD_REQUEST, why.to_string())
    }

    /// The same failure, of one line of a batch.
    pub fn on_line(self, number: usize) -> Self {
        Self::Line(number, self.into())
    }

    fn status(&self) -> StatusCode {
        match self {
            Self::Authorization | Self::WrongToken => StatusCode::UNAUTHORIZED,
            Self::Admin(AdminError::Refused(refusal) | AdminError::Unpublished { refusal, .. }) => {
                status_of(refusal)
            }
            Self::Admin(
                AdminError::Forbidden(..) | AdminError::Invalid(Invalid::OutOfScope { .. }),
            ) => StatusCode::FORBIDDEN,
            Self::Path
            | Self::Route
            | Self::Admin(
                AdminError::NotFound(..)
                | AdminError::NoCluster
                | AdminError::Members(ChangeError::Unknown(_)),
            ) => StatusCode::NOT_FOUND,
            Self::Method => StatusCode::METHOD_NOT_ALLOWED,
            Self::Browser(_) => StatusCode::FORBIDDEN,
            Self::TooLarge(_) => StatusCode::PAYLOAD_TOO_LARGE,
            Self::Slow(..) => StatusCode::REQUEST_TIMEOUT,
            Self::Crowded | Self::Ended(_) | Self::NotReady(_) => StatusCode::SERVICE_UNAVAILABLE,
            Self::NoReply(_) => StatusCode::GATEWAY_TIMEOUT,
            Self::Line(_, failure) => failure.status(),
            Self::TooManyBackups | Self::TooManyPulls(_) => StatusCode::TOO_MANY_REQUESTS,
            Self::Unreadable(status, _) => *status,
            Self::Selector(_) | Self::Topic(_) | Self::Message(_) => StatusCode::BAD_REQUEST,
            Self::Admin(
                AdminError::Exists(_)
                | AdminError::Unsuitable(..)
                | AdminError::Members(ChangeError::Refused(_))
                | AdminError::ReplayStopped { .. }
                | AdminError::Invalid(
                    Invalid::InUse { .. } | Invalid::Permanent | Invalid::Repartition { .. },
                ),
            ) => StatusCode::CONFLICT,
            Self::Admin(AdminError::Invalid(_)) => StatusCode::UNPROCESSABLE_ENTITY,
            Self::Admin(AdminError::DiskFull) => StatusCode::INSUFFICIENT_STORAGE,
            Self::Admin(AdminError::Stopped | AdminError::Members(ChangeError::Interrupted)) => {
                StatusCode::SERVICE_UNAVAILABLE
            }
        }
    }
}

/// Solace's clients try again after a 5xx, and not after a 4xx.
fn status_of(refusal: &Refusal) -> StatusCode {
    match refusal {
        Refusal::Login(Denial::Busy | Denial::Unavailable(_)) => StatusCode::SERVICE_UNAVAILABLE,
        Refusal::Unwelcome(Unwelcome::Address(_)) => StatusCode::FORBIDDEN,
        Refusal::Login(_) | Refusal::Unwelcome(_) | Refusal::AnonymousAdministrator => {
            StatusCode::UNAUTHORIZED
        }
        Refusal::VpnSubscriptions(_) | Refusal::Unreplayable(_) => StatusCode::CONFLICT,
        Refusal::TooFast(_) | Refusal::TooManyConnections(_) => StatusCode::TOO_MANY_REQUESTS,
        Refusal::MessageTooLarge { .. } | Refusal::Properties => StatusCode::PAYLOAD_TOO_LARGE,
        Refusal::Spool(Refused::Queue {
            obstacle: Obstacle::NotSelected,
            ..
        })
        | Refusal::UnknownQueue(_)
        | Refusal::QueueName(_)
        | Refusal::Filter(_)
        | Refusal::TooManySubscriptions(_)
        | Refusal::Selector(_)
        | Refusal::PartitionedSelector
        | Refusal::ReplayStart(_)
        | Refusal::Unresolved(_)
        | Refusal::NameForTopics
        | Refusal::OffCatalog(_)
        | Refusal::ReplayTarget => StatusCode::BAD_REQUEST,
        Refusal::OffSchema(_) => StatusCode::UNPROCESSABLE_ENTITY,
        Refusal::Spool(_) => StatusCode::SERVICE_UNAVAILABLE,
        _ => StatusCode::FORBIDDEN,
    }
}

impl IntoResponse for Failure {
    fn into_response(self) -> Response {
        let (status, error) = (self.status(), self.to_string());
        let challenge = [(
            header::WWW_AUTHENTICATE,
            "Bearer, Basic realm=\"topicmesh\"",
        )];
        let challenge = (status == StatusCode::UNAUTHORIZED).then_some(challenge);
        let forbidden =
            (status == StatusCode::FORBIDDEN).then(|| Extension(Forbidden(error.clone())));
        let no_sniffing = [(header::X_CONTENT_TYPE_OPTIONS, "nosniff")];
        let problem = Json(Problem { error });
        (status, challenge, forbidden, no_sniffing, problem).into_response()
    }
}

impl IntoResponses for Failure {
    fn responses() -> BTreeMap<String, RefOr<openapi::Response>> {
        let problem = Content::new(Some(Ref::from_schema_name("Problem")));
        let response = ResponseBuilder::new()
            .description("The request failed, and changed nothing unless the status is 503.")
            .content("application/json", problem);
        [("default".into(), response.into())].into()
    }
}

impl From<JsonRejection> for Failure {
    fn from(rejection: JsonRejection) -> Self {
        let cause = std::error::Error::source(&rejection).map(ToString::to_string);
        match (rejection.status(), cause) {
            (StatusCode::PAYLOAD_TOO_LARGE, _) => Self::TooLarge(MAX_BODY_BYTES),
            (status @ StatusCode::UNPROCESSABLE_ENTITY, Some(cause)) => {
                Self::Unreadable(status, cause)
            }
            (status, _) => Self::Unreadable(status, rejection.body_text()),
        }
    }
}

impl From<QueryRejection> for Failure {
    fn from(rejection: QueryRejection) -> Self {
        Self::Unreadable(rejection.status(), rejection.body_text())
    }
}

impl From<PathRejection> for Failure {
    fn from(rejection: PathRejection) -> Self {
        Self::Unreadable(rejection.status(), rejection.body_text())
    }
}
