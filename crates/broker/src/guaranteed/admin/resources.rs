//! Applying and exporting resources.

use std::collections::{HashMap, HashSet};
use std::io;

use topicmesh_access::warnings;
use topicmesh_message::VpnId;
use topicmesh_resource::{
    self as resource, Action, Applied, Cache, Existing, ExistingQueue, Manner, Plan, QueueKind,
    Resource, ResourceKind, Resources, Role, Source, Webhook,
};
use topicmesh_spool::{Queue, QueueId};
use topicmesh_tls::trusting_pem;

use super::{Admin, AdminError, Result};
use crate::ending::Ending;
use crate::guaranteed::engine::{Engine, Round};

impl Admin {
    /// Makes `wanted` exist, all or nothing, and says what that changes.
    pub async fn apply(
        &self,
        mut wanted: Resources,
        source: Source,
        prune: bool,
        dry_run: bool,
    ) -> Result<Applied> {
        self.require(Role::Admin)?;
        wanted.webhooks.iter().try_for_each(check_ca)?;
        self.hash_passwords(&mut wanted).await?;
        self.run(move |admin, engine, round| {
            let scope = admin.rights.scope();
            let (plan, stranded) = match engine.plan(
                &wanted,
                Manner {
                    source,
                    prune,
                    scope,
                },
            ) {
                Ok(plan) => plan,
                Err(error) => return Ok(Err(error)),
            };
            let queues = queues_concerned(&wanted, &engine.existing(), &plan);
            let mut warnings = warnings(&plan.definitions, &queues, scope);
            warnings.extend(plan.definitions.webhook_warnings(scope));
            warnings.extend(stranded);
            let applied = Applied {
                changes: plan.changes.clone(),
                warnings,
            };
            Ok(match dry_run {
                true => Ok(applied),
                false => admin.carry_out(plan, engine, round)?.map(|()| applied),
            })
        })
        .await
    }

    /// The resources that administrators have defined, without their secrets.
    pub async fn export(&self) -> Result<Resources> {
        self.require(Role::Monitor)?;
        self.run(|admin, engine, _| {
            let (
                Existing {
                    queues,
                    definitions,
                    ..
                },
                scope,
            ) = (engine.existing(), admin.rights.scope());
            let declared = queues.iter().map(|old| old.queue);
            let is_worth_showing = |it: &&resource::Queue| {
                it.is_within(scope) && **it != resource::Queue::dead_message_queue(&it.vpn)
            };
            Ok(Ok(Resources {
                queues: declared.filter(is_worth_showing).cloned().collect(),
                ..definitions.export(scope)
            }))
        })
        .await
    }

    /// A password that has not changed keeps its hash, so that its user stays connected.
    async fn hash_passwords(&self, wanted: &mut Resources) -> Result<()> {
        let (directory, mut hashes) = (self.node.logins.directory(), HashMap::new());
        for user in &mut wanted.users {
            user.check()?;
            let Some(password) = user.password.take() else {
                continue;
            };
            let current = directory
                .user(&user.name)
                .filter(|it| it.is_within(self.rights.scope()));
            let current = current.and_then(|it| it.password_hash.as_ref());
            let key = (password, current.map(|hash| hash.as_str()));
            if !hashes.contains_key(&key) {
                let hash = self
                    .node
                    .logins
                    .gate
                    .hash(&user.name, key.0.0.as_bytes(), current);
                hashes.insert(key.clone(), hash.await);
            }
            user.password_hash = Some(hashes[&key].clone());
        }
        Ok(())
    }

    pub(super) fn carry_out(
        &self,
        plan: Plan,
        engine: &mut Engine,
        round: &mut Round<'_>,
    ) -> io::Result<Result<()>> {
        let Plan {
            put,
            delete,
            definitions,
            changes,
        } = plan;
        let redefines = definitions != **engine.leader.state.definitions();
        if (redefines || !put.is_empty()) && !engine.has_room() {
            return Ok(Err(AdminError::DiskFull));
        }
        let numbers: HashMap<_, _> = definitions
            .vpn_names()
            .map(String::from)
            .zip((0..).map(VpnId))
            .collect();
        let is_gone = |(name, _): &(&String, &VpnId)| !definitions.has_vpn(name);
        let gone: Vec<_> = numbers
            .iter()
            .filter(is_gone)
            .map(|(_, &vpn)| vpn)
            .collect();
        if redefines {
            let before = engine.stores();
            engine.leader.define(definitions.into());
            before
                .into_iter()
                .chain(engine.stores())
                .for_each(|store| engine.route_queue(store));
            engine.review_access();
        }
        let state = &engine.leader.state;
        let deleted = delete
            .iter()
            .filter_map(|it| state.queue_named(numbers[&it.vpn], &it.name));
        let abandoned = gone
            .iter()
            .flat_map(|&vpn| state.queues_from(vpn, "").map(|(id, _)| id));
        for queue in deleted.chain(abandoned).collect::<Vec<_>>() {
            engine.remove_queue(queue, &Ending::QueueDeleted, round)?;
        }
        for (settings, source) in put {
            let vpn = numbers[&settings.vpn];
            let queue = engine
                .leader
                .put_queue(vpn, QueueKind::Administered, source, settings);
            engine.route_queue(queue);
        }
        if redefines
            || changes
                .iter()
                .any(|it| matches!(it.action, Action::Update { .. }))
        {
            engine.review_consumers();
        }
        for change in changes
            .iter()
            .filter(|it| !matches!(it.action, Action::Keep { .. }))
        {
            let is_nodes = change.kind == ResourceKind::Vpn;
            self.audit(
                if is_nodes {
                    VpnId::DEFAULT
                } else {
                    numbers[&change.vpn]
                },
                change,
                round,
            );
        }
        Ok(Ok(()))
    }
}

