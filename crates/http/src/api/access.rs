//! Who gets into the API.

use std::sync::Arc;

use axum::Extension;
use axum::extract::{NestedPath, Request, State};
use axum::middleware::Next;
use axum::response::Response;
use topicmesh_broker::{AdminError, Refusal, Unwelcome};

use crate::failure::{Failure, Forbidden};
use crate::login::{log_in, report};
use crate::{Peer, Port};

/// Gives the handlers the caller's `Admin`, before any body is read. Anonymous clients that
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
    let admin = admin.inspect_err(|failure| report(&port, &peer, "ADMIN_REFUSED", failure))?;
    request.extensions_mut().insert(admin);
    let response = next.run(request).await;
    if let Some(Forbidden(detail)) = response.extensions().get() {
        port.broker
            .report("ADMIN_REFUSED", Some(peer.address), detail);
    }
    Ok(response)
}
