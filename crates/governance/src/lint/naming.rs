//! What a topic's levels say, and in which order.

use hashbrown::HashSet;
use topicmesh_catalog::{Definition, Slot, part_at};
use topicmesh_resource::{Part, Version};

use super::report::{Place, Report};
use super::tense::is_past;
use crate::index::Index;

/// An enumeration is out of order before one that is this many times smaller.
const DISPARITY: usize = 10;
/// What may stand between a verb and the version.
const ENCODINGS: [&str; 7] = ["json", "xml", "avro", "protobuf", "proto", "csv", "idoc"];

pub fn check<'a>(index: &Index<'a>, report: &mut Report<'a>) {
    let (catalog, mut seen) = (report.catalog, HashSet::new());
    for domain in catalog.domains() {
        let mut levels = domain.prefix.filter().as_str().split('/');
        if let Some(level) = levels.find(|it| catalog.root().is_environment(it)) {
            environment(
                Place::of(domain, &["prefix"]),
                format!("its prefix has the level {level:?}"),
                report,
            );
        }
    }
    let has_version = catalog
        .scheme()
        .iter()
        .any(|it| it.name.eq_ignore_ascii_case("version"));
    for definition in index.live.iter().map(|it| index.event(it)) {
        check_environments(definition, &mut seen, report);
        if has_version && definition.event.version_level().is_none() {
            let fix = format!(
                "put a level such as v{} at the end of its root, so that a new version can run beside it",
                definition.event.major().unwrap_or(1)
            );
            report.add(
                "no-version",
                Place::of_event(definition, &["topic"]),
                "its topic has no version",
                fix,
            );
        }
        check_version(definition, report);
        check_verb(definition, report);
        check_order(definition, report);
    }
}

fn environment(place: Place, what: String, report: &mut Report<'_>) {
    let fix =
        "remove it, and give each environment its own broker or VPN, so that one file serves all";
    report.add(
        "environment",
        place,
        format!("{what}, which names an environment"),
        fix,
    );
}

fn check_environments<'a>(
    definition: &'a Definition,
    seen: &mut HashSet<Place>,
    report: &mut Report<'a>,
) {
    let (root, topic) = (report.catalog.root(), || {
        Place::of_event(definition, &["topic"])
    });
    let prefix = definition.domain.map_or("", |at| {
        report.catalog.domains()[at].prefix.filter().as_str()
    });
    for (at, level) in definition.event.topic.levels().enumerate() {
        if root.is_environment(level) && prefix.split('/').nth(at) != Some(level) {
            environment(topic(), format!("level {} is {level:?}", at + 1), report);
        }
    }
    for field in &definition.fields {
        let name = &*field.name;
        if ["env", "environment"]
            .iter()
            .any(|it| it.eq_ignore_ascii_case(name))
        {
            environment(
                topic(),
                format!("level {} has {{{name}}}", field.level + 1),
                report,
            );
        } else if let Some((place, rules)) = report.declaration(definition, name)
            && !rules.values.is_empty()
            && seen.insert(place.clone())
            && let Some(item) = rules.values.iter().position(|it| root.is_environment(it))
        {
            environment(
                place.at("values", Some(item)),
                format!("{{{name}}} has the value {:?}", rules.values[item]),
                report,
            );
        }
    }
}

fn check_version(definition: &Definition, report: &mut Report<'_>) {
    let event = &definition.event;
    if let Some(level) = event
        .version_level()
        .and_then(|at| event.topic.levels().nth(at))
        && let Some((own, shown)) = event.major().zip(Version::Text(level.into()).major())
        && own != shown
    {
        report.add(
            "no-version",
            Place::of_event(definition, &["version"]),
            format!("it is version {own}, and its topic says {level}"),
            "make them agree, or leave `version` out",
        );
    }
}

