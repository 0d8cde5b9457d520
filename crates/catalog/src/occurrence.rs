//! A message as an event: its name and fields, by the template that it was published under.

use bumpalo::Bump;
use bumpalo::collections::Vec as BumpVec;
use topicmesh_message::{EVENT_PROPERTY, Message, Property};
use topicmesh_resource::{Layout, Piece};
use topicmesh_topic::{Filter, Topic};

use crate::catalog::Catalog;
use crate::naming::is_wanted;
use crate::reference::Reference;
use crate::tree::Levels;

/// A message that is one of a catalog's events.
#[derive(Clone, Copy, Debug)]
pub struct Occurrence<'a> {
    catalog: &'a Catalog,
    form: &'a Form,
    topic: Topic<'a>,
}

/// A template that an event has or has had, ready for reading topics by.
#[derive(Debug)]
pub(crate) struct Form {
    pub layout: Layout,
    name: Box<str>,
    /// One for each level.
    places: Box<[Place]>,
}

#[derive(Debug)]
enum Place {
    Literal,
    Field(Box<str>),
    Mixed(Box<str>),
}

impl Form {
    pub fn of(layout: &Layout) -> Self {
        let places =
            layout
                .topic
                .levels()
                .map(|level| match Vec::from_iter(Piece::all_of(level))[..] {
                    [] | [Piece::Text(_)] => Place::Literal,
                    [Piece::Field(name)] => Place::Field(name.into()),
                    _ => Place::Mixed(level.into()),
                });
        let name = layout.event.split('@').next().unwrap_or_default().into();
        Self {
            layout: layout.clone(),
            name,
            places: places.collect(),
        }
    }
}

impl Catalog {
    /// Which event a message is. One that was stored before there was a catalog goes by its topic.
    #[inline]
    pub fn occurrence<'a>(&'a self, message: &Message<'a>) -> Option<Occurrence<'a>> {
        let marked = message.properties.iter().find_map(|it| match it {
            Property::Event(number) => self.layouts.get(number),
            _ => None,
        });
        let form = marked.or_else(|| Some(&self.identify(message.topic)?.form))?;
        Some(Occurrence {
            catalog: self,
            form,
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
            properties.push(Property::Field(
                EVENT_PROPERTY,
                &occurrence.form.layout.event,
            ));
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
        &self.form.name
    }

    /// Gives `found` each field's name and value, in the template's order.
    #[inline]
    pub fn fields(&self, mut found: impl FnMut(&'a str, &'a str)) {
        let mut levels = Levels::empty();
        levels.split(self.topic);
        for (at, place) in self.form.places.iter().enumerate().take(levels.len()) {
            match place {
                Place::Literal => {}
                Place::Field(name) => found(name, levels.get(at)),
                Place::Mixed(level) => _ = Piece::read(level, levels.get(at), &mut found),
            }
        }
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
        meant.is_ok_and(|it| it.key == self.form.layout.event)
    }

    fn is_chosen_by(&self, reference: &Reference<'_>) -> bool {
        let fits =
            |name: &str, wanted: &str| is_wanted(self.field(name).unwrap_or_default(), wanted);
        reference.name == self.name()
            && self.is_version(reference.version)
            && reference
                .values()
                .all(|it| it.is_ok_and(|(name, wanted)| fits(name, &wanted)))
    }
}
