use std::fmt;
use std::num::NonZeroU16;
use std::sync::Arc;

use tokio::sync::OnceCell;
use topicmesh_mqtt::Version::V5;
use topicmesh_mqtt::{Disconnect, FilterList, Packet, Publish, QoS, Reason};
use topicmesh_mqtt::{Properties, Subscribe, Unsubscribe};

use crate::error::{Error, Result};
use crate::link::{Link, Receipt, State};
use crate::message::Message;
use crate::publication::Publication;
use crate::settlement::{FAILURE, is_rejection};
use crate::spelling::mqtt_topic;
use crate::subscription::Subscription;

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
        &self.link().terms.client_id
    }

    /// Whether the broker resumed a session, with its subscriptions and stored messages.
    pub fn session_present(&self) -> bool {
        self.link().terms.session_present
    }

    /// The most bytes that the broker takes in one message, with its topic and properties.
    pub fn max_packet_size(&self) -> usize {
        self.link().terms.packet_limit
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
        let publish = self.checked(publication, &topic, properties.as_properties(), None)?;
        let write = |state: &mut State| write_publish(&publish, state);
        self.link().send(|_| true, write).await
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
        self.require_persistence()?;
        let (topic, properties) = (mqtt_topic(&publication.topic)?, publication.properties()?);
        let any_id = Some(NonZeroU16::MIN);
        let publish = self.checked(publication, &topic, properties.as_properties(), any_id)?;
        // Subscriptions in progress count against the window too, which errs on the safe side.
        let window = self.link().terms.send_window;
        let write = |state: &mut State| {
            let (id, receipt) = state.expect_answer();
            write_publish(
                &Publish {
                    id: Some(id),
                    ..publish
                },
                state,
            );
            receipt
        };
        self.link()
            .send(|state| state.unanswered.len() < window, write)
            .await
    }

    /// Subscribes, and returns once messages that match will arrive.
    ///
    /// The answer is [`Reason::GRANTED_QOS_1`] if persistent delivery was asked for and granted,
    /// and otherwise [`Reason::SUCCESS`]. A refusal is [`Error::Refused`].
    pub async fn subscribe(&self, subscription: impl Into<Subscription>) -> Result<Reason> {
        let subscription = subscription.into();
        if subscription.options.qos > QoS::AtMostOnce {
            self.require_persistence()?;
        }
        let filter = subscription.mqtt_filter()?;
        let list = FilterList::to_subscribe([(filter.as_str(), subscription.options)]);
        let properties = subscription.properties()?;
        let (filters, properties) = (list.as_filters(), properties.as_properties());
        self.ask(|id| {
            Packet::Subscribe(Subscribe {
                id,
                properties,
                filters,
            })
        })
        .await
    }

    /// Ends a subscription. The answer is [`Reason::NO_SUBSCRIPTION_EXISTED`] if there was none.
    pub async fn unsubscribe(&self, subscription: impl Into<Subscription>) -> Result<Reason> {
        let list = FilterList::to_unsubscribe([subscription.into().mqtt_filter()?.as_str()]);
        let (filters, properties) = (list.as_filters(), Properties::default());
        self.ask(|id| {
            Packet::Unsubscribe(Unsubscribe {
                id,
                properties,
                filters,
            })
        })
        .await
    }

    /// Tells the broker that a persistent message has been dealt with.
    ///
    /// Settle every persistent message, in any order. MQTT has the broker told in the order of
    /// delivery, so one left unsettled holds back the word on all later ones. It does nothing to
    /// a direct message, or one that is already settled.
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
    pub async fn flush(&self) -> Result<()> {
        let ping = |state: &mut State| {
            let (answer, receipt) = Receipt::new();
            state.ping(Some(answer));
            receipt
        };
        self.link().send(|_| true, ping).await?.await.map(drop)
    }

    /// Ends the connection, for all clones, and withdraws the will.
    ///
    /// Success means that the broker read everything and answered every persistent message. If
    /// the broker ended the connection first, the error says why. Messages that arrive from now on
    /// are discarded, and persistent ones stay unsettled.
    pub async fn disconnect(&self) -> Result<()> {
        let link = self.link();
        link.discard_messages();
        self.flush().await?;
        let goodbye = |state: &mut State| {
            Packet::Disconnect(Disconnect::default()).encode(V5, &mut state.output);
            link.close(state);
        };
        link.send(|state| state.unanswered.is_empty(), goodbye)
            .await?;
        match self.closed().await {
            Error::Closed => Ok(()),
            cause => Err(cause),
        }
    }

    /// Waits for the connection to end, and returns the cause.
    pub async fn closed(&self) -> Error {
        let Err(cause) = self
            .link()
            .until(|_| None::<std::convert::Infallible>)
            .await;
        cause
    }

    fn require_persistence(&self) -> Result<()> {
        let is_offered = self.link().terms.offers_persistence;
        is_offered
            .then_some(())
            .ok_or(Error::PersistenceUnavailable)
    }

    /// The PUBLISH for `publication`, if the broker will take it.
    #[inline]
    fn checked<'a>(
        &self,
        publication: &Publication<'a>,
        topic: &'a str,
        properties: Properties<'a>,
        id: Option<NonZeroU16>,
    ) -> Result<Publish<'a>> {
        let terms = &self.link().terms;
        if publication.retain && !terms.offers_retain {
            return Err(Error::RetainUnavailable);
        }
        let publish = Publish {
            duplicate: false,
            qos: id.map_or(QoS::AtMostOnce, |_| QoS::AtLeastOnce),
            retain: publication.retain,
            topic,
            id,
            properties,
            payload: publication.payload,
        };
        terms.check_size(publish.encoded_len(V5)).map(|()| publish)
    }

    /// Sends a packet that needs an identifier, and waits for the answer.
    async fn ask<'a>(&self, packet: impl Fn(NonZeroU16) -> Packet<'a>) -> Result<Reason> {
        let mut trial = Vec::new();
        packet(NonZeroU16::MIN).encode(V5, &mut trial);
        self.link().terms.check_size(trial.len())?;
        let write = |state: &mut State| {
            let (id, receipt) = state.expect_answer();
            packet(id).encode(V5, &mut state.output);
            receipt
        };
        self.link().send(State::has_free_id, write).await?.await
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
