//! A message as an event: its name and fields, by the template that it was published under.

use bumpalo::Bump;
use bumpalo::collections::Vec as BumpVec;
use topicmesh_message::{EVENT_PROPERTY, Message, Property};
use topicmesh_resource::TopicTemplate;
use topicmesh_topic::{Filter, Topic};

use crate::catalog::Catalog;
use crate::reference::Reference;

/// A message that is one of a catalog's events.
#[derive(Clone, Copy, Debug)]
pub struct Occurrence<'a> {
    catalog: &'a Catalog,
    /// The event's [key](crate::Definition::key).
    pub event: &'a str,
    template: &'a TopicTemplate,
    topic: Topic<'a>,
}

impl Catalog {
    /// Which event a message is. One that was stored before there was a catalog goes by its topic.
    #[inline]
    pub fn occurrence<'a>(&'a self, message: &Message<'a>) -> Option<Occurrence<'a>> {
        let marked = message.properties.iter().find_map(|it| match it {
            Property::Event(number) => self.layouts.get(number),
            _ => None,
        });
        let (event, template) = match marked {
            Some(layout) => (&layout.event, &layout.topic),
            None => self
                .identify(message.topic)
                .map(|it| (&it.key, &it.event.topic))?,
        };
        Some(Occurrence {
            catalog: self,
            event,
            template,
            topic: message.topic,
        })
    }

    /// Whether a filter, which may name an event, attracts a message.
    pub fn attracts(catalog: Option<&Self>, filter: &Filter<'_>, message: &Message<'_>) -> bool {
        match Reference::of(filter.as_str()) {
            None => filter.matches(message.topic),
            Some(reference) => {
                let occurrence = catalog.and_then(|it| it.occurrence(message));
                occurrence
                    .zip(reference.ok())
                    .is_some_and(|(it, by)| it.is_chosen_by(&by))
            }
        }
    }

    /// A message with its event's name and fields, in place of any properties with their names.
    pub fn label<'a>(&'a self, message: &Message<'a>, arena: &'a Bump) -> Message<'a> {
        let mut properties = BumpVec::with_capacity_in(message.properties.len() + 8, arena);
        if let Some(occurrence) = self.occurrence(message) {
            properties.push(Property::Field(EVENT_PROPERTY, occurrence.event));
            occurrence.fields(|name, value| properties.push(Property::Field(name, value)));
        }
        let added = properties.len();
        for &property in message.properties {
            let is_replaced = match property {
                Property::User(name, _) | Property::Typed(name, _) => {
                    let is_namesake =
                        |it: &_| matches!(it, Property::Field(own, _) if *own == name);
                    name == EVENT_PROPERTY || properties[..added].iter().any(is_namesake)
                }
                _ => matches!(property, Property::Field(..)),
            };
            properties.extend((!is_replaced).then_some(property));
        }
        Message {
            properties: properties.into_bump_slice(),
            ..*message
        }
    }
}

impl<'a> Occurrence<'a> {
    /// The event's name, without its version.
    #[inline]
    pub fn name(&self) -> &'a str {
        self.event.split_once('@').map_or(self.event, |it| it.0)
    }

    /// Gives `found` each field's name and value, in the template's order.
    #[inline]
    pub fn fields(&self, found: impl FnMut(&'a str, &'a str)) {
        self.template.read(self.topic, found);
    }

    /// The value of one field.
    #[inline]
    pub fn field(&self, wanted: &str) -> Option<&'a str> {
        let mut found = None;
        self.fields(|name, value| found = found.or((name == wanted).then_some(value)));
        found
    }

    /// Whether its name, with this version or none, means its event.
    #[inline]
    pub fn is_version(&self, version: Option<u32>) -> bool {
        let meant = self.catalog.find(&Reference::bare(self.name(), version));
        meant.is_ok_and(|it| it.key == self.event)
    }

    fn is_chosen_by(&self, reference: &Reference<'_>) -> bool {
        let fits = |name: &str, wanted: &str| {
            let value = self.field(name).unwrap_or_default();
            wanted
                .strip_suffix('*')
                .map_or(value == wanted, |prefix| value.starts_with(prefix))
        };
        reference.name == self.name()
            && self.is_version(reference.version)
            && reference
                .values()
                .all(|it| it.is_ok_and(|(name, wanted)| fits(name, &wanted)))
    }
}
