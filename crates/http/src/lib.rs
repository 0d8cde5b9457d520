//! The broker's HTTP port: `/healthz`, administration at `/api/v1`, and MQTT over WebSocket at `/mqtt`.

mod api;
mod browser;
mod token;
mod websocket;

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use axum::extract::Request;
use axum::http::StatusCode;
use axum::routing::get;
use axum::{Router, middleware};
use futures_util::future::join_all;
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::{TokioIo, TokioTimer};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::sync::Semaphore;
use topicmesh_broker::{Broker, Listener, client_certificate};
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

/// Where a request came from.
#[derive(Clone)]
struct Peer {
    address: SocketAddr,
    /// The certificate that the client proved to be its own, in DER.
    certificate: Option<Arc<[u8]>>,
}

/// Serves HTTP on every connection that `listeners` accept, until the future is dropped.
///
/// Pages from `allowed_origins` may use the broker, as may pages from the broker itself. Unless
/// anonymous clients may do everything, administration needs a login or `admin_token`.
pub async fn serve(
    listeners: impl IntoIterator<Item = Listener>,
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
        .merge(api::messaging(&port))
        .nest(api::PREFIX, api::router(&port))
        .fallback(async || (StatusCode::NOT_FOUND, "nothing is served at this path\n"))
        .layer(middleware::from_fn_with_state(port.clone(), browser::guard))
        .with_state(port);
    let accept = |listener| accept(listener, &broker, &router);
    join_all(listeners.into_iter().map(accept)).await;
}

async fn accept(listener: Listener, broker: &Broker, router: &Router) {
    let patience = broker.settings().limits.connect_timeout;
    loop {
        let (stream, address) = listener.accept(broker).await;
        let (broker, router) = (broker.clone(), router.clone());
        let peer = move |certificate| Peer {
            address,
            certificate,
        };
        match listener.handshaker() {
            None => tokio::spawn(converse(stream, peer(None), router, patience)),
            Some(tls) => tokio::spawn(async move {
                if let Some(stream) = tls.shake_hands(stream, address, &broker).await {
                    let certificate = client_certificate(stream.get_ref().1).map(Arc::from);
                    converse(stream, peer(certificate), router, patience).await;
                }
            }),
        };
    }
}

async fn converse(
    stream: impl AsyncRead + AsyncWrite + Send + Unpin + 'static,
    peer: Peer,
    router: Router,
    patience: Duration,
) {
    let service = service_fn(move |mut request: Request<Incoming>| {
        request.extensions_mut().insert(peer.clone());
        router.clone().call(request)
    });
    let connection = http1::Builder::new()
        .timer(TokioTimer::new())
        .header_read_timeout(patience)
        .max_buf_size(MAX_HEAD_BYTES)
        .serve_connection(TokioIo::new(stream), service);
    let _ = connection.with_upgrades().await;
}
