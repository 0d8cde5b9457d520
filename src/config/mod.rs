//! The configuration file.

mod cluster;
mod schemas;
mod secrets;
mod source;
mod tls;
mod tracing;
mod values;

use std::num::{NonZeroU8, NonZeroUsize};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use miette::{IntoDiagnostic, bail};
use serde::Deserialize;
use topicmesh_broker::{
    self as broker, Anonymous, FullSession, Openness, Settings, SlowSubscriber,
};
use topicmesh_http::Origin;
use topicmesh_resource::{
    Acl, Application, Cache, Domain, Event, Group, Issuer, Policy, Queue, Replay, Resources, Root,
    Size, User, Vpn, Webhook,
};
use topicmesh_tls::Credentials;

pub use cluster::Cluster;
pub use source::{in_one_line, read_text};
use tls::Tls;
pub use values::Address;
use values::{KeepAlive, MessageSize, NodeName, Parsed, Timeout};

pub const DEFAULT_DATA_DIR: &str = "./topicmesh-data";

#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Config {
    pub node: Node,
    pub listen: Listen,
    pub cluster: Option<Cluster>,
    tls: Option<Tls>,
    tracing: Option<tracing::Tracing>,
    limits: Limits,
    #[serde(deserialize_with = "Resources::read_tables")]
    vpn: Vec<Vpn>,
    #[serde(deserialize_with = "Resources::read_tables")]
    acl: Vec<Acl>,
    #[serde(deserialize_with = "Resources::read_tables")]
    issuer: Vec<Issuer>,
    #[serde(deserialize_with = "Resources::read_tables")]
    user: Vec<User>,
    #[serde(deserialize_with = "Resources::read_tables")]
    group: Vec<Group>,
    #[serde(deserialize_with = "Resources::read_tables")]
    queue: Vec<Queue>,
    #[serde(deserialize_with = "Resources::read_tables")]
    policy: Vec<Policy>,
    #[serde(deserialize_with = "Resources::read_tables")]
    cache: Vec<Cache>,
    #[serde(deserialize_with = "Resources::read_tables")]
    replay: Vec<Replay>,
    #[serde(deserialize_with = "Resources::read_tables")]
    webhook: Vec<Webhook>,
    #[serde(deserialize_with = "Resources::read_tables")]
    catalog: Vec<Root>,
    #[serde(deserialize_with = "Resources::read_tables")]
    domain: Vec<Domain>,
    #[serde(deserialize_with = "Resources::read_tables")]
    event: Vec<Event>,
    #[serde(deserialize_with = "Resources::read_tables")]
    application: Vec<Application>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Node {
    name: Option<Parsed<NodeName>>,
    pub data_dir: Option<PathBuf>,
    pub allow_anonymous: Option<bool>,
    anonymous_acl: Option<String>,
    shards: Option<NonZeroU8>,
}

#[derive(Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Listen {
    #[serde(deserialize_with = "values::parse")]
    pub mqtt: Address,
    #[serde(deserialize_with = "values::parse")]
    pub amqp: Address,
    #[serde(deserialize_with = "values::parse")]
    pub http: Address,
    #[serde(deserialize_with = "values::parse_some")]
    pub mqtts: Option<Address>,
    #[serde(deserialize_with = "values::parse_some")]
    pub amqps: Option<Address>,
    #[serde(deserialize_with = "values::parse_some")]
    pub https: Option<Address>,
    allowed_origins: Vec<Parsed<Origin>>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(deny_unknown_fields)]
struct Limits {
    max_message_size: Option<MessageSize>,
    max_subscriptions: Option<usize>,
    max_topic_aliases: Option<u16>,
    max_subscriber_backlog: Option<Size>,
    max_total_backlog: Option<Size>,
    slow_subscriber: Option<SlowSubscriber>,
    max_session_size: Option<Size>,
    full_session: Option<FullSession>,
    connect_timeout: Option<Parsed<Timeout>>,
    max_keep_alive: Option<Parsed<KeepAlive>>,
}

