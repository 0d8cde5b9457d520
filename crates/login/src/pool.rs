//! Runs a few hashes at a time off the I/O threads, first come first served.

use std::num::NonZeroUsize;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use topicmesh_credential::HashMemory;

use crate::{Denial, lock};

pub(crate) const LONGEST_WAIT: Duration = Duration::from_secs(5);
/// What a hash is taken to cost until some have been timed.
const FIRST_ESTIMATE: Duration = Duration::from_millis(30);

/// Every lane ends in one queue for the workers. The side lanes each let only a worker's worth of
/// jobs into it at a time: they use an idle pool fully, delay others little, and never starve.
#[derive(Clone, Copy)]
pub(crate) enum Lane {
    Ordinary,
    /// Logins from addresses with many failures.
    Yielding,
    Administration,
}

pub(crate) struct Pool {
    size: u32,
    workers: Arc<Semaphore>,
    yielding: Arc<Semaphore>,
    administration: Arc<Semaphore>,
    load: Arc<Mutex<Load>>,
}

struct Load {
    /// Jobs waiting or running, by lane.
    jobs: [u32; 3],
    /// A moving average.
    hash_time: Duration,
    finished: u64,
    /// At most one for each worker, and none while the pool is idle.
    spare: Vec<HashMemory>,
}

/// A place in a lane, given up when dropped.
pub(crate) struct Place {
    lane: Lane,
    load: Arc<Mutex<Load>>,
}

/// The right to run one hash.
pub(crate) struct Worker {
    place: Place,
    _permits: (Option<OwnedSemaphorePermit>, OwnedSemaphorePermit),
}

impl Pool {
    pub fn new(size: NonZeroUsize) -> Self {
        let size = u16::try_from(size.get()).unwrap_or(u16::MAX);
        let permits = || Arc::new(Semaphore::new(size.into()));
        Self {
            size: size.into(),
            workers: permits(),
            yielding: permits(),
            administration: permits(),
            load: Arc::new(Mutex::new(Load {
                jobs: [0; 3],
                hash_time: FIRST_ESTIMATE,
                finished: 0,
                spare: Vec::new(),
            })),
        }
    }

    pub fn finished(&self) -> u64 {
        lock(&self.load).finished
    }

    /// A place, unless the wait for a worker would be too long.
    pub fn try_enter(&self, lane: Lane) -> Result<Place, Denial> {
        if self.expected_wait(lane) > LONGEST_WAIT {
            return Err(Denial::Busy);
        }
        Ok(self.enter(lane))
    }

    pub fn enter(&self, lane: Lane) -> Place {
        lock(&self.load).jobs[lane as usize] += 1;
        Place {
            lane,
            load: self.load.clone(),
        }
    }

    pub async fn worker(&self, place: Place) -> Worker {
        let side = match place.lane {
            Lane::Ordinary => None,
            Lane::Yielding => Some(acquire(&self.yielding).await),
            Lane::Administration => Some(acquire(&self.administration).await),
        };
        Worker {
            place,
            _permits: (side, acquire(&self.workers).await),
        }
    }

    fn expected_wait(&self, lane: Lane) -> Duration {
        let load = lock(&self.load);
        let [ordinary, yielding, administration] = load.jobs;
        let others = ordinary + administration.min(self.size);
        let rounds = match lane {
            // Each batch of this lane goes through the whole queue before the next one joins it.
            Lane::Yielding => (yielding / self.size)
                .saturating_mul(others / self.size + 1)
                .saturating_add(others / self.size),
            Lane::Ordinary | Lane::Administration => (others + yielding.min(self.size)) / self.size,
        };
        load.hash_time.saturating_mul(rounds)
    }
}

impl Worker {
    /// Runs `hash` to its end, and keeps the worker until then, even if the future is dropped.
    pub async fn run<T: Send + 'static>(
        self,
        hash: impl FnOnce(&mut HashMemory) -> T + Send + 'static,
    ) -> T {
        let job = tokio::task::spawn_blocking(move || {
            let start = Instant::now();
            let mut memory = lock(&self.place.load).spare.pop().unwrap_or_default();
            let output = hash(&mut memory);
            self.finish(start.elapsed(), memory);
            output
        });
        match job.await.map_err(tokio::task::JoinError::try_into_panic) {
            Ok(output) => output,
            Err(Ok(panic)) => std::panic::resume_unwind(panic),
            // The runtime is shutting down, and will drop this future.
            Err(Err(_)) => std::future::pending().await,
        }
    }

    fn finish(self, took: Duration, memory: HashMemory) {
        let mut load = lock(&self.place.load);
        load.hash_time = (load.hash_time * 7 + took) / 8;
        load.finished += 1;
        load.spare.push(memory);
    }
}

impl Drop for Place {
    fn drop(&mut self) {
        let mut load = lock(&self.load);
        load.jobs[self.lane as usize] -= 1;
        if load.jobs == [0; 3] {
            let spare = std::mem::take(&mut load.spare);
            // Unmapping is too slow to do under the lock.
            drop(load);
            drop(spare);
        }
    }
}

async fn acquire(semaphore: &Arc<Semaphore>) -> OwnedSemaphorePermit {
    semaphore
        .clone()
        .acquire_owned()
        .await
        .expect("the semaphore is never closed")
}
