//! The broker's HTTP port: messaging, health checks, administration at `/api/v1`, and MQTT over
//! WebSocket at `/mqtt`.

mod api;
mod browser;
mod failure;
mod health;
mod login;
mod messaging;
mod target;
mod token;
mod websocket;

use std::convert::Infallible;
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
use tokio::sync::Semaphore;
use topicmesh_broker::{Broker, Limits, Listener, Peer, Visitor};
use tower_service::Service;

pub use browser::{InvalidOrigin, Origin};
use failure::Failure;
pub use health::turn_away;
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

/// One broker's HTTP port, for any number of connections.
#[derive(Clone)]
pub struct Site {
    port: Arc<Port>,
    router: Router,
}

/// Serves a [`Site`] on every connection that `listeners` accept, until the future is dropped.
pub async fn serve(
    listeners: impl IntoIterator<Item = Listener>,
    broker: Broker,
    allowed_origins: Vec<Origin>,
    admin_token: AdminToken,
) {
    let site = Site::new(broker.clone(), allowed_origins, admin_token);
    let welcome = |visitor| async move { site.converse(visitor).await };
    let serve = |listener: Listener| listener.serve(broker.clone(), welcome.clone());
    join_all(listeners.into_iter().map(serve)).await;
}

impl Site {
    /// Pages from `allowed_origins` may use the broker, as may pages from the broker itself. Unless
    /// anonymous clients may do everything, administration needs a login or `admin_token`.
    pub fn new(broker: Broker, allowed_origins: Vec<Origin>, admin_token: AdminToken) -> Self {
        let port = Arc::new(Port {
            allowed_origins,
            admin_token,
            backups: Arc::new(Semaphore::new(api::MAX_BACKUPS)),
            uploads: Budget::new(&broker.settings().limits),
            downloads: Budget::new(&broker.settings().limits),
            leases: Arc::default(),
            broker,
        });
        let router = Router::new()
            .route(health::ALIVE, get(async || health::OK))
            .route("/readyz", get(health::readiness))
            .route("/mqtt", get(websocket::upgrade))
            .merge(api::messaging(&port))
            .nest(api::PREFIX, api::router(&port))
            .fallback(async || Failure::Route)
            .with_state(port.clone());
        Self { port, router }
    }

    /// Answers a connection's requests until it ends.
    pub async fn converse(&self, Visitor { stream, peer }: Visitor) {
        let service = service_fn(|request| respond(request, &peer, &self.port, &self.router));
        let connection = http(&self.port.broker.settings().limits)
            .serve_connection(TokioIo::new(Escaping::new(stream)), service);
        let _ = connection.with_upgrades().await;
    }
}

fn http(limits: &Limits) -> http1::Builder {
    let mut builder = http1::Builder::new();
    builder
        .timer(TokioTimer::new())
        .header_read_timeout(limits.connect_timeout)
        .max_buf_size(MAX_HEAD_BYTES)
        .preserve_header_case(true);
    builder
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
