//! Who is calling. The broker then decides what they may do.

use axum::http::{HeaderMap, header};
use data_encoding::BASE64;
use topicmesh_broker::{Admin, AdminError, Anonymous, Credentials, Refusal};

use crate::failure::Failure;
use crate::{Peer, Port};

/// Every request logs in, so that a change of rights holds from the next one. The broker
/// remembers what it has verified, and does not hash again.
pub async fn log_in(port: &Port, peer: &Peer, headers: &HeaderMap) -> Result<Admin, Failure> {
    let mut credentials = Credentials {
        certificate: peer.certificate.as_deref().map(Into::into),
        ..Credentials::default()
    };
    let is_bearer = |scheme: &str| scheme.eq_ignore_ascii_case("bearer");
    match authorization(headers) {
        None => {}
        Some((scheme, token)) if is_bearer(scheme) && port.admin_token.admits(peer, token) => {
            return Ok(port.broker.admin_by_token(peer.address));
        }
        Some(_) if port.broker.anonymous() == Anonymous::Everything => {}
        // A JSON Web Token has three parts.
        Some((scheme, token)) if is_bearer(scheme) && token.split('.').count() == 3 => {
            credentials.secret = Some(token.into());
        }
        Some((scheme, _)) if is_bearer(scheme) => return Err(Failure::WrongToken),
        Some((scheme, encoded)) => {
            let pair = basic(encoded).filter(|_| scheme.eq_ignore_ascii_case("basic"));
            (credentials.user, credentials.secret) =
                Some(pair.ok_or(Failure::Authorization)?).unzip();
        }
    }
    let admin = port.broker.log_in(credentials, peer.address).await;
    admin.map_err(|refusal| AdminError::Refused(refusal).into())
}

/// Counts and announces a caller that was not let in.
pub fn report(port: &Port, peer: &Peer, cause: &'static str, failure: &Failure) {
    // The broker has reported that one itself.
    if !matches!(
        failure,
        Failure::Admin(AdminError::Refused(Refusal::Login(_)))
    ) {
        port.broker.report(cause, Some(peer.address), failure);
    }
}

/// The scheme, and what follows it.
fn authorization(headers: &HeaderMap) -> Option<(&str, &str)> {
    let value = headers
        .get(header::AUTHORIZATION)?
        .to_str()
        .unwrap_or_default();
    let (scheme, rest) = value.split_once(' ').unwrap_or_default();
    Some((scheme, rest.trim()))
}

/// RFC 7617.
fn basic(encoded: &str) -> Option<(String, Vec<u8>)> {
    let pair = BASE64.decode(encoded.as_bytes()).ok()?;
    let mut parts = pair.splitn(2, |&byte| byte == b':');
    let user = str::from_utf8(parts.next()?).ok()?;
    Some((user.into(), parts.next()?.into()))
}
