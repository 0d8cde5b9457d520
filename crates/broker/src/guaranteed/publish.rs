//! Publishes that involve a queue, and the answers to them.

use std::io;
use std::num::NonZeroU16;
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;

use bumpalo::Bump;
use bumpalo::collections::Vec as BumpVec;
use topicmesh_message::{Message, Mode, Origin, Retention, VpnId};
use topicmesh_resource::QueueKind;
use topicmesh_spool::{Command, Enqueued, Exchange, Publication, QueueId, Refused, decode_content};

use super::engine::{Engine, Round};
use super::submission::Recipient;
use crate::client::{Client, Dialect};
use crate::ending::Ending;
use crate::events::Subject;
use crate::mqtt::{acknowledge, refuse};
use crate::node::Node;
use crate::refusal::Refusal;
use crate::routing::{Item, Router};

/// Who a shard found to be subscribed.
#[derive(Clone, Copy)]
pub(super) struct Audience<'t> {
    pub queues: &'t [QueueId],
    pub recipients: &'t [Recipient],
}

/// Working space for the messages that the spool routes itself.
#[derive(Default)]
pub(super) struct LateRouting {
    router: Router,
    pub queues: Vec<QueueId>,
    pub recipients: Vec<Recipient>,
    /// Whether those also hold for the next message of the same run, as they do without shares.
    is_settled: bool,
}

impl LateRouting {
    /// Ends a run of messages on one topic, and lets go of its subscribers.
    pub fn reset(&mut self) {
        self.recipients.clear();
        self.is_settled = false;
    }

    pub fn route(&mut self, node: &Node, publisher: Option<&Arc<Client>>, message: &Message<'_>) {
        let origin = publisher.map_or(Origin::Spool, |client| Origin::Mqtt(client.session));
        let (routes, root) = (node.routes.read(), message.topic.first_level());
        let (attracted, clients) = self
            .router
            .audience_of(&routes, &Message { origin, ..*message });
        self.queues.splice(.., attracted.iter().copied());
        self.recipients.clear();
        self.recipients.extend(clients.map(Recipient::from));
        self.is_settled = !self.router.has_dealt();
        let is_kept = self.router.has_store() || message.retention != Retention::None;
        if is_kept && !routes.value_roots(message.vpn).contains(root) {
            // Until shards know of this root, they may make subscriptions that would miss it.
            drop(routes);
            node.routes
                .write()
                .value_roots_mut(message.vpn)
                .insert(root);
            self.route(node, publisher, message);
        }
    }
}

impl Engine {
    pub(super) fn route_and_publish<'t>(
        &mut self,
        publisher: Option<&Arc<Client>>,
        (message, content): (Message<'t>, &[u8]),
        receipt: Option<NonZeroU16>,
        round: &mut Round<'t>,
    ) -> io::Result<()> {
        let mut space = self.late_routing.take().unwrap_or_default();
        if !space.is_settled {
            space.route(&self.node, publisher, &message);
        }
        let LateRouting {
            queues, recipients, ..
        } = &*space;
        self.publish(
            publisher,
            (message, content),
            receipt,
            Audience { queues, recipients },
            round,
        )?;
        // A deletion stores no message, and must be durable all the same.
        round.must_commit = true;
        self.late_routing = Some(space);
        Ok(())
    }

    /// `content` is the message as it is stored.
    #[inline]
    pub(super) fn publish<'t>(
        &mut self,
        publisher: Option<&Arc<Client>>,
        (message, content): (Message<'t>, &[u8]),
        receipt: Option<NonZeroU16>,
        audience: Audience<'_>,
        round: &mut Round<'t>,
    ) -> io::Result<()> {
        if publisher.is_some_and(|client| self.presences.is_halted(client)) {
            return Ok(());
        }
        let handshake = publisher
            .zip(receipt)
            .filter(|_| message.mode == Mode::ExactlyOnce);
        let enqueuing = self.begin_enqueuing(&message);
        let outcome = match handshake {
            Some((client, packet)) if self.has_received(client, packet) => Ok(Enqueued::Repeat),
            Some((client, _)) if self.presences.of(client).is_stored && !self.has_room() => {
                Err(Refused::DiskFull.into())
            }
            _ => self
                .targets(publisher, &message, audience.queues, round.turn.arena)
                .and_then(|targets| self.enqueue(&message, content, targets)),
        };
        if let Some(enqueuing) = enqueuing {
            self.end_enqueuing(*enqueuing, &outcome, round);
        }
        // A repeat's answer rests on the first copy, which may still be pending.
        round.must_commit |= handshake.is_some() || matches!(outcome, Ok(Enqueued::Repeat));
        match (outcome, publisher) {
            (Ok(Enqueued::Repeat), _) => {}
            (Ok(Enqueued::Stored { overflowed }), _) => {
                if !audience.recipients.is_empty() {
                    let run = round.turn.add_routed(message);
                    for &Recipient {
                        ref client,
                        grant,
                        shared,
                    } in audience.recipients
                    {
                        round
                            .turn
                            .parcels()
                            .add(client, Item::Messages { run, grant, shared });
                    }
                }
                overflowed
                    .into_iter()
                    .try_for_each(|queue| self.end_users(queue, round))?;
            }
            (Err(refusal), Some(client))
                if let (Dialect::Amqp { .. }, Some(receipt)) = (client.dialect, receipt) =>
            {
                round.turn.refuse(client, receipt, refusal);
                return Ok(());
            }
            (Err(refusal), Some(client)) => {
                if let Err(ending) = refuse(client, message.mode, receipt, refusal, &mut round.turn)
                {
                    self.halt(client, ending, round);
                }
                return Ok(());
            }
            (Err(refusal), None) => {
                self.node
                    .report(refusal.cause(), 1, Subject::Vpn(message.vpn), &refusal);
                return Ok(());
            }
        }
        if let Some((client, packet)) = handshake {
            self.exchange(client, packet, Exchange::Received);
        }
        if let Some((client, id)) = publisher.zip(receipt) {
            let is_heard = !(audience.queues.is_empty() && audience.recipients.is_empty())
                || message.topic.queue_name().is_some();
            round.turn.answer(client, |out| {
                acknowledge(client, message.mode, id, is_heard, out)
            });
        }
        Ok(())
    }

