//! A channel as an event, and back.

use std::collections::{HashMap, HashSet};

use serde_json::{Value, json};
use topicmesh_catalog::Definition;
use topicmesh_resource::{Event, EventState, LevelType, Piece, Resource, TopicTemplate, Version};

use crate::channel::Channel;
use crate::document::Node;
use crate::names::{Names, slug};
use crate::references::fragment;
use crate::report::Refusal;
use crate::tables::{overlay, to_json};
use crate::{EXTENSION, parameter, payload};

const EXTENDED: [&str; 6] = [
    "name",
    "domain",
    "version",
    "state",
    "schema_format",
    "waive",
];

/// Gives events names that no other of the same version has.
pub(crate) struct Namer {
    /// How many addresses each message has.
    uses: HashMap<usize, usize>,
    taken: HashSet<(String, u32)>,
    numbered: Names,
}

/// The event, which has no domain yet unless an export gave it one.
pub(crate) fn read(
    channel: &Channel<'_>,
    topic: TopicTemplate,
    vpn: &str,
    namer: &mut Namer,
) -> Result<Event, Refusal> {
    let node = channel.node;
    let mut event = Event {
        vpn: vpn.into(),
        ..Event::new("event", "", topic)
    };
    node.open();
    if node.get(EXTENSION).is_none()
        && !channel.address.contains('/')
        && channel.address.contains('.')
    {
        node.remark("kept: an address with dots is one level, since only `/` divides a topic");
    }
    let only = channel
        .messages
        .first()
        .filter(|_| channel.messages.len() == 1);
    let descriptions = [
        node.get("description"),
        only.and_then(|it| it.get("description")),
        only.and_then(|it| it.get("summary")),
        node.get("summary"),
    ];
    event.description = descriptions.into_iter().flatten().find_map(Node::text);
    event.state = portal(channel, "x-ep-event-state-name")
        .and_then(|it| it.read(state))
        .unwrap_or_default();
    event.version = portal(channel, "x-ep-event-version").and_then(|it| version(it, event.major()));
    for name in Vec::from_iter(event.topic.fields().map(String::from)) {
        let parameter = node.get("parameters").and_then(|it| it.get(&name));
        if let Some(label) = parameter.and_then(|it| it.get("x-ep-parameter-name")) {
            label.read(|it| (it == name).then_some(()));
        }
        let rules = parameter
            .map(parameter::read)
            .transpose()?
            .unwrap_or_default();
        // With no rules of its own, `{version}` would be held to the event's version.
        if rules != LevelType::default() || name == "version" || node.get(EXTENSION).is_some() {
            event.levels.insert(name.clone(), rules);
            if let (Err(why), Some(parameter)) = (event.check(), parameter) {
                parameter.leave(format_args!("a parameter's rules, since for this {why}"));
                event.levels.remove(&name);
            }
        }
    }
    payload::read(channel, &mut event)?;
    event.name = namer.name(channel, &event);
    if node.get(EXTENSION).is_some() {
        // It is the event's name again, for other tools.
        only.and_then(|it| it.get("name")).map(Node::take);
    }
    let event = overlay(event, node, &EXTENDED)?;
    event.check().map_err(|why| node.refusal(why))?;
    Ok(event)
}

/// The channel with this key, and its schema, which is the component with the same.
pub(crate) fn write(definition: &Definition, id: &str) -> (Value, Option<Value>) {
    let event = &definition.event;
    let mut channel = json!({"address": event.topic, "messages": {id: {"name": event.name}}});
    for (key, value) in to_json(event) {
        match key.as_str() {
            "description" => channel[key] = value,
            "content_type" => channel["messages"][id]["contentType"] = value,
            key if EXTENDED.contains(&key) => channel[EXTENSION][key] = value,
            _ => {}
        }
    }
    for field in &definition.fields {
        let own = event.levels.get(&*field.name);
        channel["parameters"][&*field.name] =
            parameter::write(own.unwrap_or(&field.rules), own.is_none());
    }
    let schema = payload::write(event, id);
    if schema.is_some() {
        channel["messages"][id]["payload"] =
            json!({"$ref": fragment(["components", "schemas", id])});
    }
    (channel, schema)
}

/// A field that Solace's Event Portal puts on a channel or on its message.
pub(crate) fn portal<'a>(channel: &Channel<'a>, key: &str) -> Option<Node<'a>> {
    channel
        .node
        .get(key)
        .or_else(|| channel.messages.first()?.get(key))
}

impl Namer {
    pub fn new(channels: &[Channel<'_>]) -> Self {
        let mut uses = HashMap::new();
        for message in channels.iter().flat_map(|it| &it.messages) {
            *uses.entry(message.node.id).or_default() += 1;
        }
        Self {
            uses,
            taken: HashSet::new(),
            numbered: Names::default(),
        }
    }

    fn name(&mut self, channel: &Channel<'_>, event: &Event) -> String {
        let major = event.major().unwrap_or(1);
        let is_own = |id| channel.messages.len() == 1 && self.uses[&id] == 1;
        let message = channel.messages.first().filter(|it| is_own(it.node.id));
        let free = |text: &str| slug(text).filter(|it| !self.taken.contains(&(it.clone(), major)));
        let field = |node: Option<Node<'_>>| node?.read(free);
        let component = message
            .map(|it| it.node)
            .filter(|it| it.parent().is_some_and(|it| it.key() == "messages"));
        let found = field(portal(channel, "x-ep-event-name"))
            .or_else(|| free(channel.id.filter(|it| !it.contains(['/', '{']))?))
            .or_else(|| field(message?.get("name")))
            .or_else(|| field(message?.get("messageId")))
            .or_else(|| free(component?.key()))
            .or_else(|| field(channel.operations.first()?.layers.get("operationId")));
        let words = Piece::all_of(channel.address).filter_map(|it| match it {
            Piece::Text(text) => Some(text),
            Piece::Field(_) => None,
        });
        let plain = slug(&Vec::from_iter(words).join("/")).unwrap_or("event".into());
        let mut name = found.unwrap_or(plain.clone());
        while !self.taken.insert((name.clone(), major)) {
            name = self.numbered.claim(&plain);
        }
        name
    }
}

fn state(name: &str) -> Option<EventState> {
    serde_json::from_value(name.to_lowercase().into()).ok()
}

fn version(node: Node<'_>, in_topic: Option<u32>) -> Option<Version> {
    let version = Version::Text(node.spelling()?);
    let major = version.major()?;
    if in_topic.is_some_and(|it| it != major) {
        node.leave("a version that differs from the one in the address");
        return None;
    }
    node.take();
    Some(version)
}
