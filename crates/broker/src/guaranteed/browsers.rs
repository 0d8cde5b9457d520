//! Links that look at a queue's messages and leave them there.

use std::io;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};

use topicmesh_amqp::LinkId;
use topicmesh_replica::Store;
use topicmesh_spool::{Leader, Look, Stored};

use super::engine::Engine;
use super::links::Reading;
use crate::client::Client;
use crate::link::{Binding, Transfer};
use crate::turn::Turn;

/// It goes on to messages that have come since it reached the end when it next gives credit.
pub(super) struct Browser {
    pub look: Look,
    /// How much of its credit is used.
    pub given: u64,
    is_blocked: Arc<AtomicBool>,
}

impl Browser {
    pub fn new(look: Look, client: &Client, binding: &Binding) -> Self {
        // So that its shard says when it can take more.
        client.spool.has_flows.store(true, SeqCst);
        Self {
            look,
            given: 0,
            is_blocked: binding.is_blocked.clone(),
        }
    }

    /// Whether it must wait for [`Engine::wake_browsers`].
    pub fn is_held_up(&self, client: &Client) -> bool {
        client.is_congested() || self.is_blocked.load(Relaxed) || client.outlet.ending().is_some()
    }

    /// Sends the next messages that a consumer could get now, and says whether there may be more.
    pub fn send(
        &mut self,
        (client, link): (&Arc<Client>, LinkId),
        limit: u64,
        (leader, store): (&Leader, &mut Store),
        budget: &mut usize,
        turn: &mut Turn<'_>,
    ) -> io::Result<bool> {
        let (wanted, now) = (
            usize::try_from(limit - self.given).unwrap_or(usize::MAX),
            leader.now,
        );
        if wanted == 0 || *budget == 0 {
            return Ok(true);
        }
        leader.look(&mut self.look, wanted, store, budget, |seen| {
            if seen.entry.lane.is_aside()
                || seen.expires_at.is_some_and(|end| end < now)
                || seen
                    .stored
                    .header
                    .not_before
                    .is_some_and(|start| start > now)
            {
                return Ok(false);
            }
            let stored = Stored::decode(turn.arena.alloc_slice_copy(seen.body))?;
            let run = turn.add_routed(stored.message(seen.failures, now, turn.arena)?);
            turn.parcels().add_transfer(
                client,
                Transfer {
                    run,
                    link,
                    source: None,
                },
            );
            self.given += 1;
            Ok(true)
        })
    }
}

impl Engine {
    pub(super) fn wake_browsers(&mut self, client: &Client) {
        let links = self
            .presences
            .clients
            .get(&client.session)
            .into_iter()
            .flat_map(|it| &it.links);
        let browsers = links.filter(|(_, link)| matches!(link.reading, Reading::Browser(_)));
        self.busy_links
            .extend(browsers.map(|(&id, _)| (client.session, id)));
    }
}
