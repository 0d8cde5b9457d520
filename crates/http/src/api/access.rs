//! Who may administer.

use std::sync::Arc;

use axum::Extension;
use axum::extract::{Request, State};
use axum::http::{HeaderMap, header};
use axum::middleware::Next;
use axum::response::Response;
use topicmesh_broker::Anonymous;

use super::Failure;
use crate::{Peer, Port};

pub async fn guard(
    State(port): State<Arc<Port>>,
    Extension(Peer { address: peer, .. }): Extension<Peer>,
    request: Request,
    next: Next,
) -> Result<Response, Failure> {
    let failure = match bearer_token(request.headers()) {
        _ if port.broker.settings().anonymous == Anonymous::Everything => None,
        Some(offered) if port.admin_token.is(offered) => None,
        Some(_) => Some(Failure::WrongToken),
        None => Some(Failure::NoToken),
    };
    if let Some(failure) = failure {
        port.broker.report("ADMIN_REFUSED", Some(peer), &failure);
        return Err(failure);
    }
    Ok(next.run(request).await)
}

fn bearer_token(headers: &HeaderMap) -> Option<&str> {
    let credentials = headers.get(header::AUTHORIZATION)?.to_str().ok()?;
    let (scheme, token) = credentials.split_once(' ')?;
    scheme.eq_ignore_ascii_case("bearer").then(|| token.trim())
}
