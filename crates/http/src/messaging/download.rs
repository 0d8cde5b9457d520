//! A response's body, which a reader that stalls cannot make the broker hold for long.

use std::convert::Infallible;
use std::time::Duration;

use axum::body::Body;
use axum::http::{HeaderValue, header};
use axum::response::{IntoResponse, Response};
use futures_util::{Stream, StreamExt, stream};
use tokio::sync::mpsc::{self, Sender};
use topicmesh_broker::Admin;

use super::budget::{Budget, Room, STRIDE};
use crate::failure::Failure;

/// Leave to send a body of some size.
pub struct Download {
    room: Option<Room>,
    patience: Duration,
}

impl Download {
    pub async fn of(bytes: usize, budget: &Budget, user: &Admin) -> Result<Self, Failure> {
        let room = match bytes {
            ..=STRIDE => None,
            _ => Some(budget.reserve(bytes, user).await?),
        };
        let patience = budget.patience;
        Ok(Self { room, patience })
    }

    /// Calls `on_failure` if the reader is seen to stall or leave. That is never seen of a body
    /// that fits the socket's buffers.
    pub fn send(self, bytes: Vec<u8>, on_failure: impl FnOnce() + Send + 'static) -> Response {
        let Some(room) = self.room else {
            return Response::new(bytes.into());
        };
        let length = [(header::CONTENT_LENGTH, HeaderValue::from(bytes.len()))];
        let (sender, strides) = pipe();
        tokio::spawn(async move {
            let _room = room;
            for stride in bytes.chunks(STRIDE) {
                if sender
                    .send_timeout(stride.into(), self.patience)
                    .await
                    .is_err()
                {
                    return on_failure();
                }
            }
        });
        (length, body(strides)).into_response()
    }
}

/// Hyper takes from a body only when the socket has room, so a sender can tell a stalled reader.
pub fn pipe() -> (Sender<Vec<u8>>, impl Stream<Item = Vec<u8>>) {
    let (sender, mut receiver) = mpsc::channel(1);
    let parts = stream::poll_fn(move |context| receiver.poll_recv(context));
    (sender, parts)
}

pub fn body(parts: impl Stream<Item = Vec<u8>> + Send + 'static) -> Body {
    Body::from_stream(parts.map(Ok::<_, Infallible>))
}
