//! Telling the next leader which messages consumers may have had, so that it marks them.
//!
//! One number for each lane is enough, since a lane is offered in order. It also covers what a
//! selector or a delay passed over, which errs on the safe side.

use std::collections::BTreeMap;
use std::mem;

use hashbrown::HashMap;

use super::Leader;
use crate::{Command, Entry, Lane, MessageId, QueueId};

#[derive(Default)]
pub(super) struct Succession {
    /// What earlier leaders had offered.
    inherited: HashMap<QueueId, BTreeMap<Lane, MessageId>>,
    /// Whether an offer has been noted since the caller last asked.
    has_news: bool,
}

impl Succession {
    #[inline]
    pub fn was_offered(&self, queue: QueueId, entry: Entry) -> bool {
        let last = self
            .inherited
            .get(&queue)
            .and_then(|it| it.get(&entry.lane));
        last.is_some_and(|&last| entry.id <= last)
    }
}

impl Leader {
    /// Makes this one of a line of leaders, each of which may be cut off without a last word.
    pub fn succeed(&mut self) {
        let offered = self
            .state
            .queues()
            .filter(|(_, it)| !it.offered.is_empty() && !it.is_empty());
        self.succession = Some(Succession {
            inherited: offered.map(|(id, it)| (id, it.offered.clone())).collect(),
            has_news: false,
        });
    }

    /// Whether the deliveries since the last call must wait for the pending entry.
    pub fn take_offer_news(&mut self) -> bool {
        (self.succession.as_mut()).is_some_and(|it| mem::take(&mut it.has_news))
    }

    pub(super) fn note_offer(&mut self, queue: QueueId, entry: Entry) {
        if let Some((succession, held)) = self.succession.as_mut().zip(self.state.queue(queue))
            && held.offered.get(&entry.lane) < Some(&entry.id)
        {
            succession.has_news = true;
            self.state.execute(Command::Offer { queue, entry });
        }
    }

    /// For a queue whose last consumer has left. What that one released was never looked at.
    pub(super) fn forget_offers(&mut self, queue: QueueId) {
        if let Some(succession) = &self.succession {
            self.state.execute(Command::ForgetOffers { queue });
            for (&lane, &id) in succession.inherited.get(&queue).into_iter().flatten() {
                self.state.execute(Command::Offer {
                    queue,
                    entry: Entry { lane, id },
                });
            }
        }
    }
}
