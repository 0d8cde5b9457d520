//! From an open stream to a connection that the broker has accepted.

use std::time::Duration;

use bytes::{Buf, BytesMut};
use topicmesh_mqtt::{ConnAck, Disconnect, Frame, MAX_PACKET_BYTES, Packet, Split, Version};

use crate::address::Address;
use crate::error::{Error, Result, Verdict};
use crate::options::Options;
use crate::spelling::native_topic;
use crate::transport::{self, Sink, Source};

const CONNACK: u8 = 0x20;
const TLS_ALERT: u8 = 0x15;
const MAX_CONNACK_BYTES: usize = 1024 * 1024;

pub(crate) struct Connection {
    pub source: Source,
    pub sink: Sink,
    /// Whatever came after the CONNACK.
    pub input: BytesMut,
    pub terms: Terms,
}

/// What holds for the life of a connection: the client's options, as the CONNACK amended them.
#[derive(Clone)]
pub(crate) struct Terms {
    pub client_id: String,
    pub session_present: bool,
    /// In native spelling.
    pub inbox: Option<String>,
    pub keep_alive: Duration,
    /// The broker's Receive Maximum.
    pub send_window: usize,
    pub packet_limit: usize,
    pub offers_persistence: bool,
    pub offers_retain: bool,
}

pub(crate) async fn greet(
    (mut source, mut sink): (Source, Sink),
    address: &Address,
    options: &Options,
) -> Result<Connection> {
    sink.write(&options.connect_packet()?).await?;
    let mut input = BytesMut::new();
    loop {
        source.read(&mut input).await?;
        match input.first() {
            None | Some(&CONNACK) => {}
            Some(&TLS_ALERT) => {
                return Err(address.unreachable("that port speaks TLS, so write mqtts://"));
            }
            Some(_) => return Err(address.unreachable("what answered does not speak MQTT")),
        }
        if let Split::Whole(frame, rest) = Frame::split(&input, MAX_CONNACK_BYTES)?
            && let Packet::ConnAck(connack) = Packet::decode(frame, Version::V5)?
        {
            let terms = Terms::agree(options, connack)?;
            input.advance(input.len() - rest.len());
            return Ok(Connection {
                source,
                sink,
                input,
                terms,
            });
        }
    }
}

/// Whether a broker answers a new connection at `address`, if only with a refusal.
pub(crate) async fn probe(address: &Address, options: &Options) -> bool {
    let Ok(stream) = transport::open(address, &options.tls).await else {
        return false;
    };
    match greet(stream, address, &options.probing()).await {
        Ok(mut connection) => {
            let mut goodbye = Vec::new();
            Packet::Disconnect(Disconnect::default()).encode(Version::V5, &mut goodbye);
            let _ = connection.sink.write(&goodbye).await;
            true
        }
        Err(failure) => matches!(failure, Error::ConnectionRefused(_)),
    }
}

impl Terms {
    /// The defaults for what a CONNACK leaves out are those of section 3.2.2.3.
    fn agree(options: &Options, connack: ConnAck<'_>) -> Result<Self> {
        let offer = connack.properties;
        if connack.reason.is_error() {
            return Err(Error::ConnectionRefused(Verdict::new(
                connack.reason,
                offer,
            )));
        }
        let client_id = offer.assigned_client_identifier();
        let keep_alive = offer.server_keep_alive().unwrap_or(options.keep_alive);
        let packet_limit = offer.maximum_packet_size().unwrap_or(u32::MAX) as usize;
        let inbox = options.inbox.as_deref().or(offer.response_information());
        let inbox = inbox.map(|topic| topic.trim_end_matches('/'));
        Ok(Self {
            client_id: client_id.unwrap_or(&options.client_id).to_owned(),
            session_present: connack.session_present,
            inbox: inbox.map(|topic| native_topic(topic).unwrap_or_else(|| topic.to_owned())),
            keep_alive: Duration::from_secs(keep_alive.into()),
            send_window: offer.receive_maximum().unwrap_or(u16::MAX).into(),
            packet_limit: packet_limit.min(MAX_PACKET_BYTES),
            offers_persistence: offer.maximum_qos() != Some(0),
            offers_retain: offer.retain_available() != Some(false),
        })
    }

    /// Whether the broker takes a PUBLISH of this size and kind.
    #[inline]
    pub fn check_publish(&self, bytes: usize, is_persistent: bool, retain: bool) -> Result<()> {
        self.check_persistence(is_persistent)?;
        if retain && !self.offers_retain {
            return Err(Error::RetainUnavailable);
        }
        self.check_size(bytes)
    }

    #[inline]
    pub fn check_persistence(&self, is_needed: bool) -> Result<()> {
        match is_needed && !self.offers_persistence {
            true => Err(Error::PersistenceUnavailable),
            false => Ok(()),
        }
    }

    #[inline]
    pub fn check_size(&self, bytes: usize) -> Result<()> {
        let limit = self.packet_limit;
        match bytes <= limit {
            true => Ok(()),
            false => Err(Error::TooLarge { bytes, limit }),
        }
    }
}
