//! SUBSCRIBE and UNSUBSCRIBE. Those that involve a queue or a stored session go to the spool.

use std::num::{NonZeroU16, NonZeroU32};
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;

use parking_lot::RwLockWriteGuard;
use topicmesh_access::Rights;
use topicmesh_catalog::topics_of;
use topicmesh_mqtt::{
    Filters, Packet, Properties, Property, QoS, Reason, SubAck, SubscribeOptions, Violation,
    extension,
};
use topicmesh_resource::Since;
use topicmesh_spool::StoredSubscription;
use topicmesh_topic::{EVENT_PREFIX, Filter, MQTT_QUEUE_PREFIX, Subscription};

use super::reasons;
use super::session::Session;
use super::wish::{Target, Wish};
use crate::admission::admit_subscription;
use crate::clearance::REPLY_TO;
use crate::client::Client;
use crate::conflation::Pace;
use crate::events::Subject;
use crate::guaranteed::Request;
use crate::refusal::Refusal;
use crate::routing::{Grant, Routes};
use crate::settings::Settings;
use crate::turn::Turn;

/// How many filters of one request are handled before other shards get to route again.
const FILTERS_AT_ONCE: usize = 1024;

/// A SUBSCRIBE or UNSUBSCRIBE, for the spool to carry out.
pub struct Change {
    pub verdicts: Verdicts,
    pub filters: Vec<StoredSubscription>,
    /// Whether the queues that it names are to be created, and to end with the connection.
    pub is_temporary: bool,
    /// How many more messages the queues that it names may deliver.
    pub credit: u64,
    /// Where a replay of its filters is to begin.
    pub replay: Option<Result<Since, Refusal>>,
}

/// The answer to a SUBSCRIBE or UNSUBSCRIBE, as it is put together.
#[derive(Clone)]
pub struct Verdicts {
    id: NonZeroU16,
    pub is_subscribe: bool,
    codes: Vec<u8>,
    refusals: u64,
    first_refusal: Option<Refusal>,
    asked_for_inbox: Option<Grant>,
    /// Removed filters that may have left conflated values, which go ahead of the answer.
    ended: Vec<Filter<'static>>,
}

impl Session {
    pub(super) fn change_subscriptions(
        &mut self,
        verdicts: Verdicts,
        properties: Properties<'_>,
        filters: Filters<'_>,
        turn: &mut Turn<'_>,
    ) -> Result<(), Violation> {
        let id = properties
            .subscription_identifier()
            .and_then(NonZeroU32::new);
        let [selector, replay, pace] =
            [extension::SELECTOR, extension::REPLAY, extension::CONFLATE]
                .map(|name| user_property(properties, name).filter(|_| verdicts.is_subscribe));
        let pace = pace.map(Pace::parse).transpose()?;
        let needs_spool = |(text, options): (&str, SubscribeOptions)| {
            text.starts_with('$')
                && (options.qos > QoS::AtMostOnce
                    || text.starts_with(MQTT_QUEUE_PREFIX)
                    || text.contains(EVENT_PREFIX)
                    || text == extension::CAUGHT_UP)
        };
        turn.route();
        if !self.client.spool.is_known.load(SeqCst)
            && selector.or(replay).is_none()
            && !filters.iter().any(needs_spool)
            && self.change_on_shard(verdicts.clone(), id, pace, filters, turn)?
        {
            return Ok(());
        }

        let (selector, mut kept) = (selector.unwrap_or_default().trim(), Vec::new());
        if selector.len() > topicmesh_selector::MAX_BYTES {
            return Err(Violation::Property(
                "a selector may have at most 2,000 bytes",
            ));
        }
        for (text, options) in filters.iter() {
            _ = Wish::parse(text, options, id, pace, !selector.is_empty())?;
            kept.push(StoredSubscription {
                text: text.into(),
                options: options.to_byte(),
                id: id.map_or(0, u32::from),
                selector: selector.into(),
                conflation: pace.map(Pace::time),
            });
        }
        let credit = user_property(properties, extension::CREDIT).map_or(Ok(u64::MAX), str::parse);
        let change = Change {
            credit: credit
                .map_err(|_| Violation::Property("topicmesh-credit must be a whole number"))?,
            verdicts,
            filters: kept,
            is_temporary: user_property(properties, extension::TEMPORARY) == Some("true"),
            replay: replay.map(|since| since.parse().map_err(Refusal::ReplayStart)),
        };
        self.ask_spool(Request::Change(Box::new(change)), turn);
        Ok(())
    }

