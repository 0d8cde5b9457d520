//! What one client may do.

use std::fmt::Display;
use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use topicmesh_catalog::{Catalog, Publisher};
use topicmesh_resource::{Login, Permission, Queue, Role, Template};
use topicmesh_topic::{Filter, QUEUE_PREFIX, Subscription, Topic};

use crate::names::{Names, is_one_level};
use crate::profile::Profile;
use crate::rule::Reach;
use crate::vpn::Vpn;

/// What a user, the members of a group, or anonymous clients are given.
#[derive(Clone)]
pub(crate) struct Account {
    pub vpn: Arc<Vpn>,
    pub profile: Option<Arc<Profile>>,
    pub role: Role,
    pub is_confined: bool,
    pub subscriptions: Vec<Template>,
    pub conflation: Option<Duration>,
}

/// An account, with the names of one client that uses it.
#[derive(Clone)]
pub struct Rights {
    account: Arc<Account>,
    login: Option<Login>,
    client_id: Option<Arc<str>>,
    /// Whether the user's name and the client id can each be one level.
    are_levels: [bool; 2],
}

/// An ACL profile does not allow something. The text names the rule.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct Barred(String);

impl Rights {
    pub(crate) fn new(
        account: Arc<Account>,
        login: Option<Login>,
        client_id: Option<Arc<str>>,
    ) -> Self {
        let names = [login.as_ref().map(|login| &login.user), client_id.as_ref()];
        Self {
            are_levels: names.map(|name| name.is_some_and(|name| is_one_level(name))),
            account,
            login,
            client_id,
        }
    }

    /// The same client, once its account has gone.
    pub fn revoked(&self) -> Self {
        Self {
            account: Account::closed(self.account.vpn.clone()),
            ..self.clone()
        }
    }

    /// Who logged in, unless it is anonymous or the holder of the admin token.
    pub fn login(&self) -> Option<&Login> {
        self.login.as_ref()
    }

    /// The name of who logged in.
    pub fn user(&self) -> Option<&Arc<str>> {
        self.login.as_ref().map(|login| &login.user)
    }

    /// The VPN that it is in.
    #[inline]
    pub fn vpn(&self) -> &Vpn {
        &self.account.vpn
    }

    /// The catalog of its VPN, if that has one.
    #[inline]
    pub fn catalog(&self) -> Option<&Catalog> {
        self.account.vpn.catalog.as_deref()
    }

