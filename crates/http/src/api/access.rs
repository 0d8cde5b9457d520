//! Who is calling. The broker then decides what they may do.

use std::sync::Arc;

use axum::Extension;
use axum::extract::{NestedPath, Request, State};
use axum::http::{HeaderMap, header};
use axum::middleware::Next;
use axum::response::Response;
use data_encoding::BASE64;
use topicmesh_broker::{Admin, AdminError, Anonymous, Credentials, Refusal, Unwelcome};

use super::Failure;
use crate::{Peer, Port};

/// Gives the handlers the caller's [`Admin`], before any body is read. Anonymous clients that
/// may only publish and subscribe do not get into the API.
pub async fn guard(
    State(port): State<Arc<Port>>,
    Extension(peer): Extension<Peer>,
    mut request: Request,
    next: Next,
) -> Result<Response, Failure> {
    let is_administration = request.extensions().get::<NestedPath>().is_some();
    let admin = match log_in(&port, &peer, request.headers()).await {
        Ok(admin) if !(is_administration && admin.is_anonymous_client()) => Ok(admin),
        Ok(_)
        | Err(Failure::Admin(AdminError::Refused(Refusal::Unwelcome(Unwelcome::Anonymous))))
            if is_administration =>
        {
            Err(AdminError::Refused(Refusal::AnonymousAdministrator).into())
        }
        other => other,
    };
    let admin = admin.inspect_err(|failure| report(&port, &peer, failure))?;
    request.extensions_mut().insert(admin);
    let response = next.run(request).await;
    if let Some(Forbidden(detail)) = response.extensions().get() {
        port.broker
            .report("ADMIN_REFUSED", Some(peer.address), detail);
    }
    Ok(response)
}

/// Marks a response that refuses a caller who has logged in, with the reason.
#[derive(Clone)]
pub struct Forbidden(pub String);

async fn log_in(port: &Port, peer: &Peer, headers: &HeaderMap) -> Result<Admin, Failure> {
    let mut credentials = Credentials {
        certificate: peer.certificate.as_deref().map(Into::into),
        ..Credentials::default()
    };
    match authorization(headers) {
        None => {}
        Some((scheme, token)) if scheme == "bearer" && port.admin_token.is(token) => {
            return Ok(port.broker.admin_by_token(peer.address));
        }
        Some(_) if port.broker.anonymous() == Anonymous::Everything => {}
        // A JSON Web Token has three parts.
        Some((scheme, token)) if scheme == "bearer" && token.split('.').count() == 3 => {
            credentials.secret = Some(token.into());
        }
        Some((scheme, _)) if scheme == "bearer" => return Err(Failure::WrongToken),
        Some((scheme, encoded)) => {
            let pair = basic(encoded).filter(|_| scheme == "basic");
            (credentials.user, credentials.secret) =
                Some(pair.ok_or(Failure::Authorization)?).unzip();
        }
    }
    let admin = port.broker.log_in(credentials, peer.address).await;
    admin.map_err(|refusal| AdminError::Refused(refusal).into())
}

fn report(port: &Port, peer: &Peer, failure: &Failure) {
    // The broker has reported that one itself.
    if !matches!(
        failure,
        Failure::Admin(AdminError::Refused(Refusal::Login(_)))
    ) {
        port.broker
            .report("ADMIN_REFUSED", Some(peer.address), failure);
    }
}

/// The scheme in lower case, and what follows it.
fn authorization(headers: &HeaderMap) -> Option<(String, &str)> {
    let value = headers
        .get(header::AUTHORIZATION)?
        .to_str()
        .unwrap_or_default();
    let (scheme, rest) = value.split_once(' ').unwrap_or_default();
    Some((scheme.to_ascii_lowercase(), rest.trim()))
}

/// RFC 7617.
fn basic(encoded: &str) -> Option<(String, Vec<u8>)> {
    let pair = BASE64.decode(encoded.as_bytes()).ok()?;
    let mut parts = pair.splitn(2, |&byte| byte == b':');
    let user = str::from_utf8(parts.next()?).ok()?;
    Some((user.into(), parts.next()?.into()))
}
