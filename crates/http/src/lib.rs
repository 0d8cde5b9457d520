//! The broker's HTTP port: `/healthz`, administration at `/api/v1`, and MQTT over WebSocket at `/mqtt`.

mod api;
mod browser;
mod token;
mod websocket;

use std::net::SocketAddr;
use std::sync::Arc;

use axum::extract::Request;
use axum::http::StatusCode;
use axum::routing::get;
use axum::{Router, middleware};
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::{TokioIo, TokioTimer};
use tokio::sync::Semaphore;
use topicmesh_broker::{Broker, Listener};
use tower_service::Service;

pub use browser::{InvalidOrigin, Origin};
pub use token::{AdminToken, TokenError};

/// The most that a request's line and headers may take, in bytes.
const MAX_HEAD_BYTES: usize = 64 << 10;

/// What every handler can reach.
struct Port {
    broker: Broker,
    allowed_origins: Vec<Origin>,
    admin_token: AdminToken,
    backups: Arc<Semaphore>,
}

/// The address that a request came from.
#[derive(Clone, Copy)]
struct Peer(SocketAddr);

/// Serves HTTP on every connection that `listener` accepts, until the future is dropped.
///
/// Pages from `allowed_origins` may use the broker, as may pages from the broker itself. Unless
/// anonymous clients may do everything, administration needs `admin_token`.
pub async fn serve(
    listener: Listener,
    broker: Broker,
    allowed_origins: Vec<Origin>,
    admin_token: AdminToken,
) {
    let port = Arc::new(Port {
        broker: broker.clone(),
        allowed_origins,
        admin_token,
        backups: Arc::new(Semaphore::new(api::MAX_BACKUPS)),
    });
    let router = Router::new()
        .route("/healthz", get(async || "ok\n"))
        .route("/mqtt", get(websocket::upgrade))
        .nest(api::PREFIX, api::router(&port))
        .fallback(async || (StatusCode::NOT_FOUND, "nothing is served at this path\n"))
        .layer(middleware::from_fn_with_state(port.clone(), browser::guard))
        .with_state(port);
    let mut http = http1::Builder::new();
    http.timer(TokioTimer::new())
        .header_read_timeout(broker.settings().limits.connect_timeout)
        .max_buf_size(MAX_HEAD_BYTES);
    loop {
        let (stream, peer) = listener.accept(&broker).await;
        let router = router.clone();
        let service = service_fn(move |mut request: Request<Incoming>| {
            request.extensions_mut().insert(Peer(peer));
            router.clone().call(request)
        });
        tokio::spawn(
            http.serve_connection(TokioIo::new(stream), service)
                .with_upgrades(),
        );
    }
}
