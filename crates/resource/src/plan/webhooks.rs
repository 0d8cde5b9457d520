//! Webhooks, which hold secrets and depend on a queue.

use std::collections::{BTreeSet, HashMap, HashSet};

use super::Planner;
use crate::{Declared, Invalid, Queue, Webhook};

impl Planner<'_> {
    pub(super) fn webhooks(
        &mut self,
        old: &[Declared<Webhook>],
        wanted: &[Webhook],
    ) -> Result<Vec<Declared<Webhook>>, Invalid> {
        let by_key: HashMap<_, _> = old.iter().map(|(it, _)| (key(it), it)).collect();
        let complete = |webhook: &Webhook| {
            // First, or the refusal would tell a confined administrator about another's secrets.
            self.check_scope(webhook)?;
            webhook.with_secrets_of(by_key.get(&key(webhook)).copied())
        };
        let wanted: Vec<_> = wanted.iter().map(complete).collect::<Result<_, _>>()?;
        self.list(old, &wanted)
    }
}

/// Those that stay although they are not among `wanted`.
pub(super) fn unmentioned<'a>(
    after: &'a [Declared<Webhook>],
    wanted: &[Webhook],
) -> Vec<&'a Webhook> {
    let wanted: HashSet<_> = wanted.iter().map(key).collect();
    let all = after.iter().map(|(webhook, _)| webhook);
    all.filter(|it| !wanted.contains(&key(it))).collect()
}

/// The keys of those whose queue has partitions.
pub(super) fn partitioned(
    all: &[Declared<Webhook>],
    queues: &[&Queue],
) -> BTreeSet<(String, String)> {
    let queues = queues.iter().filter(|it| it.partitions > 0);
    let queues: HashSet<_> = queues.map(|it| (&it.vpn, &it.name)).collect();
    (all.iter().map(|(webhook, _)| webhook))
        .filter(|it| queues.contains(&(&it.vpn, &it.queue)))
        .map(|it| (it.vpn.clone(), it.name.clone()))
        .collect()
}

fn key(webhook: &Webhook) -> (&str, &str) {
    (&webhook.vpn, &webhook.name)
}
