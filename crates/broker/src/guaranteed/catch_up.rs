//! Sending snapshots and replays to clients, at their own pace.
//!
//! A subscription is live from the start of its snapshot, and the cursor leaves out each topic that
//! has been published to since. A replay has no subscription until it reaches the end of the log.
//! Both rest on this thread being the one that routes what caches and logs keep.

use std::collections::VecDeque;
use std::io;
use std::sync::Arc;

use hashbrown::HashMap;
use topicmesh_message::{Message, Mode, Property, Retention, SessionId};
use topicmesh_mqtt::extension::CAUGHT_UP;
use topicmesh_spool::{Cursor, Progress, QueueId, Stored, StoredSubscription, encode_content};
use topicmesh_topic::Filter;

use super::engine::{Engine, Round};
use crate::client::{Client, Dialect};
use crate::ending::Ending;
use crate::mqtt::Wish;
use crate::routing::{Grant, Item};

/// How much stored data one round reads for all clients that are catching up.
const BUDGET: usize = 512 << 10;
/// A client whose socket is this far behind gets no more for now.
const BEHIND_BYTES: usize = 256 << 10;
/// How far ahead of its deliveries a session's queue is filled.
const QUEUED_MESSAGES: u64 = 1024;
const QUEUED_BYTES: u64 = 8 << 20;

/// What one subscription is still to be sent.
pub(super) struct CatchUp {
    pub key: String,
    /// The filter as its client wrote it.
    pub text: Box<str>,
    /// If it names an event, since the cursor may then find more than it asks for.
    pub by_name: Option<Filter<'static>>,
    pub grant: Grant,
    pub cursor: Cursor,
    pub sequel: Sequel,
}

/// What follows the last message.
pub(super) enum Sequel {
    /// It is a snapshot.
    Nothing,
    /// It is a replay.
    Subscribe(StoredSubscription),
}

#[derive(Default)]
pub(super) struct CatchUps {
    latecomers: HashMap<SessionId, Latecomer>,
    /// Those that may be able to take more.
    ready: VecDeque<SessionId>,
}

struct Latecomer {
    client: Arc<Client>,
    /// Served one after another. A key that is not in `owed` has been called off.
    order: VecDeque<String>,
    owed: HashMap<String, CatchUp>,
    is_ready: bool,
}

/// How messages reach a client without overtaking what it is owed already, and how many may now.
struct Way {
    /// The queue of its stored session, if its live messages go through that.
    queue: Option<QueueId>,
    room: u64,
}

impl CatchUps {
    pub fn is_ready(&self) -> bool {
        !self.ready.is_empty()
    }

    pub fn count(&self, session: SessionId) -> usize {
        self.latecomers.get(&session).map_or(0, |it| it.owed.len())
    }

    /// Replaces what the same subscription was owed.
    pub fn add(&mut self, client: &Arc<Client>, catch_up: CatchUp) {
        let latecomer = self
            .latecomers
            .entry(client.session)
            .or_insert_with(|| Latecomer {
                client: client.clone(),
                order: VecDeque::new(),
                owed: HashMap::new(),
                is_ready: false,
            });
        let key = catch_up.key.clone();
        if latecomer.owed.insert(key.clone(), catch_up).is_none() {
            latecomer.order.push_back(key);
        }
        self.wake(client.session);
    }

    pub fn remove(&mut self, session: SessionId, key: &str) {
        if let Some(Latecomer { order, owed, .. }) = self.latecomers.get_mut(&session)
            && owed.remove(key).is_some()
            && order.len() > 2 * owed.len()
        {
            order.retain(|key| owed.contains_key(key));
        }
    }

    /// Says whether there was a replay under the key.
    pub fn end_replay(&mut self, session: SessionId, key: impl FnOnce() -> String) -> bool {
        let Some(latecomer) = self.latecomers.get(&session) else {
            return false;
        };
        let key = key();
        let is_replay = latecomer.owed.get(&key).is_some_and(CatchUp::is_replay);
        if is_replay {
            self.remove(session, &key);
        }
        is_replay
    }

