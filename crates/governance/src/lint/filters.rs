//! Filters that no event can match, and events that no filter does.

use topicmesh_catalog::{Definition, Slot};
use topicmesh_resource::{DEAD_MESSAGE_QUEUE, Domain, EventState, ResourceKind};
use topicmesh_topic::{Filter, Level};

use super::report::{Place, Report};
use crate::index::{Events, Index};
use crate::uses::{Role, Target, Use};

const RULE: &str = "dead-filter";

pub fn check<'a>(index: &Index<'a>, uses: &[Use<'_>], report: &mut Report<'a>) {
    let is_released = |&it: &u32| index.event(it).event.state == EventState::Released;
    let mut unconsumed = Events::from_iter(index.live.iter().filter(is_released));
    for table in uses.chunk_by(|a, b| (a.kind, a.table) == (b.kind, b.table)) {
        let (mut consumed, mut exceptions) = (Events::new(), Vec::new());
        for it in table {
            let target = match it.target(report.catalog) {
                Ok(target) => target,
                // The catalog has reported those of applications.
                Err(_) if it.kind == ResourceKind::Application => continue,
                Err(why) => {
                    report.add(
                        "unknown-event",
                        place_of(it),
                        format!("{:?} names nothing: {why}", it.text),
                        "give an event's name, with values for its own fields",
                    );
                    continue;
                }
            };
            let (levels, catalog) = (target.levels(), report.catalog);
            let filter = Filter::of_levels(&levels);
            match catalog.domain_holding(filter.as_ref().unwrap_or(target.interest.filter())) {
                Some(domain) if target.events(index, &index.live).is_empty() => {
                    add_dead(index, it, &target, domain, report)
                }
                None if it.kind == ResourceKind::Application
                    && matches!(levels[..], [Level::Literal(_)]) =>
                {
                    let reason =
                        format!("no event is named {:?}, so it is read as a topic", it.text);
                    report.add(
                        "unknown-name",
                        place_of(it),
                        reason,
                        "correct the name, or declare the event",
                    );
                }
                _ => {}
            }
            match it.role {
                Role::Consumes => consumed |= target.events(index, &unconsumed),
                Role::LeavesOut => exceptions.push(target),
                _ => {}
            }
        }
        for target in exceptions {
            let is_whole = |&event: &u32| match target.named() {
                Some(named) => named.values.is_empty(),
                None => index.event(event).is_within(target.levels().into_iter()),
            };
            consumed -= Events::from_iter(target.events(index, &consumed).iter().filter(is_whole));
        }
        unconsumed -= consumed;
    }
    for event in unconsumed {
        let fix =
            "add it to an application's `subscribes`, or make its `state` draft or deprecated";
        report.add(
            "unconsumed",
            Place::of_event(index.event(event), &["name"]),
            "no application, queue, user or group consumes it",
            fix,
        );
    }
    for application in report.catalog.applications() {
        for (item, name) in application.queues.iter().enumerate() {
            if name != DEAD_MESSAGE_QUEUE && !report.has_queue(name) {
                let place = Place::of(application, &[]).at("queues", Some(item));
                report.add(
                    "unknown-name",
                    place,
                    format!("this file has no queue named {name:?} in its VPN"),
                    "declare it with [[queue]], or correct the name",
                );
            }
        }
    }
}

fn place_of(it: &Use<'_>) -> Place {
    Place {
        table: Some(it.table),
        item: Some(it.item),
        ..Place::new(it.kind, it.name.clone(), it.keys)
    }
}

fn add_dead(
    index: &Index<'_>,
    it: &Use<'_>,
    target: &Target,
    domain: &Domain,
    report: &mut Report<'_>,
) {
    let (levels, text) = (target.levels(), &it.text);
    let (why, fix) = match target.events(index, &index.retired).min() {
        Some(event) => (
            format!("event {:?} is retired", index.event(event).key),
            "move to an event that is in service, or remove it".into(),
        ),
        None => cause(
            index,
            &levels,
            text,
            domain.prefix.filter().levels().count(),
        ),
    };
    let fix = match levels
        .iter()
        .any(|it| matches!(it, Level::Literal("+" | "#")))
    {
        true => "write `*` for `+` and `>` for `#`, which are plain text in a native filter".into(),
        false => fix,
    };
    let place = Place {
        domain: Some(domain.name.clone()),
        ..place_of(it)
    };
    report.add(
        RULE,
        place,
        format!(
            "{text} can match no event of domain {:?}: {why}",
            domain.name
        ),
        fix,
    );
}

/// The level at which the last events drop out, and what to do about it.
fn cause(index: &Index<'_>, levels: &[Level<'_>], text: &str, prefix: usize) -> (String, String) {
    let fixed = levels.strip_suffix(&[Level::Rest]).unwrap_or(levels);
    let after =
        |count: usize| index.matching(&[&fixed[..count], &[Level::Rest]].concat(), &index.live);
    let passed = Vec::from_iter(1..=fixed.len()).partition_point(|&count| !after(count).is_empty());
    let left = after(passed);
    let longer = left
        .iter()
        .map(|it| index.event(it))
        .find(|it| it.slots.len() > passed);
    let describe = |it: &Definition| format!("event {:?}, {}", it.key, it.event.topic);
    match (
        left.min()
            .filter(|_| passed >= prefix)
            .map(|it| index.event(it)),
        longer,
        fixed.get(passed),
    ) {
        (None, ..) => (
            "the domain has none there".into(),
            "declare the event, or remove the filter".into(),
        ),
        (Some(event), _, None) => (
            format!(
                "it ends at level {passed}, and {}, has {} levels",
                describe(event),
                event.slots.len()
            ),
            format!("add `/>`: {text}/>"),
        ),
        (Some(event), None, _) => (
            format!(
                "it needs a level {}, and {}, ends at level {passed}",
                passed + 1,
                describe(event)
            ),
            match text
                .strip_suffix("/>")
                .filter(|_| fixed.len() == passed + 1)
            {
                Some(shorter) => {
                    format!("drop the `/>`, which stands for one level or more: {shorter}")
                }
                None => format!("end it at level {passed}"),
            },
        ),
        (_, Some(event), Some(&level)) => {
            let own = event.event.topic.levels().nth(passed).unwrap_or_default();
            let objection = match (level, &event.slots[passed]) {
                (Level::Literal(text), &Slot::Field(at)) => event.fields[at]
                    .objection(text)
                    .map(|why| format!("{text:?} {why}")),
                _ => None,
            };
            let asked = Filter::of_levels(&[level]).map_or(String::new(), |it| format!(", {it},"));
            let detail = objection.map_or(format!("has {own} there"), |why| {
                format!("has {own} there, and {why}")
            });
            (
                format!(
                    "level {}{asked} fits none; event {:?} {detail}",
                    passed + 1,
                    event.key
                ),
                format!(
                    "correct level {} to fit a template such as {}",
                    passed + 1,
                    event.event.topic
                ),
            )
        }
    }
}
