//! Keeps web pages that the operator did not choose away from the broker.
//!
//! Any page can make its visitor's browser call a loopback or intranet address. The browser then
//! names the page in `Origin`. A page can also point its own host name at loopback (DNS
//! rebinding), which makes it the same origin but leaves its name in `Host`.

use std::net::IpAddr;
use std::str::FromStr;
use std::sync::Arc;

use axum::Extension;
use axum::extract::{Request, State};
use axum::http::uri::Authority;
use axum::http::{HeaderMap, StatusCode, header};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use topicmesh_broker::Anonymous;
use url::Url;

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
enum Forbidden {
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
}

pub(crate) async fn guard(
    State(port): State<Arc<Port>>,
    Extension(Peer { address: peer, .. }): Extension<Peer>,
    request: Request,
    next: Next,
) -> Response {
    match check(request.headers(), &port) {
        Ok(()) => next.run(request).await,
        Err(forbidden) => {
            port.broker
                .report("BROWSER_REFUSED", Some(peer), &forbidden);
            let no_sniffing = [(header::X_CONTENT_TYPE_OPTIONS, "nosniff")];
            (StatusCode::FORBIDDEN, no_sniffing, format!("{forbidden}\n")).into_response()
        }
    }
}

fn check(headers: &HeaderMap, port: &Port) -> Result<(), Forbidden> {
    let text = |name| {
        headers
            .get(name)
            .map(|value| String::from_utf8_lossy(value.as_bytes()))
    };
    let host = text(header::HOST);
    let is_open = port.broker.anonymous() == Anonymous::Everything;
    if let Some(host) = host.as_ref().filter(|host| is_open && !is_loopback(host)) {
        return Err(Forbidden::Host(host.to_string()));
    }
    let Some(origin) = text(header::ORIGIN) else {
        return Ok(());
    };
    let authority = origin
        .strip_prefix("http://")
        .or(origin.strip_prefix("https://"));
    let is_own = authority
        .zip(host)
        .is_some_and(|(page, host)| page.eq_ignore_ascii_case(&host));
    match is_own
        || port
            .allowed_origins
            .iter()
            .any(|allowed| allowed.0 == origin)
    {
        true => Ok(()),
        false => Err(Forbidden::Origin(origin.into_owned())),
    }
}

fn is_loopback(host: &str) -> bool {
    Authority::from_str(host).is_ok_and(|authority| {
        let name = authority.host().trim_matches(['[', ']']);
        name.eq_ignore_ascii_case("localhost")
            || name.parse().is_ok_and(|ip: IpAddr| ip.is_loopback())
    })
}
