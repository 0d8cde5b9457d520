use std::fmt;
use std::num::NonZeroU16;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use topicmesh_mqtt::{Connect, Packet, Property, PropertyList, QoS, Version, Will};
use topicmesh_tls::{ClientFiles, Identity};

use crate::backlog::Messages;
use crate::client::Client;
use crate::dialer::Dialer;
use crate::error::{Error, Result};
use crate::link::Link;
use crate::publication::Publication;
use crate::recovery::{Change, Recovery};
use crate::spelling::{binary, mqtt_topic, seconds, string};

/// How to connect.
///
/// ```no_run
/// # use topicmesh_client::{Options, Publication};
/// # async fn run() -> topicmesh_client::Result<()> {
/// let (client, messages) = Options::new()
///     .client_id("till-7")
///     .user("till")
///     .password("open sesame")
///     .will(&Publication::new("tills/7/status", "gone"))
///     .connect("http://127.0.0.1:8080")
///     .await?;
/// # Ok(()) }
/// ```
#[derive(Clone)]
#[must_use]
pub struct Options {
    pub(crate) client_id: String,
    user: Option<String>,
    password: Option<Vec<u8>>,
    will: Option<Result<OwnedWill>>,
    clean_start: bool,
    session_expiry: Duration,
    receive_maximum: NonZeroU16,
    pub(crate) keep_alive: u16,
    pub(crate) timeout: Duration,
    pub(crate) reconnect_timeout: Duration,
    on_change: Arc<dyn Fn(&Change) + Send + Sync>,
    pub(crate) backlog_limit: usize,
    pub(crate) inbox: Option<String>,
    pub(crate) tls: ClientFiles,
}

#[derive(Clone)]
struct OwnedWill {
    topic: String,
    payload: Vec<u8>,
    properties: PropertyList,
    qos: QoS,
    retain: bool,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            client_id: String::new(),
            user: None,
            password: None,
            will: None,
            clean_start: true,
            session_expiry: Duration::ZERO,
            receive_maximum: const { NonZeroU16::new(1024).unwrap() },
            keep_alive: 30,
            timeout: Duration::from_secs(10),
            reconnect_timeout: Duration::from_secs(60),
            on_change: Arc::new(|_| {}),
            backlog_limit: 64 * 1024 * 1024,
            inbox: None,
            tls: ClientFiles::default(),
        }
    }
}

impl Options {
    /// An anonymous client whose session ends with its connection.
    pub fn new() -> Self {
        Self::default()
    }

    /// Connects to `mqtt://HOST:PORT` over TCP, or over WebSocket to `ws://HOST:PORT/PATH` or to a
    /// topicmesh broker's `http://HOST:PORT`. With TLS they are `mqtts://`, `wss://` and `https://`.
    /// It must be called within a Tokio runtime.
    ///
    /// Give the members of a cluster with commas between them. The first to answer is used.
    pub async fn connect(&self, urls: &str) -> Result<(Client, Messages)> {
        let mut dialer = Dialer::new(self, urls)?;
        let connection = dialer.connect().await?;
        let link = Arc::new(Link::new(self, connection.terms.clone()));
        tokio::spawn(Recovery::new(link.clone(), dialer).run(connection));
        let client = Client::new(link);
        Ok((client.clone(), Messages::new(client)))
    }

    /// Names the session. By default the broker makes up a name.
    pub fn client_id(mut self, id: impl Into<String>) -> Self {
        self.client_id = id.into();
        self
    }

    /// Who to log in as.
    pub fn user(mut self, name: impl Into<String>) -> Self {
        self.user = Some(name.into());
        self
    }

    /// The user's password, or a token.
    pub fn password(mut self, password: impl Into<Vec<u8>>) -> Self {
        self.password = Some(password.into());
        self
    }

    /// Trusts the authorities in this PEM file, in place of the system's. It is read at each
    /// connection, and the address must be one with TLS.
    pub fn ca_file(mut self, path: impl Into<PathBuf>) -> Self {
        self.tls.ca = Some(path.into());
        self
    }

    /// The PEM files of a client certificate and of its key, for a broker that asks. They are read
    /// at each connection, and the address must be one with TLS.
    pub fn certificate(mut self, certificate: impl Into<PathBuf>, key: impl Into<PathBuf>) -> Self {
        let (certificate, key) = (certificate.into(), key.into());
        self.tls.identity = Some(Identity { certificate, key });
        self
    }

    /// What the broker publishes if the connection ends without [`Client::disconnect`].
    pub fn will(mut self, will: &Publication<'_>) -> Self {
        self.will = Some(OwnedWill::new(will, QoS::AtMostOnce));
        self
    }

