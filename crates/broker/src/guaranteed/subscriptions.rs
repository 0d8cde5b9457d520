//! Making and ending the subscriptions of clients that the spool knows.

use std::io;
use std::sync::Arc;

use topicmesh_resource::Since;
use topicmesh_spool::{Command, QueueId, StoredSubscription};
use topicmesh_topic::Subscription;

use super::admin::AdminError;
use super::engine::{Engine, Round};
use crate::client::Client;
use crate::events::Subject;
use crate::mqtt::{Change, Target, Wish};
use crate::refusal::Refusal;

impl Engine {
    pub(super) fn change_subscriptions(
        &mut self,
        client: &Arc<Client>,
        change: &Change,
        round: &mut Round<'_>,
    ) -> io::Result<()> {
        if self.presences.is_halted(client) {
            return Ok(());
        }
        let mut verdicts = change.verdicts.clone();
        for stored in &change.filters {
            match Wish::of(stored) {
                Err(refusal) => verdicts.refuse(refusal),
                Ok(wish) if !verdicts.is_subscribe => {
                    let was_replaying = self.leave(client, &wish);
                    let existed = self.unsubscribe(client, &wish, None)? || was_replaying;
                    let direct = match &wish.target {
                        Target::Topics(subscription) => Some(subscription),
                        _ => None,
                    };
                    verdicts.unsubscribed(client, direct, existed);
                }
                Ok(wish) => match self.check(client, &wish, stored, change.is_temporary) {
                    Ok(()) => {
                        let outcome = self.join(client, &wish, stored, change.replay.as_ref())?;
                        self.set_credit(client, &wish, change.credit);
                        verdicts.subscribed(&stored.text, outcome.map(|()| wish.grant));
                    }
                    Err(refusal) => verdicts.refuse(refusal),
                },
            }
        }
        self.node.routes.write().end_interim(client);
        round.must_commit = true;
        verdicts.send(client, &mut round.turn);
        Ok(())
    }

    pub(crate) fn subscribe_guest(
        &mut self,
        client: &Arc<Client>,
        stored: &StoredSubscription,
        replay: Option<&Result<Since, Refusal>>,
    ) -> io::Result<Result<(), AdminError>> {
        let checked = Wish::of(stored)
            .and_then(|wish| self.check(client, &wish, stored, false).map(|()| wish));
        let outcome = match checked {
            Ok(wish) => self.join(client, &wish, stored, replay)?,
            Err(refusal) => Err(refusal),
        };
        Ok(outcome.map_err(|refusal| self.refuse_subscription(client, refusal).into()))
    }

    pub(super) fn refuse_subscription(&self, client: &Client, refusal: Refusal) -> Refusal {
        let why = format_args!("subscription refused: {refusal}");
        self.node
            .report(refusal.cause(), 1, Subject::Client(client), &why);
        refusal
    }

    /// Whether a subscription is stored. A clean client's own topics are only in the routes.
    pub(super) fn is_kept(&mut self, client: &Arc<Client>, wish: &Wish<'_>) -> bool {
        self.presences.of(client).is_stored || !matches!(wish.target, Target::Topics(_))
    }

    pub(super) fn subscribe(
        &mut self,
        client: &Arc<Client>,
        wish: &Wish<'_>,
        stored: &StoredSubscription,
    ) -> io::Result<Result<(), Refusal>> {
        if let Target::Topics(subscription) = &wish.target
            && !self.is_kept(client, wish)
        {
            self.forget(client, wish, None)?;
            let limit = self.node.settings.limits.max_subscriptions;
            let (rights, mut routes) = (client.clearance.rights(), self.node.routes.write());
            routes.end_interim_of(client, &subscription.filter);
            return Ok(routes.subscribe_within(
                client,
                subscription,
                wish.grant,
                limit,
                rights.vpn(),
            ));
        }
        let (session, key) = (self.session_of(client), wish.key());
        if self.stored_under(session, &key).as_ref() != Some(stored) {
            self.unsubscribe(client, wish, Some(wish))?;
            self.leader.state.execute(Command::Subscribe {
                queue: session,
                key: &key,
                subscription: Some(stored.clone()),
            });
            self.install(session, wish, stored);
            self.activate(client, session, wish, stored);
        }
        Ok(Ok(()))
    }

    /// Removes whatever the client has under the wish's key, and says whether there was anything.
    pub(super) fn unsubscribe(
        &mut self,
        client: &Arc<Client>,
        wish: &Wish<'_>,
        successor: Option<&Wish<'_>>,
    ) -> io::Result<bool> {
        let was_direct = match &wish.target {
            Target::Topics(subscription) | Target::Group(subscription) => {
                self.node.routes.write().unsubscribe(client, subscription)
            }
            Target::Queue(_) => false,
        };
        Ok(self.forget(client, wish, successor)? || was_direct)
    }

    /// Removes the stored subscription with the wish's key. It stays installed for a successor of
    /// its own kind, which must not miss a message in between.
    fn forget(
        &mut self,
        client: &Arc<Client>,
        wish: &Wish<'_>,
        successor: Option<&Wish<'_>>,
    ) -> io::Result<bool> {
        let Some(session) = self.presences.of(client).session.map(|flow| flow.queue) else {
            return Ok(false);
        };
        let key = wish.key();
        let Some(stored) = self.stored_under(session, &key) else {
            return Ok(false);
        };
        let old = Wish::of(&stored).expect("it was granted");
        let presence = self.presences.of(client);
        if let (
            Some(grants),
            Target::Topics(Subscription {
                filter,
                share: None,
                ..
            }),
        ) = (&mut presence.grants, &old.target)
        {
            grants.remove(filter, ());
        }
        if let Some(flow) = presence.bindings.remove(&key) {
            self.node.routes.write().attend(flow.queue, client, false);
            self.retire(flow)?;
        }
        if successor.is_none_or(|new| {
            std::mem::discriminant(&new.target) != std::mem::discriminant(&old.target)
        }) {
            self.uninstall(session, &old);
        }
        self.leader.state.execute(Command::Subscribe {
            queue: session,
            key: &key,
            subscription: None,
        });
        Ok(true)
    }

    pub(super) fn stored_under(&self, session: QueueId, key: &str) -> Option<StoredSubscription> {
        self.leader
            .state
            .session(session)?
            .subscriptions
            .get(key)
            .cloned()
    }
}
