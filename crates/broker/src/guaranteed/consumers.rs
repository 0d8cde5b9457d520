//! Queued messages on their way to clients, and their acknowledgements on the way back.

use std::io;
use std::num::NonZeroU16;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use topicmesh_message::{Message, Mode, Property};
use topicmesh_mqtt::Receipt;
use topicmesh_spool::{
    Command, Consumers, Delivery, Exchange, FlowId, MessageId, Millis, Outcome, QueueId, Stored,
};
use topicmesh_topic::{Topic, Walk};

use super::engine::{Engine, ROUND_BUDGET, Round};
use super::presence::{Consumer, Presence, Presences, Role};
use crate::client::Client;
use crate::link::Transfer;
use crate::mqtt::{Target, Wish};
use crate::routing::Naming;
use crate::turn::Turn;
use crate::window::Source;

/// The clients' side of one round's offers.
struct Takers<'a, 't> {
    presences: &'a mut Presences,
    turn: &'a mut Turn<'t>,
    now: Millis,
    walk: Walk,
    ids: Vec<u32>,
    /// Deliveries at QoS 0 and withheld messages, which are over at once.
    unacknowledged: Vec<Source>,
    /// A link's flow for each message withheld from it. Its client cannot count those.
    refunds: Vec<FlowId>,
    /// Deliveries at QoS 2, whose identifiers must be stored before they go out.
    assigned: Vec<(QueueId, NonZeroU16, MessageId)>,
    /// The session flows of clients that have had overflowed messages in this round.
    catching_up: Vec<FlowId>,
}

impl Engine {
    /// Delivers what queues have for consumers with credit.
    pub(super) fn offer(&mut self, round: &mut Round<'_>) -> io::Result<()> {
        if !self.leader.has_offers() {
            return Ok(());
        }
        let mut takers = Takers {
            presences: &mut self.presences,
            turn: &mut round.turn,
            now: self.leader.now,
            walk: Walk::default(),
            ids: Vec::new(),
            unacknowledged: Vec::new(),
            refunds: Vec::new(),
            assigned: Vec::new(),
            catching_up: Vec::new(),
        };
        self.leader
            .offer(&mut takers, &mut self.store, ROUND_BUDGET)?;
        let Takers {
            unacknowledged,
            refunds,
            assigned,
            catching_up,
            ..
        } = takers;
        for flow in refunds {
            self.leader.set_credit(flow, self.leader.credit(flow) + 1);
        }
        for (queue, packet, id) in assigned {
            self.leader.state.execute(Command::Exchange {
                queue,
                packet: packet.get(),
                step: Exchange::Assigned(id),
            });
            round.must_commit = true;
        }
        unacknowledged
            .into_iter()
            .try_for_each(|source| self.settle(source, Outcome::Accepted))?;
        catching_up
            .into_iter()
            .for_each(|flow| self.end_overflow(flow, round));
        Ok(())
    }

    #[inline]
    pub(super) fn settle(
        &mut self,
        Source { flow, id }: Source,
        outcome: Outcome,
    ) -> io::Result<()> {
        let Some(&Consumer {
            ref role,
            is_retired,
            ..
        }) = self.presences.flows.get(&flow)
        else {
            return Ok(());
        };
        // The standard forbids sending a subscriber again what it has refused (section 4.4).
        let outcome = if matches!(role, Role::Queue(_) | Role::Link { .. }) {
            outcome
        } else {
            Outcome::Accepted
        };
        self.leader.settle(flow, id, outcome, &mut self.store)?;
        if is_retired {
            self.retire(flow)?;
        }
        Ok(())
    }

    pub(super) fn offer_more(&mut self, client: &Client) {
        let flows = self
            .presences
            .clients
            .get(&client.session)
            .into_iter()
            .flat_map(Presence::flows);
        flows.for_each(|flow| self.leader.wake(flow.queue));
        self.catch_ups.wake(client.session);
        self.wake_browsers(client);
    }

