//! A request's body, read within limits of size, memory and time.

use std::time::Duration;

use axum::http::{HeaderMap, header};
use bytes::Bytes;
use http_body_util::BodyExt;
use hyper::body::{Body, Incoming};
use tokio::runtime::Handle;
use tokio::time::{Instant, timeout, timeout_at};
use topicmesh_broker::Admin;

use super::budget::{Budget, Room, STRIDE};
use crate::failure::Failure;

/// How long the rest of a refused body is discarded for.
const LINGER: Duration = Duration::from_secs(5);

/// A body that has not been read.
pub struct Upload {
    body: Option<Incoming>,
    /// Whether the client sends nothing until it is asked to continue.
    is_withheld: bool,
}

/// A whole body.
pub struct Content {
    pub bytes: Bytes,
    pub room: Option<Room>,
}

impl Upload {
    pub fn new(body: Incoming, headers: &HeaderMap) -> Self {
        Self {
            body: Some(body),
            is_withheld: headers.contains_key(header::EXPECT),
        }
    }

    /// A body that is declared to be over `limit` is refused before any of it is asked for.
    pub async fn read(
        &mut self,
        limit: usize,
        budget: &Budget,
        user: &Admin,
    ) -> Result<Content, Failure> {
        let body = self.body.as_mut().expect("a body is read once");
        let declared = body.size_hint().exact();
        let declared = declared.map(|bytes| usize::try_from(bytes).unwrap_or(usize::MAX));
        let (mut whole, mut room) = (Vec::new(), None);
        match declared {
            Some(bytes) if bytes > limit => return Err(Failure::TooLarge(limit)),
            Some(bytes) if bytes > STRIDE => room = Some(budget.reserve(bytes, user).await?),
            _ => {}
        }
        self.is_withheld = false;
        let (mut deadline, mut milestone) = (Instant::now() + budget.patience, STRIDE);
        let bytes = loop {
            let frame = timeout_at(deadline, body.frame()).await;
            let Some(frame) = frame.map_err(|_| Failure::Slow(STRIDE, budget.patience))? else {
                break whole.into();
            };
            let frame =
                frame.map_err(|why| Failure::bad(format_args!("the body is broken: {why}")));
            let part = frame?.into_data().unwrap_or_default();
            if declared == Some(part.len()) {
                break part;
            }
            let length = whole.len() + part.len();
            if length > limit {
                return Err(Failure::TooLarge(limit));
            }
            if length > milestone {
                if room.is_none() {
                    room = Some(budget.reserve(limit, user).await?);
                }
                (deadline, milestone) = (Instant::now() + budget.patience, length + STRIDE);
            }
            whole.reserve(declared.unwrap_or(length) - whole.len());
            whole.extend_from_slice(&part);
        };
        self.body = None;
        Ok(Content { bytes, room })
    }
}

/// Most clients write a whole body before they read. Closing on the rest would reset the
/// connection, and they would never learn why they were refused.
impl Drop for Upload {
    fn drop(&mut self) {
        let is_coming = |body: &Incoming| !self.is_withheld && !body.is_end_stream();
        if let Some(mut body) = self.body.take().filter(is_coming)
            && let Ok(runtime) = Handle::try_current()
        {
            runtime.spawn(async move {
                let discarding = async { while let Some(Ok(_)) = body.frame().await {} };
                timeout(LINGER, discarding).await
            });
        }
    }
}
