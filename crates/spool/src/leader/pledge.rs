//! Storing several messages, or none of them.
//!
//! A command takes effect as it is made and cannot be undone. So the whole lot is tried first,
//! counting what the earlier messages would take up.

use hashbrown::HashMap;
use topicmesh_message::Mode;

use super::caching::Caching;
use super::{Leader, Publication, Refused};
use crate::{QueueId, Storage};

/// What the messages that have been tried would add.
#[derive(Default)]
pub(super) struct Pledge {
    /// Messages and bytes, for each queue.
    queues: HashMap<QueueId, (u64, u64)>,
    /// Toward the quota of their VPN, where each queue's copy counts.
    pub spooled: u64,
    /// To the pending entry.
    pub logged: usize,
    /// They have all passed, and are now being stored.
    pub is_given: bool,
}

impl Pledge {
    #[inline]
    pub fn to(&self, queue: QueueId) -> (u64, u64) {
        self.queues.get(&queue).copied().unwrap_or_default()
    }
}

impl Leader {
    /// Decides whether [`enqueue`](Self::enqueue) would take all of these, or which it would refuse.
    /// If it would, it does until [`end_pledge`](Self::end_pledge).
    pub fn pledge<'a>(
        &mut self,
        publications: impl Iterator<Item = Publication<'a>>,
        storage: &mut impl Storage,
    ) -> Result<(), (usize, Refused)> {
        let outcome = publications.enumerate().try_for_each(|(at, publication)| {
            self.try_out(publication, storage)
                .map_err(|refused| (at, refused))
        });
        self.pledge = Pledge {
            is_given: outcome.is_ok(),
            ..Pledge::default()
        };
        outcome
    }

    /// Says that the pledged messages have been stored.
    pub fn end_pledge(&mut self) {
        self.pledge.is_given = false;
    }

    fn try_out(
        &mut self,
        publication: Publication<'_>,
        storage: &mut impl Storage,
    ) -> Result<(), Refused> {
        let message = publication.message;
        let handling = self.policies.handling(self.state.definitions(), message);
        if handling
            .digest(message)
            .is_some_and(|it| self.state.remembers(it))
        {
            return Ok(());
        }
        let header = self.prepare(&handling, publication.content);
        let (mut missed, _) = self.choose_targets(publication, &header)?;
        if !matches!(
            self.choose_cache(publication, &mut missed)?,
            Caching::Nothing
        ) {
            self.pledge.logged += message.topic.as_str().len();
        }
        if self.targets.is_empty() {
            return Ok(());
        }
        if let Some(shortage) = self
            .shortage(message.vpn, storage)
            .filter(|_| message.mode != Mode::Direct)
        {
            return Err(shortage);
        }
        for &queue in &self.targets {
            let (messages, bytes) = self.pledge.queues.entry(queue).or_default();
            (*messages, *bytes) = (*messages + 1, *bytes + self.body.len() as u64);
        }
        self.pledge.spooled += (self.body.len() * self.targets.len()) as u64;
        self.pledge.logged += self.command_bytes();
        Ok(())
    }
}