    pub fn forget(&mut self, session: SessionId) {
        self.latecomers.remove(&session);
    }

    #[inline]
    pub fn wake(&mut self, session: SessionId) {
        if let Some(latecomer) = self.latecomers.get_mut(&session)
            && !std::mem::replace(&mut latecomer.is_ready, true)
        {
            self.ready.push_back(session);
        }
    }
}

impl CatchUp {
    fn is_replay(&self) -> bool {
        matches!(self.sequel, Sequel::Subscribe(_))
    }
}

impl Engine {
    pub(super) fn catch_up(&mut self, round: &mut Round<'_>) -> io::Result<()> {
        let mut budget = BUDGET;
        for _ in 0..self.catch_ups.ready.len() {
            let Some(session) = self.catch_ups.ready.pop_front_if(|_| budget > 0) else {
                break;
            };
            let Some(mut latecomer) = self.catch_ups.latecomers.remove(&session) else {
                continue;
            };
            let goes_on = self.serve(&mut latecomer, &mut budget, round)?;
            if !latecomer.owed.is_empty() {
                latecomer.is_ready = false;
                self.catch_ups.latecomers.insert(session, latecomer);
                if goes_on {
                    self.catch_ups.wake(session);
                }
            }
        }
        Ok(())
    }

    /// Whether a client has asked to be told when it has caught up.
    pub(super) fn wants_notice(&mut self, client: &Arc<Client>) -> bool {
        let filter = Filter::mqtt(CAUGHT_UP).expect("it is a plain topic");
        match self.presences.of(client).stored_session() {
            Some(session) => self.stored_under(session, CAUGHT_UP).is_some(),
            None => self.node.routes.read().is_subscribed(client, &filter),
        }
    }

    /// Says whether to look again in the next round. Otherwise the client's credit wakes it.
    fn serve(
        &mut self,
        latecomer: &mut Latecomer,
        budget: &mut usize,
        round: &mut Round<'_>,
    ) -> io::Result<bool> {
        let Latecomer {
            client,
            order,
            owed,
            ..
        } = latecomer;
        if self.presences.is_halted(client) || client.outlet.ending().is_some() {
            return Ok(false);
        }
        let mut sent = 0;
        while let Some(key) = order.front().filter(|_| *budget > 0) {
            if let Some(catch_up) = owed.get_mut(key) {
                let mut way = self.way_to(client, catch_up.grant);
                way.room = way
                    .room
                    .saturating_sub(if way.queue.is_some() { 0 } else { sent });
                let room = way.room;
                if room == 0 {
                    return Ok(sent > 0 || self.leader.has_offers());
                }
                let ending = match self.send_some(client, catch_up, &mut way, budget, round)? {
                    Ok(Progress::Paused) => return Ok(true),
                    Ok(Progress::Done) => self.finish(client, catch_up, &way, round)?.err(),
                    Ok(Progress::Overtaken) => Some(Ending::Overtaken),
                    Err(ending) => Some(ending),
                };
                if let Some(ending) = ending {
                    self.halt(client, ending, round);
                    return Ok(false);
                }
                sent += room - way.room;
                owed.remove(key);
            }
            order.pop_front();
        }
        Ok(true)
    }

    fn way_to(&mut self, client: &Arc<Client>, grant: Grant) -> Way {
        let (presence, state) = (self.presences.of(client), &self.leader.state);
        let held = presence
            .session
            .and_then(|flow| Some((flow, state.queue(flow.queue)?)));
        let (waiting, bytes) = held.map_or((0, 0), |(flow, queue)| {
            (self.leader.waiting(flow), queue.bytes())
        });
        let in_queue = match waiting > 0 && bytes > QUEUED_BYTES {
            true => 0,
            false => QUEUED_MESSAGES.saturating_sub(waiting),
        };
        let queue = presence.stored_session().filter(|_| grant.is_guaranteed());
        let egress = client.egress.lock();
        let room = match (queue, grant.mode) {
            (Some(_), _) => in_queue,
            _ if client.outlet.behind() >= BEHIND_BYTES => 0,
            // Another subscription may have older messages of the same topics in the queue. These
            // cannot follow them there, where live ones would overtake them.
            (None, Mode::Direct) if egress.overflowed > 0 || waiting > 0 => 0,
            (None, Mode::Direct) => u64::MAX,
            (None, _) if egress.overflowed > 0 => in_queue,
            (None, _) => egress.window.room() as u64,
        };
        Way { queue, room }
    }

