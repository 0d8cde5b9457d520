//! Operations and their Solace bindings as an application, its queues, and policies.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::time::Duration;

use topicmesh_resource::{
    Access, Application, Policy, Queue, QueueSubscription, Resource, Resources, Size, Span,
};
use topicmesh_topic::Filter;

use crate::channel::Operation;
use crate::document::Node;
use crate::report::Refusal;

const HIGHEST_PRIORITY: u8 = 9;

/// What the operations of a document add up to.
#[derive(Default)]
pub(crate) struct Usage {
    publishes: BTreeSet<String>,
    subscribes: BTreeSet<String>,
    queues: BTreeMap<String, Queue>,
    subscribed: HashSet<(String, QueueSubscription)>,
    policies: BTreeMap<String, Policy>,
    /// The first value of each setting of each queue and policy.
    settings: HashMap<(String, &'static str), u64>,
}

/// The filter for all that an address or a subscription with parameters can be.
pub(crate) fn widen(address: &str) -> String {
    let level = |level: &str| {
        level
            .split_once('{')
            .map_or(level.into(), |it| format!("{}*", it.0))
    };
    Vec::from_iter(address.split('/').map(level)).join("/")
}

impl Usage {
    /// `entry` is how an application names the channel, and `filter` matches its topics.
    pub fn add(
        &mut self,
        operation: &Operation<'_>,
        entry: &str,
        filter: &Filter<'static>,
    ) -> Result<(), Refusal> {
        let binding = |key| operation.layers.find(&["bindings", "solace", key]);
        binding("bindingVersion").map(Node::take);
        self.add_policy(filter, binding("timeToLive"), binding("priority"));
        let mut is_routed = false;
        for destination in binding("destinations")
            .map(Node::children)
            .unwrap_or_default()
        {
            let destination = destination.follow();
            destination.visit()?;
            let kind = destination.get("destinationType");
            let is_queue = kind.map_or(destination.get("queue").is_some(), |it| {
                it.str() == Some("queue")
            });
            if is_queue && operation.sends {
                destination.leave("a queue on an operation that sends; in AsyncAPI 2, it is `publish` that receives");
                continue;
            }
            kind.and_then(|it| it.read(|it| ["queue", "topic"].contains(&it).then_some(())));
            if !operation.sends {
                self.add_destination(destination, is_queue, entry, filter)?;
                is_routed = true;
            }
        }
        if operation.sends {
            self.publishes.insert(entry.into());
        } else if !is_routed {
            self.subscribes.insert(entry.into());
        }
        Ok(())
    }

    pub fn is_empty(&self) -> bool {
        self.publishes.is_empty() && self.subscribes.is_empty() && self.queues.is_empty()
    }

    /// Adds it all to the application and queues with the same names, or else as new ones.
    pub fn declare(self, new: Application, all: &mut Resources) {
        let vpn = new.vpn.clone();
        let at = all
            .applications
            .iter()
            .position(|it| it.name == new.name)
            .unwrap_or_else(|| {
                all.applications.push(new);
                all.applications.len() - 1
            });
        let application = &mut all.applications[at];
        application.publishes.extend(self.publishes);
        application.subscribes.extend(self.subscribes);
        application.queues.extend(self.queues.keys().cloned());
        // A second table with a name is refused later, so neither is lost in silence.
        all.queues.extend(self.queues.into_values().map(|it| Queue {
            vpn: vpn.clone(),
            ..it
        }));
        all.policies
            .extend(self.policies.into_values().map(|it| Policy {
                vpn: vpn.clone(),
                ..it
            }));
    }

