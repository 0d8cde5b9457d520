//! Topic endpoints: the queues that exist for links' subscriptions.
//!
//! A queue's name says whose it is, so no user can reach another's:
//!
//! | Name | Lasts |
//! |---|---|
//! | `#link/SESSION/LINK` | As long as its link |
//! | `#inbox/SESSION/N` | As long as the link that made this temporary queue |
//! | `#shared:USER/CLIENT/NAME` | While it has links |
//! | `#durable:USER/CLIENT/NAME` | Until its last link closes rather than detaches |

use std::io;
use std::sync::Arc;

use percent_encoding::percent_decode_str;
use topicmesh_amqp::{LinkId, Recalled};
use topicmesh_message::SessionId;
use topicmesh_resource::{
    self as resource, Access, Login, QueueKind, QueueSubscription, Source, UserSubscription,
};
use topicmesh_selector::Selector;
use topicmesh_spool::{FlowId, QueueId, Refused};
use topicmesh_topic::{Subscription, Syntax, escape_level};

use super::engine::{Engine, Round};
use crate::admission::admit_subscription;
use crate::client::Client;
use crate::ending::Ending;
use crate::link::EndpointName;
use crate::refusal::Refusal;

/// Ends the name of a subscription that leaves out its own client's messages.
const NO_LOCAL: &str = "/no-local";
const NO_EXPORT: &str = "#noexport/";

pub(super) struct Endpoint {
    /// In native syntax.
    subscription: String,
    /// Whose rights screen what it attracts.
    login: Option<Login>,
    client_id: Option<Arc<str>>,
    left_out: LeftOut,
    /// Whether a link keeps it, whoever reads it.
    is_inbox: bool,
    /// For a `#share/`, the link that reads the share's queue. The endpoint only stands for it there.
    member: Option<(Arc<Client>, LinkId)>,
}

/// Whose messages an endpoint does not take.
#[derive(PartialEq)]
enum LeftOut {
    Nobody,
    Connection(SessionId),
    /// Those of any connection with its user and client id.
    Client,
}

impl Endpoint {
    fn of(client: &Client, subscription: &str) -> Self {
        Self {
            subscription: subscription.into(),
            login: client.clearance.rights().login().cloned(),
            client_id: Some(client.name.clone()),
            left_out: LeftOut::Nobody,
            is_inbox: false,
            member: None,
        }
    }

    fn subscription(&self) -> Subscription<'_> {
        Subscription::parse(&self.subscription, Syntax::Native)
            .expect("it was parsed before it was kept")
    }
}

impl Engine {
    /// Makes or finds an endpoint, and returns it with the queue to read, which for a `#share/` is
    /// the share's. The selector is taken if the endpoint applies it.
    pub(super) fn open_endpoint(
        &mut self,
        client: &Arc<Client>,
        link: LinkId,
        (text, no_local, selector): (&str, bool, &mut Option<Selector>),
        name: Option<&EndpointName>,
        round: &mut Round<'_>,
    ) -> Result<(QueueId, QueueId), Refusal> {
        let subscription = Subscription::parse(text, Syntax::Native).map_err(Refusal::Filter)?;
        admit_subscription(
            &subscription,
            client,
            &client.clearance.rights(),
            &self.node.settings,
        )?;
        let mut endpoint = Endpoint::of(client, text);
        let mut settings = resource::Queue::named(&format!("#link/{}/{link}", client.session.0));
        settings.selector = selector.take_if(|_| subscription.share.is_none());
        let Some(name) = name else {
            if no_local {
                endpoint.left_out = LeftOut::Connection(client.session);
            }
            endpoint.member = subscription.share.map(|_| (client.clone(), link));
            let id = self.create_endpoint(client, endpoint, QueueKind::Temporary, settings)?;
            return Ok((
                id,
                subscription
                    .share
                    .map_or(id, |_| self.join_group(id, &subscription, None)),
            ));
        };
        settings.name = queue_name(client, name) + if no_local { NO_LOCAL } else { "" };
        settings.access = if name.is_shared {
            Access::NonExclusive
        } else {
            Access::Exclusive
        };
        endpoint.left_out = if no_local {
            LeftOut::Client
        } else {
            LeftOut::Nobody
        };
        endpoint.client_id.take_if(|_| name.is_global);
        // Its backlog may hold what the client has since lost the right to.
        client.clearance.begin_screening();
        if let Some(id) = self.endpoint_named(client, name) {
            let (old, known) = (
                &self
                    .leader
                    .state
                    .queue(id)
                    .expect("it was just found")
                    .settings,
                &self.endpoints[&id],
            );
            let is_same = (&old.name, &old.selector, old.access)
                == (&settings.name, &settings.selector, settings.access)
                && known.subscription().key() == subscription.key();
            let in_use = |how| Err(Refusal::SubscriptionInUse(name.name.clone(), how));
            match (self.leader.is_bound(id), is_same) {
                (true, _) if !name.is_shared || old.is_exclusive() => {
                    return in_use("has a consumer already, and is not shared");
                }
                (true, false) => return in_use("has consumers of another topic or selector"),
                (_, true) => return Ok((id, id)),
                // JMS says that a subscription which is asked for with other terms begins anew.
                (false, false) => self.delete_queue(id, &Ending::QueueDeleted, round),
            }
        }
        round.must_commit |= name.is_durable;
        let kind = if name.is_durable {
            QueueKind::Durable
        } else {
            QueueKind::Temporary
        };
        self.create_endpoint(client, endpoint, kind, settings)
            .map(|id| (id, id))
    }