impl Default for Listen {
    fn default() -> Self {
        Self {
            mqtt: Address(([127, 0, 0, 1], 1883).into()),
            amqp: Address(([127, 0, 0, 1], 5672).into()),
            http: Address(([127, 0, 0, 1], 8080).into()),
            mqtts: None,
            amqps: None,
            https: None,
            allowed_origins: Vec::new(),
        }
    }
}

impl Config {
    pub fn load(path: &Path) -> miette::Result<Self> {
        Self::parse(path, &read_text(path)?)
    }

    /// Like [`load`](Self::load), for a file that has been read.
    pub fn parse(path: &Path, text: &str) -> miette::Result<Self> {
        let mut config: Self = source::parse_toml(path, text)?;
        if let (Some(tls), Some(directory)) = (&mut config.tls, path.parent()) {
            tls.anchor(directory);
        }
        if let (Some(cluster), Some(directory)) = (&mut config.cluster, path.parent()) {
            cluster.anchor(directory);
        }
        if let (Some(tracing), Some(directory)) = (&mut config.tracing, path.parent()) {
            tracing.anchor(directory);
        }
        let keys = config.issuer.iter_mut().map(|it| &mut it.public_key_file);
        let authorities = config.webhook.iter_mut().map(|it| &mut it.ca_file);
        let schemas = config.event.iter_mut().map(|it| &mut it.schema);
        for file in keys.chain(authorities).chain(schemas).flatten() {
            *file = path.with_file_name(&file);
        }
        Ok(config)
    }

    /// Reads the files under `[tls]`, which there are if and only if a listener needs them.
    pub fn credentials(&self) -> miette::Result<Option<Arc<Credentials>>> {
        match (&self.tls, self.listen.encrypted().next()) {
            (None, None) => Ok(None),
            (Some(Tls(files)), Some(_)) => Ok(Some(
                Credentials::load(files.clone()).into_diagnostic()?.into(),
            )),
            (Some(_), None) => bail!(
                help = "add `mqtts = \"0.0.0.0:8883\"`, `amqps = \"0.0.0.0:5671\"` or `https = \"0.0.0.0:8443\"` under [listen]",
                "[tls] is set, but no listener uses it: `mqtt`, `amqp` and `http` are never encrypted"
            ),
            (None, Some(_)) => bail!(
                help = "name `certificate` and `key` under [tls]; `topicmesh cert` can make them",
                "`mqtts`, `amqps` and `https` need a certificate, and there is no [tls] table"
            ),
        }
    }

    /// What the tables declare, with the keys and passwords that they point to.
    pub fn resources(&self) -> miette::Result<Resources> {
        self.resources_with(|name| std::env::var(name).ok())
    }

    /// Like [`resources`](Self::resources), where `variable` stands for the environment.
    pub fn resources_with(
        &self,
        variable: impl Fn(&str) -> Option<String>,
    ) -> miette::Result<Resources> {
        let users = self
            .user
            .iter()
            .map(|user| secrets::with_password(user, &variable));
        let webhooks =
            (self.webhook.iter()).map(|it| secrets::with_ca(secrets::with_secrets(it, &variable)?));
        Ok(Resources {
            vpns: self.vpn.clone(),
            acls: self.acl.clone(),
            issuers: self
                .issuer
                .iter()
                .map(secrets::with_key)
                .collect::<Result<_, _>>()?,
            users: users.collect::<Result<_, _>>()?,
            groups: self.group.clone(),
            queues: self.queue.clone(),
            policies: self.policy.clone(),
            caches: self.cache.clone(),
            replays: self.replay.clone(),
            roots: self.catalog.clone(),
            domains: self.domain.clone(),
            events: schemas::with_schemas(&self.event)?,
            applications: self.application.clone(),
            webhooks: webhooks.collect::<Result<_, _>>()?,
        })
    }