fn check_verb(definition: &Definition, report: &mut Report<'_>) {
    let Some(at) = verb_level(definition, report) else {
        return;
    };
    let verbs = definition.values_at(at).unwrap_or_default();
    let present = Vec::from_iter(verbs.into_iter().filter(|it| !is_past(it)).take(8));
    if !present.is_empty() {
        let reason = format!(
            "its verb, at level {}, is not in the past tense: {}",
            at + 1,
            present.join(", ")
        );
        report.add(
            "verb-tense",
            Place::of_event(definition, &["topic"]),
            reason,
            "say what has happened, as in created or signed-up; for a command, waive the rule",
        );
    }
}

fn verb_level(definition: &Definition, report: &Report<'_>) -> Option<usize> {
    let (scheme, count) = (report.catalog.scheme(), definition.slots.len());
    let part = scheme
        .iter()
        .position(|it| it.name.eq_ignore_ascii_case("verb"))?;
    let are_single = |parts: &[Part]| parts.iter().all(|it| !it.any_number);
    if are_single(&scheme[..=part]) {
        return Some(part).filter(|&it| it < count);
    } else if are_single(&scheme[part..]) {
        return count.checked_sub(scheme.len() - part);
    } else if let Some(field) = definition.field("verb").or(definition.field("action")) {
        return Some(field.level);
    }
    let first = definition.domain.map_or(1, |at| {
        report.catalog.domains()[at]
            .prefix
            .filter()
            .levels()
            .count()
    });
    let end = definition
        .event
        .version_level()
        .filter(|&it| it > first)
        .unwrap_or(count);
    let listed = (first..end)
        .rev()
        .filter(|&at| Some(at) != definition.event.version_level());
    let listed = Vec::from_iter(listed.filter_map(|at| Some((at, definition.values_at(at)?))));
    let is_encoding = |word: &&str| ENCODINGS.iter().any(|it| it.eq_ignore_ascii_case(word));
    let with_past = listed
        .iter()
        .find(|it| it.1.iter().take(8).any(|it| is_past(it)));
    let root_end = if end < count {
        end
    } else {
        definition.root_length()
    };
    let last = || {
        listed
            .iter()
            .find(|it| it.0 < root_end && !it.1.iter().any(is_encoding))
    };
    with_past.or_else(last).map(|it| it.0)
}

/// Within the root, and where the scheme fixes the parts, meaning sets the order of enumerations.
fn check_order(definition: &Definition, report: &mut Report<'_>) {
    let is_free =
        |&at: &usize| part_at(report.catalog.scheme(), at).is_some_and(|it| it.any_number);
    let variety = |at: usize| match &definition.slots[at] {
        Slot::Literal(_) => Some(1),
        _ => {
            let fields = definition.fields.iter().filter(|it| it.level == at);
            Some(fields.fold(1_usize, |all, it| all.saturating_mul(it.rules.values.len())))
                .filter(|&it| it > 0)
        }
    };
    let root = definition.event.version_level().map_or(0, |it| it + 1);
    let mut widest: Option<(usize, Option<usize>)> = None;
    for at in (0..definition.slots.len()).filter(is_free) {
        let own = variety(at);
        let is_late = match (widest, own) {
            (Some((_, None)), Some(_)) => true,
            (Some((before, Some(most))), Some(own)) => {
                root > 0 && before >= root && own > 1 && most / own >= DISPARITY
            }
            _ => false,
        };
        if let Some((before, _)) = widest.filter(|_| is_late) {
            let level = |at| definition.event.topic.levels().nth(at).unwrap_or_default();
            let (wide, narrow) = (level(before), level(at));
            let reason = format!("{wide} comes before {narrow}, which varies less");
            let fix = format!("put {narrow} first, or list the `values` of {wide} if it has few");
            return report.add(
                "level-order",
                Place::of_event(definition, &["topic"]),
                reason,
                fix,
            );
        }
        if widest.is_none_or(|(before, most)| {
            most.is_some() && (own.is_none() || own > most || before < root)
        }) {
            widest = Some((at, own));
        }
    }
}
