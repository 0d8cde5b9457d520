//! What a new subscription is owed from the past: last values, or a replay.

use std::io;
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;

use topicmesh_catalog::{Reference, topics_of};
use topicmesh_message::Mode;
use topicmesh_mqtt::RetainHandling;
use topicmesh_resource::Since;
use topicmesh_spool::{Command, QueueId, StoredSubscription};
use topicmesh_topic::{Filter, Subscription};

use super::catch_up::{CatchUp, Sequel};
use super::engine::Engine;
use crate::clearance::is_notice;
use crate::client::Client;
use crate::mqtt::{Target, Wish};
use crate::refusal::Refusal;
use crate::routing::Grant;

/// What comes before the key of a managed subscription, which a client's own may equal.
const MANAGED: &str = "#managed/";
/// How many replays and snapshots a client may have under way when it asks for a replay.
const MOST_REPLAYS: usize = 1000;

impl Engine {
    /// Makes a subscription that has passed its checks, and begins to send what it is owed.
    pub(super) fn join(
        &mut self,
        client: &Arc<Client>,
        wish: &Wish<'_>,
        stored: &StoredSubscription,
        replay: Option<&Result<Since, Refusal>>,
    ) -> io::Result<Result<(), Refusal>> {
        let (filter, session) = (
            plain_filter(wish),
            self.presences.of(client).stored_session(),
        );
        if let Some(since) = replay.filter(|_| !filter.is_some_and(|it| is_notice(it.as_str()))) {
            return match (since, filter.filter(|_| session.is_none())) {
                (Ok(since), Some(filter)) => {
                    self.begin_replay(client, wish, stored, filter, *since)
                }
                (Err(refusal), _) => Ok(Err(refusal.clone())),
                (_, None) => Ok(Err(Refusal::ReplayTarget)),
            };
        }
        let Some(filter) = filter else {
            let outcome = self.subscribe(client, wish, stored)?;
            if outcome.is_ok() {
                // One with a selector has replaced whatever plain one had its filter.
                self.leave(client, wish);
            }
            return Ok(outcome);
        };
        let is_owed = match (wish.retain_handling, session) {
            (RetainHandling::Always, _) => true,
            (RetainHandling::Never, _) => false,
            (RetainHandling::IfNew, Some(session)) => {
                self.stored_under(session, &wish.key()).is_none()
            }
            (RetainHandling::IfNew, None) => !self.node.routes.read().is_subscribed(client, filter),
        };
        let outcome = self.subscribe(client, wish, stored)?;
        if outcome.is_ok() {
            self.catch_ups.end_replay(client.session, || wish.key());
            if is_owed && !is_notice(filter.as_str()) {
                self.begin_snapshot(client, filter, wish.grant, &stored.text, || wish.key());
            }
        }
        Ok(outcome)
    }

    /// Stops what a subscription is still being sent, and says whether that was a replay.
    pub(super) fn leave(&mut self, client: &Arc<Client>, wish: &Wish<'_>) -> bool {
        let key = wish.key();
        self.owe_snapshot(client, &key, false);
        let was_replaying = self.catch_ups.end_replay(client.session, || key.clone());
        self.catch_ups.remove(client.session, &key);
        was_replaying
    }

    /// Begins again each snapshot that a stored session has not had whole.
    pub(super) fn resume_snapshots(&mut self, client: &Arc<Client>, session: QueueId) {
        let owed = self
            .leader
            .state
            .session(session)
            .map(|it| it.owed_snapshots.clone());
        for key in owed.unwrap_or_default() {
            self.owe_snapshot(client, &key, false);
            if let Some(stored) = self.stored_under(session, &key)
                && let Ok(wish) = Wish::of(&stored)
                && let Some(filter) = plain_filter(&wish)
            {
                self.begin_snapshot(client, filter, wish.grant, &stored.text, || wish.key());
            } else if let Some(filter) = managed(client).find(|it| managed_key(it) == *key) {
                self.begin_managed_snapshot(client, &filter);
            }
        }
    }

    pub(super) fn send_managed_snapshots(&mut self, client: &Arc<Client>) {
        // It may have closed in the round in which it opened, and nothing would forget it again.
        if !client.spool.has_left.load(SeqCst) {
            managed(client).for_each(|filter| self.begin_managed_snapshot(client, &filter));
        }
    }

