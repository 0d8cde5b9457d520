//! Streaming a backup while the broker goes on working.

use std::io::{self, ErrorKind, Write};
use std::sync::Arc;
use std::time::Duration;

use axum::Extension;
use axum::body::Body;
use axum::extract::State;
use axum::http::header;
use axum::response::IntoResponse;
use futures_util::{StreamExt, stream};
use tokio::io::{AsyncWriteExt, DuplexStream};
use tokio::runtime::Handle;
use tokio::task::spawn_blocking;
use tokio::time::timeout;
use tokio_util::io::ReaderStream;
use topicmesh_broker::Admin;

use super::Failure;
use crate::{Peer, Port};

/// Each backup takes a thread, and two of the file descriptors that are kept for storage.
pub const MAX_BACKUPS: usize = 4;
const CHUNK_BYTES: usize = 256 << 10;
/// No disk space is freed during a backup, so one that nobody reads must end.
const STALL: Duration = Duration::from_secs(60);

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
    Extension(Peer { address: peer, .. }): Extension<Peer>,
    Extension(admin): Extension<Admin>,
) -> Result<impl IntoResponse, Failure> {
    let permit = port.backups.clone().try_acquire_owned();
    let permit = permit.map_err(|_| Failure::TooManyBackups)?;
    let backup = admin.backup().await?;
    let (reader, writer) = tokio::io::duplex(CHUNK_BYTES);
    let writing = spawn_blocking(move || {
        let written = backup.write_to(Download(writer));
        drop(permit);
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

/// The blocking end of a response's body.
struct Download(DuplexStream);

impl Write for Download {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        Handle::current().block_on(async {
            if let Ok(written) = timeout(STALL, self.0.write(bytes)).await {
                return written;
            }
            // Otherwise each buffer that is flushed on the way out would wait as long again.
            self.0.shutdown().await?;
            let cause = format!("its client read nothing for {} s", STALL.as_secs());
            Err(io::Error::new(ErrorKind::TimedOut, cause))
        })
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