    /// Puts a message that a clean client had no credit for on its session's queue.
    pub(super) fn overflow(
        &mut self,
        client: &Arc<Client>,
        content: &[u8],
        ids: &[u32],
        round: &mut Round<'_>,
    ) -> io::Result<()> {
        if client.spool.has_left.load(SeqCst) || self.presences.is_halted(client) {
            return Ok(());
        }
        let (queue, id) = (self.session_of(client), self.leader.state.next_message_id());
        let presence = self.presences.of(client);
        presence.overflowed += 1;
        if presence
            .overflow_ids
            .last_key_value()
            .map_or(&[][..], |(_, last)| last)
            != ids
        {
            presence.overflow_ids.insert(id, ids.into());
        }
        let message = decode_content(content, round.turn.arena)?;
        match self
            .leader
            .enqueue_copy(&message, content, queue, &mut self.store)
        {
            true => round.overflows += 1,
            false => self.end_users(queue, round)?,
        }
        Ok(())
    }

    /// Records one step of a QoS 2 handshake.
    pub(super) fn exchange(&mut self, client: &Arc<Client>, packet: NonZeroU16, step: Exchange) {
        let presence = match step {
            Exchange::Received => Some(self.presences.of(client)),
            // A delivery may be given up after its client has gone.
            _ => self.presences.clients.get_mut(&client.session),
        };
        let Some(presence) = presence else { return };
        match (presence.stored_session(), step) {
            (Some(queue), _) => self.leader.state.execute(Command::Exchange {
                queue,
                packet: packet.get(),
                step,
            }),
            (None, Exchange::Received) => _ = presence.received.insert(packet),
            (None, Exchange::Forgotten) => _ = presence.received.remove(&packet),
            (None, _) => {}
        }
    }

    /// Disconnects a client, after this round's answers. Nothing that it has sent since is taken,
    /// so that a publisher that tries again after a refusal keeps its order.
    pub(super) fn halt(&mut self, client: &Arc<Client>, ending: Ending, round: &mut Round<'_>) {
        if !std::mem::replace(&mut self.presences.of(client).is_halted, true) {
            // Never undone, so that its shard sends the rest here too.
            client.spool.begin_waiting();
            let outlet = client.outlet.clone();
            round.afterwards(move |engine| outlet.request_end(&engine.node, ending));
        }
    }

    /// The queue that clients know by `name`. Those of sessions and subscriptions are private.
    pub(super) fn named_queue(&self, vpn: VpnId, name: &str) -> Result<QueueId, Refusal> {
        let state = &self.leader.state;
        let is_public = |&id: &QueueId| {
            state.queue(id).is_some_and(|queue| {
                matches!(queue.kind, QueueKind::Administered | QueueKind::Temporary)
                    && !self.endpoints.contains_key(&id)
            })
        };
        state
            .queue_named(vpn, name)
            .filter(is_public)
            .ok_or_else(|| Refusal::UnknownQueue(name[..name.floor_char_boundary(256)].into()))
    }

    /// Whether the disk has room for more than acknowledgements.
    pub(super) fn has_room(&mut self) -> bool {
        self.store
            .has_room(self.leader.state.pending().len() + (8 << 10))
    }

    /// The queue that a message is addressed to, or else those that attract it and may have it.
    #[inline]
    pub(super) fn targets<'a>(
        &self,
        publisher: Option<&Arc<Client>>,
        message: &Message<'_>,
        mut attracted: &'a [QueueId],
        arena: &'a Bump,
    ) -> Result<&'a [QueueId], Refusal> {
        if let Some(name) = message.topic.queue_name() {
            return Ok(arena.alloc_slice_copy(&[self.named_queue(message.vpn, name)?]));
        }
        if let Some(publisher) = publisher.filter(|_| !self.endpoints.is_empty())
            && attracted.iter().any(|&id| self.is_local_to(id, publisher))
        {
            let others = attracted
                .iter()
                .copied()
                .filter(|&id| !self.is_local_to(id, publisher));
            attracted = BumpVec::from_iter_in(others, arena).into_bump_slice();
        }
        if self.is_screening() && !attracted.iter().all(|&id| self.may_hold(id, message)) {
            attracted = arena.alloc_slice_copy(&self.screen(attracted, message));
        }
        Ok(attracted)
    }

    #[inline]
    fn enqueue(
        &mut self,
        message: &Message<'_>,
        content: &[u8],
        targets: &[QueueId],
    ) -> Result<Enqueued, Refusal> {
        if targets.is_empty() && message.retention == Retention::None {
            return Ok(Enqueued::Stored {
                overflowed: Vec::new(),
            });
        }
        Ok(self.leader.enqueue(
            Publication {
                message,
                content,
                targets,
            },
            &mut self.store,
        )?)
    }

    fn has_received(&mut self, client: &Arc<Client>, packet: NonZeroU16) -> bool {
        let presence = self.presences.of(client);
        match presence
            .stored_session()
            .and_then(|queue| self.leader.state.session(queue))
        {
            Some(session) => session.received.contains(&packet.get()),
            None => presence.received.contains(&packet),
        }
    }
}