    /// A durable subscription, which its user may end even if it may no longer receive from it.
    pub(super) fn find_endpoint(
        &mut self,
        client: &Client,
        name: &EndpointName,
    ) -> Result<(QueueId, Recalled), Refusal> {
        let id = self
            .endpoint_named(client, name)
            .ok_or_else(|| Refusal::UnknownSubscription(name.name.clone()))?;
        if self.leader.is_bound(id) {
            return Err(Refusal::SubscriptionInUse(
                name.name.clone(),
                "has a consumer",
            ));
        }
        client.clearance.begin_screening();
        let (endpoint, settings) = (
            &self.endpoints[&id],
            &self
                .leader
                .state
                .queue(id)
                .expect("it was just found")
                .settings,
        );
        let terms = Recalled {
            subscription: endpoint.subscription.clone(),
            selector: settings.selector.as_ref().map(Selector::to_string),
            no_local: endpoint.left_out != LeftOut::Nobody,
            is_shared: !settings.is_exclusive(),
        };
        Ok((id, terms))
    }

    /// Makes a temporary queue for a topic of the client's inbox.
    pub(super) fn create_inbox_queue(
        &mut self,
        client: &Client,
        topic: &str,
    ) -> Result<QueueId, Refusal> {
        let endpoint = Endpoint {
            is_inbox: true,
            ..Endpoint::of(client, topic)
        };
        let settings = resource::Queue {
            access: Access::NonExclusive,
            ..resource::Queue::named(&inbox_queue_name(client, topic))
        };
        self.create_endpoint(client, endpoint, QueueKind::Temporary, settings)
    }

    pub(super) fn inbox_queue(&self, client: &Client, topic: &str) -> Option<QueueId> {
        let found = self
            .leader
            .state
            .queue_named(client.vpn, &inbox_queue_name(client, topic));
        found.filter(|id| {
            self.endpoints
                .get(id)
                .is_some_and(|it| it.subscription == topic)
        })
    }

    /// Ends an endpoint that a link has left, unless it is to last.
    pub(super) fn leave_endpoint(&mut self, id: QueueId, closes: bool, round: &mut Round<'_>) {
        let Some((endpoint, queue)) = self.endpoints.get(&id).zip(self.leader.state.queue(id))
        else {
            return;
        };
        if endpoint.is_inbox
            || !self.leader.is_bound(id) && (closes || queue.kind != QueueKind::Durable)
        {
            self.delete_queue(id, &Ending::QueueDeleted, round);
        }
    }

    /// Takes an endpoint whose queue is being deleted out of its share.
    pub(super) fn forget_endpoint(&mut self, id: QueueId) {
        if let Some(endpoint) = self.endpoints.remove(&id)
            && let share @ Subscription { share: Some(_), .. } = endpoint.subscription()
        {
            self.leave_group(id, &share);
        }
    }

    /// Deletes an endpoint, and tells the links that read it or its share why.
    pub(super) fn evict_endpoint(
        &mut self,
        id: QueueId,
        ending: &Ending,
        round: &mut Round<'_>,
    ) -> io::Result<()> {
        if let Some((client, link)) = self.endpoints.get(&id).and_then(|it| it.member.clone()) {
            self.detach_link(&client, link, false, round)?;
            self.cut_link(&client, link, ending, round);
        }
        self.delete_queue(id, ending, round);
        Ok(())
    }

    /// Decides whether a client may go on reading an endpoint.
    pub(super) fn check_endpoint(
        &mut self,
        client: &Client,
        id: QueueId,
        flow: FlowId,
    ) -> Result<(), Refusal> {
        let Some(text) = self.endpoints.get(&id).map(|it| it.subscription.clone()) else {
            return Ok(());
        };
        let subscription = Subscription::parse(&text, Syntax::Native).map_err(Refusal::Filter)?;
        admit_subscription(
            &subscription,
            client,
            &client.clearance.rights(),
            &self.node.settings,
        )?;
        if subscription.share.is_some() {
            self.screen_flow(client, &subscription, flow);
        }
        self.note_endpoint_login(client, id);
        Ok(())
    }

    /// Whether an endpoint leaves out what this client publishes.
    #[inline]
    pub(super) fn is_local_to(&self, id: QueueId, publisher: &Client) -> bool {
        self.endpoints
            .get(&id)
            .is_some_and(|endpoint| match endpoint.left_out {
                LeftOut::Nobody => false,
                LeftOut::Connection(session) => session == publisher.session,
                LeftOut::Client => {
                    endpoint.client_id.as_ref() == Some(&publisher.name)
                        && endpoint.login.as_ref().map(|it| &it.user) == publisher.user.as_ref()
                }
            })
    }

