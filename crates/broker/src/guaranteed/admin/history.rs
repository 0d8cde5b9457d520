//! Reading and deleting last values, and replaying into a queue. A caller's ACL applies to all.

use std::sync::Arc;

use tokio::sync::oneshot;
use topicmesh_message::{Message, Origin, Retention, VpnId};
use topicmesh_resource::{Permission, QueueKind, Replayed, Role, Since, StoredMessage, Uncached};
use topicmesh_topic::{Filter, Subscription, Topic};

use super::{Admin, AdminError, Result};
use crate::admission::admit_filter;
use crate::guaranteed::engine::ROUND_BUDGET;
use crate::guaranteed::refill::Refill;
use crate::refusal::Refusal;

/// The last values that a filter matches, in order of topic.
pub struct CacheReader {
    admin: Admin,
    vpn: VpnId,
    filter: Arc<Filter<'static>>,
    /// The topic to go on from.
    next: Option<Vec<u8>>,
}

impl Admin {
    /// Begins to read the last values that the caller may receive.
    pub fn last_values(&self, filter: Filter<'static>) -> Result<CacheReader> {
        Ok(CacheReader {
            admin: self.clone(),
            vpn: self.admit_reading(&filter)?,
            filter: filter.into(),
            next: Some(Vec::new()),
        })
    }

    /// Publishes an empty retained message on each topic with a last value that a filter matches.
    pub async fn delete_values(&self, filter: Filter<'static>) -> Result<Uncached> {
        let (vpn, filter) = (self.admit_reading(&filter)?, Arc::new(filter));
        let (mut tally, mut next) = (Uncached::default(), Some(Vec::new()));
        while let Some(from) = next {
            let filter = filter.clone();
            let step = self.run(move |admin, engine, round| {
                let (topics, next) = engine.leader.cached_topics(vpn, &filter, from);
                let rights = admin.current_rights();
                for topic in &topics {
                    let empty = round.turn.broker_message(vpn, topic, &[], &[]);
                    let deletion = Message {
                        retention: Retention::Asked,
                        origin: Origin::Spool,
                        ..empty
                    };
                    let is_log = deletion.topic.first_level() == "#LOG";
                    if !rights.may_receive(deletion.topic) {
                        continue;
                    }
                    match round.turn.publish_unmetered(deletion, &rights) {
                        Ok(()) => {}
                        // An administrator can clear what the catalog has since ruled out.
                        Err(refusal)
                            if rights.role() == Role::Admin
                                && (is_log || matches!(refusal, Refusal::OffCatalog(_))) =>
                        {
                            round.turn.publish_own(deletion)
                        }
                        Err(_) => {
                            tally.refused += 1;
                            continue;
                        }
                    }
                    tally.deleted += 1;
                }
                if next.is_none() && tally.deleted > 0 {
                    let deed = format_args!(
                        "delete the last values of {} topics in {filter}",
                        tally.deleted
                    );
                    admin.audit(vpn, deed, round);
                }
                Ok(Ok((tally, next)))
            });
            (tally, next) = step.await?;
        }
        Ok(tally)
    }

    /// Adds to a queue what the replay logs have for a filter, and returns once that is done.
    pub async fn replay_into(
        &self,
        name: String,
        filter: Filter<'static>,
        since: Since,
    ) -> Result<Replayed> {
        let (vpn, (done, outcome)) = (self.admit_reading(&filter)?, oneshot::channel());
        let begin = self.with_queue(
            name.clone(),
            Permission::Modify,
            move |admin, engine, queue, round| {
                let target = engine.leader.state.queue(queue).expect("it exists");
                if target.kind != QueueKind::Administered || target.settings.last_value {
                    let why = "takes no replay, being a client's own or a last value queue";
                    return Ok(Err(AdminError::Unsuitable(name, why)));
                }
                let deed = format!("replay {filter} since {since} into queue {name:?}");
                let cursor = match engine
                    .leader
                    .replay(vpn, filter, since, &mut engine.store)?
                {
                    Ok(cursor) => cursor,
                    Err(unreplayable) => return Ok(Err(Refusal::from(unreplayable).into())),
                };
                admin.audit(vpn, deed, round);
                engine.leader.begin_refill(queue);
                engine.refills.push_back(Refill {
                    queue,
                    cursor,
                    caller: admin.clone(),
                    tally: Replayed::default(),
                    done,
                });
                Ok(Ok(()))
            },
        );
        begin.await?;
        outcome.await.unwrap_or(Err(AdminError::Stopped))
    }

    /// The VPN that is meant. Only an administrator reads the messages of another than its own.
    pub(super) fn readable_vpn(&self) -> Result<VpnId> {
        let vpn = self.vpn()?.id;
        if vpn != self.rights.vpn().id {
            self.require(Role::Admin)?;
        }
        Ok(vpn)
    }

    /// Decides on a filter as on a subscription, and returns the VPN that is meant.
    pub(super) fn admit_reading(&self, filter: &Filter<'_>) -> Result<VpnId> {
        let vpn = self.readable_vpn()?;
        if filter.is_by_name() {
            return Err(Refusal::NameForTopics.into());
        }
        let subscription = Subscription {
            filter: filter.clone(),
            share: None,
            exported: true,
        };
        admit_filter(&subscription, &self.rights)?;
        Ok(vpn)
    }
}

impl CacheReader {
    /// The next values, of which there may be none, or `None` at the end.
    pub async fn next_page(&mut self) -> Result<Option<Vec<StoredMessage>>> {
        let Some(from) = self.next.take() else {
            return Ok(None);
        };
        let (vpn, filter) = (self.vpn, self.filter.clone());
        let step = self.admin.run(move |admin, engine, _| {
            let (topics, next) = engine.leader.cached_topics(vpn, &filter, from);
            let (mut page, mut bytes, rights) = (Vec::new(), 0, admin.current_rights());
            for topic in topics {
                if bytes >= ROUND_BUDGET {
                    return Ok(Ok((page, Some(topic.into_bytes()))));
                }
                if Topic::new(&topic).is_ok_and(|topic| rights.may_receive(topic)) {
                    let values = engine.leader.cached(vpn, &topic, &mut engine.store)?;
                    bytes += values.iter().map(|it| it.payload.len()).sum::<usize>();
                    page.extend(values);
                }
            }
            Ok(Ok((page, next)))
        });
        let (page, next) = step.await?;
        self.next = next;
        Ok(Some(page))
    }
}
