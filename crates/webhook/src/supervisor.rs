//! Following the broker's definitions.

use std::collections::HashMap;
use std::time::Duration;

use futures_util::future::join_all;
use tokio::time::timeout;
use tokio_util::sync::{CancellationToken, DropGuard};
use tokio_util::task::AbortOnDropHandle;
use topicmesh_broker::Broker;
use topicmesh_message::VpnId;
use topicmesh_resource::{Definitions, Webhook};

use crate::flow;
use crate::worker::{GRACE, Worker};

/// Storage that has stalled must not keep the process from ending.
const PATIENCE: Duration = GRACE.saturating_mul(2);

/// A broker's webhooks at work. Dropping this breaks them off.
pub struct Webhooks(Task);

/// Something that runs until it is asked to stop.
struct Task {
    stop: DropGuard,
    handle: AbortOnDropHandle<()>,
}

/// All that a worker depends on. When any of it changes, another takes over.
#[derive(Clone, PartialEq)]
struct Assignment {
    vpn: VpnId,
    webhook: Webhook,
    is_partitioned: bool,
}

impl Webhooks {
    /// Runs them on the Tokio runtime that this is called within.
    pub fn start(broker: &Broker) -> Self {
        Self(Task::spawn(|stopping| supervise(broker.clone(), stopping)))
    }

    /// Gives requests in flight a moment to finish. The other messages stay in their queues, with
    /// no failure counted.
    pub async fn stop(self) {
        _ = timeout(PATIENCE, self.0.stop()).await;
    }
}

impl Task {
    fn spawn<F>(work: impl FnOnce(CancellationToken) -> F) -> Self
    where
        F: Future<Output = ()> + Send + 'static,
    {
        let stopping = CancellationToken::new();
        Self {
            handle: AbortOnDropHandle::new(tokio::spawn(work(stopping.clone()))),
            stop: stopping.drop_guard(),
        }
    }

    async fn stop(self) {
        drop(self.stop);
        _ = self.handle.await;
    }
}

async fn supervise(broker: Broker, stopping: CancellationToken) {
    let (mut definitions, mut running) = (broker.definitions(), HashMap::new());
    loop {
        let wanted = assignments(&definitions.borrow_and_update());
        let stale = running.extract_if(|key, (old, _)| wanted.get(key) != Some(old));
        // Before any other starts, or that could overtake what these have in flight.
        join_all(stale.map(|(_, (_, task))| Task::stop(task))).await;
        for (key, assignment) in wanted {
            running.entry(key).or_insert_with(|| {
                let task = Task::spawn(|stop| work(broker.clone(), assignment.clone(), stop));
                (assignment, task)
            });
        }
        let change = stopping.run_until_cancelled(definitions.changed()).await;
        if !matches!(change, Some(Ok(()))) {
            break;
        }
    }
    join_all(running.into_values().map(|(_, task)| task.stop())).await;
}

/// By VPN and name.
fn assignments(definitions: &Definitions) -> HashMap<(String, String), Assignment> {
    let assign = |webhook: &Webhook| {
        let key = (webhook.vpn.clone(), webhook.name.clone());
        let assignment = Assignment {
            vpn: definitions.vpn_id(&webhook.vpn)?,
            webhook: webhook.clone(),
            is_partitioned: definitions.partitioned_webhooks.contains(&key),
        };
        Some((key, assignment))
    };
    definitions
        .webhooks
        .iter()
        .filter_map(|it| assign(&it.0))
        .collect()
}

async fn work(broker: Broker, assignment: Assignment, stopping: CancellationToken) {
    // A queue gives each partition to one consumer, so consumers that each take one message at a
    // time keep every key in order. An exclusive queue would serve only the first of them.
    let (flows, window) = match assignment.is_partitioned {
        true => (assignment.webhook.concurrency, 1),
        false => (1, assignment.webhook.concurrency),
    };
    if let Some(worker) = Worker::new(broker, assignment.vpn, assignment.webhook, stopping) {
        join_all((0..flows).map(|_| flow::run(&worker, window))).await;
    }
}