    pub(super) fn owe_managed_snapshots(&mut self, client: &Arc<Client>, session: QueueId) {
        if self.leader.state.has_values(client.vpn) && self.leader.state.session(session).is_some()
        {
            managed(client)
                .for_each(|filter| self.owe_snapshot(client, &managed_key(&filter), true));
        }
    }

    /// Stores whether a stored session is owed a snapshot, which a broken connection would cut short.
    pub(super) fn owe_snapshot(&mut self, client: &Arc<Client>, filter: &str, is_owed: bool) {
        if let Some(queue) = self.presences.of(client).stored_session()
            && let Some(session) = self.leader.state.session(queue)
            && session.owed_snapshots.contains(filter) != is_owed
        {
            self.leader.state.execute(Command::AwaitSnapshot {
                queue,
                filter,
                is_owed,
            });
        }
    }

    fn begin_managed_snapshot(&mut self, client: &Arc<Client>, filter: &Filter<'_>) {
        let grant = Grant {
            mode: Mode::Persistent,
            ..Grant::default()
        };
        self.begin_snapshot(client, filter, grant, filter.as_str(), || {
            managed_key(filter)
        });
    }

    fn begin_snapshot(
        &mut self,
        client: &Arc<Client>,
        filter: &Filter<'_>,
        grant: Grant,
        text: &str,
        key: impl FnOnce() -> String,
    ) {
        let by_name = filter.is_by_name().then(|| filter.clone().into_owned());
        let Ok(filter) = &topics_of(filter, client.clearance.rights().catalog()) else {
            return;
        };
        let is_rooted = self
            .node
            .routes
            .read()
            .value_roots(client.vpn)
            .may_match(filter);
        let may_find = is_rooted && self.leader.may_have_values(client.vpn, filter);
        if !may_find && !self.wants_notice(client) {
            return;
        }
        let (key, cursor) = (
            key(),
            self.leader
                .last_values(client.vpn, filter.clone().into_owned()),
        );
        self.owe_snapshot(client, &key, true);
        self.add_catch_up(
            client,
            CatchUp {
                key,
                text: text.into(),
                by_name,
                grant,
                cursor,
                sequel: Sequel::Nothing,
            },
        );
    }

    fn begin_replay(
        &mut self,
        client: &Arc<Client>,
        wish: &Wish<'_>,
        stored: &StoredSubscription,
        filter: &Filter<'_>,
        since: Since,
    ) -> io::Result<Result<(), Refusal>> {
        let limit = self
            .node
            .settings
            .limits
            .max_subscriptions
            .min(MOST_REPLAYS);
        if self.catch_ups.count(client.session) >= limit {
            return Ok(Err(Refusal::TooManySubscriptions(limit)));
        }
        let rights = client.clearance.rights();
        let history = rights.catalog().and_then(|it| {
            Some(it.history_of(it.select(&Reference::of(filter.as_str())?.ok()?).ok()?))
        });
        let filter = filter.clone().into_owned();
        let by_name = history.is_some().then(|| filter.clone());
        let cursor = match self.leader.replay(
            client.vpn,
            history.unwrap_or(filter),
            since,
            &mut self.store,
        )? {
            Ok(cursor) => cursor,
            Err(unreplayable) => return Ok(Err(unreplayable.into())),
        };
        self.unsubscribe(client, wish, None)?;
        let (key, text, sequel) = (
            wish.key(),
            stored.text.clone(),
            Sequel::Subscribe(stored.clone()),
        );
        self.add_catch_up(
            client,
            CatchUp {
                key,
                text,
                by_name,
                grant: wish.grant,
                cursor,
                sequel,
            },
        );
        Ok(Ok(()))
    }

    fn add_catch_up(&mut self, client: &Arc<Client>, catch_up: CatchUp) {
        // So that its shard says when it can take more.
        client.spool.has_flows.store(true, SeqCst);
        self.catch_ups.add(client, catch_up);
    }
}

/// Shares, selectors and queues get nothing from the past.
fn plain_filter<'a>(wish: &'a Wish<'_>) -> Option<&'a Filter<'a>> {
    match &wish.target {
        Target::Topics(Subscription {
            filter,
            share: None,
            ..
        }) => Some(filter),
        _ => None,
    }
}

fn managed(client: &Client) -> impl Iterator<Item = Filter<'static>> + use<> {
    Vec::from_iter(client.clearance.rights().managed_subscriptions()).into_iter()
}

fn managed_key(filter: &Filter<'_>) -> String {
    format!("{MANAGED}{filter}")
}