    fn send_some(
        &mut self,
        client: &Arc<Client>,
        catch_up: &mut CatchUp,
        way: &mut Way,
        budget: &mut usize,
        round: &mut Round<'_>,
    ) -> io::Result<Result<Progress, Ending>> {
        let (arena, now, is_replay, grant) = (
            round.turn.arena,
            self.leader.now,
            catch_up.is_replay(),
            catch_up.grant,
        );
        let mut messages = Vec::new();
        let progress = self.leader.advance(
            &mut catch_up.cursor,
            &mut self.store,
            budget,
            |id, stored| {
                let (content, header) = (
                    arena.alloc_slice_copy(stored.content),
                    stored.header.without_death(),
                );
                let mut message = Stored { header, content }.message(0, now, arena)?;
                if catch_up
                    .by_name
                    .as_ref()
                    .is_some_and(|it| !self.node.attracts(it, &message))
                {
                    return Ok(true);
                }
                if is_replay {
                    let properties = message
                        .properties
                        .iter()
                        .copied()
                        .chain([Property::Position(id.0)]);
                    message.properties = bumpalo::collections::Vec::from_iter_in(properties, arena)
                        .into_bump_slice();
                } else {
                    message.retention = Retention::Shown;
                }
                messages.push(message);
                way.room -= 1;
                Ok(way.room > 0)
            },
        )?;
        Ok(self
            .send_all(client, &messages, grant, way, round)
            .map(|()| progress))
    }

    fn send_all<'t>(
        &mut self,
        client: &Arc<Client>,
        messages: &[Message<'t>],
        grant: Grant,
        way: &Way,
        round: &mut Round<'t>,
    ) -> Result<(), Ending> {
        let Some(queue) = way.queue else {
            if let Some(run) = round.turn.add_all_routed(messages) {
                round.turn.parcels().add(
                    client,
                    Item::Messages {
                        run,
                        grant,
                        shared: true,
                    },
                );
            }
            return Ok(());
        };
        let mut content = Vec::new();
        for &message in messages {
            let message = Message {
                mode: message.mode.min(grant.mode),
                ..message
            };
            content.clear();
            encode_content(&message, &mut content);
            if !self
                .leader
                .enqueue_copy(&message, &content, queue, &mut self.store)
            {
                return Err(Ending::NoRoomForSnapshot);
            }
        }
        Ok(())
    }

    fn finish(
        &mut self,
        client: &Arc<Client>,
        catch_up: &CatchUp,
        way: &Way,
        round: &mut Round<'_>,
    ) -> io::Result<Result<(), Ending>> {
        if let Sequel::Subscribe(stored) = &catch_up.sequel
            && let Ok(wish) = Wish::of(stored)
            && let Err(refusal) = self.subscribe(client, &wish, stored)?
        {
            return Ok(Err(refusal.into()));
        }
        if self.wants_notice(client) {
            let text = match client.dialect {
                Dialect::Guest => catch_up
                    .text
                    .trim_start_matches(&StoredSubscription::spell_native("")),
                _ => &catch_up.text,
            };
            let notice = round
                .turn
                .broker_message(client.vpn, CAUGHT_UP, text.as_bytes(), &[]);
            if let Err(ending) = self.send_all(client, &[notice], catch_up.grant, way, round) {
                return Ok(Err(ending));
            }
        }
        self.owe_snapshot(client, &catch_up.key, false);
        Ok(Ok(()))
    }
}