    fn add_destination(
        &mut self,
        destination: Node<'_>,
        is_queue: bool,
        entry: &str,
        filter: &Filter<'static>,
    ) -> Result<(), Refusal> {
        let settings = destination.get(if is_queue { "queue" } else { "topic" });
        let listed = settings
            .and_then(|it| it.get("topicSubscriptions"))
            .or(destination.get("topicSubscriptions"));
        let listed = listed.map(Node::children).unwrap_or_default();
        let mut subscriptions = Vec::new();
        for node in &listed {
            node.visit()?;
            let Some(text) = node.text() else { continue };
            if text.contains('{') {
                node.remark("changed: a parameter in a subscription is now `*`");
            }
            match widen(&text).parse::<QueueSubscription>() {
                Ok(subscription) => subscriptions.push((*node, subscription)),
                Err(why) => node.leave(why),
            }
        }
        let name = settings.filter(|_| is_queue).and_then(|it| it.get("name"));
        let (Some(settings), Some(mut queue)) = (settings, name.and_then(queue_named)) else {
            if is_queue {
                destination.remark(
                    "changed: a queue with no usable name is now a subscription of the application",
                );
            }
            self.subscribes
                .extend(listed.is_empty().then(|| entry.into()));
            for (node, subscription) in subscriptions {
                match subscription.is_exception {
                    true => node.leave("an exception, which only a queue can have"),
                    false => _ = self.subscribes.insert(subscription.filter.to_string()),
                }
            }
            return Ok(());
        };
        if listed.is_empty() {
            subscriptions.push((
                destination,
                format!("#native/{filter}")
                    .parse()
                    .map_err(|why| destination.refusal(why))?,
            ));
        }
        let mut fresh = Vec::new();
        for (node, subscription) in subscriptions {
            queue.subscriptions = vec![subscription.clone()];
            match queue.check() {
                Err(why) => node.leave(format_args!("a subscription of {why}")),
                Ok(())
                    if self
                        .subscribed
                        .insert((queue.name.clone(), subscription.clone())) =>
                {
                    fresh.push(subscription)
                }
                Ok(()) => {}
            }
        }
        let name = queue.name;
        let is_shared = |text: &str| {
            ["exclusive", "nonexclusive"]
                .iter()
                .position(|it| it.eq_ignore_ascii_case(&text.replace('-', "")))
                .map(|it| it as u64)
        };
        let shared = self.setting(&name, "access", settings.get("accessType"), is_shared);
        let seconds = self.setting(&name, "max_ttl", settings.get("maxTtl"), whole);
        // The binding's text has one name for it, and its schema another.
        let megabytes = self.setting(
            &name,
            "max_size",
            settings
                .get("maxMsgSpoolSize")
                .or(settings.get("maxMsgSpoolUsage")),
            whole,
        );
        let queue = self
            .queues
            .entry(name)
            .or_insert_with_key(|name| Queue::named(name));
        queue.subscriptions.extend(fresh);
        if shared == Some(1) {
            queue.access = Access::NonExclusive;
        }
        queue.max_ttl = seconds
            .filter(|&it| it > 0)
            .map(|it| Span(Duration::from_secs(it)));
        match megabytes {
            // That is how Solace spells a last value queue.
            Some(0) => queue.last_value = true,
            Some(megabytes) => queue.max_size = Size(megabytes << 20),
            None => {}
        }
        Ok(())
    }

    fn add_policy(
        &mut self,
        filter: &Filter<'static>,
        ttl: Option<Node<'_>>,
        priority: Option<Node<'_>>,
    ) {
        let name = filter.as_str();
        let ttl = self.setting(name, "ttl", ttl, whole).filter(|&it| it > 0);
        let asked = self.setting(name, "priority", priority, whole);
        if let Some(node) = priority.filter(|_| asked > Some(HIGHEST_PRIORITY.into())) {
            node.remark(format_args!(
                "changed: a priority above {HIGHEST_PRIORITY} is now {HIGHEST_PRIORITY}"
            ));
        }
        if ttl.or(asked).is_some() {
            let policy = Policy {
                name: None,
                vpn: String::new(),
                topics: vec![filter.clone()],
                priority: asked.map(|it| it.min(HIGHEST_PRIORITY.into()) as u8),
                ttl: ttl.map(|it| Span(Duration::from_millis(it))),
                partition_level: None,
            };
            self.policies.insert(name.into(), policy);
        }
    }

    /// The value that a setting was first given, here or under an earlier channel.
    fn setting(
        &mut self,
        owner: &str,
        key: &'static str,
        node: Option<Node<'_>>,
        read: impl Fn(&str) -> Option<u64>,
    ) -> Option<u64> {
        let key = (owner.to_owned(), key);
        if let Some((node, value)) = node.and_then(|it| Some((it, it.read(read)?)))
            && *self.settings.entry(key.clone()).or_insert(value) != value
        {
            node.leave("a setting that differs from the one under another channel");
        }
        self.settings.get(&key).copied()
    }
}

fn queue_named(node: Node<'_>) -> Option<Queue> {
    let queue = Queue::named(&node.text()?);
    queue.check().inspect_err(|why| node.leave(why)).ok()?;
    Some(queue)
}

fn whole(text: &str) -> Option<u64> {
    text.parse::<u32>().ok().map(u64::from)
}
