//! What a store should hold, in plain collections, and random entries that change both alike.

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use fastrand::Rng;
use topicmesh_message::VpnId;
use topicmesh_spool::{Command, Exchange, MessageId, QueueId};

use crate::fixture::{Spool, content};

type Message = (MessageId, Rc<[u8]>);

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Model {
    pub queues: BTreeMap<QueueId, Vec<Message>>,
    sessions: BTreeMap<QueueId, Handshakes>,
}

/// A session's unfinished QoS 2 exchanges.
#[derive(Clone, Debug, Default, PartialEq)]
struct Handshakes {
    received: BTreeSet<u16>,
    assigned: BTreeMap<MessageId, u16>,
    released: BTreeSet<u16>,
}

impl Model {
    /// What a store really holds.
    pub fn of(spool: &mut Spool) -> Self {
        let mut model = Self::default();
        let ids: Vec<_> = spool.state.queues().map(|(id, _)| id).collect();
        for id in ids {
            let messages = spool.messages(id).into_iter();
            model.queues.insert(
                id,
                messages.map(|(id, content)| (id, content.into())).collect(),
            );
            if let Some(session) = spool.state.session(id).cloned() {
                let (received, assigned, released) =
                    (session.received, session.assigned, session.released);
                model.sessions.insert(
                    id,
                    Handshakes {
                        received,
                        assigned,
                        released,
                    },
                );
            }
        }
        model
    }

    /// Executes a random command or two. `inflow` is the percentage that are publishes.
    pub fn act(&mut self, spool: &mut Spool, rng: &mut Rng, inflow: u8) {
        let Some(queue) = self.any_queue(rng) else {
            return self.create(spool, rng);
        };
        if rng.u8(..100) < inflow {
            return self.publish(spool, rng, queue);
        }
        match rng.u8(..100) {
            0..4 if self.queues.len() < 6 => self.create(spool, rng),
            4 => self.delete(spool, queue),
            5..7 => self.purge(spool, queue),
            7..17 => self.move_oldest(spool, rng, queue),
            17..32 => self.exchange(spool, rng, queue),
            _ => (0..rng.u8(1..4)).for_each(|_| self.consume(spool, rng, queue)),
        }
    }

    pub fn purge(&mut self, spool: &mut Spool, queue: QueueId) {
        spool.state.execute(Command::Purge { queue });
        self.queues.insert(queue, Vec::new());
    }

    fn any_queue(&self, rng: &mut Rng) -> Option<QueueId> {
        rng.choice(self.queues.keys()).copied()
    }

    fn create(&mut self, spool: &mut Spool, rng: &mut Rng) {
        if !spool.store.has_room(spool.state.pending().len() + 1000) {
            return;
        }
        let queue = spool.state.next_queue_id();
        let name = format!("q{}", queue.0);
        if rng.bool() {
            spool.create_queue(&name);
        } else {
            spool.state.execute(Command::CreateSession {
                queue,
                vpn: VpnId(1),
                name: &name,
                inbox: [7; 16],
            });
            self.sessions.insert(queue, Handshakes::default());
        }
        self.queues.insert(queue, Vec::new());
    }

    fn delete(&mut self, spool: &mut Spool, queue: QueueId) {
        spool.state.execute(Command::DeleteQueue { queue });
        self.queues.remove(&queue);
        self.sessions.remove(&queue);
    }

    fn publish(&mut self, spool: &mut Spool, rng: &mut Rng, queue: QueueId) {
        let others = self.queues.keys().copied();
        let targets: Vec<_> = others
            .filter(|&id| id == queue || rng.u8(..5) == 0)
            .collect();
        let longest = if rng.u8(..40) == 0 { 20_000 } else { 900 };
        self.enqueue(
            spool,
            &targets,
            content(rng.u64(..), rng.usize(..longest)).into(),
        );
    }

    fn enqueue(&mut self, spool: &mut Spool, targets: &[QueueId], content: Rc<[u8]>) -> bool {
        let Some(id) = spool.enqueue(targets, &content) else {
            return false;
        };
        for target in targets {
            self.queues
                .get_mut(target)
                .unwrap()
                .push((id, content.clone()));
        }
        true
    }

    /// Mostly the oldest message, but not always, so that segments become sparse.
    fn consume(&mut self, spool: &mut Spool, rng: &mut Rng, queue: QueueId) {
        let messages = self.queues.get_mut(&queue).unwrap();
        if !messages.is_empty() {
            let at = if rng.bool() {
                0
            } else {
                rng.usize(..messages.len())
            };
            spool.remove(queue, messages.remove(at).0);
        }
    }

    /// As to a dead message queue: both halves are in one entry.
    fn move_oldest(&mut self, spool: &mut Spool, rng: &mut Rng, from: QueueId) {
        if let Some((id, content)) = self.queues[&from].first().cloned()
            && let Some(to) = self.any_queue(rng)
            && self.enqueue(spool, &[to], content)
        {
            spool.remove(from, id);
            self.queues.get_mut(&from).unwrap().remove(0);
        }
    }

    fn exchange(&mut self, spool: &mut Spool, rng: &mut Rng, queue: QueueId) {
        let Some(session) = self.sessions.get_mut(&queue) else {
            return;
        };
        let packet = rng.u16(1..5);
        let in_flight = session
            .assigned
            .iter()
            .find(|(_, assigned)| **assigned == packet);
        let step = match (in_flight.map(|(&id, _)| id), self.queues[&queue].first()) {
            _ if rng.bool() && session.received.insert(packet) => Exchange::Received,
            _ if rng.bool() && session.received.remove(&packet) => Exchange::Forgotten,
            _ if session.released.remove(&packet) => Exchange::Completed,
            (Some(id), _) => {
                session.assigned.remove(&id);
                session.released.insert(packet);
                Exchange::Released
            }
            (None, Some(&(id, _))) => {
                session.assigned.insert(id, packet);
                Exchange::Assigned(id)
            }
            (None, None) => return,
        };
        spool.state.execute(Command::Exchange {
            queue,
            packet,
            step,
        });
    }
}