    /// The names that an event's fields may be bound to.
    #[inline]
    pub fn publisher(&self) -> Publisher<'_> {
        Publisher {
            user: self.user().map(|user| &**user),
            client_id: self.client_id.as_deref(),
        }
    }

    /// Its role within its own VPN.
    pub fn role(&self) -> Role {
        self.account.role
    }

    /// The only VPN that it may see, unless its role holds in all.
    pub fn scope(&self) -> Option<&str> {
        let is_confined = self.account.is_confined || self.role() == Role::Client;
        is_confined.then_some(&self.vpn().settings.name)
    }

    /// What it may do with a queue of a VPN within its scope.
    pub fn permission(&self, queue: &Queue) -> Permission {
        if self.role() == Role::Admin {
            Permission::Delete
        } else if queue.vpn != self.vpn().settings.name {
            Permission::None
        } else if self
            .user()
            .is_some_and(|user| queue.owner.as_deref() == Some(user))
        {
            Permission::Delete
        } else {
            queue.permission
        }
    }

    /// The subscriptions that an administrator has attached to it.
    pub fn managed_subscriptions(&self) -> impl Iterator<Item = Filter<'static>> {
        let templates = self.account.subscriptions.iter();
        templates.filter_map(|template| self.names().filter(template))
    }

    /// The least time between two direct deliveries of a topic, if an administrator has set one.
    pub fn conflation(&self) -> Option<Duration> {
        self.account.conflation
    }

    /// Decides on a publish.
    #[inline]
    pub fn admit_publish(&self, topic: Topic<'_>) -> Result<(), Barred> {
        match &self.account.profile {
            Some(profile) if !profile.publish.allows(topic, self.names()) => {
                Err(Barred(self.publish_rule(topic)))
            }
            _ => Ok(()),
        }
    }

    /// Names the rule that allows or bars a publish.
    #[cold]
    pub fn publish_rule(&self, topic: Topic<'_>) -> String {
        let Some(profile) = &self.account.profile else {
            return "no ACL profile applies".into();
        };
        let (rule, names) = (&profile.publish, self.names());
        let (is_allowed, decider) = (rule.allows(topic, names), rule.decider(topic, names));
        ruling(profile, "publish", is_allowed, topic, decider)
    }

    /// Decides on a subscription, and on its share name.
    pub fn admit_subscription(&self, subscription: &Subscription<'_>) -> Result<Reach, Barred> {
        subscription
            .share
            .map_or(Ok(()), |name| self.admit_share(name))?;
        let Some(profile) = &self.account.profile else {
            return Ok(Reach::Whole);
        };
        let filter = &subscription.filter;
        let reach = profile.subscribe.judge(filter, self.names());
        reach.map_err(|decider| Barred(ruling(profile, "subscribe", false, filter, decider)))
    }

    /// Decides on the name of a shared subscription.
    pub fn admit_share(&self, name: &str) -> Result<(), Barred> {
        let (Some(profile), Ok(level)) = (&self.account.profile, Topic::new(name)) else {
            return Ok(());
        };
        let (rule, names) = (&profile.share, self.names());
        // A name is no topic, so `*` covers those that start with `$` too.
        let plain = Topic::new("_")
            .ok()
            .filter(|_| level.is_reserved() && rule.has_catch_all());
        let level = plain.unwrap_or(level);
        match rule.allows(level, names) {
            true => Ok(()),
            false => Err(Barred(ruling(
                profile,
                "share",
                false,
                name,
                rule.decider(level, names),
            ))),
        }
    }

    /// Decides on reading a queue. One that `is_own`, made by the client, counts as a subscription
    /// to its network topic. Any other is left to its permission, unless an exception bars it.
    pub fn admit_queue(&self, name: &str, is_own: bool) -> Result<(), Barred> {
        let network_topic = [QUEUE_PREFIX, name].concat();
        let (Some(profile), Ok(topic)) = (&self.account.profile, Topic::new(&network_topic)) else {
            return Ok(());
        };
        let (rule, names) = (&profile.subscribe, self.names());
        let decider = rule.decider(topic, names);
        match rule.allows(topic, names) || decider.is_none() && !is_own {
            true => Ok(()),
            false => Err(Barred(ruling(profile, "subscribe", false, topic, decider))),
        }
    }

    /// Whether a message that one of its subscriptions has attracted may reach it.
    #[inline]
    pub fn may_receive(&self, topic: Topic<'_>) -> bool {
        if topic.is_reserved() {
            match topic.first_level() {
                "#LOG" if self.role() < Role::Monitor => return false,
                // No subscription reaches another's inbox.
                "#P2P" if topic.queue_name().is_none() => return true,
                _ => {}
            }
        }
        let profile = self.account.profile.as_ref();
        profile.is_none_or(|profile| profile.subscribe.allows(topic, self.names()))
    }

    /// Names the rule that keeps a message from it, if one does.
    pub fn withholding_rule(&self, topic: Topic<'_>) -> Option<String> {
        let profile = self.account.profile.as_ref();
        let barring = profile.filter(|it| !it.subscribe.allows(topic, self.names()));
        (!self.may_receive(topic)).then(|| match barring {
            Some(it) => ruling(
                it,
                "subscribe",
                false,
                topic,
                it.subscribe.decider(topic, self.names()),
            ),
            None => "reading broker events needs the monitor role".into(),
        })
    }

    /// Whether some topic that is not reserved may be kept from it.
    pub fn has_barred_topics(&self) -> bool {
        let profile = self.account.profile.as_ref();
        profile.is_some_and(|profile| !profile.subscribe.allows_everything())
    }

    /// Whether it may surely receive all that it could with `earlier` rights.
    pub fn receives_as_much_as(&self, earlier: &Self) -> bool {
        let profiles = [self, earlier].map(|it| it.account.profile.as_ref().map(Arc::as_ptr));
        self.role() >= earlier.role() && (profiles[0] == profiles[1] || !self.has_barred_topics())
    }

    pub(crate) fn admit_address(&self, address: IpAddr) -> Result<(), Barred> {
        self.account.profile.as_ref().map_or(Ok(()), |profile| {
            let admitted = profile.admit_address(address);
            admitted.map_err(|decider| Barred(ruling(profile, "connect", false, address, decider)))
        })
    }

    #[inline]
    fn names(&self) -> Names<'_> {
        Names {
            user: self
                .user()
                .map(|user| &**user)
                .filter(|_| self.are_levels[0]),
            client_id: self.client_id.as_deref().filter(|_| self.are_levels[1]),
        }
    }
}

impl Account {
    pub fn closed(vpn: Arc<Vpn>) -> Arc<Self> {
        Arc::new(Self {
            vpn,
            profile: Some(Arc::new(Profile::closed("of removed users"))),
            role: Role::Client,
            is_confined: true,
            subscriptions: Vec::new(),
            conflation: None,
        })
    }
}

fn ruling(
    profile: &Profile,
    rule: &str,
    is_allowed: bool,
    what: impl Display,
    exception: Option<impl Display>,
) -> String {
    let (name, verdict) = (
        &profile.acl.name,
        if is_allowed { "allows" } else { "disallows" },
    );
    let how = match exception {
        Some(exception) => format!("by the exception {exception}"),
        None => "by default, and no exception covers it".into(),
    };
    format!("the {rule} rule of the ACL profile {name} {verdict} {what} {how}")
}
