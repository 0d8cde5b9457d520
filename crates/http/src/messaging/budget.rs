//! The memory that large bodies may take, over all connections.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::time::timeout;
use topicmesh_broker::Limits;

use crate::failure::Failure;

/// A body up to this size costs about what its connection does, and is not counted. A larger one
/// must move this much within each spell of the broker's patience.
pub const STRIDE: usize = 64 << 10;

const STRIDES: usize = (256 << 20) / STRIDE;

pub struct Budget {
    strides: Arc<Semaphore>,
    pub patience: Duration,
}

/// Room for one body, until this is dropped.
pub type Room = OwnedSemaphorePermit;

impl Budget {
    pub fn new(limits: &Limits) -> Self {
        Self {
            strides: Arc::new(Semaphore::new(STRIDES)),
            patience: limits.connect_timeout,
        }
    }

    /// All of a body's room is taken at once, so that half-read bodies cannot block each other.
    pub async fn reserve(&self, bytes: usize) -> Result<Room, Failure> {
        let strides = bytes.div_ceil(STRIDE).min(STRIDES) as u32;
        let room = timeout(
            self.patience,
            self.strides.clone().acquire_many_owned(strides),
        );
        room.await.ok().and_then(Result::ok).ok_or(Failure::Crowded)
    }
}
