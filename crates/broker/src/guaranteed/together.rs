//! Transactions and batches: work that goes into one log entry whole, or not at all.

use std::io;
use std::sync::Arc;

use topicmesh_spool::{Publication, decode_content};

use super::engine::{Engine, Round};
use super::publish::Audience;
use crate::admission::admit_topic;
use crate::client::Client;
use crate::link::Work;
use crate::refusal::Refusal;

impl Engine {
    /// A refusal comes with the position of the message at fault.
    pub(crate) fn carry_out(
        &mut self,
        work: &Work,
        publisher: Option<&Arc<Client>>,
        round: &mut Round<'_>,
    ) -> io::Result<Result<(), (usize, Refusal)>> {
        if !work
            .verdicts
            .iter()
            .all(|(source, _)| self.leader.holds(source.flow, source.id))
        {
            return Ok(Err((0, Refusal::LostDelivery)));
        }
        let (arena, mut space) = (
            round.turn.arena,
            self.late_routing.take().unwrap_or_default(),
        );
        let rights = publisher.map(|client| client.clearance.rights());
        let mut routed = Vec::with_capacity(work.contents().len());
        for (position, content) in work.contents().enumerate() {
            let content = &*arena.alloc_slice_copy(content);
            let message = decode_content(content, arena)?;
            space.route(&self.node, publisher, &message);
            // A right may have been revoked while a transaction was open.
            let admitted = rights
                .iter()
                .try_for_each(|it| admit_topic(message.topic, it));
            match admitted.and_then(|()| self.targets(publisher, &message, &space.queues, arena)) {
                Ok(targets) => routed.push((
                    message,
                    content,
                    &*arena.alloc_slice_copy(targets),
                    std::mem::take(&mut space.recipients),
                )),
                Err(refusal) => return Ok(Err((position, refusal))),
            }
        }
        space.reset();
        self.late_routing = Some(space);
        let publications = routed
            .iter()
            .map(|(message, content, targets, _)| Publication {
                message,
                content,
                targets,
            });
        if let Err((position, refused)) = self.leader.pledge(publications, &mut self.store) {
            return Ok(Err((position, refused.into())));
        }
        for (message, content, queues, recipients) in &routed {
            self.publish(
                None,
                (*message, content),
                None,
                Audience { queues, recipients },
                round,
            )?;
        }
        self.leader.end_pledge();
        round.must_commit = true;
        work.verdicts
            .iter()
            .try_for_each(|&(source, outcome)| self.settle(source, outcome))
            .map(Ok)
    }
}
