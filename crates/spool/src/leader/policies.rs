//! How a message is to be handled: by its own properties, or else by `[[policy]]`.

use std::sync::Arc;
use std::time::Duration;

use topicmesh_message::{Message, Property};
use topicmesh_resource::{Policy, Source};
use topicmesh_topic::{Index, Walk};

#[derive(Default)]
pub(super) struct Handling<'a> {
    pub priority: Option<u8>,
    pub ttl: Option<Duration>,
    pub delay: Option<Duration>,
    pub partition_key: Option<&'a str>,
    pub message_id: Option<&'a str>,
}

#[derive(Default)]
pub(super) struct Policies {
    indexed: Arc<[(Policy, Source)]>,
    /// Each policy's topics, held by its position.
    index: Index<usize, ()>,
    walk: Walk,
    matching: Vec<usize>,
}

impl Policies {
    /// Each matter is settled by the message, or else by the first policy that has a say in it.
    #[inline]
    pub fn handling<'a>(
        &mut self,
        current: &Arc<[(Policy, Source)]>,
        message: &Message<'a>,
    ) -> Handling<'a> {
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
        if !current.is_empty() {
            self.find_matching(current, message);
            for (policy, _) in self.matching.iter().map(|&at| &current[at]) {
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

    fn find_matching(&mut self, current: &Arc<[(Policy, Source)]>, message: &Message<'_>) {
        if !Arc::ptr_eq(&self.indexed, current) {
            (self.indexed, self.index) = (current.clone(), Index::default());
            for (at, (policy, _)) in current.iter().enumerate() {
                policy
                    .topics
                    .iter()
                    .for_each(|filter| _ = self.index.insert(filter, at, ()));
            }
        }
        let hits = self.index.matches(&[message.topic], &mut self.walk);
        self.matching.clear();
        self.matching
            .extend(hits.flat_map(|(_, policies)| policies).map(|&(at, ())| at));
        self.matching.sort_unstable();
    }
}
