use std::fmt;
use std::num::NonZeroU16;
use std::sync::Arc;

use tokio::sync::{OnceCell, oneshot};
use topicmesh_mqtt::Version::V5;
use topicmesh_mqtt::{Disconnect, Packet, Properties, Publish, QoS, Reason};

use crate::error::{Error, Result};
use crate::link::{Link, Receipt, State};
use crate::message::Message;
use crate::outbox::Errand;
use crate::publication::Publication;
use crate::roster::LAST_NUMBER;
use crate::settlement::{FAILURE, is_rejection};
use crate::spelling::mqtt_topic;
use crate::subscription::{Subscription, encode_unsubscribe};

/// A connection to a broker, made by [`Options::connect`](crate::Options::connect).
///
/// Clones share the connection. When the last clone and the [`Messages`](crate::Messages) have
/// been dropped, what was published is still written if the runtime lives long enough, and the
/// broker publishes the will. End with [`disconnect`](Self::disconnect) to be sure.
#[derive(Clone)]
pub struct Client(pub(crate) Arc<Handle>);

pub(crate) struct Handle {
    link: Arc<Link>,
    pub inbox_subscribed: OnceCell<()>,
}

impl Client {
    pub(crate) fn new(link: Arc<Link>) -> Self {
        let inbox_subscribed = OnceCell::new();
        Self(Arc::new(Handle {
            link,
            inbox_subscribed,
        }))
    }

    #[inline]
    pub(crate) fn link(&self) -> &Link {
        &self.0.link
    }

    /// The session's name, whether it was chosen or the broker made it up.
    pub fn client_id(&self) -> &str {
        &self.link().client_id
    }

    /// Whether the latest connection resumed a session, with its subscriptions and stored messages.
    pub fn session_present(&self) -> bool {
        self.link().state.lock().terms.session_present
    }

    /// The most bytes that the broker takes in one message, with its topic and properties.
    pub fn max_packet_size(&self) -> usize {
        self.link().state.lock().terms.packet_limit
    }

    /// Publishes a direct message without properties. See [`send`](Self::send).
    #[inline]
    pub async fn publish(&self, topic: &str, payload: impl AsRef<[u8]>) -> Result<()> {
        self.send(&Publication::new(topic, payload.as_ref())).await
    }

    /// Publishes a direct (QoS 0) message, which the broker does not acknowledge.
    ///
    /// It returns once the message is in the output buffer. If cancelled, it has sent nothing.
    pub async fn send(&self, publication: &Publication<'_>) -> Result<()> {
        let (topic, properties) = (mqtt_topic(&publication.topic)?, publication.properties()?);
        let publish = packet(publication, &topic, properties.as_properties(), None);
        let bytes = publish.encoded_len(V5);
        let write = |state: &mut State| {
            state.terms.check_publish(bytes, false, publish.retain)?;
            write_publish(&publish, state);
            state.has_sent_direct = true;
            Ok(())
        };
        self.link().send(|_| true, write).await?
    }

    /// Publishes a persistent (QoS 1) message, and returns the [`Receipt`] for it.
    ///
    /// It waits only while the broker has as many unanswered messages as it allows, so publish
    /// many before awaiting their receipts:
    ///
    /// ```no_run
    /// # use topicmesh_client::{Client, Publication};
    /// # async fn run(client: Client, orders: Vec<String>) -> topicmesh_client::Result<()> {
    /// let mut receipts = Vec::new();
    /// for order in &orders {
    ///     receipts.push(client.send_persistent(&Publication::new("orders/new", order)).await?);
    /// }
    /// for receipt in receipts {
    ///     receipt.await?;
    /// }
    /// # Ok(()) }
    /// ```
    pub async fn send_persistent(&self, publication: &Publication<'_>) -> Result<Receipt> {
        let (topic, properties) = (mqtt_topic(&publication.topic)?, publication.properties()?);
        let any_id = Some(NonZeroU16::MIN);
        let publish = packet(publication, &topic, properties.as_properties(), any_id);
        let (link, bytes) = (self.link(), publish.encoded_len(V5));
        let write = |state: &mut State| {
            state.terms.check_publish(bytes, true, publish.retain)?;
            let (id, start) = (state.outbox.next_id(), state.output.len());
            write_publish(
                &Publish {
                    id: Some(id),
                    ..publish
                },
                state,
            );
            let copy = match link.reconnects {
                true => state.output[start..].into(),
                false => Box::default(),
            };
            Ok(state.outbox.add(id, Errand::Publish(copy)))
        };
        let has_room = |state: &State| state.outbox.has_room(state.terms.send_window);
        link.send(has_room, write).await?
    }

    /// Subscribes, and returns once messages that match will arrive.
    ///
    /// The answer is [`Reason::GRANTED_QOS_1`] if persistent delivery was asked for and granted,
    /// and otherwise [`Reason::SUCCESS`]. A refusal is [`Error::Refused`].
    pub async fn subscribe(&self, subscription: impl Into<Subscription>) -> Result<Reason> {
        let subscription = subscription.into();
        let (filter, mut trial) = (subscription.mqtt_filter()?, Vec::new());
        subscription.encode(NonZeroU16::MIN, &filter, LAST_NUMBER, &mut trial)?;
        let is_persistent = subscription.options.qos > QoS::AtMostOnce;
        self.ask(trial.len(), |state, id| {
            state.terms.check_persistence(is_persistent)?;
            let number = state.roster.add(id, filter.clone(), subscription.clone());
            state.roster.encode(number, &mut state.output);
            Ok(Errand::Subscribe(number))
        })
        .await
    }

