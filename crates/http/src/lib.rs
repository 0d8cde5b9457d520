//! The broker's HTTP port: messaging, `/healthz`, administration at `/api/v1`, and MQTT over
//! WebSocket at `/mqtt`.

mod api;
mod browser;
mod failure;
mod login;
mod messaging;
mod target;
mod token;
mod websocket;

use std::convert::Infallible;
use std::net::SocketAddr;
use std::sync::Arc;

use axum::Router;
use axum::extract::Request;
use axum::response::{IntoResponse, Response};
use axum::routing::get;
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
use failure::Failure;
use messaging::{Budget, Leases, Route};
use target::Escaping;
pub use token::{AdminToken, TokenError};

/// The most that a request's line and headers may take, in bytes.
const MAX_HEAD_BYTES: usize = 64 << 10;

/// What every handler can reach.
struct Port {
    broker: Broker,
    allowed_origins: Vec<Origin>,
    admin_token: AdminToken,
    backups: Arc<Semaphore>,
    uploads: Budget,
    /// Apart from uploads, so that publishers cannot keep consumers from emptying a queue.
    downloads: Budget,
    leases: Arc<Leases>,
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
        uploads: Budget::new(&broker.settings().limits),
        downloads: Budget::new(&broker.settings().limits),
        leases: Arc::default(),
    });
    let router = Router::new()
        .route("/healthz", get(async || "ok\n"))
        .route("/mqtt", get(websocket::upgrade))
        .merge(api::messaging(&port))
        .nest(api::PREFIX, api::router(&port))
        .fallback(async || Failure::Route)
        .with_state(port.clone());
    let accept = |listener| accept(listener, &port, &router);
    join_all(listeners.into_iter().map(accept)).await;
}

async fn accept(listener: Listener, port: &Arc<Port>, router: &Router) {
    loop {
        let (stream, address) = listener.accept(&port.broker).await;
        let (port, router) = (port.clone(), router.clone());
        let peer = move |certificate| Peer {
            address,
            certificate,
        };
        match listener.handshaker() {
            None => tokio::spawn(converse(stream, peer(None), port, router)),
            Some(tls) => tokio::spawn(async move {
                if let Some(stream) = tls.shake_hands(stream, address, &port.broker).await {
                    let certificate = client_certificate(stream.get_ref().1).map(Arc::from);
                    converse(stream, peer(certificate), port, router).await;
                }
            }),
        };
    }
}

async fn converse(
    stream: impl AsyncRead + AsyncWrite + Send + Unpin + 'static,
    peer: Peer,
    port: Arc<Port>,
    router: Router,
) {
    let service = service_fn(|request| respond(request, &peer, &port, &router));
    let connection = http1::Builder::new()
        .timer(TokioTimer::new())
        .header_read_timeout(port.broker.settings().limits.connect_timeout)
        .max_buf_size(MAX_HEAD_BYTES)
        .preserve_header_case(true)
        .serve_connection(TokioIo::new(Escaping::new(stream)), service);
    let _ = connection.with_upgrades().await;
}

async fn respond(
    mut request: Request<Incoming>,
    peer: &Peer,
    port: &Port,
    router: &Router,
) -> Result<Response, Infallible> {
    let page = match browser::admit(port, peer, request.headers()) {
        Ok(page) => page,
        Err(failure) => return Ok(failure.into_response()),
    };
    let preflight = page.as_ref().and_then(|_| browser::preflight(&request));
    let mut response = match (preflight, Route::at(request.uri().path())) {
        (Some(response), _) => response,
        (None, Some(route)) => route.serve(port, peer, request).await,
        (None, None) => {
            request.extensions_mut().insert(peer.clone());
            router.clone().call(request).await?
        }
    };
    if let Some(origin) = page {
        browser::share(response.headers_mut(), origin);
    }
    Ok(response)
}
