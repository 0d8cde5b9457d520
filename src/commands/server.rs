//! How client commands reach the broker, and what they say when it goes wrong.

use std::env;
use std::io::{self, Write};
use std::path::PathBuf;
use std::time::Duration;

use miette::{Report, miette};
use topicmesh_client::{Change, Client, Error, Messages, Options, Reason};
use topicmesh_tls::{ClientFiles, Identity};

pub const TLS_OPTIONS: &str = "name the broker's CA with --ca, a client certificate with --cert and \
                               --key, and a TLS port under a name that the broker's certificate has";

#[derive(clap::Args)]
pub struct Location {
    /// The broker's HTTP port, as http://HOST:PORT. For messaging, also mqtt://HOST:PORT or
    /// ws://HOST:PORT/PATH. With TLS: https://, mqtts:// and wss://. Give a cluster's members with
    /// commas between them.
    #[arg(
        long,
        value_name = "URL",
        env = "TOPICMESH_SERVER",
        default_value = "http://127.0.0.1:8080"
    )]
    pub server: String,
    /// How long to wait for the connection.
    #[arg(long, value_name = "TIME", default_value = "10s", value_parser = humantime::parse_duration)]
    pub connect_timeout: Duration,
    /// Who to log in as. The password, or without a user a JWT, is taken from TOPICMESH_PASSWORD.
    #[arg(long, value_name = "NAME", env = "TOPICMESH_USER")]
    pub user: Option<String>,
    #[command(flatten)]
    pub tls: TlsFiles,
}

#[derive(Default, clap::Args)]
pub struct TlsFiles {
    /// The CA to trust for TLS, as a PEM file [default: the system's roots]
    #[arg(long, value_name = "FILE", env = "TOPICMESH_CA")]
    ca: Option<PathBuf>,
    /// A client certificate, as a PEM file.
    #[arg(long, value_name = "FILE", env = "TOPICMESH_CERT", requires = "key")]
    cert: Option<PathBuf>,
    /// That certificate's private key, as a PEM file.
    #[arg(long, value_name = "FILE", env = "TOPICMESH_KEY", requires = "cert")]
    key: Option<PathBuf>,
}

impl TlsFiles {
    pub fn files(&self) -> ClientFiles {
        let identity = self.cert.clone().zip(self.key.clone());
        ClientFiles {
            ca: self.ca.clone(),
            identity: identity.map(|(certificate, key)| Identity { certificate, key }),
        }
    }
}

#[derive(clap::Args)]
#[command(next_help_heading = "Connection")]
pub struct Server {
    #[command(flatten)]
    location: Location,
    #[command(flatten)]
    reconnection: Reconnection,
}

#[derive(Clone, Copy, Default, clap::Args)]
pub struct Reconnection {
    /// How long to go on reconnecting after losing the connection. 0 turns it off [default: 60s]
    #[arg(long, value_name = "TIME", value_parser = humantime::parse_duration, help_heading = "Connection")]
    reconnect_timeout: Option<Duration>,
}

impl Reconnection {
    pub const NEVER: Self = Self {
        reconnect_timeout: Some(Duration::ZERO),
    };
}

impl From<Location> for Server {
    fn from(location: Location) -> Self {
        Self {
            location,
            reconnection: Reconnection::default(),
        }
    }
}

impl Server {
    pub fn with(self, reconnection: Reconnection) -> Self {
        Self {
            reconnection,
            ..self
        }
    }

    pub async fn connect(&self, options: Options) -> miette::Result<(Client, Messages)> {
        let mut options =
            (options.on_change(report)).connect_timeout(self.location.connect_timeout);
        if let Some(time) = self.reconnection.reconnect_timeout {
            options = options.reconnect_timeout(time);
        }
        if let Some(user) = &self.location.user {
            options = options.user(user);
        }
        if let Some(password) = env::var_os("TOPICMESH_PASSWORD").filter(|it| !it.is_empty()) {
            options = options.password(password.into_encoded_bytes());
        }
        let ClientFiles { ca, identity } = self.location.tls.files();
        if let Some(ca) = ca {
            options = options.ca_file(ca);
        }
        if let Some(Identity { certificate, key }) = identity {
            options = options.certificate(certificate, key);
        }
        options.connect(&self.location.server).await.explained()
    }
}

fn report(change: &Change) {
    let news = match change {
        Change::Lost(cause) => format!("warning: {cause}; reconnecting"),
        Change::Reconnected {
            url,
            session_present: true,
        } => {
            format!("reconnected to {url} and resumed the session; direct messages may be missing")
        }
        Change::Reconnected { url, .. } => format!(
            "reconnected to {url} with a new session; messages that no queue kept may be missing"
        ),
    };
    // Unlike `eprintln!`, this cannot take the connection's task down with a closed pipe.
    let _ = writeln!(io::stderr(), "{news}");
}

/// Turns the client library's errors into reports that name a fix.
pub trait Explained<T> {
    fn explained(self) -> miette::Result<T>;
}

impl<T> Explained<T> for Result<T, Error> {
    fn explained(self) -> miette::Result<T> {
        self.map_err(explain)
    }
}

pub fn explain(error: Error) -> Report {
    match fix(&error) {
        Some(help) => miette!(help = help, "{error}"),
        None => miette!("{error}"),
    }
}

fn fix(error: &Error) -> Option<&'static str> {
    const LOGIN: [Reason; 2] = [Reason::BAD_USER_NAME_OR_PASSWORD, Reason::NOT_AUTHORIZED];
    Some(match error {
        Error::Address { .. } => {
            "correct --server or TOPICMESH_SERVER; a login goes in --user and TOPICMESH_PASSWORD"
        }
        Error::Tls(_) => TLS_OPTIONS,
        Error::Unreachable(_) => {
            "start a broker with `topicmesh serve`, or name one with --server or TOPICMESH_SERVER: \
             http:// for its HTTP port, mqtt:// for its MQTT port"
        }
        Error::ConnectionRefused(verdict) if LOGIN.contains(&verdict.reason) => {
            "log in with --user and TOPICMESH_PASSWORD"
        }
        Error::ConnectionRefused(verdict)
            if verdict.reason == Reason::UNSUPPORTED_PROTOCOL_VERSION =>
        {
            "use a broker that speaks MQTT 5"
        }
        Error::ConnectionRefused(verdict)
        | Error::Refused(verdict)
        | Error::Disconnected(verdict)
            if verdict.explanation.is_none() =>
        {
            "the broker's log may say more"
        }
        Error::Lost(_) | Error::Silent(_) => {
            "check the network, and that the broker is still running"
        }
        Error::GaveUp { .. } => "check that the broker is running, or raise --reconnect-timeout",
        Error::Unconfirmed => "publish with --persistent, which sends such messages again",
        Error::Interrupted => "ask again, if it is safe to repeat",
        Error::ReplayCut { .. } => {
            "replay again with --since, from a time or from a position that --json printed"
        }
        Error::Topic { .. } => "a topic is levels between slashes, such as orders/beer/placed",
        Error::Filter { .. } => {
            "a filter looks like 'orders/*/placed/>', or with --mqtt-syntax 'orders/+/placed/#'"
        }
        Error::TooLarge { .. } => "send less, or raise the broker's limit on the size of a message",
        Error::PersistenceUnavailable => "leave out --persistent",
        Error::RetainUnavailable => "leave out --retain",
        Error::NoInbox => "name a topic for replies with --inbox",
        Error::NoReply(_) => "check that a responder subscribes to the topic, or raise --timeout",
        _ => return None,
    })
}