    /// Ends a subscription. The answer is [`Reason::NO_SUBSCRIPTION_EXISTED`] if there was none.
    pub async fn unsubscribe(&self, subscription: impl Into<Subscription>) -> Result<Reason> {
        let (filter, mut trial) = (subscription.into().mqtt_filter()?, Vec::new());
        encode_unsubscribe(NonZeroU16::MIN, &filter, &mut trial);
        self.ask(trial.len(), |state, id| {
            encode_unsubscribe(id, &filter, &mut state.output);
            Ok(Errand::Unsubscribe(filter.clone()))
        })
        .await
    }

    /// Tells the broker that a persistent message has been dealt with.
    ///
    /// Settle every persistent message, in any order. MQTT has the broker told in the order of
    /// delivery, so one left unsettled holds back the word on all later ones. It does nothing to
    /// a direct message, one that is already settled, or one from a connection that has been lost.
    pub fn accept(&self, message: &Message) -> Result<()> {
        self.settle(message, Reason::SUCCESS)
    }

    /// Like [`accept`](Self::accept), but asks a queue to deliver the message again.
    ///
    /// Only a queue does so. For any other subscription MQTT forbids it, and the message is gone.
    pub fn fail(&self, message: &Message) -> Result<()> {
        self.settle(message, FAILURE)
    }

    /// Like [`accept`](Self::accept), but tells the broker that the message can never be dealt
    /// with. A queue moves it to its dead message queue.
    ///
    /// `reason` must be a specific error that a PUBACK can carry, such as
    /// [`Reason::IMPLEMENTATION_SPECIFIC_ERROR`] or [`Reason::PAYLOAD_FORMAT_INVALID`].
    pub fn reject(&self, message: &Message, reason: Reason) -> Result<()> {
        if !is_rejection(reason) {
            let (name, problem) = (
                "reason",
                "it is not a specific error that a PUBACK can carry",
            );
            return Err(Error::Field { name, problem });
        }
        self.settle(message, reason)
    }

    /// Returns once the broker has read everything sent so far. It costs a round trip.
    ///
    /// If a lost connection may have taken direct messages with it since the last flush, this
    /// fails with [`Error::Unconfirmed`], and the client goes on.
    pub async fn flush(&self) -> Result<()> {
        let link = self.link();
        let reported = link.state.lock().gaps_reported;
        let ping = |state: &mut State| {
            let (flush, pong) = oneshot::channel();
            state.ping(Some(flush));
            pong
        };
        while link.send(|_| true, ping).await?.await.is_err() {}
        let mut state = link.state.lock();
        state.gaps_reported = state.gaps;
        (state.gaps == reported)
            .then_some(())
            .ok_or(Error::Unconfirmed)
    }

    /// Ends the connection, for all clones, and withdraws the will.
    ///
    /// Success means that the broker read everything and answered every persistent message. If
    /// the broker ended the connection first, the error says why. Messages that arrive from now on
    /// are discarded, and persistent ones stay unsettled. It waits for a reconnection only while
    /// a persistent message or a subscription is unanswered.
    pub async fn disconnect(&self) -> Result<()> {
        let link = self.link();
        link.discard_messages();
        link.state.lock().is_leaving = true;
        link.progress.notify_waiters();
        let flushed = self.flush().await;
        let goodbye = |state: &mut State| {
            Packet::Disconnect(Disconnect::default()).encode(V5, &mut state.output);
            link.close(state);
        };
        link.send(|state| state.outbox.is_empty(), goodbye).await?;
        match self.closed().await {
            Error::Closed => flushed,
            cause => Err(cause),
        }
    }

    /// Waits for the client to end, with no reconnection to follow, and returns the cause.
    pub async fn closed(&self) -> Error {
        let Err(cause) = self
            .link()
            .until(|_| None::<std::convert::Infallible>)
            .await;
        cause
    }

    /// Has `write` send a packet of this size that needs an identifier, and waits for the answer.
    async fn ask(
        &self,
        bytes: usize,
        write: impl Fn(&mut State, NonZeroU16) -> Result<Errand>,
    ) -> Result<Reason> {
        let write = |state: &mut State| {
            state.terms.check_size(bytes)?;
            let id = state.outbox.next_id();
            write(state, id).map(|errand| state.outbox.add(id, errand))
        };
        let has_free_id = |state: &State| state.outbox.has_free_id();
        self.link().send(has_free_id, write).await??.await
    }

    fn settle(&self, message: &Message, reason: Reason) -> Result<()> {
        let Some(ticket) = message.ticket else {
            return Ok(());
        };
        let mut state = self.link().state.lock();
        if !state.is_open() {
            return Err(state.ended.clone().unwrap_or(Error::Closed));
        }
        self.link().append(&mut state, |state| {
            state.unsettled.settle(ticket, reason, &mut state.output);
        });
        Ok(())
    }
}

#[inline]
fn packet<'a>(
    publication: &Publication<'a>,
    topic: &'a str,
    properties: Properties<'a>,
    id: Option<NonZeroU16>,
) -> Publish<'a> {
    Publish {
        duplicate: false,
        qos: id.map_or(QoS::AtMostOnce, |_| QoS::AtLeastOnce),
        retain: publication.retain,
        topic,
        id,
        properties,
        payload: publication.payload,
    }
}

#[inline]
fn write_publish(publish: &Publish<'_>, state: &mut State) {
    publish.encode_head(V5, &mut state.output);
    state.output.extend_from_slice(publish.payload);
}

impl Drop for Handle {
    fn drop(&mut self) {
        self.link.close(&mut self.link.state.lock());
    }
}

impl fmt::Debug for Client {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Client").field(&self.client_id()).finish()
    }
}
