//! The client against a real broker, and against a scripted one for what that never does.

mod connection;
mod messaging;
mod persistence;
mod queues;
mod reconnecting;
mod script;

use std::time::Duration;

use topicmesh_client::{Message, Messages};

/// Only a failing test waits this long.
const PATIENCE: Duration = Duration::from_secs(30);

async fn soon<T>(future: impl Future<Output = T>) -> T {
    tokio::time::timeout(PATIENCE, future)
        .await
        .expect("it never happened")
}

async fn next(messages: &mut Messages) -> Message {
    soon(messages.recv()).await.unwrap().unwrap()
}