fn check_ca(webhook: &Webhook) -> Result<()> {
    let is_unusable = (webhook.ca.as_ref()).is_some_and(|ca| trusting_pem(ca, None).is_err());
    Ok(webhook
        .refuse(is_unusable.then_some("its `ca` must be one or more certificates, as PEM"))?)
}

/// The queues that are wanted, and those that stay beside an ACL profile that is.
fn queues_concerned(
    wanted: &Resources,
    existing: &Existing<'_>,
    plan: &Plan,
) -> Vec<resource::Queue> {
    let vpns: HashSet<_> = wanted.acls.iter().map(|acl| &acl.vpn).collect();
    let replaced = wanted.queues.iter().chain(&plan.delete);
    let replaced: HashSet<_> = replaced.map(|it| (&it.vpn, &it.name)).collect();
    let others = (existing.queues.iter().map(|old| old.queue))
        .filter(|it| vpns.contains(&it.vpn) && !replaced.contains(&(&it.vpn, &it.name)));
    wanted.queues.iter().chain(others).cloned().collect()
}

impl Engine {
    /// Has an administered queue, a cache or a replay log attract what its settings say.
    pub(crate) fn route_queue(&mut self, id: QueueId) {
        let mut routes = self.node.routes.write();
        let Some(Queue {
            vpn,
            kind,
            settings,
            ..
        }) = self.leader.state.queue(id)
        else {
            return routes.remove_queue(id);
        };
        routes.set_queue(
            *vpn,
            id,
            *kind != QueueKind::Administered,
            settings.all_subscriptions(),
        );
        match settings.user_subscriptions.is_empty() {
            true => self.extended.remove(&id),
            false => self.extended.insert(id),
        };
    }

    /// The queues of caches and replay logs.
    fn stores(&self) -> Vec<QueueId> {
        let stores = self
            .leader
            .state
            .queues()
            .filter(|(_, it)| it.kind.is_store());
        stores.map(|(id, _)| id).collect()
    }

    pub(super) fn existing(&self) -> Existing<'_> {
        let (state, mut existing) = (&self.leader.state, Existing::default());
        existing.definitions = state.definitions().clone();
        for (_, queue) in state.queues() {
            match queue.kind {
                QueueKind::Administered => existing.queues.push(ExistingQueue {
                    queue: &queue.settings,
                    source: queue.source,
                    depth: queue.len(),
                }),
                kind if kind.is_store() && *queue.name != *Cache::RETAINED => {
                    existing
                        .stored_messages
                        .insert((&queue.settings.vpn, &queue.name), queue.len());
                }
                _ => *existing.clients_messages.entry(queue.vpn).or_default() += queue.len(),
            }
        }
        existing
    }

    /// The plan comes with its warnings about subscriptions by name.
    pub(super) fn plan(
        &self,
        wanted: &Resources,
        manner: Manner<'_>,
    ) -> Result<(Plan, Vec<String>)> {
        let (existing, state) = (self.existing(), &self.leader.state);
        let plan = resource::plan(&existing, wanted, manner)?;
        let warnings = self.check_catalogs((wanted, manner.source), &existing, &plan)?;
        let is_taken = |queue: &&resource::Queue| {
            let vpn = state.definitions().vpn_id(&queue.vpn);
            let namesake = vpn.and_then(|vpn| state.queue(state.queue_named(vpn, &queue.name)?));
            namesake.is_some_and(|it| it.kind == QueueKind::Temporary)
        };
        match plan.put.iter().map(|(queue, _)| queue).find(is_taken) {
            Some(taken) => Err(AdminError::Exists(taken.name.clone())),
            None => Ok((plan, warnings)),
        }
    }
}
