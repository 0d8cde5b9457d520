//! Administration. Each call is a task for the spool's thread, and returns once it is committed.

use std::io;
use std::sync::Arc;

use tokio::sync::oneshot;
use topicmesh_replica::Backup;
use topicmesh_resource::{
    self as resource, Change, DEAD_MESSAGE_QUEUE, Existing, ExistingQueue, Invalid, Page, Plan,
    QueueKind, QueueStatus, QueuedMessage, Redriven, Resources, Source,
};
use topicmesh_selector::Selector;
use topicmesh_spool::{Command, MessageId, QueueId};

use super::engine::{Engine, ROUND_BUDGET, Round};
use crate::ending::Ending;
use crate::node::Node;

/// A handle for managing a broker's queues and policies. The caller decides who may use it.
#[derive(Clone)]
pub struct Admin(pub(crate) Arc<Node>);

/// Why an administrative call did nothing.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs, reason = "the messages say it")]
pub enum AdminError {
    #[error(transparent)]
    Invalid(#[from] Invalid),
    #[error("there is no queue named {0}")]
    NotFound(String),
    #[error("a queue named {0} exists already")]
    Exists(String),
    #[error("the broker's disk is full; consume or purge messages, or free some space")]
    DiskFull,
    #[error("the broker is stopping")]
    Stopped,
}

type Result<T> = std::result::Result<T, AdminError>;

impl Admin {
    /// Makes `wanted` exist, all or nothing, and says what that changes.
    pub async fn apply(
        &self,
        wanted: Resources,
        source: Source,
        prune: bool,
        dry_run: bool,
    ) -> Result<Vec<Change>> {
        self.run(
            move |engine, round| match engine.plan(&wanted, source, prune) {
                Ok(plan) if !dry_run => engine.carry_out(plan, round),
                plan => Ok(plan.map(|plan| plan.changes)),
            },
        )
        .await
    }

    /// The resources that administrators have defined.
    pub async fn export(&self) -> Result<Resources> {
        self.run(|engine, _| {
            let Existing { queues, policies } = engine.existing();
            let untouched = resource::Queue::named(DEAD_MESSAGE_QUEUE);
            Ok(Ok(Resources {
                queues: queues
                    .iter()
                    .map(|old| old.queue)
                    .filter(|&queue| *queue != untouched)
                    .cloned()
                    .collect(),
                policies: policies.iter().map(|(policy, _)| policy.clone()).collect(),
            }))
        })
        .await
    }

    /// Queues in order of name. The internal ones belong to sessions and subscriptions.
    pub async fn queues(
        &self,
        after: Option<String>,
        limit: usize,
        include_internal: bool,
    ) -> Result<Page<QueueStatus>> {
        self.run(move |engine, _| {
            let (leader, after) = (&engine.leader, after.unwrap_or_default());
            let mut queues = leader.state.queues_from(&after).filter(|(_, queue)| {
                *queue.name != after
                    && (include_internal
                        || matches!(queue.kind, QueueKind::Administered | QueueKind::Temporary))
            });
            let items: Vec<_> = queues
                .by_ref()
                .take(limit.max(1))
                .filter_map(|(id, _)| leader.status(id))
                .collect();
            let next = queues
                .next()
                .and(items.last())
                .map(|last| last.queue.name.clone());
            Ok(Ok(Page { items, next }))
        })
        .await
    }

    /// One queue's settings and figures.
    pub async fn queue(&self, name: String) -> Result<QueueStatus> {
        self.with_queue(name, |engine, queue, _| {
            Ok(Ok(engine.leader.status(queue).expect("it exists")))
        })
        .await
    }

    /// Creates a queue that must not exist yet.
    pub async fn create_queue(&self, queue: resource::Queue) -> Result<()> {
        self.run(move |engine, round| {
            if engine.leader.state.queue_named(&queue.name).is_some() {
                return Ok(Err(AdminError::Exists(queue.name)));
            }
            match engine.plan(
                &Resources {
                    queues: vec![queue],
                    ..Resources::default()
                },
                Source::Api,
                false,
            ) {
                Ok(plan) => Ok(engine.carry_out(plan, round)?.map(drop)),
                Err(error) => Ok(Err(error)),
            }
        })
        .await
    }

    /// Deletes a queue with its messages, and disconnects its consumers. For an internal queue,
    /// that ends the sessions that it belongs to.
    pub async fn delete_queue(&self, name: String) -> Result<()> {
        self.with_queue(
            name.clone(),
            move |engine, queue, round| match resource::check_deletion(&engine.existing(), &name) {
                Ok(()) => engine
                    .remove_queue(queue, &Ending::QueueDeleted, round)
                    .map(Ok),
                Err(invalid) => Ok(Err(invalid.into())),
            },
        )
        .await
    }

    /// Removes all of a queue's messages, and says how many.
    pub async fn purge(&self, name: String) -> Result<u64> {
        self.with_queue(name, |engine, queue, _| {
            let count = engine
                .leader
                .state
                .queue(queue)
                .map_or(0, topicmesh_spool::Queue::len);
            engine.leader.state.execute(Command::Purge { queue });
            Ok(Ok(count))
        })
        .await
    }

