//! How a message is to be handled: by its own properties, or else by `[[policy]]`.

use std::sync::Arc;
use std::time::Duration;

use hashbrown::HashMap;
use topicmesh_message::{Message, Property, VpnId};
use topicmesh_resource::{Definitions, Queue, Size};
use topicmesh_topic::{Index, Walk};
use xxhash_rust::xxh3::{xxh3_64_with_seed, xxh3_128_with_seed};

#[derive(Default)]
pub(super) struct Handling<'a> {
    pub priority: Option<u8>,
    pub ttl: Option<Duration>,
    pub delay: Option<Duration>,
    pub partition_key: Option<&'a str>,
    pub message_id: Option<&'a str>,
}

impl Handling<'_> {
    /// What a retry of a message with an id is recognised by.
    #[inline]
    pub fn digest(&self, message: &Message<'_>) -> Option<[u8; 16]> {
        let id = self.message_id?;
        let topic = xxh3_64_with_seed(message.topic.as_str().as_bytes(), message.vpn.0.into());
        Some(xxh3_128_with_seed(id.as_bytes(), topic).to_le_bytes())
    }
}

/// What the definitions say about storing a message, indexed when they change.
#[derive(Default)]
pub(super) struct Policies {
    indexed: Arc<Definitions>,
    /// By number.
    vpns: Vec<VpnPolicies>,
    walk: Walk,
    matching: Vec<usize>,
}

#[derive(Default)]
struct VpnPolicies {
    /// Each policy's topics, held by its position.
    index: Index<usize, ()>,
    max_spool: Option<Size>,
    /// The caches that keep more than one message of a topic, by their queues' names.
    depths: HashMap<String, u16>,
}

impl Policies {
    /// The quota of a VPN, as of the last [`handling`](Self::handling).
    #[inline]
    pub fn max_spool(&self, vpn: VpnId) -> Option<Size> {
        self.vpns.get(vpn.0 as usize)?.max_spool
    }

    /// The depth of the cache whose queue has this name.
    #[inline]
    pub fn depth(&self, cache: &str, vpn: VpnId) -> u16 {
        let depths = self.vpns.get(vpn.0 as usize).map(|vpn| &vpn.depths);
        depths
            .and_then(|depths| depths.get(cache))
            .copied()
            .unwrap_or(1)
    }

    /// Each matter is settled by the message, or else by the first policy that has a say in it.
    #[inline]
    pub fn handling<'a>(
        &mut self,
        current: &Arc<Definitions>,
        message: &Message<'a>,
    ) -> Handling<'a> {
        if !Arc::ptr_eq(&self.indexed, current) {
            self.index(current);
        }
        let mut handling = Handling::default();
        for &property in message.properties {
            match property {
                Property::Priority(priority) => handling.priority = Some(priority),
                Property::TimeToLive(ttl) => handling.ttl = Some(ttl),
                Property::Delay(delay) => handling.delay = Some(delay),
                Property::PartitionKey(key) => handling.partition_key = Some(key),
                Property::MessageId(id) => handling.message_id = Some(id),
                _ => {}
            }
        }
        if !current.policies.is_empty() {
            self.find_matching(message);
            for (policy, _) in self.matching.iter().map(|&at| &current.policies[at]) {
                let level = |number: u8| {
                    message
                        .topic
                        .levels()
                        .nth(usize::from(number).checked_sub(1)?)
                };
                handling.priority = handling.priority.or(policy.priority);
                handling.ttl = handling.ttl.or(policy.ttl.map(|ttl| ttl.0));
                handling.partition_key = handling
                    .partition_key
                    .or_else(|| level(policy.partition_level?));
            }
        }
        handling
    }

    #[cold]
    fn index(&mut self, current: &Arc<Definitions>) {
        self.indexed = current.clone();
        self.vpns = current
            .vpn_names()
            .map(|_| VpnPolicies::default())
            .collect();
        let number = |name: &str| current.vpn_id(name).expect("its VPN exists").0 as usize;
        for (vpn, _) in &current.vpns {
            self.vpns[number(&vpn.name)].max_spool = vpn.max_spool;
        }
        for (cache, _) in current.caches.iter().filter(|(cache, _)| cache.depth > 1) {
            self.vpns[number(&cache.vpn)]
                .depths
                .insert(Queue::name_for(cache), cache.depth);
        }
        for (at, (policy, _)) in current.policies.iter().enumerate() {
            let index = &mut self.vpns[number(&policy.vpn)].index;
            policy
                .topics
                .iter()
                .for_each(|filter| _ = index.insert(filter, at, ()));
        }
    }

    fn find_matching(&mut self, message: &Message<'_>) {
        self.matching.clear();
        if let Some(vpn) = self.vpns.get(message.vpn.0 as usize) {
            let hits = vpn.index.matches(&[message.topic], &mut self.walk);
            self.matching
                .extend(hits.flat_map(|(_, policies)| policies).map(|&(at, ())| at));
        }
        self.matching.sort_unstable();
    }
}
