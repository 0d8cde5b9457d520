//! Passing a client's connection on to the leader: an introduction, then bytes as they come.

use std::future::poll_fn;
use std::io;
use std::mem::MaybeUninit;
use std::net::SocketAddr;
use std::pin::{Pin, pin};
use std::task::{Poll, ready};
use std::time::Duration;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, ReadBuf, split};
use tokio::time::timeout;
use topicmesh_broker::{Anonymous, Broker, Stream};
use topicmesh_replica::Duplex;

use crate::Protocol;
use crate::port::refusal;

const MAX_NOTE_BYTES: u32 = 512 << 10;
const READ_BYTES: usize = 128 << 10;
/// How long a client may go on after the leader has finished with it.
const LINGER: Duration = Duration::from_secs(5);

/// What a member tells its leader of a client. The answer is nothing, or the reason for a refusal.
#[derive(Serialize, Deserialize)]
pub struct Introduction {
    pub member: String,
    pub admin_token: String,
    /// The most that the member's own file would let anonymous clients do.
    pub anonymous: Anonymous,
    pub anonymous_acl: Option<String>,
    pub protocol: Protocol,
    pub address: SocketAddr,
    pub certificate: Option<Vec<u8>>,
}

impl Introduction {
    /// Whether the leader would let an anonymous client do what the member's own file would not.
    pub fn is_stricter_than(&self, leader: &Broker) -> bool {
        let (allowed, acl) = (leader.anonymous(), &leader.settings().openness.acl);
        let has_own_acl = self.anonymous_acl.is_some() && self.anonymous_acl != *acl;
        allowed > self.anonymous || allowed > Anonymous::Nothing && has_own_acl
    }
}

pub async fn write_note(to: &mut impl Duplex, note: &impl Serialize) -> io::Result<()> {
    let text = serde_json::to_vec(note)?;
    to.write_all(&[&(text.len() as u32).to_le_bytes()[..], &text].concat())
        .await?;
    to.flush().await
}

/// Reads nothing beyond the note.
pub async fn read_note<T: DeserializeOwned>(from: &mut impl Duplex) -> io::Result<T> {
    let length = from.read_u32_le().await?;
    if length > MAX_NOTE_BYTES {
        return Err(refusal("it sent too long an introduction"));
    }
    let mut text = vec![0; length as usize];
    from.read_exact(&mut text).await?;
    Ok(serde_json::from_slice(&text)?)
}

/// Copies both ways until the leader has finished.
pub async fn splice(client: Stream, leader: Box<dyn Duplex>) {
    let ((from_client, to_client), (from_leader, to_leader)) = (split(client), split(leader));
    let (mut up, mut down) = (
        pin!(pump(from_client, to_leader)),
        pin!(pump(from_leader, to_client)),
    );
    tokio::select! {
        () = &mut up => down.await,
        () = &mut down => drop(timeout(LINGER, up).await),
    }
}

/// An idle connection holds no buffer.
async fn pump(mut from: impl AsyncRead + Unpin, mut to: impl AsyncWrite + Unpin) {
    loop {
        let arrival = poll_fn(|context| {
            let mut space = [MaybeUninit::uninit(); READ_BYTES];
            let mut buffer = ReadBuf::uninit(&mut space);
            let outcome = ready!(Pin::new(&mut from).poll_read(context, &mut buffer));
            Poll::Ready(outcome.map_or(Vec::new(), |()| buffer.filled().to_vec()))
        });
        let bytes = arrival.await;
        if bytes.is_empty() || to.write_all(&bytes).await.is_err() || to.flush().await.is_err() {
            _ = to.shutdown().await;
            return;
        }
    }
}