    /// Gives up, and says so, if a filter may match last values, which only the spool can send.
    fn change_on_shard(
        &mut self,
        mut verdicts: Verdicts,
        id: Option<NonZeroU32>,
        pace: Option<Pace>,
        filters: Filters<'_>,
        turn: &mut Turn<'_>,
    ) -> Result<bool, Violation> {
        let (node, client) = (turn.node, &self.client);
        let mut routes = node.routes.write();
        for (text, options) in filters.iter() {
            let wish = Wish::parse(text, options, id, pace, false)?.map(|wish| match wish.target {
                Target::Topics(subscription) => (subscription, wish.grant),
                _ => unreachable!("such requests go to the spool"),
            });
            match wish {
                Ok((subscription, grant)) if verdicts.is_subscribe => {
                    // Under the lock, so that a change of rights either applies here or finds this.
                    client.clearance.refresh(&mut self.rights);
                    if routes
                        .value_roots(client.vpn)
                        .may_match(&subscription.filter)
                    {
                        let admitted =
                            admit_subscription(&subscription, client, &self.rights, &node.settings);
                        if admitted.is_ok()
                            && subscription.share.is_none()
                            && routes.admit_subscriptions(self.rights.vpn(), 1).is_ok()
                        {
                            routes.begin_interim(client, &subscription.filter, grant);
                        }
                        return Ok(false);
                    }
                    let outcome = subscribe(
                        &mut routes,
                        client,
                        &self.rights,
                        &subscription,
                        grant,
                        &node.settings,
                    );
                    verdicts.subscribed(text, outcome.map(|()| grant));
                }
                Ok((subscription, _)) => {
                    let existed = routes.unsubscribe(client, &subscription);
                    verdicts.unsubscribed(client, Some(&subscription), existed);
                }
                Err(refusal) => verdicts.refuse(refusal),
            }
            if verdicts.codes.len().is_multiple_of(FILTERS_AT_ONCE) {
                RwLockWriteGuard::bump(&mut routes);
            }
        }
        drop(routes);
        verdicts.send(client, turn);
        Ok(true)
    }
}

#[inline]
fn subscribe(
    routes: &mut Routes,
    client: &Client,
    rights: &Rights,
    subscription: &Subscription<'_>,
    grant: Grant,
    settings: &Settings,
) -> Result<(), Refusal> {
    admit_subscription(subscription, client, rights, settings)?;
    routes.subscribe_within(
        client,
        subscription,
        grant,
        settings.limits.max_subscriptions,
        rights.vpn(),
    )
}

fn user_property<'a>(properties: Properties<'a>, wanted: &str) -> Option<&'a str> {
    properties.iter().find_map(|property| match property {
        Property::User((name, value)) if name == wanted => Some(value),
        _ => None,
    })
}

impl Verdicts {
    pub(super) fn new(id: NonZeroU16, is_subscribe: bool) -> Self {
        Self {
            id,
            is_subscribe,
            codes: Vec::new(),
            refusals: 0,
            first_refusal: None,
            asked_for_inbox: None,
            ended: Vec::new(),
        }
    }

    #[inline]
    pub fn subscribed(&mut self, text: &str, outcome: Result<Grant, Refusal>) {
        match outcome {
            Err(refusal) => self.refuse(refusal),
            Ok(grant) => {
                self.codes.push(grant.mode as u8);
                if text == REPLY_TO {
                    self.asked_for_inbox = Some(Grant {
                        id: grant.id,
                        ..Grant::default()
                    });
                }
            }
        }
    }

    pub fn unsubscribed(
        &mut self,
        client: &Client,
        subscription: Option<&Subscription<'_>>,
        existed: bool,
    ) {
        if let Some(subscription) = subscription.filter(|_| existed && client.outlet.is_holding()) {
            let topics = topics_of(&subscription.filter, client.clearance.rights().catalog());
            self.ended.extend(topics.map(Filter::into_owned));
        }
        self.codes.push(
            if existed {
                Reason::SUCCESS
            } else {
                Reason::NO_SUBSCRIPTION_EXISTED
            }
            .0,
        );
    }

    pub fn refuse(&mut self, refusal: Refusal) {
        self.codes.push(reasons::of(&refusal).0);
        self.refusals += 1;
        self.first_refusal.get_or_insert(refusal);
    }

    pub fn send(&self, client: &Arc<Client>, turn: &mut Turn<'_>) {
        if !self.ended.is_empty()
            && let Some(conflation) = &mut client.egress.lock().conflation
        {
            conflation.unsubscribed(&self.ended);
        }
        let answer = SubAck {
            id: self.id,
            properties: Properties::default(),
            reasons: &self.codes,
        };
        let answer = if self.is_subscribe {
            Packet::SubAck(answer)
        } else {
            Packet::UnsubAck(answer)
        };
        match &self.first_refusal {
            None => turn.answer(client, |out| answer.encode(client.version(), out)),
            Some(refusal) => {
                let why = format!("subscription refused: {refusal}");
                turn.node.report(
                    refusal.cause(),
                    self.refusals,
                    Subject::Client(client),
                    &why,
                );
                turn.answer(client, |out| {
                    client
                        .egress
                        .lock()
                        .encoder
                        .mqtt()
                        .encode_explained(answer, &why, out)
                });
            }
        }
        if let Some(grant) = self.asked_for_inbox {
            let inbox = client.inbox.topic(&turn.node.settings.node_name);
            turn.tell(client, grant, REPLY_TO, inbox.as_bytes());
        }
    }
}
