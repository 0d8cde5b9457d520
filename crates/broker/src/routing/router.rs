//! From a batch of messages to a parcel for each subscriber.

use arrayvec::ArrayVec;
use topicmesh_message::{Message, Origin};
use topicmesh_topic::Walk;

use super::parcels::{Item, Parcels, Run};
use super::routes::{Destination, Routes};
use super::shares::Member;

/// How many members of a share are tried in search of one that is keeping up.
const MEMBERS_TRIED: usize = 8;

/// One shard's working space for routing.
#[derive(Default)]
pub struct Router {
    walk: Walk,
    /// Dealt last, to keep the items of a client's own overlapping subscriptions adjacent.
    shares_hit: Vec<u32>,
    rotation: Rotation,
}

/// Whose turn it is in each share. Every shard rotates by itself, so none writes shared state.
#[derive(Default)]
struct Rotation(Vec<usize>);

impl Router {
    /// Routes `messages` from position `next` until they end or `parcels` is full, and returns
    /// the position reached.
    pub fn route(
        &mut self,
        routes: &Routes,
        messages: &[Message<'_>],
        mut next: usize,
        parcels: &mut Parcels,
    ) -> usize {
        while next < messages.len() && !parcels.is_full() {
            next = self.route_batch(routes, messages, next, parcels);
        }
        next
    }

    /// A publisher's consecutive messages on one topic form a run, which is matched once.
    fn route_batch(
        &mut self,
        routes: &Routes,
        messages: &[Message<'_>],
        mut next: usize,
        parcels: &mut Parcels,
    ) -> usize {
        let vpn = messages[next].vpn;
        let mut topics = ArrayVec::<_, { Walk::BATCH }>::new();
        let mut runs = ArrayVec::<_, { Walk::BATCH }>::new();
        let chunks = messages[next..]
            .chunk_by(|a, b| a.origin == b.origin && a.topic == b.topic && a.vpn == b.vpn);
        for chunk in chunks
            .take(Walk::BATCH)
            .take_while(|chunk| chunk[0].vpn == vpn)
        {
            topics.push(chunk[0].topic);
            runs.push((Run::new(next..next + chunk.len()), chunk[0].origin));
            next += chunk.len();
        }

        let mut hits = routes
            .index(vpn)
            .matches(&topics, &mut self.walk)
            .peekable();
        while let Some((position, subscriptions)) = hits.next() {
            let (run, origin) = runs[position];
            for &(destination, grant) in subscriptions {
                match destination {
                    Destination::Share(group) => self.shares_hit.push(group),
                    Destination::Client(slot) => {
                        let client = &routes.clients[slot as usize];
                        if !(grant.no_local && origin == Origin::Mqtt(client.session)) {
                            parcels.add(
                                client,
                                Item::Messages {
                                    run,
                                    grant,
                                    shared: false,
                                },
                            );
                        }
                    }
                }
            }
            if !self.shares_hit.is_empty() && hits.peek().is_none_or(|hit| hit.0 != position) {
                for group in self.shares_hit.drain(..) {
                    self.rotation.deal(routes, group, run, parcels);
                }
            }
        }
        next
    }
}

impl Rotation {
    /// Deals a run among a share's members, each getting one stretch of it.
    fn deal(&mut self, routes: &Routes, group: u32, run: Run, parcels: &mut Parcels) {
        if self.0.len() <= group as usize {
            self.0.resize(group as usize + 1, 0);
        }
        let (turn, members) = (&mut self.0[group as usize], routes.shares.members(group));
        let client_of = |member: &Member| &routes.clients[member.slot as usize];
        let (mut rest, mut hands) = (run.range(), run.range().len().min(members.len()));
        while hands > 0 {
            let candidates =
                (0..members.len().min(MEMBERS_TRIED)).map(|step| (*turn + step) % members.len());
            let least_behind = candidates.min_by_key(|&at| client_of(&members[at]).outlet.lag());
            let chosen = least_behind.expect("a share has members");
            let (member, end) = (&members[chosen], rest.start + rest.len().div_ceil(hands));
            let (run, grant) = (Run::new(rest.start..end), member.grant);
            parcels.add(
                client_of(member),
                Item::Messages {
                    run,
                    grant,
                    shared: true,
                },
            );
            (*turn, rest.start, hands) = (chosen + 1, end, hands - 1);
        }
    }
}
