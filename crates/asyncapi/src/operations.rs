//! Applications, with their queues, as the operations of an export.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Map, Value, json};
use topicmesh_catalog::{Catalog, Definition, Interest};
use topicmesh_resource::{Policy, Queue, QueueSubscription, Resources};

use crate::EXTENSION;
use crate::references::fragment;

/// An application, with what its entries stand for.
pub(crate) struct Party<'a> {
    catalog: &'a Catalog,
    name: &'a str,
    publishes: Vec<Interest>,
    subscribes: Vec<Interest>,
    queues: Vec<&'a Queue>,
    policies: &'a [Policy],
}

impl<'a> Party<'a> {
    pub fn all(catalog: &'a Catalog, all: &'a Resources) -> BTreeMap<&'a str, Self> {
        let interests = |entries: &[String]| {
            Vec::from_iter(entries.iter().filter_map(|it| catalog.interest(it).ok()))
        };
        let queues = BTreeMap::from_iter(all.queues.iter().map(|it| (&it.name, it)));
        let parties = all.applications.iter().map(|application| Self {
            catalog,
            name: &application.name,
            publishes: interests(&application.publishes),
            subscribes: interests(&application.subscribes),
            queues: application
                .queues
                .iter()
                .filter_map(|it| queues.get(it).copied())
                .collect(),
            policies: &all.policies,
        });
        parties.map(|it| (it.name, it)).collect()
    }

    /// Its sending and its receiving of an event, as far as it does those, each with its action.
    pub fn operations(
        &self,
        event: &Definition,
        channel: &str,
    ) -> impl Iterator<Item = (&'static str, Value)> {
        let sending = self
            .publishes
            .iter()
            .any(|it| reaches(it, event))
            .then(|| handling(event, self.policies));
        let filters = Vec::from_iter(
            self.subscribes
                .iter()
                .filter(|it| reaches(it, event))
                .map(|it| it.filter().as_str()),
        );
        let direct = (!filters.is_empty())
            .then(|| json!({"destinationType": "topic", "topicSubscriptions": filters}));
        let queued = self
            .queues
            .iter()
            .filter(|it| attracts(it, event, self.catalog))
            .map(|it| destination(it, self.catalog));
        let destinations = Vec::from_iter(direct.into_iter().chain(queued));
        let receiving = (!destinations.is_empty())
            .then(|| Map::from_iter([("destinations".into(), destinations.into())]));
        [("send", sending), ("receive", receiving)]
            .into_iter()
            .filter_map(move |(action, binding)| {
                Some((action, operation(self.name, action, channel, binding?)))
            })
    }
}

fn operation(
    application: &str,
    action: &str,
    channel: &str,
    mut binding: Map<String, Value>,
) -> Value {
    let mut operation = json!({
        "action": action,
        "channel": {"$ref": fragment(["channels", channel])},
        EXTENSION: {"application": application},
    });
    if !binding.is_empty() {
        binding.insert("bindingVersion".into(), "0.4.0".into());
        operation["bindings"]["solace"] = binding.into();
    }
    operation
}

fn reaches(interest: &Interest, event: &Definition) -> bool {
    match interest {
        Interest::Event(named) => named.event == event.key,
        Interest::Filter(filter) => event.may_match(filter.levels()),
    }
}

fn attracts(queue: &Queue, event: &Definition, catalog: &Catalog) -> bool {
    let interests = |is_exception| {
        let chosen = queue
            .subscriptions
            .iter()
            .filter(move |it| it.is_exception == is_exception);
        chosen.flat_map(|it| catalog.interest_in(&it.filter))
    };
    interests(false).any(|it| reaches(&it, event))
        && !interests(true).any(|it| event.is_within(it.filter().levels()))
}

fn destination(queue: &Queue, catalog: &Catalog) -> Value {
    // Other tools know topics, and not `$event/`.
    let subscriptions = queue.subscriptions.iter().map(|it| QueueSubscription {
        filter: (catalog.interest_in(&it.filter).as_ref())
            .map_or(&it.filter, Interest::filter)
            .clone(),
        ..*it
    });
    let mut settings = json!({
        "name": queue.name,
        "accessType": if queue.is_exclusive() { "exclusive" } else { "nonexclusive" },
        "topicSubscriptions": Vec::from_iter(subscriptions),
    });
    if let Some(ttl) = queue.max_ttl {
        settings["maxTtl"] = ttl.0.as_millis().div_ceil(1000).to_string().into();
    }
    if queue.last_value {
        settings["maxMsgSpoolUsage"] = "0".into();
    } else if queue.max_size != Queue::default().max_size {
        settings["maxMsgSpoolUsage"] = queue.max_size.0.div_ceil(1 << 20).to_string().into();
    }
    json!({"destinationType": "queue", "queue": settings})
}

/// What the policies that cover all of an event's topics agree on.
fn handling(event: &Definition, policies: &[Policy]) -> Map<String, Value> {
    let covering = || {
        policies
            .iter()
            .filter(|it| it.topics.iter().any(|it| event.is_within(it.levels())))
    };
    let priorities = BTreeSet::from_iter(covering().filter_map(|it| it.priority).map(u64::from));
    let lifetimes =
        BTreeSet::from_iter(covering().filter_map(|it| u64::try_from(it.ttl?.0.as_millis()).ok()));
    let agreed = [("priority", priorities), ("timeToLive", lifetimes)]
        .into_iter()
        .filter(|it| it.1.len() == 1);
    agreed
        .filter_map(|(key, values)| Some((key.into(), (*values.first()?).into())))
        .collect()
}
