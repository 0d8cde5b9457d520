//! Replays into queues, which go on beside other traffic whether or not their caller waits.

use std::io;

use tokio::sync::oneshot;
use topicmesh_resource::Replayed;
use topicmesh_spool::{Cursor, Progress, QueueId};
use topicmesh_topic::Topic;

use super::engine::{Engine, ROUND_BUDGET, Round};
use super::{Admin, AdminError};

pub(super) struct Refill {
    pub queue: QueueId,
    pub cursor: Cursor,
    pub caller: Admin,
    pub tally: Replayed,
    pub done: oneshot::Sender<Result<Replayed, AdminError>>,
}

impl Engine {
    /// Takes one step of one replay.
    pub(super) fn refill(&mut self, round: &mut Round<'_>) -> io::Result<()> {
        let Some(mut refill) = self.refills.pop_front() else {
            return Ok(());
        };
        let Refill {
            queue,
            cursor,
            caller,
            tally,
            ..
        } = &mut refill;
        let rights = caller.current_rights();
        let is_allowed = |topic: Topic<'_>| rights.may_receive(topic);
        let step = self.leader.refill(
            *queue,
            cursor,
            is_allowed,
            tally,
            &mut self.store,
            ROUND_BUDGET,
        )?;
        let cause = match step {
            _ if self.leader.state.queue(*queue).is_none() => {
                Some("the queue has been deleted".into())
            }
            Ok(Progress::Paused) => {
                self.refills.push_back(refill);
                return Ok(());
            }
            Ok(Progress::Done) => None,
            Ok(Progress::Overtaken) => {
                Some("the log has dropped messages that it had not reached".into())
            }
            Err(refused) => Some(refused.to_string()),
        };
        self.leader.end_refill(*queue);
        let outcome = cause.map_or(Ok(*tally), |cause| {
            let since = cursor
                .position()
                .map_or("start".into(), |it| it.to_string());
            Err(AdminError::ReplayStopped {
                added: tally.added,
                cause,
                since,
            })
        });
        round.on_commit(move |_| _ = refill.done.send(outcome));
        Ok(())
    }
}
