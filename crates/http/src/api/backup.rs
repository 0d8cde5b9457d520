//! Streaming a backup while the broker goes on working.

use std::sync::Arc;

use axum::Extension;
use axum::body::Body;
use axum::extract::State;
use axum::http::header;
use axum::response::IntoResponse;
use futures_util::{StreamExt, stream};
use tokio::task::spawn_blocking;
use tokio_util::io::{ReaderStream, SyncIoBridge};

use super::Failure;
use crate::{Peer, Port};

const CHUNK_BYTES: usize = 256 << 10;

/// Get the resources and stored messages, as a tar file for `topicmesh restore`.
#[utoipa::path(
    get, path = "/backup", tag = "store", operation_id = "backup",
    responses(
        (status = OK, description = "The backup", content_type = "application/x-tar"),
        Failure,
    ),
)]
pub async fn download(
    State(port): State<Arc<Port>>,
    Extension(Peer(peer)): Extension<Peer>,
) -> Result<impl IntoResponse, Failure> {
    let backup = port.broker.admin().backup().await?;
    let (reader, writer) = tokio::io::duplex(CHUNK_BYTES);
    let writer = SyncIoBridge::new(writer);
    let writing = spawn_blocking(move || {
        let written = backup.write_to(writer);
        written.inspect_err(|cause| {
            let detail = format_args!("a backup was cut short: {cause}");
            port.broker.report("BACKUP_FAILED", Some(peer), &detail);
        })
    });
    // An error breaks the connection, so that part of a backup cannot pass for all of it.
    let verdict = stream::once(async { writing.await?.map(|()| Default::default()) });
    let chunks = ReaderStream::with_capacity(reader, CHUNK_BYTES).chain(verdict);
    let tar = [(header::CONTENT_TYPE, "application/x-tar")];
    Ok((tar, Body::from_stream(chunks)))
}
