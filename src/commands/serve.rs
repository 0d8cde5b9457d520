use std::io::ErrorKind;
use std::net::SocketAddr;
use std::path::PathBuf;

use miette::{IntoDiagnostic, WrapErr, miette};
use tokio::signal::unix::{SignalKind, signal};
use topicmesh_broker::{Anonymous, Broker, Listener, Settings};
use topicmesh_http::AdminToken;
use topicmesh_webhook::Webhooks;
use tracing::level_filters::LevelFilter;
use tracing::{info, warn};

use super::reload;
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
        let mqtt = bind("mqtt", config.listen.mqtt.0)?;
        let amqp = bind("amqp", config.listen.amqp.0)?;
        let http = bind("http", config.listen.http.0)?;
        let (credentials, resources) = (config.credentials()?, config.resources()?);
        let settings = Settings {
            tracing: config.tracing(|name| std::env::var(name).ok())?,
            ..config.settings()
        };
        let bind_tls = |key, address: Option<Address>| {
            (address.zip(credentials.clone()))
                .map(|(address, tls)| bind(key, address.0).map(|listener| listener.with_tls(tls)))
                .transpose()
        };
        let mqtts = bind_tls("mqtts", config.listen.mqtts)?;
        let amqps = bind_tls("amqps", config.listen.amqps)?;
        let https = bind_tls("https", config.listen.https)?;
        let _log = logging::start(self.log_level);
        let catch = |kind| {
            signal(kind)
                .into_diagnostic()
                .wrap_err("cannot catch signals")
        };
        let (mut terminate, mut interrupt) = (
            catch(SignalKind::terminate())?,
            catch(SignalKind::interrupt())?,
        );
        let mut hangup = catch(SignalKind::hangup())?;
        if let Err(error) = rlimit::increase_nofile_limit(u64::MAX) {
            warn!("cannot raise the limit on open files: {error}");
        }

        let (broker, shards) = Broker::start(settings)
            .into_diagnostic()
            .wrap_err("cannot start the broker")?;
        let settings = broker.settings();
        let token = AdminToken::load_or_create(&settings.data_dir).into_diagnostic()?;
        let version = env!("CARGO_PKG_VERSION");
        info!(
            node = settings.node_name,
            shards = settings.shards,
            "topicmesh {version} started"
        );
        let (admin, file) = (broker.admin(), self.config.as_deref());
        if let Some(file) = file {
            reload::at_start(&admin, file, resources).await?;
        }
        let webhooks = Webhooks::start(&broker);
        match broker.anonymous() {
            open @ Anonymous::Everything => info!("{}", describe_access(open)),
            other => warn!("{}", describe_access(other)),
        }
        if settings.is_secured && !config.listen.plain().all(Address::is_loopback) {
            warn!(
                "`mqtt`, `amqp` and `http` are not encrypted, so passwords and tokens cross the \
                 network in the clear; use `mqtts`, `amqps` and `https` off loopback"
            );
        }
        if let Some(tracing) = &settings.tracing {
            info!("exporting spans to {}", tracing.collector);
        }
        info!("listening for MQTT on {}", mqtt.address());
        info!("listening for AMQP on {}", amqp.address());
        info!("listening for HTTP on {}", http.address());
        for (protocol, listener) in [("MQTTS", &mqtts), ("AMQPS", &amqps), ("HTTPS", &https)] {
            if let Some(listener) = listener {
                info!("listening for {protocol} on {}", listener.address());
            }
        }
        let serving_mqtts = async {
            broker.serve_mqtt(mqtts?).await;
            Some(())
        };
        let serving_amqps = async {
            broker.serve_amqp(amqps?).await;
            Some(())
        };
        let http = [http].into_iter().chain(https);
        let origins = config.listen.allowed_origins();
        let reloading = async {
            while hangup.recv().await.is_some() {
                if let Some(credentials) = &credentials {
                    credentials.reload();
                }
                reload::on_hangup(&admin, file).await;
            }
        };
        let outcome = tokio::select! {
            () = broker.serve_mqtt(mqtt) => Ok(()),
            Some(()) = serving_mqtts => Ok(()),
            () = broker.serve_amqp(amqp) => Ok(()),
            Some(()) = serving_amqps => Ok(()),
            () = topicmesh_http::serve(http, broker.clone(), origins, token) => Ok(()),
            () = reloading => Ok(()),
            _ = terminate.recv() => Ok(()),
            _ = interrupt.recv() => Ok(()),
            cause = shards.failure() => Err(miette!(
                help = "mend the cause, run `topicmesh store check`, and start the broker again",
                "the broker has stopped, because its storage failed: {cause}"
            )),
        };
        info!("stopping");
        webhooks.stop().await;
        drop(shards);
        info!("stopped");
        outcome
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
