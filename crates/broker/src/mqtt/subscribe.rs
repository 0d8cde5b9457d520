//! SUBSCRIBE and UNSUBSCRIBE.

use std::num::NonZeroU32;

use parking_lot::RwLockWriteGuard;
use topicmesh_mqtt::{Packet, Properties, Reason, SubAck, Subscribe, Unsubscribe, Violation};
use topicmesh_topic::{Invalid, Subscription, Syntax};

use super::reasons;
use super::session::Session;
use crate::admission::{Refusal, admit_subscription};
use crate::events::Subject;
use crate::routing::Grant;
use crate::turn::Turn;

/// Subscribing to this brings one message, whose payload is the client's inbox topic.
const REPLY_TO: &str = "$SYS/client/reply-to";
/// How many filters of one request are handled before other shards get to route again.
const FILTERS_AT_ONCE: usize = 1024;

impl Session {
    pub(super) fn subscribe(
        &self,
        request: &Subscribe<'_>,
        turn: &mut Turn<'_>,
    ) -> Result<(), Violation> {
        let (node, client) = (turn.node, &self.client);
        let id = request
            .properties
            .subscription_identifier()
            .and_then(NonZeroU32::new);
        let (mut codes, mut refusals, mut first_refusal, mut asked_for_inbox) =
            (Vec::new(), 0, None, false);
        turn.route();
        let mut routes = node.routes.write();
        for (text, options) in request.filters.iter() {
            let subscription = parse(text)?;
            if options.no_local
                && subscription
                    .as_ref()
                    .is_ok_and(|parsed| parsed.share.is_some())
            {
                return Err(Violation::Protocol(
                    "No Local is set on a shared subscription",
                ));
            }
            let grant = Grant {
                id,
                no_local: options.no_local,
            };
            let outcome = subscription.and_then(|subscription| {
                admit_subscription(&subscription.filter, client, &node.settings)?;
                routes.subscribe(
                    client,
                    &subscription,
                    grant,
                    node.settings.limits.max_subscriptions,
                )
            });
            codes.push(
                outcome
                    .as_ref()
                    .map_or_else(reasons::of, |()| Reason::SUCCESS)
                    .0,
            );
            match outcome {
                Ok(()) => asked_for_inbox |= text == REPLY_TO,
                Err(refusal) => {
                    refusals += 1;
                    first_refusal.get_or_insert(refusal);
                }
            }
            if codes.len() % FILTERS_AT_ONCE == 0 {
                RwLockWriteGuard::bump(&mut routes);
            }
        }
        drop(routes);

        let suback = Packet::SubAck(SubAck {
            id: request.id,
            properties: Properties::default(),
            reasons: &codes,
        });
        match first_refusal {
            None => self.answer(suback, turn),
            Some(refusal) => {
                let why = format!("subscription refused: {refusal}");
                node.report(refusal.cause(), refusals, Subject::Client(client), &why);
                turn.answer(client, |out| {
                    client.outbound.lock().encode_explained(suback, &why, out)
                });
            }
        }
        if asked_for_inbox {
            let inbox = client.inbox.topic(&node.settings.node_name);
            turn.tell(
                client,
                Grant {
                    id,
                    no_local: false,
                },
                REPLY_TO,
                inbox.as_bytes(),
            );
        }
        Ok(())
    }

    pub(super) fn unsubscribe(
        &self,
        request: &Unsubscribe<'_>,
        turn: &mut Turn<'_>,
    ) -> Result<(), Violation> {
        let mut codes = Vec::new();
        turn.route();
        let mut routes = turn.node.routes.write();
        for (text, _) in request.filters.iter() {
            let reason = match parse(text)? {
                Ok(subscription) if routes.unsubscribe(&self.client, &subscription) => {
                    Reason::SUCCESS
                }
                Ok(_) => Reason::NO_SUBSCRIPTION_EXISTED,
                Err(refusal) => reasons::of(&refusal),
            };
            codes.push(reason.0);
            if codes.len() % FILTERS_AT_ONCE == 0 {
                RwLockWriteGuard::bump(&mut routes);
            }
        }
        drop(routes);
        let unsuback = SubAck {
            id: request.id,
            properties: Properties::default(),
            reasons: &codes,
        };
        self.answer(Packet::UnsubAck(unsuback), turn);
        Ok(())
    }
}

/// A filter that breaks the standard ends the connection. One past our limits is only refused.
fn parse(text: &str) -> Result<Result<Subscription<'_>, Refusal>, Violation> {
    match Subscription::parse(text, Syntax::Mqtt) {
        Ok(subscription) => Ok(Ok(subscription)),
        Err(limit @ (Invalid::TooLong(_) | Invalid::TooDeep(_))) => Ok(Err(Refusal::Filter(limit))),
        Err(invalid) => Err(Violation::Filter(invalid)),
    }
}
