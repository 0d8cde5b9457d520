//! Where spans go, and one attempt to send them there over OTLP/HTTP.

use std::fmt;
use std::str::FromStr;
use std::time::Duration;

use percent_encoding::percent_decode_str;
use reqwest::header::{CONTENT_TYPE, HeaderMap, HeaderName, HeaderValue, RETRY_AFTER};
use reqwest::{Client, Url};
use topicmesh_tls::{ClientFiles, LoadError, http};

const TIMEOUT: Duration = Duration::from_secs(10);
const MAX_RESPONSE_BYTES: usize = 64 << 10;

/// The URL that takes traces.
#[derive(Clone, Debug)]
pub struct Endpoint(Url);

/// An OpenTelemetry collector, and how to get in.
#[derive(Clone)]
pub struct Collector {
    url: Url,
    client: Client,
}

/// Why a collector cannot be used. No message repeats what may be a secret.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs, reason = "the messages say it")]
pub enum InvalidCollector {
    #[error("give the collector's OTLP/HTTP address, such as \"http://127.0.0.1:4318\"")]
    Endpoint,
    #[error("the address holds a login; give an `Authorization` header through `headers_env`")]
    Login,
    #[error("header {0} is not valid; write them as `name=value,name=value`")]
    Header(usize),
    #[error("a CA was given, but the endpoint does not use https")]
    NeedlessCa,
    #[error(transparent)]
    Tls(#[from] LoadError),
    #[error(transparent)]
    Client(#[from] reqwest::Error),
}

/// Why a request was not taken.
pub(crate) struct Failure {
    pub cause: String,
    /// The least pause before trying again, if that may help.
    pub retry_after: Option<Duration>,
}

impl FromStr for Endpoint {
    type Err = InvalidCollector;

    fn from_str(text: &str) -> Result<Self, InvalidCollector> {
        let url = Url::parse(text).ok();
        let url = url.filter(|url| matches!(url.scheme(), "http" | "https"));
        let mut url = url.ok_or(InvalidCollector::Endpoint)?;
        if !url.username().is_empty() || url.password().is_some() {
            return Err(InvalidCollector::Login);
        }
        if url.path() == "/" {
            url.set_path("/v1/traces");
        }
        Ok(Self(url))
    }
}

impl Collector {
    /// `headers` is written as for `OTEL_EXPORTER_OTLP_HEADERS`. Nothing is sent yet.
    pub fn new(
        Endpoint(url): Endpoint,
        headers: &str,
        files: &ClientFiles,
    ) -> Result<Self, InvalidCollector> {
        let tls = match url.scheme() {
            "https" => files.load()?,
            _ if files.is_empty() => topicmesh_tls::trusting_nobody(),
            _ => return Err(InvalidCollector::NeedlessCa),
        };
        let client = http::client(tls)
            .timeout(TIMEOUT)
            .default_headers(parse_headers(headers)?)
            .build()?;
        Ok(Self { url, client })
    }

    /// Returns the start of the answer to a request that was taken.
    pub(crate) async fn post(&self, body: Vec<u8>) -> Result<Vec<u8>, Failure> {
        let request = self.client.post(self.url.clone());
        let request = request.header(CONTENT_TYPE, "application/json").body(body);
        let mut response = request.send().await.map_err(|error| Failure {
            cause: format!("no answer from {self}: {}", http::cause(error)),
            retry_after: Some(Duration::ZERO),
        })?;
        let status = response.status();
        if !status.is_success() {
            let asked = response.headers().get(RETRY_AFTER);
            let seconds = asked.and_then(|it| it.to_str().ok()?.parse().ok());
            return Err(Failure {
                cause: format!("{self} answered {status}"),
                retry_after: matches!(status.as_u16(), 429 | 502..=504)
                    .then(|| Duration::from_secs(seconds.unwrap_or(0))),
            });
        }
        let mut answer = Vec::new();
        while answer.len() < MAX_RESPONSE_BYTES
            && let Ok(Some(chunk)) = response.chunk().await
        {
            answer.extend_from_slice(&chunk);
        }
        Ok(answer)
    }
}

/// Only the origin, since a path or a query may hold a secret.
impl fmt::Display for Collector {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.url.origin().ascii_serialization())
    }
}

impl fmt::Debug for Collector {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Collector({self})")
    }
}

fn parse_headers(text: &str) -> Result<HeaderMap, InvalidCollector> {
    let parse = |pair: &str| {
        let (name, value) = pair.split_once('=')?;
        let value: Vec<u8> = percent_decode_str(value.trim()).collect();
        let mut value = HeaderValue::from_bytes(&value).ok()?;
        value.set_sensitive(true);
        Some((HeaderName::from_str(name.trim()).ok()?, value))
    };
    let pairs = text.split(',').filter(|pair| !pair.trim().is_empty());
    (pairs.zip(1..))
        .map(|(pair, number)| parse(pair).ok_or(InvalidCollector::Header(number)))
        .collect()
}