    /// Lets a named queue deliver only so many more messages to a client that has just subscribed.
    pub(super) fn set_credit(&mut self, client: &Arc<Client>, wish: &Wish<'_>, credit: u64) {
        if matches!(wish.target, Target::Queue(_))
            && let Some(&flow) = self.presences.of(client).bindings.get(&wish.key())
        {
            self.leader.set_credit(flow, credit);
        }
    }

    /// Stops delivering on a flow, and unbinds it once its client has settled what it has.
    pub(super) fn retire(&mut self, flow: FlowId) -> io::Result<()> {
        let Some(consumer) = self.presences.flows.get_mut(&flow) else {
            return Ok(());
        };
        let (was_retired, client) = (
            std::mem::replace(&mut consumer.is_retired, true),
            consumer.client.clone(),
        );
        if self.leader.unsettled(flow) == 0 {
            self.presences
                .of(&client)
                .retired
                .retain(|&retired| retired != flow);
            return self.unbind(flow);
        }
        if !was_retired {
            self.presences.of(&client).retired.push(flow);
        }
        Ok(())
    }

    pub(super) fn unbind(&mut self, flow: FlowId) -> io::Result<()> {
        self.presences.flows.remove(&flow);
        self.leader.unbind(flow, &mut self.store)
    }

    /// Lets messages skip a client's queue again, once all that is in it has been written.
    fn end_overflow(&mut self, flow: FlowId, round: &mut Round<'_>) {
        let queued = self
            .leader
            .state
            .queue(flow.queue)
            .map(topicmesh_spool::Queue::len);
        if queued == Some(self.leader.unsettled(flow).into()) {
            let client = self.presences.flows[&flow].client.clone();
            let presence = self.presences.of(&client);
            let count = std::mem::take(&mut presence.overflowed);
            presence.overflow_ids.clear();
            round.afterwards(move |engine| {
                client.egress.lock().overflowed -= count;
                engine.catch_ups.wake(client.session);
            });
        }
    }
}

impl Consumers for Takers<'_, '_> {
    #[inline]
    fn has_credit(&mut self, flow: FlowId, unsettled: u32) -> bool {
        let Consumer {
            client,
            role,
            is_retired,
        } = &self.presences.flows[&flow];
        if *is_retired || client.is_congested() || client.outlet.ending().is_some() {
            return false;
        }
        if let Role::Link { is_blocked, .. } = role {
            return !is_blocked.load(Relaxed);
        }
        // A PUBACK opens the window before its outcome gets here. If that is a failure, the next
        // message must not take the place of the failed one.
        let window = &client.egress.lock().window;
        window.has_room() && (!matches!(role, Role::Queue(_)) || unsettled < window.width().into())
    }

    fn may_have(&mut self, flow: FlowId, topic: Topic<'_>) -> bool {
        self.presences.flows[&flow]
            .client
            .clearance
            .may_receive(topic)
    }

