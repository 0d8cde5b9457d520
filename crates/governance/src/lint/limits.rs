//! The limits of the root schema, of the broker, and of a field itself.

use hashbrown::HashSet;
use topicmesh_catalog::{Definition, Field, Slot, part_at};
use topicmesh_resource::LevelKind;
use topicmesh_topic::MAX_BYTES;

use super::report::{Place, Report};
use crate::index::Index;
use crate::language::{Answer, pieces};

const RULE: &str = "limit";
const UUID_LENGTH: usize = 36;

pub fn check<'a>(index: &Index<'a>, report: &mut Report<'a>) {
    // Many events inherit the same field, and one finding is enough.
    let mut seen = HashSet::new();
    for definition in index.live.iter().map(|it| index.event(it)) {
        check_count(definition, report);
        check_lengths(definition, report);
        for field in &definition.fields {
            if let Some((place, declared)) = report.declaration(definition, &field.name)
                && seen.insert((place.clone(), field.rules.max_length))
            {
                let limit = field.rules.max_length;
                if let Some((own, most)) = declared.max_length.zip(limit).filter(|it| it.0 > it.1) {
                    let reason = format!(
                        "{{{}}} may have {own} characters, and the root schema allows {most} at level {}",
                        field.name,
                        field.level + 1
                    );
                    report.add(
                        RULE,
                        place.clone().at("max_length", None),
                        reason,
                        format!("set its `max_length` to {most} or less"),
                    );
                }
                check_values(index, field, place, report);
            }
        }
    }
}

fn check_count(definition: &Definition, report: &mut Report<'_>) {
    let (scheme, count) = (report.catalog.scheme(), definition.slots.len());
    let fixed = scheme.iter().filter(|it| !it.any_number).count();
    let (reason, fix) = if count < fixed || count > fixed && fixed == scheme.len() {
        let parts = Vec::from_iter(scheme.iter().map(|it| &*it.name)).join("/");
        let least = if fixed < scheme.len() {
            "at least "
        } else {
            ""
        };
        (
            format!("it has {count} levels, and the root schema has {least}{fixed}"),
            format!("give it the form {parts}"),
        )
    } else if let Some(most) = report
        .catalog
        .root()
        .max_levels
        .filter(|&it| count > it.into())
    {
        (
            format!("it has {count} levels, and `max_levels` is {most}"),
            "move what nobody routes by into the payload".into(),
        )
    } else {
        return;
    };
    report.add(RULE, Place::of_event(definition, &["topic"]), reason, fix);
}

fn check_lengths(definition: &Definition, report: &mut Report<'_>) {
    let (place, mut bytes) = (|| Place::of_event(definition, &["topic"]), 0);
    for (at, level) in definition.event.topic.levels().enumerate() {
        let longest = |measure: fn(&str) -> usize| -> usize {
            pieces(definition, level)
                .map(|it| it.map_or_else(measure, |field| longest(field, measure)))
                .sum()
        };
        bytes += longest(str::len) + usize::from(at > 0);
        // A field that fills its level has inherited the limit.
        if let Some(part) = part_at(report.catalog.scheme(), at)
            && let Some(most) = part
                .max_length
                .filter(|_| !matches!(definition.slots[at], Slot::Field(_)))
            && let length = longest(|it| it.chars().count())
            && length > most.into()
        {
            let reason = format!(
                "level {}, {level}, can have {length} characters, and the root schema allows {most} for the {}",
                at + 1,
                part.name
            );
            report.add(RULE, place(), reason, "shorten it");
        }
    }
    let own = report
        .catalog
        .root()
        .max_length
        .map(usize::from)
        .filter(|&it| it < MAX_BYTES);
    if bytes > own.unwrap_or(MAX_BYTES) {
        let limit = own.map_or(format!("the broker takes {MAX_BYTES}"), |it| {
            format!("`max_length` is {it}")
        });
        report.add(
            RULE,
            place(),
            format!("its topics can have {bytes} bytes, and {limit}"),
            "shorten its levels, or lower its fields' `max_length`",
        );
    }
}

/// As far as its rules say. Of a field with no upper limit, only the lower is known.
fn longest(field: &Field, measure: fn(&str) -> usize) -> usize {
    let rules = &field.rules;
    let declared = match rules.kind {
        LevelKind::Uuid => UUID_LENGTH,
        _ => rules.max_length.or(rules.min_length).map_or(1, usize::from),
    };
    rules
        .values
        .iter()
        .map(|it| measure(it))
        .max()
        .unwrap_or(declared)
}

fn check_values<'a>(index: &Index<'a>, field: &'a Field, place: Place, report: &mut Report<'_>) {
    let (name, rules) = (&field.name, &field.rules);
    let values = rules
        .values
        .iter()
        .enumerate()
        .map(|(at, it)| ("values", Some(at), "value", it));
    for (key, item, what, value) in values.chain(
        rules
            .default
            .iter()
            .map(|it| ("default", None, "default", it)),
    ) {
        if let Some(why) = field.objection(value) {
            let reason = format!("{{{name}}} has the {what} {value:?}, which {why}");
            report.add(
                RULE,
                place.clone().at(key, item),
                reason,
                format!("change the {what}, or the rule that refuses it"),
            );
        }
    }
    let has_lengths = rules.min_length.or(rules.max_length).is_some();
    let may_be_empty = rules.min_length > rules.max_length.or(Some(u16::MAX))
        || rules.kind != LevelKind::Text && (has_lengths || rules.pattern.is_some());
    if rules.values.is_empty()
        && may_be_empty
        && let language = index.languages.of_field(field)
        && index.languages.common(&language, &language) == Answer::None
    {
        let limit = rules
            .max_length
            .map_or(String::new(), |it| format!(" in {it} characters"));
        report.add(
            RULE,
            place,
            format!("no value of {{{name}}} can keep all of its rules{limit}"),
            "loosen its type or its lengths",
        );
    }
}
