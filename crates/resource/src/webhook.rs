use std::collections::{BTreeMap, HashSet};
use std::path::PathBuf;
use std::time::Duration;

use data_encoding::BASE64;
use http::header::{HeaderMap, HeaderName, HeaderValue};
use serde::de::Error;
use serde::{Deserialize, Deserializer, Serialize};
use topicmesh_topic::Filter;
use utoipa::ToSchema;

use crate::issuer::is_trustworthy;
use crate::spelling::{self, between};
use crate::{Invalid, Location, Password, Resource, ResourceKind, Span, filters};

const MAX_HEADERS: usize = 100;

/// Sends each message of a queue to a URL.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Webhook {
    /// What identifies it.
    #[serde(deserialize_with = "spelling::name")]
    pub name: String,
    /// The VPN that it belongs to.
    #[serde(default = "spelling::default_vpn", deserialize_with = "spelling::vpn")]
    pub vpn: String,
    /// The queue that it drains.
    pub queue: String,
    /// Where requests go. Its path and query may hold substitutions, such as `{level:2}`.
    #[schema(value_type = String)]
    pub url: Location,
    /// Their method.
    #[serde(default)]
    pub method: Method,
    /// How many messages it works on at once. With 1, they stay in order.
    #[serde(default = "one", deserialize_with = "between::<_, _, 1, 256>")]
    #[schema(minimum = 1, maximum = 256)]
    pub concurrency: u16,
    /// How long a request may take, from connecting to the end of the response.
    #[serde(default = "seconds::<30>")]
    pub timeout: Span,
    /// The wait after a first failure. It doubles with each further one.
    #[serde(default = "seconds::<1>")]
    pub backoff: Span,
    /// The longest such wait.
    #[serde(default = "seconds::<60>")]
    pub max_backoff: Span,
    /// The statuses that make a message dead at once.
    #[serde(default = "faults_of_the_message")]
    pub reject_statuses: Vec<u16>,
    /// The reply addresses, besides inboxes, to which responses are published.
    #[serde(default, with = "filters", skip_serializing_if = "Vec::is_empty")]
    #[schema(value_type = Vec<String>)]
    pub reply_topics: Vec<Filter<'static>>,
    /// The authorities to trust in place of the system's, as PEM.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ca: Option<String>,
    /// In a file only: the path of that PEM, from the file's directory.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(ignore, value_type = Option<String>)]
    pub ca_file: Option<PathBuf>,
    /// For basic authentication.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub username: Option<String>,
    /// In the API only: the password of `username`.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<String>, write_only)]
    pub password: Option<Password>,
    /// In a file only: the environment variable that holds `password`.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(ignore)]
    pub password_env: Option<String>,
    /// In the API only: a bearer token.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<String>, write_only)]
    pub token: Option<Password>,
    /// In a file only: the environment variable that holds `token`.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(ignore)]
    pub token_env: Option<String>,
    /// In the API only: what `{secret}` in the URL stands for.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<String>, write_only)]
    pub url_secret: Option<Password>,
    /// In a file only: the environment variable that holds `url_secret`.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(ignore)]
    pub url_secret_env: Option<String>,
    /// Whether the secrets that it has on the broker stay. An export sets this in their place.
    #[serde(default, skip_serializing_if = "spelling::is_default")]
    pub keep_secrets: bool,
    /// Sent with every request, in place of any that the message has by the same name.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub headers: BTreeMap<String, String>,
    /// In the API only: more such headers, which are never shown.
    #[serde(
        default,
        deserialize_with = "secrets",
        skip_serializing_if = "BTreeMap::is_empty"
    )]
    #[schema(value_type = BTreeMap<String, String>, write_only)]
    pub secret_headers: BTreeMap<String, Password>,
    /// In a file only: the environment variable that holds each of `secret_headers`.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    #[schema(ignore)]
    pub secret_headers_env: BTreeMap<String, String>,
}

/// The method of a webhook's requests.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "UPPERCASE")]
#[allow(missing_docs, reason = "the names say it")]
pub enum Method {
    #[default]
    #[serde(alias = "post")]
    Post,
    #[serde(alias = "put")]
    Put,
}

fn one() -> u16 {
    1
}

