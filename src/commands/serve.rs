use std::io::ErrorKind;
use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use futures_util::future::join_all;
use miette::{IntoDiagnostic, WrapErr, miette};
use topicmesh_broker::{Anonymous, Broker, Listener, Settings};
use topicmesh_cluster::{Protocol, Setup};
use topicmesh_http::AdminToken;
use topicmesh_resource::Resources;
use topicmesh_tls::Credentials;
use topicmesh_webhook::Webhooks;
use tracing::level_filters::LevelFilter;
use tracing::{info, warn};

use super::reload;
use super::signals::Signals;
use crate::config::{Address, Config, describe_access};
use crate::logging;

/// Run a broker.
#[derive(clap::Args)]
#[command(after_help = "Example:\n  topicmesh serve --config topicmesh.toml")]
pub struct Serve {
    /// A TOML configuration file. The options below override it.
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    /// Where stored data is kept [default: ./topicmesh-data]
    #[arg(long, value_name = "DIR")]
    data_dir: Option<PathBuf>,
    /// Where to listen for MQTT [default: 127.0.0.1:1883]
    #[arg(long, value_name = "ADDR")]
    mqtt: Option<Address>,
    /// Where to listen for AMQP 1.0 [default: 127.0.0.1:5672]
    #[arg(long, value_name = "ADDR")]
    amqp: Option<Address>,
    /// Where to listen for HTTP and WebSocket [default: 127.0.0.1:8080]
    #[arg(long, value_name = "ADDR")]
    http: Option<Address>,
    /// Where to listen for MQTT over TLS, with the files under `[tls]`.
    #[arg(long, value_name = "ADDR")]
    mqtts: Option<Address>,
    /// Where to listen for AMQP 1.0 over TLS, with the files under `[tls]`.
    #[arg(long, value_name = "ADDR")]
    amqps: Option<Address>,
    /// Where to listen for HTTP and WebSocket over TLS, with the files under `[tls]`.
    #[arg(long, value_name = "ADDR")]
    https: Option<Address>,
    /// Let clients publish and subscribe without logging in, even off loopback.
    #[arg(long)]
    allow_anonymous: bool,
    /// The least severe lines to log: error, warn, info or debug.
    #[arg(
        long,
        value_name = "LEVEL",
        env = "TOPICMESH_LOG",
        default_value = "info"
    )]
    log_level: LevelFilter,
}

impl Serve {
    pub async fn run(self) -> miette::Result<()> {
        let config = self.config()?;
        let (credentials, resources) = (config.credentials()?, config.resources()?);
        let listeners = listen(&config, credentials.as_ref())?;
        let settings = Settings {
            tracing: config.tracing(|name| std::env::var(name).ok())?,
            ..config.settings()
        };
        let _log = logging::start(self.log_level);
        let signals = Signals::catch(credentials)?;
        if let Err(error) = rlimit::increase_nofile_limit(u64::MAX) {
            warn!("cannot raise the limit on open files: {error}");
        }
        let process = Process {
            config,
            settings,
            resources,
            listeners,
            signals,
        };
        let outcome = match process.config.cluster {
            Some(_) => process.run_as_member().await,
            None => process.run_alone(self.config.as_deref()).await,
        };
        outcome.inspect(|()| info!("stopped"))
    }

    fn config(&self) -> miette::Result<Config> {
        let mut config = self
            .config
            .as_deref()
            .map(Config::load)
            .transpose()?
            .unwrap_or_default();
        config.listen.mqtt = self.mqtt.unwrap_or(config.listen.mqtt);
        config.listen.amqp = self.amqp.unwrap_or(config.listen.amqp);
        config.listen.amqps = self.amqps.or(config.listen.amqps);
        config.listen.http = self.http.unwrap_or(config.listen.http);
        config.listen.mqtts = self.mqtts.or(config.listen.mqtts);
        config.listen.https = self.https.or(config.listen.https);
        config.node.data_dir = self.data_dir.clone().or(config.node.data_dir);
        config.node.allow_anonymous = self
            .allow_anonymous
            .then_some(true)
            .or(config.node.allow_anonymous);
        Ok(config)
    }
}

/// What has been read and bound, before anything is served.
struct Process {
    config: Config,
    settings: Settings,
    resources: Resources,
    listeners: Vec<Door>,
    signals: Signals,
}

