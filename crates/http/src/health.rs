//! Whether the process is alive, and whether clients can be served.

use std::convert::Infallible;
use std::sync::Arc;

use axum::Extension;
use axum::extract::{Request, State};
use axum::http::header;
use axum::response::IntoResponse;
use http_body_util::{BodyExt, Limited};
use hyper::body::Incoming;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use tokio::time::timeout;
use topicmesh_broker::{Limits, Peer, Stream};

use crate::failure::Failure;
use crate::target::Escaping;
use crate::{Port, http};

pub const ALIVE: &str = "/healthz";
pub const OK: &str = "ok\n";

pub(crate) async fn readiness(
    State(port): State<Arc<Port>>,
    Extension(peer): Extension<Peer>,
) -> Result<&'static str, Failure> {
    let relay = peer.relay.as_ref().map(|relay| &*relay.member);
    port.broker
        .readiness(relay)
        .map(|()| OK)
        .map_err(Failure::NotReady)
}

/// Answers one request, for a member of a cluster that has no leader to pass it to.
pub async fn turn_away(stream: Stream, reason: &str, limits: &Limits) {
    let respond = async |request: Request<Incoming>| {
        let response = match request.uri().path() {
            ALIVE => OK.into_response(),
            _ => (
                [(header::RETRY_AFTER, "1")],
                Failure::NotReady(reason.into()),
            )
                .into_response(),
        };
        // Closing with the body unread would reset the connection, and lose the answer.
        let mut body = Limited::new(request.into_body(), limits.max_message_size);
        let discarding = async { while let Some(Ok(_)) = body.frame().await {} };
        _ = timeout(limits.connect_timeout, discarding).await;
        Ok::<_, Infallible>(response)
    };
    let stream = TokioIo::new(Escaping::new(stream));
    _ = http(limits)
        .keep_alive(false)
        .serve_connection(stream, service_fn(respond))
        .await;
}