    /// Like [`will`](Self::will), but as a persistent message.
    pub fn persistent_will(mut self, will: &Publication<'_>) -> Self {
        self.will = Some(OwnedWill::new(will, QoS::AtLeastOnce));
        self
    }

    /// Whether the first connection discards any session that has this client id. On by default.
    pub fn clean_start(mut self, clean_start: bool) -> Self {
        self.clean_start = clean_start;
        self
    }

    /// How long the broker keeps the session after the connection. None by default.
    pub fn session_expiry(mut self, time: Duration) -> Self {
        self.session_expiry = time;
        self
    }

    /// How many persistent messages may be unsettled at once. 1,024 by default.
    pub fn receive_maximum(mut self, count: NonZeroU16) -> Self {
        self.receive_maximum = count;
        self
    }

    /// How long either end may be silent before the other gives it up. 30 s by default, and zero
    /// turns it off. The broker may impose another.
    pub fn keep_alive(mut self, time: Duration) -> Self {
        self.keep_alive = seconds(time).try_into().unwrap_or(u16::MAX);
        self
    }

    /// How long to wait for the connection to open, and at the end to close. 10 s by default.
    pub fn connect_timeout(mut self, time: Duration) -> Self {
        self.timeout = time;
        self
    }

    /// How long to go on [reconnecting](crate#losing-the-connection) after losing the connection.
    /// 60 s by default, and zero turns it off.
    pub fn reconnect_timeout(mut self, time: Duration) -> Self {
        self.reconnect_timeout = time;
        self
    }

    /// Has `listener` told of each lost connection and each reconnection. It runs in the client's
    /// background task, so it must not block.
    pub fn on_change(mut self, listener: impl Fn(&Change) + Send + Sync + 'static) -> Self {
        self.on_change = Arc::new(listener);
        self
    }

    /// The most bytes of unread messages to hold, by [the rule for receiving](crate#receiving).
    /// 64 MiB by default.
    pub fn backlog_limit(mut self, bytes: usize) -> Self {
        self.backlog_limit = bytes;
        self
    }

    /// A topic under which to take replies, for a broker that gives its clients no inbox.
    pub fn inbox(mut self, topic: impl Into<String>) -> Self {
        self.inbox = Some(topic.into());
        self
    }

    pub(crate) fn reconnects(&self) -> bool {
        !self.reconnect_timeout.is_zero()
    }

    pub(crate) fn announce(&self, change: &Change) {
        (self.on_change)(change);
    }

    /// For later connections, which look for the session of the first.
    pub(crate) fn resuming(&self, client_id: &str) -> Self {
        let is_stored = !self.session_expiry.is_zero();
        self.clone().client_id(client_id).clean_start(!is_stored)
    }

    /// For a connection with the same login that touches no session and leaves nothing behind.
    pub(crate) fn probing(&self) -> Self {
        Self {
            client_id: String::new(),
            will: None,
            clean_start: true,
            session_expiry: Duration::ZERO,
            ..self.clone()
        }
    }

    pub(crate) fn connect_packet(&self) -> Result<Vec<u8>> {
        let properties = PropertyList::from_iter([
            Property::SessionExpiryInterval(seconds(self.session_expiry)),
            Property::ReceiveMaximum(self.receive_maximum.get()),
            Property::RequestResponseInformation(true),
        ]);
        let will = self
            .will
            .as_ref()
            .map(|will| will.as_ref().map_err(Error::clone));
        let user = self.user.as_ref().map(|name| string("user name", name));
        let password = self.password.as_ref().map(|it| binary("password", it));
        let connect = Connect {
            version: Version::V5,
            clean_start: self.clean_start,
            keep_alive: self.keep_alive,
            properties: properties.as_properties(),
            client_id: string("client id", &self.client_id)?,
            will: will.transpose()?.map(OwnedWill::as_will),
            user_name: user.transpose()?,
            password: password.transpose()?,
        };
        let mut packet = Vec::new();
        Packet::Connect(connect).encode(Version::V5, &mut packet);
        Ok(packet)
    }
}

impl fmt::Debug for Options {
    /// Leaves out the password.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Options")
            .field("client_id", &self.client_id)
            .field("user", &self.user)
            .finish_non_exhaustive()
    }
}

impl OwnedWill {
    fn new(will: &Publication<'_>, qos: QoS) -> Result<Self> {
        Ok(Self {
            topic: mqtt_topic(&will.topic)?.into_owned(),
            payload: binary("will's payload", will.payload)?.to_vec(),
            properties: will.properties()?,
            qos,
            retain: will.retain,
        })
    }

    fn as_will(&self) -> Will<'_> {
        Will {
            qos: self.qos,
            retain: self.retain,
            properties: self.properties.as_properties(),
            topic: &self.topic,
            payload: &self.payload,
        }
    }
}
