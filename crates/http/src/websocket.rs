//! The WebSocket handshake at `/mqtt`, after which the socket moves to a shard.

use std::sync::Arc;

use axum::Extension;
use axum::body::Body;
use axum::extract::{Request, State};
use axum::http::{HeaderMap, HeaderValue, StatusCode, header};
use axum::response::{IntoResponse, Response};
use hyper::upgrade::{Parts, Upgraded};
use hyper_util::rt::TokioIo;
use topicmesh_broker::{Stream, Transport, Visitor};
use tungstenite::handshake::server::create_response_with_body;

use crate::target::Escaping;
use crate::{Peer, Port};

/// The standard's name, and the one that MQTT 3.1 clients use.
const SUBPROTOCOLS: [&str; 2] = ["mqtt", "mqttv3.1"];

pub(crate) async fn upgrade(
    State(port): State<Arc<Port>>,
    Extension(peer): Extension<Peer>,
    request: Request,
) -> Response {
    let response = handshake(&request).inspect(|_| {
        tokio::spawn(async move {
            let upgraded = hyper::upgrade::on(request).await.ok()?;
            let (stream, early_bytes) = take_apart(upgraded)?;
            port.broker.attach(
                Visitor { stream, peer },
                Transport::WebSocket { early_bytes },
            );
            Some(())
        });
    });
    response.unwrap_or_else(|why| {
        (
            StatusCode::BAD_REQUEST,
            format!("/mqtt serves MQTT over WebSocket: {why}\n"),
        )
            .into_response()
    })
}

/// The connection, and what was read from it beyond the handshake.
fn take_apart(upgraded: Upgraded) -> Option<(Stream, Vec<u8>)> {
    let parts: Parts<TokioIo<Escaping<Stream>>> = upgraded.downcast().ok()?;
    let (stream, unread) = parts.io.into_inner().into_parts();
    Some((stream, [&parts.read_buf[..], &unread].concat()))
}

fn handshake(request: &Request) -> Result<Response, String> {
    let mut response =
        create_response_with_body(request, Body::empty).map_err(|error| error.to_string())?;
    let chosen =
        subprotocol(request.headers()).ok_or("the client must offer the subprotocol `mqtt`")?;
    response.headers_mut().insert(
        header::SEC_WEBSOCKET_PROTOCOL,
        HeaderValue::from_static(chosen),
    );
    Ok(response)
}

fn subprotocol(headers: &HeaderMap) -> Option<&'static str> {
    let lists = headers.get_all(header::SEC_WEBSOCKET_PROTOCOL);
    let offered = || {
        lists
            .iter()
            .filter_map(|list| list.to_str().ok())
            .flat_map(|list| list.split(','))
    };
    SUBPROTOCOLS
        .into_iter()
        .find(|known| offered().any(|name| name.trim() == *known))
}
