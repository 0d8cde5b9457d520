//! Keeps web pages that the operator did not choose away from the broker.
//!
//! Any page can make its visitor's browser call a loopback or intranet address. The browser then
//! names the page in `Origin`. A page can also point its own host name at loopback (DNS
//! rebinding), which makes it the same origin but leaves its name in `Host`.

use std::net::IpAddr;
use std::str::FromStr;

use axum::http::uri::Authority;
use axum::http::{HeaderMap, HeaderValue, Method, Request, StatusCode, header};
use axum::response::{IntoResponse, Response};
use topicmesh_broker::Anonymous;
use url::Url;

use crate::failure::Failure;
use crate::{Peer, Port};

/// A web origin, such as `https://app.example.com`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Origin(String);

/// Some text is not a web origin.
#[derive(Debug, thiserror::Error)]
#[error("an origin is a scheme, a host and perhaps a port, such as \"https://app.example.com\"")]
pub struct InvalidOrigin;

impl FromStr for Origin {
    type Err = InvalidOrigin;

    /// Gives the spelling that browsers send.
    fn from_str(text: &str) -> Result<Self, InvalidOrigin> {
        let url = Url::parse(text).map_err(|_| InvalidOrigin)?;
        let origin = url.origin().ascii_serialization();
        let is_bare = url.as_str().strip_suffix('/') == Some(&origin);
        (is_bare && !origin.contains('*'))
            .then_some(Self(origin))
            .ok_or(InvalidOrigin)
    }
}

#[derive(Debug, thiserror::Error)]
pub enum Foreign {
    #[error(
        "a page from {0:?} may not use this broker; to allow it, add it to `allowed_origins` under \
         [listen]"
    )]
    Origin(String),
    #[error(
        "this broker is open to anonymous clients, so it answers only to localhost and loopback \
         addresses, not to {0:?}"
    )]
    Host(String),
    #[error(
        "a page from another origin may subscribe only by script, and only if it is in \
         `allowed_origins` under [listen]"
    )]
    Embedded,
}

/// Judges every request. If it is from a listed page, gives that page's origin.
pub(crate) fn admit(
    port: &Port,
    peer: &Peer,
    headers: &HeaderMap,
) -> Result<Option<HeaderValue>, Failure> {
    check(headers, port).map_err(|foreign| refuse(port, peer, foreign))
}

/// An image or a frame is fetched without an `Origin`. Its page could not read a subscription
/// that it made so, but would take a share's messages from the other members.
pub(crate) fn refuse_embedding(
    port: &Port,
    peer: &Peer,
    headers: &HeaderMap,
) -> Result<(), Failure> {
    let site = headers.get("sec-fetch-site");
    let is_foreign = site.is_some_and(|site| site == "cross-site" || site == "same-site");
    match is_foreign && !headers.contains_key(header::ORIGIN) {
        true => Err(refuse(port, peer, Foreign::Embedded)),
        false => Ok(()),
    }
}

/// The answer to a listed page's browser, if it is asking whether it may make a request.
pub(crate) fn preflight<B>(request: &Request<B>) -> Option<Response> {
    let asked = |name| request.headers().get(name).cloned();
    let method = asked(header::ACCESS_CONTROL_REQUEST_METHOD)?;
    let headers = asked(header::ACCESS_CONTROL_REQUEST_HEADERS);
    let response = (
        StatusCode::NO_CONTENT,
        [(header::ACCESS_CONTROL_ALLOW_METHODS, method)],
        headers.map(|names| [(header::ACCESS_CONTROL_ALLOW_HEADERS, names)]),
        [(header::ACCESS_CONTROL_MAX_AGE, "600")],
        (),
    );
    (request.method() == Method::OPTIONS).then(|| response.into_response())
}

/// Lets a listed page read a response. With credentials, a `*` would expose no header.
pub(crate) fn share(headers: &mut HeaderMap, origin: HeaderValue) {
    let names = Vec::from_iter(headers.keys().map(|name| name.as_str())).join(", ");
    let names = names.try_into().expect("a name is fit for a value");
    headers.insert(header::ACCESS_CONTROL_EXPOSE_HEADERS, names);
    headers.insert(header::ACCESS_CONTROL_ALLOW_ORIGIN, origin);
    let yes = HeaderValue::from_static("true");
    headers.insert(header::ACCESS_CONTROL_ALLOW_CREDENTIALS, yes);
    headers.append(header::VARY, header::ORIGIN.into());
}

fn refuse(port: &Port, peer: &Peer, foreign: Foreign) -> Failure {
    let peer = Some(peer.address);
    port.broker.report("BROWSER_REFUSED", peer, &foreign);
    foreign.into()
}

fn check(headers: &HeaderMap, port: &Port) -> Result<Option<HeaderValue>, Foreign> {
    let text = |name| {
        headers
            .get(name)
            .map(|value| String::from_utf8_lossy(value.as_bytes()))
    };
    let host = text(header::HOST);
    let is_open = port.broker.anonymous() == Anonymous::Everything;
    if let Some(host) = host.as_ref().filter(|host| is_open && !is_loopback(host)) {
        return Err(Foreign::Host(host.to_string()));
    }
    let Some(origin) = text(header::ORIGIN) else {
        return Ok(None);
    };
    let authority = origin
        .strip_prefix("http://")
        .or(origin.strip_prefix("https://"));
    let is_own = authority
        .zip(host)
        .is_some_and(|(page, host)| page.eq_ignore_ascii_case(&host));
    if is_own {
        return Ok(None);
    }
    match port.allowed_origins.iter().any(|it| it.0 == origin) {
        true => Ok(headers.get(header::ORIGIN).cloned()),
        false => Err(Foreign::Origin(origin.into_owned())),
    }
}

fn is_loopback(host: &str) -> bool {
    Authority::from_str(host).is_ok_and(|authority| {
        let name = authority.host().trim_matches(['[', ']']);
        name.eq_ignore_ascii_case("localhost")
            || name.parse().is_ok_and(|ip: IpAddr| ip.is_loopback())
    })
}
