//! Whether a message is what the catalog says, and if not, where it goes wrong.

use std::fmt;

use topicmesh_message::{Message, Retention};
use topicmesh_resource::{Enforcement, Piece, Supply};
use topicmesh_topic::Topic;

use crate::catalog::Catalog;
use crate::definition::{Definition, Slot};
use crate::field::Field;
use crate::tree::Levels;

/// The names of whoever is publishing.
#[derive(Clone, Copy, Debug, Default)]
pub struct Publisher<'a> {
    /// Unless it is anonymous.
    pub user: Option<&'a str>,
    /// Unless it has no connection.
    pub client_id: Option<&'a str>,
}

/// What the catalog makes of a message.
#[derive(Debug, Default)]
pub struct Judgement {
    /// The number of its template, if it is an event.
    pub layout: Option<u32>,
    /// Set if it breaks a rule that is not off.
    pub breach: Option<Box<Breach>>,
}

/// How a message breaks the catalog.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Breach {
    /// What is to happen to it.
    pub enforcement: Enforcement,
    /// Whether it is its payload that is wrong, rather than its topic.
    pub is_in_payload: bool,
    /// Names the level or field, unless that is left to [`Catalog::diagnose`].
    pub reason: Option<String>,
}

impl Catalog {
    /// Judges a message. One for an inbox or a queue always passes.
    #[inline]
    pub fn judge(&self, message: &Message<'_>, publisher: Publisher<'_>) -> Judgement {
        match self.identify(message.topic) {
            None if message.topic.first_level() == "#P2P" => Judgement::default(),
            Some(definition) if definition.is_plain => Judgement {
                layout: Some(definition.layout),
                breach: None,
            },
            Some(definition) => self.judge_event(definition, message, publisher),
            None => {
                let domain = self
                    .domains
                    .of(message.topic)
                    .map(|at| self.domains.all[at].enforce);
                let breach = Breach::new(
                    domain.or(self.root().enforce).unwrap_or(Enforcement::Off),
                    false,
                    None,
                );
                Judgement {
                    layout: None,
                    breach,
                }
            }
        }
    }

    /// Says why a topic is no event, naming the first level that keeps it from being the nearest one.
    pub fn diagnose(&self, topic: Topic<'_>) -> String {
        let Some(domain) = self.domains.of(topic) else {
            return format!("{topic} is in no domain of the catalog");
        };
        let mut levels = Levels::empty();
        levels.split(topic);
        let faults = |it: &Definition| {
            Vec::from_iter(
                (0..it.slots.len().min(levels.len()))
                    .filter(|&at| !it.takes_at(at, levels.get(at))),
            )
        };
        let candidates = self
            .tree
            .neighbours(&levels)
            .map(|at| &self.events[at])
            .filter(|it| it.domain == Some(domain));
        let nearest = candidates.min_by_key(|it| {
            (
                faults(it).len() + it.slots.len().abs_diff(levels.len()),
                it.is_retired(),
            )
        });
        let lead = format!(
            "{topic} is no event of domain {}",
            self.domains.all[domain].name
        );
        let Some(nearest) = nearest else { return lead };
        let detail = fmt::from_fn(|f| match faults(nearest).first() {
            Some(&at) => nearest.describe_fault(at, levels.get(at), f),
            None => write!(
                f,
                "it has {} levels, and not {}",
                levels.len(),
                nearest.slots.len()
            ),
        });
        format!(
            "{lead}: {detail} (the nearest is {}, {})",
            nearest.key, nearest.event.topic
        )
    }

    /// Judges all but the shape of a message's topic.
    pub(crate) fn judge_event(
        &self,
        definition: &Definition,
        message: &Message<'_>,
        publisher: Publisher<'_>,
    ) -> Judgement {
        let layout = Some(definition.layout);
        let Some(domain) = definition
            .domain
            .map(|at| &self.domains.all[at])
            .filter(|it| it.enforce != Enforcement::Off)
        else {
            return Judgement {
                layout,
                breach: None,
            };
        };
        let is_deletion = message.retention == Retention::Asked && message.payload.is_empty();
        let schema = definition
            .schema
            .as_ref()
            .filter(|_| domain.check_payloads && !is_deletion);
        let (is_in_payload, why) = if definition.is_retired() && !is_deletion {
            (false, "it is retired".into())
        } else if let Some(why) = definition.impersonation(message.topic, publisher) {
            (false, why)
        } else if let Some(Err(why)) = schema.map(|it| it.check(message.payload)) {
            (true, why)
        } else {
            return Judgement {
                layout,
                breach: None,
            };
        };
        Judgement {
            layout,
            breach: Breach::new(
                domain.enforce,
                is_in_payload,
                Some(format!("event {}: {why}", definition.key)),
            ),
        }
    }
}

impl Breach {
    #[inline]
    fn new(
        enforcement: Enforcement,
        is_in_payload: bool,
        reason: Option<String>,
    ) -> Option<Box<Self>> {
        (enforcement != Enforcement::Off).then(|| {
            Box::new(Self {
                enforcement,
                is_in_payload,
                reason,
            })
        })
    }
}

impl<'a> Publisher<'a> {
    /// What a field must be, if it is one of the publisher's names, and what that name is called.
    pub(crate) fn name_for(self, field: &Field) -> Option<(Option<&'a str>, &'static str)> {
        match field.rules.from {
            Some(Supply::User) => Some((self.user, "user name")),
            Some(Supply::ClientId) => Some((self.client_id, "client id")),
            _ => None,
        }
    }
}

impl Definition {
    fn impersonation(&self, topic: Topic<'_>, publisher: Publisher<'_>) -> Option<String> {
        self.fields.iter().find_map(|field| {
            let (own, what) = publisher.name_for(field)?;
            let (level, mut is_own) = (
                self.event
                    .topic
                    .levels()
                    .zip(topic.levels())
                    .nth(field.level)?,
                false,
            );
            Piece::read(level.0, level.1, &mut |name, value| {
                is_own |= name == &*field.name && Some(value) == own
            });
            (!is_own).then(|| {
                format!(
                    "level {}, {{{}}}, must be the publisher's own {what}",
                    field.level + 1,
                    field.name
                )
            })
        })
    }

    fn describe_fault(&self, at: usize, text: &str, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "level {}", at + 1)?;
        match &self.slots[at] {
            &Slot::Field(field) => {
                let field = &self.fields[field];
                field.objection(text).map_or(Ok(()), |why| {
                    write!(f, ", {{{}}}, is {text:?}, which {why}", field.name)
                })
            }
            Slot::Literal(own) => write!(f, " is {text:?}, and not {own:?}"),
            Slot::Mixed(own) => write!(f, " is {text:?}, which does not fit {own}"),
        }
    }
}
