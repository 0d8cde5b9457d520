//! Changes to events, and which of their users each one breaks.

use std::collections::BTreeMap;

use hashbrown::HashMap;
use topicmesh_catalog::{Catalog, Definition, Field, Reference, Slot};
use topicmesh_resource::{Enforcement, EventState, ResourceKind, Supply};
use topicmesh_topic::Level;

use super::{Change, Comparison, User, changed_keys, schemas};
use crate::index::Events;
use crate::language::{Answer, Languages};
use crate::uses::{Role, Target};

/// The keys whose changes are described one by one.
const JUDGED: [&str; 7] = [
    "topic",
    "state",
    "content_type",
    "schema_content",
    "schema_format",
    "levels",
    "version",
];

/// One event that was there before.
struct Subject<'c, 'a> {
    all: &'c Comparison<'a>,
    old: &'a Definition,
    users: Vec<&'c User<'a>>,
    changes: &'c mut Vec<Change>,
}

pub fn compare<'a>(all: &Comparison<'a>, changes: &mut Vec<Change>) {
    let successor = |old: &Definition| all.after.position(&old.key);
    let differs = |&at: &u32| {
        let old = all.before.event(at);
        successor(old)
            .map(|it| all.after.event(it))
            .is_none_or(|new| {
                old.event != new.event
                    || old
                        .fields
                        .iter()
                        .zip(&new.fields)
                        .any(|(a, b)| a.rules != b.rules)
                    || displacer(all, old).is_some()
            })
    };
    let changed = Events::from_iter((0..all.old.events().len() as u32).filter(differs));
    let mut users = HashMap::<u32, Vec<_>>::new();
    for user in &all.users {
        user.1
            .events(&all.before, &changed)
            .iter()
            .for_each(|it| users.entry(it).or_default().push(user));
    }
    for at in &changed {
        let old = all.before.event(at);
        let mut subject = Subject {
            all,
            old,
            users: users.remove(&at).unwrap_or_default(),
            changes,
        };
        match successor(old) {
            None => subject.withdraw("it is removed"),
            Some(new) => subject.compare(new),
        }
    }
    let added = all
        .new
        .events()
        .iter()
        .filter(|it| all.before.position(&it.key).is_none());
    changes.extend(
        added.map(|it| Change::compatible(&it.event, format!("it is new: {}", it.event.topic))),
    );
}

/// The version that takes over an event's bare name, although the event stays in service.
fn displacer<'a>(all: &Comparison<'a>, old: &Definition) -> Option<&'a Definition> {
    let reference = Reference::parse(&old.event.name).ok()?;
    let (was, is) = (
        all.old.find(&reference).ok()?,
        all.new.find(&reference).ok()?,
    );
    let stays = all.after.live.contains(all.after.position(&old.key)?);
    (stays && was.key == old.key && is.key != old.key).then_some(is)
}

