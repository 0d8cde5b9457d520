//! The bounded queue in front of the spool's thread.

use std::collections::VecDeque;
use std::io;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use parking_lot::{Condvar, Mutex};
use tokio::sync::oneshot;

use super::admin::AdminError;
use super::engine::{Engine, Round, Task};
use super::submission::Submission;

/// Past this, each publisher with something waiting is not read until that is answered.
const CONGESTED_BYTES: usize = 8 << 20;
/// Past this, a shard that submits waits. Only very many publishers at once get that far.
const FULL_BYTES: usize = 64 << 20;
/// How much one round takes on.
const ROUND_BYTES: usize = 4 << 20;
const MAX_SPARES: usize = 8;

#[derive(Default)]
pub struct Intake {
    waiting: Mutex<Waiting>,
    bytes: AtomicUsize,
    has_work: Condvar,
    has_room: Condvar,
}

#[derive(Default)]
struct Waiting {
    inputs: VecDeque<Input>,
    spares: Vec<Submission>,
    is_closed: bool,
}

pub(super) enum Input {
    Submission(Submission),
    /// With the size of the messages that it brings.
    Task(Task, usize),
}

impl Intake {
    #[inline]
    pub fn is_congested(&self) -> bool {
        self.bytes.load(Relaxed) > CONGESTED_BYTES
    }

    /// Takes a submission, and gives an empty one in return.
    pub fn submit(&self, submission: Submission, may_wait: bool) -> Submission {
        let mut waiting = self.waiting.lock();
        while may_wait && self.bytes.load(Relaxed) > FULL_BYTES && !waiting.is_closed {
            self.has_room.wait(&mut waiting);
        }
        if !waiting.is_closed {
            self.bytes.fetch_add(submission.size(), Relaxed);
            waiting.inputs.push_back(Input::Submission(submission));
        }
        let spare = waiting.spares.pop();
        drop(waiting);
        self.has_work.notify_one();
        spare.unwrap_or_default()
    }

    /// Gives the spool a task that brings `bytes` of messages, and resolves once that is committed.
    /// The task's outer error is a failure of storage, which stops the broker.
    pub(crate) fn run<T, F>(
        &self,
        bytes: usize,
        task: F,
    ) -> impl Future<Output = Result<T, AdminError>> + Send + use<T, F>
    where
        T: Send + 'static,
        F: FnOnce(&mut Engine, &mut Round<'_>) -> io::Result<Result<T, AdminError>>
            + Send
            + 'static,
    {
        let (sender, outcome) = oneshot::channel();
        let task: Task = Box::new(move |engine, round| {
            let outcome = task(engine, round)?;
            round.on_commit(move |_| _ = sender.send(outcome));
            Ok(())
        });
        self.assign(task, bytes);
        async { outcome.await.unwrap_or(Err(AdminError::Stopped)) }
    }

    /// Gives the spool a task that nobody waits for.
    pub(crate) fn assign(&self, task: Task, bytes: usize) {
        let mut waiting = self.waiting.lock();
        if !waiting.is_closed {
            self.bytes.fetch_add(bytes, Relaxed);
            waiting.inputs.push_back(Input::Task(task, bytes));
        }
        drop(waiting);
        self.has_work.notify_one();
    }

    /// Takes no more. What is waiting is still done.
    pub fn close(&self) {
        self.waiting.lock().is_closed = true;
        self.has_work.notify_one();
        self.has_room.notify_all();
    }

    /// Closes, and drops what is waiting.
    pub(super) fn abandon(&self) {
        self.close();
        self.waiting.lock().inputs.clear();
    }

    /// Takes back `round`'s used submissions and fills it anew, waiting at most `patience` for
    /// something to come. Returns false once there will be nothing more.
    pub(super) fn next_round(&self, round: &mut Vec<Input>, patience: Option<Duration>) -> bool {
        let mut used = round.drain(..).filter_map(|input| match input {
            Input::Submission(mut submission) => submission.clear().then_some(submission),
            Input::Task(..) => None,
        });
        let mut waiting = self.waiting.lock();
        let wanted = MAX_SPARES - waiting.spares.len();
        waiting.spares.extend(used.by_ref().take(wanted));
        drop(used);
        if waiting.inputs.is_empty() && !waiting.is_closed {
            match patience {
                None => self.has_work.wait(&mut waiting),
                Some(Duration::ZERO) => {}
                Some(patience) => _ = self.has_work.wait_for(&mut waiting, patience),
            }
        }
        let mut taken = 0;
        while taken < ROUND_BYTES
            && let Some(input) = waiting.inputs.pop_front()
        {
            taken += match &input {
                Input::Submission(submission) => submission.size(),
                Input::Task(_, bytes) => *bytes,
            };
            round.push(input);
        }
        if self.bytes.fetch_sub(taken, Relaxed) > FULL_BYTES {
            self.has_room.notify_all();
        }
        !(round.is_empty() && waiting.is_closed)
    }
}
