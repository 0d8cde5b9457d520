//! The run over AMQP 1.0, by a client that has one link on each connection.

mod receiving;
mod sasl;
mod sending;
mod session;
mod wire;

use std::sync::Arc;
use std::time::Duration;

use miette::{IntoDiagnostic, Result, WrapErr, bail, ensure, miette};
use reqwest::Url;
use tokio::net::TcpStream;
use tokio::time::timeout;
use tokio_rustls::TlsConnector;
use topicmesh_amqp::composite::{Attach, Source, Target};
use topicmesh_amqp::field::Built;

use super::Load;
use super::protocol::Protocol;
use crate::commands::server::{Location, TLS_OPTIONS};
use receiving::Receiving;
use sasl::Login;
use sending::Sending;
use session::Session;
use wire::Wire;

const AMQP_PORT: &str = "give the broker's AMQP port, as amqp://HOST:PORT or amqps://HOST:PORT, \
                         and a login in --user and TOPICMESH_PASSWORD";

pub struct Amqp {
    host: String,
    port: u16,
    tls: Option<TlsConnector>,
    login: Login,
    connect_timeout: Duration,
}

impl Amqp {
    pub fn new(location: &Location) -> Result<Self> {
        let url = Url::parse(&location.server).ok().filter(|url| {
            matches!((url.scheme(), url.path()), ("amqp" | "amqps", "" | "/"))
                && !url.authority().contains('@')
        });
        let Some((url, host)) = url.as_ref().and_then(|url| Some((url, url.host_str()?))) else {
            bail!(help = AMQP_PORT, "--server is not an AMQP address");
        };
        let (files, is_tls) = (location.tls.files(), url.scheme() == "amqps");
        ensure!(
            is_tls || files.is_empty(),
            help = "give the broker's TLS port, as amqps://HOST:PORT",
            "a CA or a certificate was given, but {url} does not use TLS"
        );
        let tls = is_tls.then(|| files.load()).transpose().into_diagnostic()?;
        Ok(Self {
            host: host.trim_matches(['[', ']']).to_owned(),
            port: url.port().unwrap_or(if is_tls { 5671 } else { 5672 }),
            tls: tls.map(|config| Arc::new(config).into()),
            login: Login::new(location),
            connect_timeout: location.connect_timeout,
        })
    }

    async fn attach(&self, load: &Load, link: Attach<'_>) -> Result<Session> {
        let Self { host, port, .. } = self;
        let wire = timeout(self.connect_timeout, self.connect()).await;
        let wire = wire
            .unwrap_or_else(|_| Err(miette!(help = AMQP_PORT, "no answer came in time")))
            .wrap_err_with(|| format!("cannot connect to {host}, port {port}"))?;
        let link = Attach {
            // 0 is unsettled, and 1 is settled.
            snd_settle_mode: Some((!load.persistent).into()),
            ..link
        };
        load.granted(Session::attach(wire, host, link)).await
    }

    async fn connect(&self) -> Result<Wire> {
        let stream = TcpStream::connect((self.host.as_str(), self.port)).await;
        let stream = stream.map_err(|error| miette!(help = AMQP_PORT, "{error}"))?;
        stream.set_nodelay(true).into_diagnostic()?;
        let mut wire = Wire::new(match &self.tls {
            Some(tls) => {
                let name = self.host.clone().try_into().into_diagnostic()?;
                Box::new(tls.connect(name, stream).await.map_err(|error| {
                    let cause = topicmesh_tls::explain(&error).unwrap_or(error.to_string());
                    miette!(help = TLS_OPTIONS, "TLS failed: {cause}")
                })?)
            }
            None => Box::new(stream),
        });
        self.login.perform(&mut wire).await?;
        Ok(wire)
    }
}

impl Protocol for Amqp {
    const NAME: &str = "AMQP";
    type Sender = Sending;
    type Receiver = Receiving;

    async fn sender(&self, load: &Load, index: usize) -> Result<Sending> {
        let address = address(load.target.as_deref(), load, load.topic(index));
        let target = Built::of(&Target {
            address: Some(&address),
            ..Target::default()
        });
        let link = Attach {
            source: Some(Source::default()),
            target: target.value(),
            initial_delivery_count: Some(0),
            ..Attach::default()
        };
        Sending::new(self.attach(load, link).await?, load)
    }

    async fn receiver(&self, load: &Load) -> Result<Receiving> {
        let address = address(load.source.as_deref(), load, load.topic('*'));
        let target = Built::of(&Target::default());
        let link = Attach {
            is_receiver: true,
            source: Some(Source {
                address: Some(&address),
                ..Source::default()
            }),
            target: target.value(),
            ..Attach::default()
        };
        let session = self.attach(load, link).await?;
        load.granted(Receiving::new(session)).await
    }
}

fn address(given: Option<&str>, load: &Load, topic: String) -> String {
    match (given, &load.queue) {
        (Some(address), _) => address.to_owned(),
        (_, Some(name)) => format!("queue://{name}"),
        _ => format!("topic://{topic}"),
    }
}
