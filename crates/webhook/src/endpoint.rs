//! The HTTP side of a webhook.

use std::error::Error;
use std::time::{Duration, SystemTime};

use reqwest::header::{CONTENT_LENGTH, HeaderMap, RETRY_AFTER};
use reqwest::{Client, Method, Request, Response, StatusCode};
use tokio::time::timeout;
use topicmesh_broker::Outcome;
use topicmesh_message::Message;
use topicmesh_resource::{self as resource, Location, Unfillable, Webhook};
use topicmesh_tls::{ClientFiles, http, trusting_nobody, trusting_pem};

/// Reading this much of a body that nobody wants is cheaper than making a new connection.
const MAX_DISCARDED_BYTES: usize = 64 << 10;
const DISCARD_PATIENCE: Duration = Duration::from_millis(250);

/// Where a webhook's messages go, and how to get in.
pub struct Endpoint {
    client: Client,
    method: Method,
    location: Location,
    url_secret: Option<String>,
    headers: HeaderMap,
}

/// Why a message was not taken. Nothing here repeats the URL or the response, which may hold secrets.
#[derive(Debug, thiserror::Error)]
pub enum Failure {
    #[error("its URL is too long")]
    Unsendable,
    #[error("cannot connect: {0}")]
    Unreachable(String),
    #[error("there was no answer: {0}")]
    Unanswered(String),
    #[error(
        "the answer was {0}{hint}",
        hint = if .0.is_redirection() { ", and redirects are not followed; correct `url`" } else { "" }
    )]
    Answered(StatusCode, Option<Duration>),
}

/// Why a response's body was not read to its end.
#[derive(Debug, thiserror::Error)]
pub enum Unread {
    #[error("the response is over the limit of {0} bytes")]
    TooLarge(usize),
    #[error("the response broke off: {0}")]
    Broken(String),
}

impl Endpoint {
    pub fn new(webhook: &Webhook) -> Result<Self, Box<dyn Error>> {
        if webhook.keep_secrets {
            return Err("it has `keep_secrets`, but this broker never had them; give them".into());
        }
        let tls = match (&webhook.ca, webhook.url.server().scheme()) {
            (Some(ca), _) => trusting_pem(ca, None)?,
            (None, "https") => ClientFiles::default().load()?,
            (None, _) => trusting_nobody(),
        };
        let client = http::client(tls)
            .timeout(webhook.timeout.0)
            // It must come first, or a host that is down would pass for one that had the request.
            .connect_timeout(webhook.timeout.0.mul_f64(0.9));
        Ok(Self {
            client: client.build()?,
            method: match webhook.method {
                resource::Method::Post => Method::POST,
                resource::Method::Put => Method::PUT,
            },
            location: webhook.url.clone(),
            url_secret: webhook.url_secret.clone().map(|secret| secret.0),
            headers: webhook.fixed_headers()?,
        })
    }

    pub fn request(&self, message: &Message<'_>) -> Result<Request, Unfillable> {
        let url = self.location.fill(message, self.url_secret.as_deref())?;
        let mut request = Request::new(self.method.clone(), url);
        let headers = request.headers_mut();
        topicmesh_rest::write_headers(message, headers);
        // Given a whole map, this replaces what is there by the same names.
        headers.extend(self.headers.clone());
        // Many servers answer 411 without it, and it is not added for an empty body.
        headers.insert(CONTENT_LENGTH, message.payload.len().into());
        *request.body_mut() = Some(message.payload.to_vec().into());
        Ok(request)
    }

    /// Returns the response if it is a success.
    pub async fn send(&self, request: Request) -> Result<Response, Failure> {
        let response = self
            .client
            .execute(request)
            .await
            .map_err(|error| match error {
                _ if error.is_builder() => Failure::Unsendable,
                _ if error.is_connect() => Failure::Unreachable(http::cause(error)),
                _ => Failure::Unanswered(http::cause(error)),
            })?;
        if response.status().is_success() {
            return Ok(response);
        }
        let failure = Failure::Answered(response.status(), retry_after(response.headers()));
        discard(response).await;
        Err(failure)
    }
}

impl Failure {
    /// A failure counts against the message unless it plainly says nothing about it.
    pub fn outcome(&self, reject_statuses: &[u16]) -> Outcome {
        match self {
            Self::Unsendable => Outcome::Rejected,
            Self::Answered(status, _) if reject_statuses.contains(&status.as_u16()) => {
                Outcome::Rejected
            }
            Self::Unreachable(_)
            | Self::Answered(StatusCode::TOO_MANY_REQUESTS | StatusCode::SERVICE_UNAVAILABLE, _) => {
                Outcome::Released
            }
            Self::Unanswered(_) | Self::Answered(..) => Outcome::Failed,
        }
    }

    /// How long the endpoint asked to be left alone.
    pub fn retry_after(&self) -> Option<Duration> {
        match *self {
            Self::Answered(_, asked) => asked,
            _ => None,
        }
    }
}

/// RFC 9110, section 10.2.3: seconds, or a date.
fn retry_after(headers: &HeaderMap) -> Option<Duration> {
    let text = headers.get(RETRY_AFTER)?.to_str().ok()?;
    text.parse().map(Duration::from_secs).ok().or_else(|| {
        let date = httpdate::parse_http_date(text).ok()?;
        Some(date.duration_since(SystemTime::now()).unwrap_or_default())
    })
}

pub async fn read_body(response: &mut Response, limit: usize) -> Result<Vec<u8>, Unread> {
    let (mut body, broken) = (Vec::new(), |error| Unread::Broken(http::cause(error)));
    while let Some(chunk) = response.chunk().await.map_err(broken)? {
        if body.len() + chunk.len() > limit {
            return Err(Unread::TooLarge(limit));
        }
        body.extend_from_slice(&chunk);
    }
    Ok(body)
}

/// Frees the response's connection for the next request, if it is soon over.
pub async fn discard(mut response: Response) {
    _ = timeout(
        DISCARD_PATIENCE,
        read_body(&mut response, MAX_DISCARDED_BYTES),
    )
    .await;
}