impl<'a> Subject<'_, 'a> {
    fn compare(&mut self, at: u32) {
        let (definition, languages) = (self.all.after.event(at), Languages::new());
        let (old, new) = (&self.old.event, &definition.event);
        match (old.state, new.state) {
            (was, is) if was == is => {}
            (_, EventState::Retired) => return self.withdraw("it is retired"),
            (was, EventState::Draft) => self.add(
                true,
                format!("it goes from {was} back to draft, and so may change in any way"),
                |_| false,
            ),
            (was, is) => self.note(format!("it goes from {was} to {is}")),
        }
        if let Some(other) = displacer(self.all, self.old) {
            let is_bare = |it: &User<'_>| {
                it.1.named().is_some()
                    && !it
                        .0
                        .text
                        .split('?')
                        .next()
                        .is_some_and(|name| name.contains('@'))
            };
            self.add(
                true,
                format!("its name without a version now means {}", other.event.topic),
                is_bare,
            );
        }
        if old.topic != new.topic {
            self.template(at, &languages);
        }
        for (was, is) in self
            .old
            .fields
            .iter()
            .filter_map(|it| Some((it, definition.field(&it.name)?)))
        {
            self.field(was, is, &languages);
        }
        match (&old.content_type, &new.content_type) {
            (None, Some(is)) => self.note(format!("it now has the content type {is}")),
            (Some(was), is) if !is.as_ref().is_some_and(|it| it.eq_ignore_ascii_case(was)) => {
                self.add(
                    true,
                    format!(
                        "its content type changes from {was} to {}",
                        is.as_deref().unwrap_or("none")
                    ),
                    is_client,
                );
            }
            _ => {}
        }
        for (effect, what) in schemas::compare(old, new) {
            self.add(effect != schemas::Effect::Nobody, what, |it| match effect {
                schemas::Effect::Nobody => false,
                schemas::Effect::Publishers => is_publisher(it),
                schemas::Effect::Subscribers => it.0.role == Role::Consumes,
                schemas::Effect::Everybody => is_client(it),
            });
        }
        if let Some(version) = new.version.as_ref().filter(|_| old.version != new.version) {
            self.note(format!("its version is now {version}"));
        }
        let rejects = |catalog: &Catalog, it: &Definition| {
            it.domain
                .is_some_and(|at| catalog.domains()[at].enforce == Enforcement::Reject)
        };
        if old.domain != new.domain
            && !rejects(self.all.old, self.old)
            && rejects(self.all.new, definition)
        {
            self.add(
                true,
                format!(
                    "it moves to domain {:?}, which refuses what breaks the catalog",
                    new.domain
                ),
                is_publisher,
            );
        }
        changed_keys(old, new, &JUDGED)
            .into_iter()
            .for_each(|it| self.note(it));
    }

    /// Deprecation was the notice, so after it only those who are known to remain count.
    fn withdraw(&mut self, what: &str) {
        let is_breaking = self.old.event.state == EventState::Released
            || self.users.iter().any(|it| is_client(it));
        self.add(is_breaking, what.into(), is_client);
    }

    fn template(&mut self, at: u32, languages: &Languages<'a>) {
        let (all, old, new) = (self.all, self.old, self.all.after.event(at));
        let mut levels = old
            .event
            .topic
            .levels()
            .zip(new.event.topic.levels())
            .enumerate();
        let keeps_topics = old.slots.len() == new.slots.len()
            && old.fields.iter().all(|it| {
                new.field(&it.name)
                    .is_none_or(|moved| moved.level == it.level)
            })
            && levels.all(|(at, (was, is))| {
                was == is
                    || languages.beyond(&languages.of_level(old, at), &languages.of_level(new, at))
                        == Answer::None
            });
        let loses_field = old.fields.iter().any(|it| new.field(&it.name).is_none());
        let needs_value = new
            .fields
            .iter()
            .any(|it| old.field(&it.name).is_none() && !fills_itself(it));
        let breaks = |user: &User<'_>| match (user.1.named(), is_publisher(user)) {
            (Some(_), is_publisher) => loses_field || needs_value && is_publisher,
            (None, _) if keeps_topics => false,
            (None, true) => true,
            (None, false) => {
                user.1.events(&all.after, &Events::from([at])).is_empty()
                    || choices(old, &user.1) != choices(new, &user.1)
            }
        };
        // Where no application is declared, nothing says that its clients go by its name.
        let is_named = self
            .users
            .iter()
            .any(|it| it.0.kind == ResourceKind::Application && it.1.named().is_some());
        let is_breaking =
            self.users.iter().any(|it| breaks(it)) || !is_named && (!keeps_topics || loses_field);
        let remark = if is_breaking || keeps_topics {
            ""
        } else {
            ", which clients that use its name follow"
        };
        self.add(
            is_breaking,
            format!(
                "its topic changes from {} to {}{remark}",
                old.event.topic, new.event.topic
            ),
            breaks,
        );
    }

    fn field(&mut self, was: &'a Field, is: &'a Field, languages: &Languages<'a>) {
        let (name, old) = (&*was.name, self.old);
        let (before, after) = (languages.of_field(was), languages.of_field(is));
        // A publisher that may use any value breaks, and anybody else who chose only lost ones.
        let breaks = |user: &User<'_>| match choice(old, was, &user.1) {
            Some(Level::Literal(text)) => !is.takes(text),
            Some(level) if !is_publisher(user) => {
                languages.common(&languages.of_filter(level), &after) == Answer::None
            }
            Some(level) if let Some(all) = &before.listed => all
                .iter()
                .any(|it| languages.of_filter(level).takes(it) && !is.takes(it)),
            _ => is_publisher(user),
        };
        match (languages.beyond(&before, &after), languages.beyond(&after, &before)) {
            (Answer::Example(lost), _) => self.add(true, format!("{{{name}}} is narrowed: it no longer takes {lost:?}"), breaks),
            (Answer::Unknown, _) => self.add(true, format!("the rules of {{{name}}} changed, and whether it takes all that it did is unknown"), breaks),
            (Answer::None, Answer::Example(gained)) => self.note(format!("{{{name}}} is widened: it now takes {gained:?}")),
            (Answer::None, _) if before.id != after.id => self.note(format!("the rules of {{{name}}} changed, and it takes all that it did")),
            (Answer::None, _) => {}
        }
        let by_name = |user: &User<'_>| is_publisher(user) && user.1.named().is_some();
        if was.rules.from != is.rules.from {
            let source = is
                .rules
                .from
                .as_ref()
                .map_or("the query or a property".into(), Supply::to_string);
            self.add(true, format!("{{{name}}} now comes from {source}"), |it| {
                by_name(it) || is_publisher(it) && is_identity(is)
            });
        }
        match (&was.rules.default, &is.rules.default) {
            (None, Some(default)) => {
                self.note(format!("{{{name}}} now has the default {default:?}"))
            }
            (Some(default), now) if now.as_ref() != Some(default) => {
                self.add(
                    true,
                    format!("the default of {{{name}}} is no longer {default:?}"),
                    |it| by_name(it) && choice(old, was, &it.1).is_none(),
                );
            }
            _ if fills_itself(was) && !fills_itself(is) && !is_identity(was) => {
                let relied = |it: &User<'_>| by_name(it) && choice(old, was, &it.1).is_none();
                if self.users.iter().any(|it| relied(it)) {
                    self.add(true, format!("{{{name}}} had only one value, and now needs a `default` or a value from its publishers"), relied);
                }
            }
            _ => {}
        }
    }

    fn note(&mut self, what: String) {
        self.add(false, what, |_| false);
    }

    fn add(&mut self, is_breaking: bool, mut what: String, breaks: impl Fn(&User<'_>) -> bool) {
        let is_free = matches!(
            self.old.event.state,
            EventState::Draft | EventState::Retired
        );
        if is_breaking && is_free {
            what += &format!(" (its state was {})", self.old.event.state);
        }
        let breaks = self.all.parties(
            self.users
                .iter()
                .copied()
                .filter(|it| !self.old.is_retired() && breaks(it)),
        );
        self.changes.push(Change::new(
            &self.old.event,
            is_breaking && !is_free,
            what,
            breaks,
        ));
    }
}

