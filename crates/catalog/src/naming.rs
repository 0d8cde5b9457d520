//! From an event's name and fields to its topic or filter, and back.

use std::borrow::Cow;
use std::fmt::Display;

use bumpalo::Bump;
use bumpalo::collections::{String as BumpString, Vec as BumpVec};
use topicmesh_message::{Message, Property};
use topicmesh_resource::{Invalid, Piece, Queue, QueueSubscription, Supply};
use topicmesh_topic::{Filter, Level, Topic};

use crate::catalog::Catalog;
use crate::definition::{Definition, Slot};
use crate::field::Field;
use crate::judgement::{Judgement, Publisher};
use crate::reference::Reference;
use crate::supply::supply;

/// Why `$event/...` stands for no topic.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[allow(missing_docs, reason = "the messages say it")]
pub enum Unresolved {
    #[error("the catalog has no event named {0}")]
    Unknown(Box<str>),
    #[error("{0}")]
    Invalid(Box<str>),
}

/// Some of an event's messages, chosen by their fields.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Named {
    /// The event's [key](Definition::key).
    pub event: String,
    /// Fields with their values. One that ends in `*` is a prefix.
    pub values: Vec<(String, String)>,
    /// What attracts them under the current template, perhaps with some others.
    pub filter: Filter<'static>,
}

impl Unresolved {
    #[cold]
    pub(crate) fn invalid(why: impl Display) -> Self {
        Self::Invalid(why.to_string().into())
    }

    /// For a reference to an event that does not exist.
    #[cold]
    pub fn unknown(reference: &Reference<'_>) -> Self {
        let name = &reference.name[..reference.name.floor_char_boundary(256)];
        Self::Unknown(
            reference
                .version
                .map_or_else(|| name.into(), |version| format!("{name}@{version}").into()),
        )
    }
}

impl Catalog {
    /// Gives a message that was published by name its topic and its event's content type, and judges it.
    pub fn address<'a>(
        &self,
        reference: &Reference<'a>,
        message: &mut Message<'a>,
        publisher: Publisher<'_>,
        arena: &'a Bump,
    ) -> Result<Judgement, Unresolved> {
        let definition = self.find(reference)?;
        if definition.is_retired() {
            return Err(definition.refusal("it is retired"));
        }
        let mut values = BumpVec::from_iter_in(definition.fields.iter().map(|_| None), arena);
        definition.read_query(reference, &mut values)?;
        for (field, value) in definition.fields.iter().zip(&mut values) {
            let supplied = supply(field, value.take(), message, publisher)
                .map_err(|why| definition.refusal(why))?;
            *value = Some(
                definition
                    .check_value(field, &supplied)
                    .map(|()| supplied)?,
            );
        }
        message.topic = definition.fill(|at| values[at].as_deref().unwrap_or_default(), arena)?;
        // Or a wider template would be a way round another event's rules.
        if let Some(other) = self.identify(message.topic)
            && other.event.name != definition.event.name
        {
            return Err(definition.refusal(format_args!(
                "these values make a topic of event {}",
                other.key
            )));
        }
        if let Some(content_type) = &definition.event.content_type
            && !message
                .properties
                .iter()
                .any(|it| matches!(it, Property::ContentType(_)))
        {
            let added = Property::ContentType(arena.alloc_str(content_type));
            message.properties =
                BumpVec::from_iter_in(message.properties.iter().copied().chain([added]), arena)
                    .into_bump_slice();
        }
        Ok(self.judge_event(definition, message, publisher))
    }

    /// What a subscription by name asks for.
    pub fn select(&self, reference: &Reference<'_>) -> Result<Named, Unresolved> {
        let definition = self.find(reference)?;
        let mut values = vec![None; definition.fields.len()];
        definition.read_query(reference, &mut values)?;
        let mut chosen = Vec::new();
        for (field, value) in definition.fields.iter().zip(values) {
            let Some(value) = value.filter(|it| it != "*") else {
                continue;
            };
            match value.strip_suffix('*') {
                Some(prefix) if field.may_start_with(prefix) && !prefix.contains('/') => {}
                Some(prefix) => {
                    return Err(definition.refusal(format_args!(
                        "no value of {{{}}} starts with {prefix:?}",
                        field.name
                    )));
                }
                None => definition.check_value(field, &value)?,
            }
            chosen.push((field.name.to_string(), value.into_owned()));
        }
        chosen.sort();
        let filter = definition.filter(&chosen).filter(|it| !it.is_reserved());
        let filter =
            filter.ok_or_else(|| definition.refusal("no filter can stand for these values"))?;
        Ok(Named {
            event: definition.key.clone(),
            values: chosen,
            filter,
        })
    }

    /// A filter for what a subscription by name would have attracted under any of its event's templates.
    pub fn history_of(&self, named: Named) -> Filter<'static> {
        let layouts = self
            .layouts
            .values()
            .map(|it| &it.layout)
            .filter(|it| it.event == named.event);
        if layouts.clone().count() < 2 {
            return named.filter;
        }
        let roots = layouts.map(|it| Vec::from_iter(it.topic.levels()));
        let common = roots.reduce(|mut common, other| {
            let alike = common
                .iter()
                .zip(&other)
                .take_while(|(a, b)| a == b && !a.contains('{'));
            common.truncate(alike.count());
            common
        });
        let mut levels = Vec::from_iter(common.into_iter().flatten().map(Level::Literal));
        levels.extend(levels.is_empty().then_some(Level::Any));
        levels.push(Level::Rest);
        Filter::of_levels(&levels).unwrap_or(named.filter)
    }
}

impl Named {
    /// Whether it leaves a field free, or chooses this value for it.
    pub fn allows(&self, field: &str, value: &str) -> bool {
        let mut wanted = self.values.iter().filter(|it| it.0 == field);
        wanted.all(|it| is_wanted(value, &it.1))
    }
}

