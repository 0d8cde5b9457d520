//! The memory that large bodies may take, over all connections.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, PoisonError, Weak};
use std::time::Duration;

use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::time::timeout;
use topicmesh_broker::{Admin, Caller, Limits};

use crate::failure::Failure;

/// A body up to this size costs about what its connection does, and is not counted. A larger one
/// must move this much within each spell of the broker's patience.
pub const STRIDE: usize = 64 << 10;

const STRIDES: usize = (256 << 20) / STRIDE;
/// What one user's bodies may take together, so that a slow one leaves room for the others.
const SHARE: usize = STRIDES / 2;

pub struct Budget {
    strides: Arc<Semaphore>,
    shares: Mutex<HashMap<Caller, Weak<Semaphore>>>,
    pub patience: Duration,
}

/// Room for one body in its user's share and in the whole, until this is dropped.
pub type Room = [OwnedSemaphorePermit; 2];

impl Budget {
    pub fn new(limits: &Limits) -> Self {
        Self {
            strides: Arc::new(Semaphore::new(STRIDES)),
            shares: Mutex::default(),
            patience: limits.connect_timeout,
        }
    }

    /// All of a body's room is taken at once, so that half-read bodies cannot block each other.
    pub async fn reserve(&self, bytes: usize, user: &Admin) -> Result<Room, Failure> {
        let take = |from: Arc<Semaphore>, most| {
            from.acquire_many_owned(bytes.div_ceil(STRIDE).min(most) as u32)
        };
        let room = timeout(self.patience, async {
            let own = take(self.share_of(user.caller()), SHARE).await.ok()?;
            Some([own, take(self.strides.clone(), STRIDES).await.ok()?])
        });
        room.await.ok().flatten().ok_or(Failure::Crowded)
    }

    /// A share lasts while some body holds or awaits a part of it.
    fn share_of(&self, caller: Caller) -> Arc<Semaphore> {
        let mut shares = self.shares.lock().unwrap_or_else(PoisonError::into_inner);
        shares
            .get(&caller)
            .and_then(Weak::upgrade)
            .unwrap_or_else(|| {
                let share = Arc::new(Semaphore::new(SHARE));
                shares.retain(|_, it| it.strong_count() > 0);
                shares.insert(caller, Arc::downgrade(&share));
                share
            })
    }
}
