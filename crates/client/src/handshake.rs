//! From an address to a running connection.

use std::sync::Arc;
use std::time::Duration;

use bytes::{Buf, BytesMut};
use topicmesh_mqtt::{ConnAck, Frame, MAX_PACKET_BYTES, Packet, Split, Version};

use crate::address::Address;
use crate::client::Client;
use crate::driver::Driver;
use crate::error::{Error, Result, Verdict};
use crate::link::Link;
use crate::options::Options;
use crate::spelling::native_topic;
use crate::transport::{self, Source};

const CONNACK: u8 = 0x20;
const TLS_ALERT: u8 = 0x15;
const MAX_CONNACK_BYTES: usize = 1024 * 1024;
const READ_AHEAD_BYTES: usize = 1024 * 1024;

/// What holds for the life of a connection: the client's options, as the CONNACK amended them.
pub(crate) struct Terms {
    pub client_id: String,
    pub session_present: bool,
    /// In native spelling.
    pub inbox: Option<String>,
    pub keep_alive: Duration,
    pub timeout: Duration,
    /// Reading stops this far ahead of the program, unless a call waits for the broker.
    pub read_ahead: usize,
    pub backlog_limit: usize,
    /// The broker's Receive Maximum.
    pub send_window: usize,
    pub packet_limit: usize,
    pub offers_persistence: bool,
    pub offers_retain: bool,
}

pub(crate) async fn connect(options: &Options, url: &str) -> Result<Client> {
    let (address, packet) = (Address::parse(url)?, options.connect_packet()?);
    if address.tls_name.is_none() && !options.tls.is_empty() {
        return Err(Error::Address {
            url: url.to_owned(),
            problem: "a CA or a certificate was given, so write https://, wss:// or mqtts://",
        });
    }
    let opening = async {
        let (mut source, mut sink) = transport::open(&address, &options.tls).await?;
        sink.write(&packet).await?;
        let mut input = BytesMut::new();
        let terms = read_connack(&mut source, &mut input, options).await?;
        let link = Arc::new(Link::new(terms));
        tokio::spawn(Driver::new(link.clone()).run(source, sink, input));
        Ok(Client::new(link))
    };
    let cause = match tokio::time::timeout(options.timeout, opening).await {
        Ok(Err(Error::Lost(cause))) => cause,
        Ok(outcome) => return outcome,
        Err(_) => format!("no answer came within {:?}", options.timeout),
    };
    let url = url.to_owned();
    Err(Error::Unreachable { url, cause })
}

async fn read_connack(
    source: &mut Source,
    input: &mut BytesMut,
    options: &Options,
) -> Result<Terms> {
    loop {
        source.read(input).await?;
        match input.first() {
            None | Some(&CONNACK) => {}
            Some(&TLS_ALERT) => return Err(Error::lost("that port speaks TLS, so write mqtts://")),
            Some(_) => return Err(Error::lost("what answered does not speak MQTT")),
        }
        if let Split::Whole(frame, rest) = Frame::split(input, MAX_CONNACK_BYTES)?
            && let Packet::ConnAck(connack) = Packet::decode(frame, Version::V5)?
        {
            let terms = Terms::agree(options, connack);
            input.advance(input.len() - rest.len());
            return terms;
        }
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
            timeout: options.timeout,
            read_ahead: options.backlog_limit.clamp(1, READ_AHEAD_BYTES),
            backlog_limit: options.backlog_limit,
            send_window: offer.receive_maximum().unwrap_or(u16::MAX).into(),
            packet_limit: packet_limit.min(MAX_PACKET_BYTES),
            offers_persistence: offer.maximum_qos() != Some(0),
            offers_retain: offer.retain_available() != Some(false),
        })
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