    /// Sends a queue's dead messages back to where they came from, and makes those that it had set
    /// aside deliverable again. Traffic goes on meanwhile.
    pub async fn redrive(&self, name: String) -> Result<Redriven> {
        let begin = self.with_queue(name, |engine, queue, _| {
            Ok(Ok((
                queue,
                MessageId(0)..engine.leader.state.next_message_id(),
            )))
        });
        let ((queue, mut range), mut tally) = (begin.await?, Redriven::default());
        while !range.is_empty() {
            let step = self.run(move |engine, _| {
                engine.leader.redrive(
                    queue,
                    &mut range,
                    &mut tally,
                    &mut engine.store,
                    ROUND_BUDGET,
                )?;
                Ok(Ok((range, tally)))
            });
            (range, tally) = step.await?;
        }
        Ok(tally)
    }

    /// A page of a queue's messages, oldest first. It may be short, and still have a `next`.
    pub async fn browse(
        &self,
        name: String,
        after: Option<u64>,
        limit: usize,
        selector: Option<Selector>,
    ) -> Result<Page<QueuedMessage>> {
        let from = MessageId(after.map_or(0, |id| id.saturating_add(1)));
        self.with_queue(name, move |engine, queue, _| {
            engine
                .leader
                .browse(
                    queue,
                    from,
                    limit,
                    selector.as_ref(),
                    &mut engine.store,
                    ROUND_BUDGET,
                )
                .map(Ok)
        })
        .await
    }

    /// Everything committed so far, to be written out on another thread.
    pub async fn backup(&self) -> Result<Backup> {
        self.run(|engine, _| {
            engine.commit()?;
            engine
                .store
                .backup(&mut engine.leader.state)
                .map(Ok)
                .map_err(io::Error::other)
        })
        .await
    }

    async fn with_queue<T: Send + 'static>(
        &self,
        name: String,
        task: impl FnOnce(&mut Engine, QueueId, &mut Round<'_>) -> io::Result<Result<T>>
        + Send
        + 'static,
    ) -> Result<T> {
        self.run(
            move |engine, round| match engine.leader.state.queue_named(&name) {
                Some(queue) => task(engine, queue, round),
                None => Ok(Err(AdminError::NotFound(name))),
            },
        )
        .await
    }

    /// The outer error is a failure of storage, which stops the broker.
    async fn run<T: Send + 'static>(
        &self,
        task: impl FnOnce(&mut Engine, &mut Round<'_>) -> io::Result<Result<T>> + Send + 'static,
    ) -> Result<T> {
        let (sender, outcome) = oneshot::channel();
        self.0.spool.assign(Box::new(move |engine, round| {
            let outcome = task(engine, round)?;
            round.on_commit(move |_| _ = sender.send(outcome));
            Ok(())
        }));
        outcome.await.unwrap_or(Err(AdminError::Stopped))
    }
}

impl Engine {
    /// Has an administered queue attract what its settings say.
    pub(super) fn route_queue(&self, id: QueueId) {
        let subscriptions = self
            .leader
            .state
            .queue(id)
            .map_or(&[][..], |queue| &queue.settings.subscriptions);
        self.node.routes.write().set_queue(id, subscriptions);
    }

    fn existing(&self) -> Existing<'_> {
        let state = &self.leader.state;
        let administered = state
            .queues_from("")
            .map(|(_, queue)| queue)
            .filter(|queue| queue.kind == QueueKind::Administered);
        Existing {
            queues: administered
                .map(|queue| ExistingQueue {
                    queue: &queue.settings,
                    source: queue.source,
                    depth: queue.len(),
                })
                .collect(),
            policies: state.policies(),
        }
    }

    fn plan(&self, wanted: &Resources, source: Source, prune: bool) -> Result<Plan> {
        let (plan, state) = (
            resource::plan(&self.existing(), wanted, source, prune)?,
            &self.leader.state,
        );
        let is_temporary = |name: &str| {
            state
                .queue_named(name)
                .and_then(|id| state.queue(id))
                .is_some_and(|queue| queue.kind == QueueKind::Temporary)
        };
        match plan.put.iter().find(|(queue, _)| is_temporary(&queue.name)) {
            Some((taken, _)) => Err(AdminError::Exists(taken.name.clone())),
            None => Ok(plan),
        }
    }

    fn carry_out(&mut self, plan: Plan, round: &mut Round<'_>) -> io::Result<Result<Vec<Change>>> {
        if (!plan.put.is_empty() || plan.policies.is_some()) && !self.has_room() {
            return Ok(Err(AdminError::DiskFull));
        }
        for name in &plan.delete {
            let queue = self
                .leader
                .state
                .queue_named(name)
                .expect("the plan is of this state");
            self.remove_queue(queue, &Ending::QueueDeleted, round)?;
        }
        for (settings, source) in plan.put {
            let queue = self
                .leader
                .put_queue(QueueKind::Administered, source, settings);
            self.route_queue(queue);
        }
        if let Some(policies) = plan.policies {
            self.leader
                .state
                .execute(Command::SetPolicies(policies.into()));
        }
        Ok(Ok(plan.changes))
    }
}
