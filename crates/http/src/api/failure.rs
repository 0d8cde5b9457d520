//! Every way that a request can fail, as a status and a JSON body.

use std::collections::BTreeMap;

use axum::extract::rejection::{JsonRejection, PathRejection, QueryRejection};
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::{Extension, Json};
use topicmesh_broker::{AdminError, Denial, Refusal, Unwelcome};
use topicmesh_resource::{Invalid, Problem};
use utoipa::IntoResponses;
use utoipa::openapi::{self, Content, Ref, RefOr, ResponseBuilder};

use super::access::Forbidden;
use super::{MAX_BACKUPS, MAX_BODY_BYTES, PREFIX};

#[derive(Debug, thiserror::Error)]
pub enum Failure {
    #[error("`Authorization` must be `Basic` with a user and a password, or `Bearer` with a token")]
    Authorization,
    #[error("that is not this broker's admin token")]
    WrongToken,
    #[error(
        "nothing is served at this path; see {PREFIX}/openapi.json, and write a `/` in a queue's \
         name as %2F"
    )]
    Path,
    #[error("this path does not take that method; see the `Allow` header")]
    Method,
    #[error("the body is over the limit of {} MiB; send it in parts", MAX_BODY_BYTES >> 20)]
    TooLarge,
    #[error("{MAX_BACKUPS} backups are running already; try again when one has ended")]
    TooManyBackups,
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
    fn status(&self) -> StatusCode {
        match self {
            Self::Authorization | Self::WrongToken => StatusCode::UNAUTHORIZED,
            Self::Admin(AdminError::Refused(refusal) | AdminError::Unpublished { refusal, .. }) => {
                match refusal {
                    Refusal::Login(Denial::Busy | Denial::Unavailable(_)) => {
                        StatusCode::SERVICE_UNAVAILABLE
                    }
                    Refusal::Unwelcome(Unwelcome::Address(_)) => StatusCode::FORBIDDEN,
                    Refusal::Login(_) | Refusal::Unwelcome(_) | Refusal::AnonymousAdministrator => {
                        StatusCode::UNAUTHORIZED
                    }
                    Refusal::VpnSubscriptions(_) | Refusal::Unreplayable(_) => StatusCode::CONFLICT,
                    _ => StatusCode::FORBIDDEN,
                }
            }
            Self::Admin(
                AdminError::Forbidden(..) | AdminError::Invalid(Invalid::OutOfScope { .. }),
            ) => StatusCode::FORBIDDEN,
            Self::Path | Self::Admin(AdminError::NotFound(..)) => StatusCode::NOT_FOUND,
            Self::Method => StatusCode::METHOD_NOT_ALLOWED,
            Self::TooLarge => StatusCode::PAYLOAD_TOO_LARGE,
            Self::TooManyBackups => StatusCode::TOO_MANY_REQUESTS,
            Self::Unreadable(status, _) => *status,
            Self::Selector(_) | Self::Topic(_) => StatusCode::BAD_REQUEST,
            Self::Admin(
                AdminError::Exists(_)
                | AdminError::Unsuitable(..)
                | AdminError::ReplayStopped { .. }
                | AdminError::Invalid(
                    Invalid::InUse { .. } | Invalid::Permanent | Invalid::Repartition { .. },
                ),
            ) => StatusCode::CONFLICT,
            Self::Admin(AdminError::Invalid(_)) => StatusCode::UNPROCESSABLE_ENTITY,
            Self::Admin(AdminError::DiskFull) => StatusCode::INSUFFICIENT_STORAGE,
            Self::Admin(AdminError::Stopped) => StatusCode::SERVICE_UNAVAILABLE,
        }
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
        (status, challenge, forbidden, Json(Problem { error })).into_response()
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
            (StatusCode::PAYLOAD_TOO_LARGE, _) => Self::TooLarge,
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