    /// What `[tracing]` asks for, where `variable` stands for the environment.
    pub fn tracing(
        &self,
        variable: impl Fn(&str) -> Option<String>,
    ) -> miette::Result<Option<broker::Tracing>> {
        self.tracing
            .as_ref()
            .map(|it| it.load(variable))
            .transpose()
    }

    /// All but [`tracing`](Self::tracing), which needs the environment.
    pub fn settings(&self) -> Settings {
        let (node, default) = (&self.node, Settings::default());
        Settings {
            node_name: node
                .name
                .as_ref()
                .map_or(default.node_name, |name| name.0.0.clone()),
            data_dir: node.data_dir.clone().unwrap_or(default.data_dir),
            shards: node.shards.map_or(default.shards, NonZeroUsize::from),
            openness: Openness {
                at_first: self.anonymous(),
                lasts: node.allow_anonymous == Some(true),
                acl: node.anonymous_acl.clone(),
            },
            is_secured: !(self.user.is_empty() && self.issuer.is_empty())
                || self.tls.as_ref().is_some_and(|tls| tls.0.clients.is_some()),
            limits: self.limits.or(default.limits),
            tracing: None,
        }
    }

    fn anonymous(&self) -> Anonymous {
        let is_local =
            (self.listen.plain().chain(self.listen.encrypted())).all(Address::is_loopback);
        match (self.node.allow_anonymous, is_local) {
            (None | Some(true), true) => Anonymous::Everything,
            (Some(true), false) => Anonymous::Messaging,
            (Some(false), _) | (None, false) => Anonymous::Nothing,
        }
    }
}

/// Who can get in, and how to change that.
pub fn describe_access(anonymous: Anonymous) -> &'static str {
    match anonymous {
        Anonymous::Everything => "anonymous clients on this machine may do everything",
        Anonymous::Messaging => "anyone who can reach the broker may publish and subscribe",
        Anonymous::Nothing => {
            "anonymous access is off, so clients must log in as a [[user]] or with a [[group]]; to \
             let others in, start with --allow-anonymous, or set `allow_anonymous = true` under \
             [node]; local commands administer with the token in the data directory"
        }
    }
}

impl Listen {
    pub fn plain(&self) -> impl Iterator<Item = &Address> {
        [&self.mqtt, &self.amqp, &self.http].into_iter()
    }

    fn encrypted(&self) -> impl Iterator<Item = &Address> {
        [&self.mqtts, &self.amqps, &self.https]
            .into_iter()
            .flatten()
    }

    pub fn allowed_origins(&self) -> Vec<Origin> {
        self.allowed_origins
            .iter()
            .map(|origin| origin.0.clone())
            .collect()
    }
}

impl Limits {
    fn or(&self, default: broker::Limits) -> broker::Limits {
        broker::Limits {
            max_message_size: self
                .max_message_size
                .map_or(default.max_message_size, |size| size.0),
            max_subscriptions: self.max_subscriptions.unwrap_or(default.max_subscriptions),
            max_topic_aliases: self.max_topic_aliases.unwrap_or(default.max_topic_aliases),
            max_subscriber_backlog: self
                .max_subscriber_backlog
                .map_or(default.max_subscriber_backlog, Size::in_memory),
            max_total_backlog: self
                .max_total_backlog
                .map_or(default.max_total_backlog, Size::in_memory),
            slow_subscriber: self.slow_subscriber.unwrap_or(default.slow_subscriber),
            max_session_size: self
                .max_session_size
                .map_or(default.max_session_size, Size::in_memory),
            full_session: self.full_session.unwrap_or(default.full_session),
            connect_timeout: self
                .connect_timeout
                .map_or(default.connect_timeout, |timeout| timeout.0.0),
            max_keep_alive: self
                .max_keep_alive
                .map(|time| time.0.0)
                .or(default.max_keep_alive),
        }
    }
}