/// A listener, with its key under `[listen]`.
struct Door(&'static str, Protocol, Listener);

impl Process {
    async fn run_alone(mut self, file: Option<&Path>) -> miette::Result<()> {
        let (broker, shards) = Broker::start(self.settings.clone())
            .into_diagnostic()
            .wrap_err("cannot start the broker")?;
        let token = AdminToken::load_or_create(&self.settings.data_dir).into_diagnostic()?;
        self.announce_start();
        let admin = broker.admin();
        if let Some(file) = file {
            reload::at_start(&admin, file, std::mem::take(&mut self.resources)).await?;
        }
        let webhooks = Webhooks::start(&broker);
        self.announce_access(broker.anonymous(), "");

        let (http, others): (Vec<_>, _) = self
            .listeners
            .into_iter()
            .partition(|it| it.1 == Protocol::Http);
        let (http, origins) = (
            http.into_iter().map(|it| it.2),
            self.config.listen.allowed_origins(),
        );
        let messaging =
            others
                .into_iter()
                .map(async |Door(_, protocol, listener)| match protocol {
                    Protocol::Amqp => broker.serve_amqp(listener).await,
                    _ => broker.serve_mqtt(listener).await,
                });
        let outcome = tokio::select! {
            _ = join_all(messaging) => Ok(()),
            () = topicmesh_http::serve(http, broker.clone(), origins, token) => Ok(()),
            () = self.signals.until_stop(async || reload::on_hangup(&admin, file).await) => Ok(()),
            cause = shards.failure() => Err(miette!(
                help = "mend the cause, run `topicmesh store check`, and start the broker again",
                "the broker has stopped, because its storage failed: {cause}"
            )),
        };
        webhooks.stop().await;
        outcome
    }

    async fn run_as_member(mut self) -> miette::Result<()> {
        let cluster = self.config.cluster.take().expect("it is a member");
        let (listen, tls) = (cluster.address()?, cluster.credentials()?);
        self.announce_start();
        let anonymous = self.settings.openness.now(self.settings.is_secured);
        self.announce_access(anonymous, ", unless the cluster has ever had a login");
        let setup = Setup {
            charter: cluster.charter,
            listen,
            tls,
            settings: self.settings,
            resources: self.resources,
            allowed_origins: self.config.listen.allowed_origins(),
        };
        let listeners = self.listeners.into_iter().map(|it| (it.1, it.2)).collect();
        let stop = self.signals.until_stop(async || {
            info!(
                "a cluster's file is not read again; change its resources with `topicmesh apply`"
            );
        });
        topicmesh_cluster::run(setup, listeners, stop)
            .await
            .into_diagnostic()
    }

    fn announce_start(&self) {
        let (
            version,
            Settings {
                node_name, shards, ..
            },
        ) = (env!("CARGO_PKG_VERSION"), &self.settings);
        info!(node = node_name, shards, "topicmesh {version} started");
    }

    fn announce_access(&self, anonymous: Anonymous, proviso: &str) {
        match anonymous {
            open @ Anonymous::Everything => info!("{}{proviso}", describe_access(open)),
            other => warn!("{}", describe_access(other)),
        }
        if self.settings.is_secured && !self.config.listen.plain().all(Address::is_loopback) {
            warn!(
                "`mqtt`, `amqp` and `http` are not encrypted, so passwords and tokens cross the \
                 network in the clear; use `mqtts`, `amqps` and `https` off loopback"
            );
        }
        if let Some(tracing) = &self.settings.tracing {
            info!("exporting spans to {}", tracing.collector);
        }
        for Door(key, _, listener) in &self.listeners {
            info!(
                "listening for {} on {}",
                key.to_uppercase(),
                listener.address()
            );
        }
    }
}

fn listen(
    Config { listen, .. }: &Config,
    tls: Option<&Arc<Credentials>>,
) -> miette::Result<Vec<Door>> {
    let wanted = [
        ("mqtt", Protocol::Mqtt, Some(listen.mqtt), None),
        ("amqp", Protocol::Amqp, Some(listen.amqp), None),
        ("http", Protocol::Http, Some(listen.http), None),
        ("mqtts", Protocol::Mqtt, listen.mqtts, tls),
        ("amqps", Protocol::Amqp, listen.amqps, tls),
        ("https", Protocol::Http, listen.https, tls),
    ];
    let doors = wanted
        .into_iter()
        .filter_map(|(key, protocol, address, tls)| {
            let secure = |listener| tls.cloned().into_iter().fold(listener, Listener::with_tls);
            Some(bind(key, address?.0).map(|it| Door(key, protocol, secure(it))))
        });
    doors.collect()
}

fn bind(key: &str, address: SocketAddr) -> miette::Result<Listener> {
    Listener::bind(address).map_err(|error| {
        let other = format!("choose another address with --{key} or `{key}` under [listen]");
        let help = match error.kind() {
            ErrorKind::AddrInUse => format!("stop the program that is using that port, or {other}"),
            _ => other,
        };
        miette!(
            help = help,
            "cannot listen for {} on {address}: {error}",
            key.to_uppercase()
        )
    })
}
