//! Keeping barred messages out of the queues that clients' subscriptions feed.
//!
//! Delivery checks again, since a right can be revoked while a message waits.

use std::fmt;

use topicmesh_access::Rights;
use topicmesh_message::Message;
use topicmesh_resource::UserSubscription;
use topicmesh_spool::{Queue, QueueId};

use super::engine::Engine;
use crate::client::Owner;
use crate::events::Subject;

impl Engine {
    /// Whether any queue may attract what it must not take.
    #[inline]
    pub(super) fn is_screening(&self) -> bool {
        !(self.screens.is_empty() && self.extended.is_empty())
    }

    /// Whether somebody whose subscription has attracted a message to a queue may receive it.
    pub(super) fn may_hold(&self, id: QueueId, message: &Message<'_>) -> bool {
        let topic = message.topic;
        let passes = |session: &QueueId| {
            self.screens
                .get(session)
                .is_none_or(|it| it.may_receive(topic))
        };
        match self.leader.state.queue(id) {
            Some(queue) if self.extended.contains(&id) => {
                let (own, added) = (
                    &queue.settings.subscriptions,
                    &queue.settings.user_subscriptions,
                );
                own.iter()
                    .any(|it| !it.is_exception && self.node.attracts(&it.filter, message))
                    || added.iter().any(|it| self.brings(it, queue, message))
            }
            _ => {
                passes(&id)
                    && self
                        .members
                        .get(&id)
                        .is_none_or(|members| members.iter().any(passes))
            }
        }
    }

    /// The queues that may hold a message. Each of the others is reported.
    #[cold]
    pub(super) fn screen(&self, attracted: &[QueueId], message: &Message<'_>) -> Vec<QueueId> {
        let topic = message.topic;
        let (passed, barred): (Vec<_>, _) = attracted
            .iter()
            .partition(|&&id| self.may_hold(id, message));
        for (id, queue) in barred
            .into_iter()
            .filter_map(|id| Some((id, self.leader.state.queue(id)?)))
        {
            let why = fmt::from_fn(|f| {
                match self
                    .screens
                    .get(&id)
                    .and_then(|it| it.withholding_rule(topic))
                {
                    Some(rule) => write!(f, "for queue {}, {rule}", queue.name),
                    None => write!(
                        f,
                        "nobody who subscribed queue {} may receive {topic}",
                        queue.name
                    ),
                }
            });
            self.node
                .report_withheld(Subject::Vpn(queue.vpn), 1, topic, &why);
        }
        passed
    }

    /// The rights that the user of a session has now, unless its VPN has gone.
    pub(super) fn rights_of(&self, session: QueueId) -> Option<Rights> {
        let (queue, session) = self
            .leader
            .state
            .queue(session)
            .zip(self.leader.state.session(session))?;
        let directory = self.node.logins.directory();
        directory.recall(
            queue.vpn,
            session.login.as_ref(),
            Some(queue.client_id().into()),
        )
    }

    pub(super) fn owner_of(&self, session: QueueId) -> Option<Owner> {
        let (queue, session) = self
            .leader
            .state
            .queue(session)
            .zip(self.leader.state.session(session))?;
        let user = session.login.as_ref().map(|login| login.user.clone());
        Some((queue.vpn, user, queue.client_id().into()))
    }

    /// Has a session attract what its user's rights now say.
    pub(super) fn govern(&mut self, session: QueueId) {
        self.screens.remove(&session);
        let Some(rights) = self.rights_of(session) else {
            return;
        };
        // A clean client has its managed subscriptions in its own name.
        let connected = self.presences.by_session.get(&session);
        if connected.is_none_or(|client| self.presences.clients[client].is_stored) {
            let mut routes = self.node.routes.write();
            routes.manage_session(rights.vpn().id, session, rights.managed_subscriptions());
        }
        if rights.has_barred_topics() {
            self.screens.insert(session, rights);
        }
    }

    fn brings(&self, added: &UserSubscription, queue: &Queue, message: &Message<'_>) -> bool {
        let rights = || {
            self.node
                .logins
                .directory()
                .recall(queue.vpn, Some(&added.by), None)
        };
        !added.subscription.is_exception
            && self.node.attracts(&added.subscription.filter, message)
            && rights().is_some_and(|rights| rights.may_receive(message.topic))
    }
}