    #[inline]
    fn deliver(&mut self, flow: FlowId, delivery: Delivery<'_>) -> io::Result<()> {
        let (arena, Presences { flows, clients, .. }) = (self.turn.arena, &mut *self.presences);
        let (Consumer { client, role, .. }, source) = (
            &flows[&flow],
            Source {
                flow,
                id: delivery.id,
            },
        );
        let failures = if matches!(role, Role::Queue(_) | Role::Link { .. }) {
            delivery.failures
        } else {
            0
        };
        let stored = Stored::decode(arena.alloc_slice_copy(delivery.body))?;
        let mut message = stored.message(failures, self.now, arena)?;
        // Whoever reads dead events may know them only by name.
        if stored.header.dead.is_some()
            && message
                .properties
                .iter()
                .any(|it| matches!(it, Property::Event(_)))
        {
            client.clearance.begin_labelling();
        }
        let (mut resent, mut is_stored) = (None, false);
        self.ids.clear();
        let mode = match *role {
            Role::Queue(grant) | Role::Group(grant) => {
                self.ids.extend(grant.id.map(u32::from));
                message.retention = message.retention.shown_if(grant.as_published);
                if matches!(role, Role::Queue(_)) {
                    grant.mode
                } else {
                    grant.mode.min(message.mode)
                }
            }
            Role::Link { .. } => message.mode,
            Role::Session => {
                let presence = clients
                    .get_mut(&client.session)
                    .expect("a flow has a presence");
                if presence.overflowed > 0 && self.catching_up.last() != Some(&flow) {
                    self.catching_up.push(flow);
                }
                (resent, is_stored) = (presence.resend.remove(&delivery.id), presence.is_stored);
                presence.terms(&mut message, delivery.id, &mut self.walk, &mut self.ids)
            }
        };
        // What a named queue holds is governed by its permission.
        if let Some(screen) = client.clearance.screen().filter(|_| {
            !matches!(
                role,
                Role::Queue(_)
                    | Role::Link {
                        is_endpoint: false,
                        ..
                    }
            )
        }) && !screen.passes(message.topic)
        {
            screen.report(self.turn.node, client, 1, message.topic);
            self.unacknowledged.push(source);
            self.refunds
                .extend(matches!(role, Role::Link { .. }).then_some(flow));
            return Ok(());
        }
        if let Role::Link {
            id: link,
            is_presettled,
            ..
        } = *role
        {
            self.unacknowledged.extend(is_presettled.then_some(source));
            let (run, source) = (
                self.turn.add_routed(message),
                (!is_presettled).then_some(source),
            );
            self.turn
                .parcels()
                .add_transfer(client, Transfer { run, link, source });
            return Ok(());
        }
        let receipt = match (resent, mode) {
            (Some((packet, mode)), _) => Some(client.egress.lock().window.open_as(
                packet,
                mode,
                Some(source),
            )),
            (None, Mode::Direct) => {
                self.unacknowledged.push(source);
                None
            }
            (None, _) => {
                let receipt = client.egress.lock().window.open(mode, Some(source));
                if mode == Mode::ExactlyOnce && is_stored {
                    self.assigned.push((flow.queue, receipt.id, delivery.id));
                }
                Some(Receipt {
                    duplicate: mode == Mode::Persistent && delivery.failures > 0,
                    ..receipt
                })
            }
        };
        let run = self.turn.add_routed(message);
        self.turn
            .parcels()
            .add_queued(client, run, receipt, &self.ids);
        Ok(())
    }
}

impl Presence {
    /// The mode in which a message of the session's queue goes out. Its subscription identifiers
    /// are added to `ids`.
    #[inline]
    fn terms(
        &self,
        message: &mut Message<'_>,
        id: MessageId,
        walk: &mut Walk,
        ids: &mut Vec<u32>,
    ) -> Mode {
        if !self.is_stored {
            ids.extend(
                self.overflow_ids
                    .range(..=id)
                    .next_back()
                    .into_iter()
                    .flat_map(|(_, ids)| ids),
            );
            return message.mode;
        }
        // It was queued for some subscription above QoS 0, even if that has since gone.
        let mut granted = Mode::Persistent;
        if let Some(grants) = &self.grants {
            let (rights, mut naming) = (
                grants.has_names().then(|| self.client.clearance.rights()),
                Naming::default(),
            );
            let by_name = grants.naming(
                message,
                rights.as_ref().and_then(|it| it.catalog()),
                &mut naming,
            );
            let by_topic = grants
                .topics
                .matches(&[message.topic], walk)
                .flat_map(|hit| hit.1);
            for ((), grant) in by_topic.chain(by_name) {
                granted = granted.max(grant.mode);
                message.retention = message.retention.shown_if(grant.as_published);
                ids.extend(grant.id.map(u32::from));
            }
        }
        message.mode.min(granted)
    }
}
