//! Section 4.4: what was unacknowledged goes out again under its old packet identifier.

use std::num::NonZeroU16;
use std::sync::Arc;

use topicmesh_message::Mode;
use topicmesh_mqtt::AckKind;
use topicmesh_spool::{Command, Exchange, QueueId};

use super::engine::{Engine, Round};
use crate::client::Client;
use crate::mqtt::continue_exchange;

impl Engine {
    /// Sends each outstanding PUBREL, and keeps the identifiers of the messages that are to follow.
    pub(super) fn resume_exchanges(
        &mut self,
        client: &Arc<Client>,
        queue: QueueId,
        round: &mut Round<'_>,
    ) {
        self.release_vanished(queue);
        let state = &self.leader.state;
        let Some((session, held)) = state.session(queue).zip(state.queue(queue)) else {
            return;
        };
        let released = || session.released.iter().copied().filter_map(NonZeroU16::new);
        let assigned = session
            .assigned
            .iter()
            .filter_map(|(&id, &packet)| Some((id, (NonZeroU16::new(packet)?, Mode::ExactlyOnce))));
        let at_least_once = self.resends.remove(&queue).into_iter().flatten();
        let at_least_once = at_least_once
            .filter(|&(id, _)| held.find(id).is_some() && !session.assigned.contains_key(&id));

        let mut egress = client.egress.lock();
        released().for_each(|packet| egress.window.await_completion(packet));
        let resend = assigned.chain(at_least_once);
        self.presences.of(client).resend = resend
            .filter(|&(_, (packet, _))| egress.window.reserve(packet))
            .collect();
        drop(egress);
        round.turn.answer(client, |out| {
            released().for_each(|packet| continue_exchange(client, AckKind::PubRel, packet, out));
        });
    }

    /// Moves on to PUBREL where a QoS 2 message has left the queue in the middle of its exchange.
    /// The client may still hold the identifier, and would take the next message under it for a repeat.
    fn release_vanished(&mut self, queue: QueueId) {
        let state = &mut self.leader.state;
        let Some((session, held)) = state.session(queue).zip(state.queue(queue)) else {
            return;
        };
        let vanished = session
            .assigned
            .iter()
            .filter(|&(&id, _)| held.find(id).is_none());
        for packet in Vec::from_iter(vanished.map(|(_, &packet)| packet)) {
            state.execute(Command::Exchange {
                queue,
                packet,
                step: Exchange::Released,
            });
        }
    }
}
