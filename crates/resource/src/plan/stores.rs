//! Caches and replay logs, which like queues do not go while they hold messages.

use super::{Existing, Planner};
use crate::{Action, Cache, Declared, Invalid, Queue, Resource};

impl Planner<'_> {
    pub(super) fn caches(
        &mut self,
        existing: &Existing<'_>,
        wanted: &[Cache],
    ) -> Result<Vec<Declared<Cache>>, Invalid> {
        let old = &existing.definitions.caches;
        for cache in wanted {
            let is_covered = |topics| cache.topics.iter().any(|it| it.contains(topics));
            let strands_values = old.iter().any(|(old, _)| {
                is_same(old, cache)
                    && !old.topics.iter().all(is_covered)
                    && messages(existing, old) > 0
            });
            cache.refuse(strands_values.then_some(
                "it is not empty, and values on the topics that it would lose would go stale; empty \
                 it with `topicmesh cache delete` first",
            ))?;
        }
        self.stores(existing, old, wanted)
    }

    pub(super) fn stores<T: Resource>(
        &mut self,
        existing: &Existing<'_>,
        old: &[Declared<T>],
        wanted: &[T],
    ) -> Result<Vec<Declared<T>>, Invalid> {
        let mut after = self.merge(old, wanted, |_| false)?;
        after.retain(|(store, source)| {
            if wanted.iter().any(|it| is_same(it, store)) || !self.manner.removes(store, *source) {
                return true;
            }
            let messages = messages(existing, store);
            let is_kept = messages > 0 && !self.manner.prune;
            let action = if is_kept {
                left_behind(messages)
            } else {
                Action::Delete { messages }
            };
            self.report(action, store);
            is_kept
        });
        Ok(after)
    }
}

/// For what has left the file, and only pruning removes.
pub(super) fn left_behind(messages: u64) -> Action {
    let reason = format!(
        "it has left the file but is not empty (messages: {messages}); `topicmesh apply --prune` \
         removes it"
    );
    Action::Keep { reason }
}

fn is_same<T: Resource>(left: &T, right: &T) -> bool {
    left.vpn() == right.vpn() && left.name() == right.name()
}

fn messages(existing: &Existing<'_>, store: &impl Resource) -> u64 {
    let name = Queue::name_for(store);
    existing
        .stored_messages
        .get(&(store.vpn(), &name))
        .copied()
        .unwrap_or(0)
}