    /// Has an endpoint take only what its user may now receive.
    pub(super) fn govern_endpoint(&mut self, id: QueueId) {
        let (endpoint, vpn) = (&self.endpoints[&id], self.vpn_of(id));
        let rights = self.node.logins.directory().recall(
            vpn,
            endpoint.login.as_ref(),
            endpoint.client_id.clone(),
        );
        match rights.filter(|it| it.has_barred_topics()) {
            Some(rights) => self.screens.insert(id, rights),
            None => self.screens.remove(&id),
        };
    }

    /// Puts a durable subscription back in force after a restart.
    pub(super) fn restore_endpoint(&mut self, id: QueueId) {
        let queue = self.leader.state.queue(id).expect("it is stored");
        let mut levels = queue.name.split('/').skip(1);
        let client_id = levels.next().filter(|it| !it.is_empty());
        let filter = String::from_iter(
            queue
                .settings
                .all_subscriptions()
                .map(|it| it.filter.as_str()),
        );
        let endpoint = Endpoint {
            // A filter that itself starts with the prefix came after one, and must again.
            subscription: match filter.starts_with(NO_EXPORT) {
                true => [NO_EXPORT, &filter].concat(),
                false => filter,
            },
            login: queue
                .settings
                .user_subscriptions
                .first()
                .map(|it| it.by.clone()),
            client_id: client_id.map(|it| percent_decode_str(it).decode_utf8_lossy().into()),
            left_out: if levels.count() > 1 {
                LeftOut::Client
            } else {
                LeftOut::Nobody
            },
            is_inbox: false,
            member: None,
        };
        self.install_endpoint(id, endpoint);
    }

    /// Has an endpoint judged by its reader's login, since another group may let its user in now.
    fn note_endpoint_login(&mut self, client: &Client, id: QueueId) {
        let rights = client.clearance.rights();
        let known = self.endpoints.get_mut(&id).and_then(|it| it.login.as_mut());
        let Some((known, login)) = known.zip(rights.login()).filter(|it| it.0 != it.1) else {
            return;
        };
        known.clone_from(login);
        let queue = self
            .leader
            .state
            .queue(id)
            .expect("an endpoint has a queue");
        let (kind, mut settings) = (queue.kind, resource::Queue::clone(&queue.settings));
        for subscription in &mut settings.user_subscriptions {
            subscription.by.clone_from(login);
        }
        self.leader
            .put_queue(client.vpn, kind, Source::Api, settings);
        self.govern_endpoint(id);
    }

    fn create_endpoint(
        &mut self,
        client: &Client,
        endpoint: Endpoint,
        kind: QueueKind,
        mut settings: resource::Queue,
    ) -> Result<QueueId, Refusal> {
        let rights = client.clearance.rights();
        self.node
            .routes
            .read()
            .admit_subscriptions(rights.vpn(), 1)?;
        if !self.has_room() {
            return Err(Refused::DiskFull.into());
        }
        let subscription = QueueSubscription {
            filter: endpoint.subscription().filter.into_owned(),
            is_exception: false,
        };
        match endpoint.login.clone() {
            // Monitors can read settings, and an inbox must stay unguessable.
            _ if kind != QueueKind::Durable
                && subscription.filter.is_reserved()
                && !subscription.filter.is_by_name() => {}
            Some(by) => settings
                .user_subscriptions
                .push(UserSubscription { subscription, by }),
            None => settings.subscriptions.push(subscription),
        }
        // Link credit paces its reader, who may want thousands in one transaction.
        settings.max_unacknowledged = u32::MAX;
        settings.vpn = rights.vpn().settings.name.clone();
        let id = self
            .leader
            .put_queue(client.vpn, kind, Source::Api, settings);
        self.install_endpoint(id, endpoint);
        Ok(id)
    }

    fn install_endpoint(&mut self, id: QueueId, endpoint: Endpoint) {
        let subscription = endpoint.subscription();
        if subscription.share.is_none() {
            self.node
                .routes
                .write()
                .feed(self.vpn_of(id), &subscription, id, true);
        }
        self.endpoints.insert(id, endpoint);
        self.govern_endpoint(id);
    }

    fn endpoint_named(&self, client: &Client, name: &EndpointName) -> Option<QueueId> {
        let (name, state) = (queue_name(client, name), &self.leader.state);
        state
            .queue_named(client.vpn, &name)
            .or_else(|| state.queue_named(client.vpn, &(name + NO_LOCAL)))
    }
}

fn queue_name(client: &Client, name: &EndpointName) -> String {
    let kind = if name.is_durable { "durable" } else { "shared" };
    let user = client
        .user
        .as_ref()
        .map_or_else(String::new, |user| format!(":{}", escape_level(user)));
    let client_id = if name.is_global { "" } else { &client.name };
    format!(
        "#{kind}{user}/{}/{}",
        escape_level(client_id),
        escape_level(&name.name)
    )
}

fn inbox_queue_name(client: &Client, topic: &str) -> String {
    format!(
        "#inbox/{}/{}",
        client.session.0,
        topic.rsplit('/').next().unwrap_or_default()
    )
}