fn is_publisher(user: &User<'_>) -> bool {
    user.0.role == Role::Publishes
}

fn is_client(user: &User<'_>) -> bool {
    matches!(user.0.role, Role::Publishes | Role::Consumes)
}

fn is_identity(field: &Field) -> bool {
    matches!(field.rules.from, Some(Supply::User | Supply::ClientId))
}

/// Whether `$event/` finds a value that the publisher does not send.
fn fills_itself(field: &Field) -> bool {
    field.rules.default.is_some() || field.rules.values.len() == 1 || is_identity(field)
}

/// What a user asks of one field, unless it takes any value.
fn choice<'t>(definition: &Definition, field: &Field, target: &'t Target) -> Option<Level<'t>> {
    if let Some(named) = target.named() {
        let value = &named.values.iter().find(|it| *it.0 == *field.name)?.1;
        return Some(
            value
                .strip_suffix('*')
                .map_or(Level::Literal(value), Level::Prefix),
        );
    }
    let level = *target.levels().get(field.level)?;
    (matches!(definition.slots[field.level], Slot::Field(_))
        && !matches!(level, Level::Any | Level::Rest))
    .then_some(level)
}

/// What a filter asks of each level that can vary, by that level's text in the template.
pub fn choices<'d, 't>(
    definition: &'d Definition,
    target: &'t Target,
) -> BTreeMap<&'d str, Level<'t>> {
    let levels = definition
        .event
        .topic
        .levels()
        .zip(target.interest.filter().levels())
        .enumerate();
    let telling = levels.filter(|(at, (_, level))| {
        let alone = std::iter::repeat_n(Level::Any, *at).chain([*level, Level::Rest]);
        !definition.is_within(alone)
    });
    telling.map(|it| it.1).collect()
}