fn seconds<const COUNT: u64>() -> Span {
    Span(Duration::from_secs(COUNT))
}

/// Other statuses, such as 401 and 404, more often mean that every message would fail.
fn faults_of_the_message() -> Vec<u16> {
    vec![400, 413, 414, 415, 422, 431]
}

/// Serde's own error for a value of another type would quote it.
fn secrets<'de, D: Deserializer<'de>>(from: D) -> Result<BTreeMap<String, Password>, D::Error> {
    BTreeMap::deserialize(from)
        .map_err(|_| Error::custom("expected headers' names, each with text"))
}

impl Webhook {
    /// The headers that the administrator has set, authentication included.
    pub fn fixed_headers(&self) -> Result<HeaderMap, &'static str> {
        let basic = self.username.as_ref().zip(self.password.as_ref());
        let basic = basic.map(|(user, password)| format!("{user}:{}", password.0));
        let authorization = (basic.map(|pair| format!("Basic {}", BASE64.encode(pair.as_bytes()))))
            .or(self.token.as_ref().map(|it| format!("Bearer {}", it.0)));
        let plain = self.headers.iter().map(|it| (&**it.0, &**it.1, false));
        let secret = self
            .secret_headers
            .iter()
            .map(|it| (&**it.0, &*it.1.0, true));
        let authorization = authorization
            .iter()
            .map(|it| ("authorization", &**it, true));
        let header = |(name, value, is_secret)| {
            let mut value = HeaderValue::from_str(value).map_err(
                |_| "a token or a header's value holds a line break or another control character",
            )?;
            value.set_sensitive(is_secret);
            Ok((header_name(name)?, value))
        };
        plain
            .chain(secret)
            .chain(authorization)
            .map(header)
            .collect()
    }

    /// The secrets that it holds.
    pub fn secrets(&self) -> impl Iterator<Item = &Password> {
        let single = [&self.password, &self.token, &self.url_secret];
        single
            .into_iter()
            .flatten()
            .chain(self.secret_headers.values())
    }

    /// What is valid, but probably not what its author wants.
    pub fn warning(&self) -> Option<String> {
        let doubt = if self.keep_secrets {
            "has `keep_secrets`, so it sends nothing unless the broker had secrets for it"
        } else if self.secrets().next().is_some() && !is_trustworthy(self.url.server()) {
            "does not use https, so its secrets cross the network in the clear"
        } else {
            return None;
        };
        Some(format!("webhook {:?} {doubt}", self.name))
    }

    /// Whether it points to a variable for a secret.
    pub(crate) fn has_variables(&self) -> bool {
        let single = [&self.password_env, &self.token_env, &self.url_secret_env];
        single.iter().any(|it| it.is_some()) || !self.secret_headers_env.is_empty()
    }

    pub(crate) fn without_secrets(self) -> Self {
        Self {
            keep_secrets: self.keep_secrets || self.secrets().next().is_some(),
            password: None,
            token: None,
            url_secret: None,
            secret_headers: BTreeMap::new(),
            ..self
        }
    }

    /// Acts on `keep_secrets`, which stays set if there are none to keep.
    pub(crate) fn with_secrets_of(&self, old: Option<&Self>) -> Result<Self, Invalid> {
        self.check()?;
        let Some(old) = old.filter(|old| self.keep_secrets && old.secrets().next().is_some())
        else {
            return Ok(self.clone());
        };
        let has_moved = (self.url.server(), &self.ca) != (old.url.server(), &old.ca);
        self.refuse(has_moved.then_some(
            "its secrets were given for another scheme, host, port or CA; give them again in place \
             of `keep_secrets`",
        ))?;
        Ok(Self {
            keep_secrets: false,
            password: old.password.clone(),
            token: old.token.clone(),
            url_secret: old.url_secret.clone(),
            secret_headers: old.secret_headers.clone(),
            ..self.clone()
        })
    }

    fn contradiction(&self) -> Option<&'static str> {
        let is_error = |status: &u16| (400..600).contains(status);
        let has_ca = self.ca.is_some() || self.ca_file.is_some();
        Some(if self.timeout.0.is_zero() {
            "every request would time out; give a longer `timeout`"
        } else if self.backoff.0 < Duration::from_millis(1) {
            "`backoff` must be at least \"1ms\""
        } else if self.backoff > self.max_backoff {
            "`backoff` is longer than `max_backoff`; raise that, which is \"1m\" by default"
        } else if !self.reject_statuses.iter().all(is_error) {
            "each of `reject_statuses` is from 400 to 599"
        } else if self.reply_topics.iter().any(filters::has_mqtt_wildcard) {
            filters::MQTT_WILDCARDS
        } else if self.ca.is_some() && self.ca_file.is_some() {
            "it has both `ca` and `ca_file`; keep one"
        } else if has_ca && self.url.server().scheme() != "https" {
            "a CA was given, but `url` does not use https"
        } else if self
            .ca
            .as_ref()
            .is_some_and(|it| it.contains("PRIVATE KEY"))
        {
            "its CA comes with a private key, which an export would show; give only certificates"
        } else {
            return None;
        })
    }

    fn fault_in_secrets(&self) -> Option<&'static str> {
        let has_values = self.secrets().next().is_some();
        let ways = [has_values, self.has_variables(), self.keep_secrets];
        let has_password = self.password.is_some() || self.password_env.is_some();
        let has_url_secret = self.url_secret.is_some() || self.url_secret_env.is_some();
        Some(if ways.into_iter().filter(|&is_used| is_used).count() > 1 {
            "its secrets are given in more than one way; use only the `_env` keys, or only \
             `keep_secrets`"
        } else if self.secrets().any(|it| it.0.is_empty()) {
            "one of its secrets is empty"
        } else if self.username.as_ref().is_some_and(|it| it.contains(':')) {
            "basic authentication allows no `:` in `username`"
        } else if self.keep_secrets {
            return None;
        } else if self.username.is_some() != has_password {
            "basic authentication needs both `username` and `password_env`"
        } else if self.url.has_secret() != has_url_secret {
            "`{secret}` in the URL and `url_secret_env` need each other"
        } else {
            return None;
        })
    }

    fn check_headers(&self) -> Result<(), &'static str> {
        let has_token = self.token.is_some() || self.token_env.is_some();
        let logins = [has_token, self.username.is_some()].into_iter();
        let names = (self.headers.keys())
            .chain(self.secret_headers.keys())
            .chain(self.secret_headers_env.keys())
            .map(String::as_str)
            .chain(logins.filter_map(|is_used| is_used.then_some("authorization")));
        let mut seen = HashSet::new();
        for name in names {
            if !seen.insert(header_name(name)?) {
                return Err(
                    "it sets a header twice; a token and a `username` each set `Authorization`",
                );
            } else if seen.len() > MAX_HEADERS {
                return Err("it has more than 100 headers");
            }
        }
        let is_credential = |name: &String| {
            let credentials = ["authorization", "proxy-authorization", "cookie"];
            credentials.iter().any(|it| it.eq_ignore_ascii_case(name))
        };
        if self.headers.keys().any(is_credential) {
            return Err(
                "an export shows `headers`, so give credentials through `token_env`, \
                 `password_env` or `secret_headers_env`",
            );
        }
        self.fixed_headers().map(drop)
    }
}

fn header_name(name: &str) -> Result<HeaderName, &'static str> {
    let name: HeaderName = (name.parse())
        .map_err(|_| "a header's name is letters, digits and `-`, with no space or `:`")?;
    match name.as_str() {
        "host" | "content-length" | "transfer-encoding" | "connection" | "upgrade" => Err(
            "the broker alone sets `Host`, `Content-Length`, `Transfer-Encoding`, `Connection` and \
             `Upgrade`; remove that header",
        ),
        _ => Ok(name),
    }
}

impl Resource for Webhook {
    const KIND: ResourceKind = ResourceKind::Webhook;

    fn name(&self) -> String {
        self.name.clone()
    }

    fn vpn(&self) -> &str {
        &self.vpn
    }

    fn check(&self) -> Result<(), Invalid> {
        let fault = self.contradiction().or_else(|| self.fault_in_secrets());
        self.refuse(fault.or_else(|| self.check_headers().err()))
    }

    /// It makes the broker call any address that the broker can reach.
    fn reaches_further(&self) -> bool {
        true
    }
}