/// The filter itself, or if it names an event, what it stands for now.
pub fn topics_of<'a>(
    filter: &Filter<'a>,
    catalog: Option<&Catalog>,
) -> Result<Filter<'a>, Unresolved> {
    match Reference::of(filter.as_str()).transpose()? {
        None => Ok(filter.clone()),
        Some(reference) => Ok(catalog
            .ok_or_else(|| Unresolved::unknown(&reference))?
            .select(&reference)?
            .filter),
    }
}

/// Refuses a queue's subscription that names nothing in the catalog of its VPN.
pub fn check_subscription(
    queue: &Queue,
    subscription: &QueueSubscription,
    catalog: Option<&Catalog>,
) -> Result<(), Invalid> {
    topics_of(&subscription.filter, catalog).map(drop).map_err(|why| {
        Invalid::Catalog(format!(
            "queue {:?} subscribes to {subscription}, but {why}; change that subscription, or the catalog",
            queue.name
        ))
    })
}

pub(crate) fn is_wanted(value: &str, wanted: &str) -> bool {
    wanted
        .strip_suffix('*')
        .map_or(value == wanted, |prefix| value.starts_with(prefix))
}

impl Definition {
    /// The narrowest filter for its topics that have these values, as in [`Named::values`].
    pub fn filter(&self, values: &[(String, String)]) -> Option<Filter<'static>> {
        let value_of = |name: &str| match &self.field(name)?.rules.values[..] {
            [only] => Some(only.as_str()),
            _ => values
                .iter()
                .find(|it| it.0 == name)
                .map(|it| it.1.as_str()),
        };
        // What is known of each level from its start, and whether that is all of it.
        let known = Vec::from_iter(self.event.topic.levels().map(|level| {
            let mut text = String::new();
            let is_whole = Piece::all_of(level).all(|piece| {
                let (part, is_field) = match piece {
                    Piece::Text(part) => (part, false),
                    Piece::Field(name) => (value_of(name).unwrap_or("*"), true),
                };
                let prefix = part.strip_suffix('*').filter(|_| is_field);
                text += prefix.unwrap_or(part);
                prefix.is_none()
            });
            (text, is_whole)
        }));
        Filter::of_levels(&Vec::from_iter(known.iter().map(
            |(text, is_whole)| match is_whole {
                true => Level::Literal(text),
                false if text.is_empty() => Level::Any,
                false => Level::Prefix(text),
            },
        )))
    }

    #[inline]
    fn read_query<'a>(
        &self,
        reference: &Reference<'a>,
        values: &mut [Option<Cow<'a, str>>],
    ) -> Result<(), Unresolved> {
        for pair in reference.values() {
            let (name, value) = pair?;
            let Some(at) = self.fields.iter().position(|field| *field.name == *name) else {
                let own = Vec::from_iter(self.event.topic.fields()).join(", ");
                return Err(self.refusal(format_args!(
                    "it has no field {name:?}; its fields are: {own}"
                )));
            };
            if values[at].replace(value).is_some() {
                return Err(self.refusal(format_args!("{{{name}}} is given twice")));
            }
        }
        Ok(())
    }

    #[inline]
    fn check_value(&self, field: &Field, value: &str) -> Result<(), Unresolved> {
        let refusal = |why: &dyn Display| match &field.rules.from {
            // Monitors read refusals, and may have no right to payloads.
            Some(Supply::Payload(pointer)) => self.refusal(format_args!(
                "{{{}}}, the payload's field {pointer}, {why}",
                field.name
            )),
            _ => {
                let shown = &value[..value.floor_char_boundary(128)];
                self.refusal(format_args!("{{{}}} is {shown:?}, which {why}", field.name))
            }
        };
        match field.objection(value) {
            _ if value.bytes().any(|byte| byte == b'/') => Err(refusal(&"is more than one level")),
            Some(why) => Err(refusal(&why)),
            None => Ok(()),
        }
    }

    /// The topic with each field's value, which `value_at` gives by its position.
    #[inline]
    fn fill<'a, 'v>(
        &self,
        value_at: impl Fn(usize) -> &'v str,
        arena: &'a Bump,
    ) -> Result<Topic<'a>, Unresolved> {
        let mut text = BumpString::with_capacity_in(2 * self.event.topic.as_str().len(), arena);
        for slot in &self.slots {
            match slot {
                Slot::Literal(own) => text.push_str(own),
                &Slot::Field(at) => text.push_str(value_at(at)),
                Slot::Mixed(level) => {
                    let value_of = |name: &str| {
                        self.fields
                            .iter()
                            .position(|it| *it.name == *name)
                            .map_or("", &value_at)
                    };
                    let (start, mut reads_back) = (text.len(), true);
                    text.extend(Piece::all_of(level).map(|piece| match piece {
                        Piece::Text(part) => part,
                        Piece::Field(name) => value_of(name),
                    }));
                    if !(Piece::read(level, &text[start..], &mut |name, value| {
                        reads_back &= value == value_of(name)
                    }) && reads_back)
                    {
                        return Err(self.refusal(format_args!(
                            "a value holds the text that follows it in {level}"
                        )));
                    }
                }
            }
            text.push('/');
        }
        text.pop();
        match Topic::new(text.into_bump_str()) {
            Ok(topic) if topic.is_reserved() => {
                Err(self.refusal("its first level cannot start with `$` or `#`"))
            }
            topic => topic
                .map_err(|why| self.refusal(format_args!("its topic would not be valid: {why}"))),
        }
    }

    #[cold]
    fn refusal(&self, why: impl Display) -> Unresolved {
        Unresolved::invalid(format_args!("event {}: {why}", self.key))
    }
}
