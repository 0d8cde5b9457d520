//! Levels that differ only in letter case, and styles that are mixed in one place.

use std::collections::BTreeMap;

use hashbrown::{HashMap, HashSet};
use topicmesh_catalog::{Definition, Slot};

use super::report::{Place, Report};
use crate::index::Index;

const RULE: &str = "letter-case";
/// Shorter words in capitals are taken for abbreviations, which suit any style.
const SHOUTED_LETTERS: usize = 5;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Style {
    Lower,
    Kebab,
    Snake,
    Camel,
    Capitalised,
    Capitals,
}

pub fn check<'a>(index: &Index<'a>, report: &mut Report<'a>) {
    let (mut seen, mut spellings) = (HashSet::new(), HashMap::new());
    // By what comes before them in their templates.
    let mut siblings = BTreeMap::<&str, BTreeMap<&str, _>>::new();
    for event in &index.live {
        let (definition, mut start) = (index.event(event), 0);
        let levels = definition
            .event
            .topic
            .levels()
            .zip(&index.levels[event as usize]);
        for (at, (level, language)) in levels.enumerate() {
            let before = &definition.event.topic.as_str()[..start];
            start += level.len() + 1;
            let (texts, scope) = (
                language.listed.as_deref().unwrap_or_default(),
                definition.domain.filter(|_| at > 0),
            );
            // Many events may share a long enumeration.
            if texts.len() > 1 && !seen.insert((scope, at, language.id)) {
                continue;
            }
            for text in texts {
                let first = spellings
                    .entry((scope, at, text.to_lowercase()))
                    .or_insert((text, definition));
                if first.0 != text {
                    let reason = format!(
                        "{text:?}, at level {}, differs only in case from {:?} of event {:?}",
                        at + 1,
                        first.0,
                        first.1.key
                    );
                    report.add(
                        RULE,
                        Place::of_event(definition, &["topic"]),
                        reason,
                        "spell them alike: a filter for one does not match the other",
                    );
                } else if let Some(style) = Style::of(text) {
                    siblings
                        .entry(before)
                        .or_default()
                        .entry(text)
                        .or_insert((style, definition, at));
                }
            }
        }
        check_template(definition, report);
    }
    for texts in siblings.values().filter(|it| it.len() > 1) {
        let mut counts = BTreeMap::new();
        texts
            .iter()
            .for_each(|(text, it)| counts.entry(it.0).or_insert((0, text)).0 += 1);
        let support = |style: Style| {
            counts
                .iter()
                .filter(|it| style.suits(*it.0))
                .map(|it| it.1.0)
                .sum::<usize>()
        };
        // One word in lower case suits three styles, so it does not choose among them.
        let has_compounds = counts
            .keys()
            .any(|it| *it != Style::Lower && it.suits(Style::Lower));
        let styles = counts
            .iter()
            .rev()
            .filter(|it| *it.0 != Style::Lower || !has_compounds);
        let Some((&usual, &(_, sample))) = styles.max_by_key(|it| support(*it.0)) else {
            continue;
        };
        for (text, (_, definition, at)) in texts.iter().filter(|it| !usual.suits(it.1.0)) {
            let reason = format!(
                "{text:?}, at level {}, is in another style than {sample:?} beside it",
                at + 1
            );
            report.add(
                RULE,
                Place::of_event(definition, &["topic"]),
                reason,
                format!("write it as {sample:?} is written"),
            );
        }
    }
}

fn check_template(definition: &Definition, report: &mut Report<'_>) {
    let version = definition.event.version_level();
    let find = |is_wanted: fn(Style) -> bool| {
        definition
            .slots
            .iter()
            .enumerate()
            .find_map(|(at, slot)| match slot {
                Slot::Literal(text)
                    if Some(at) != version && Style::of(text).is_some_and(is_wanted) =>
                {
                    Some(text)
                }
                _ => None,
            })
    };
    if let Some((upper, lower)) =
        find(|it| !it.suits(Style::Lower)).zip(find(|it| it.suits(Style::Lower)))
    {
        let reason = format!("its topic has {upper:?} with a capital, and {lower:?} without");
        report.add(
            RULE,
            Place::of_event(definition, &["topic"]),
            reason,
            "keep to one style: topics are case-sensitive",
        );
    }
}

impl Style {
    /// Codes, numbers and abbreviations have none.
    fn of(text: &str) -> Option<Self> {
        let first = text.chars().next().filter(|it| it.is_alphabetic())?;
        let (has_lower, has_upper) = (
            text.contains(char::is_lowercase),
            text.contains(char::is_uppercase),
        );
        let letters = text.chars().take_while(|it| it.is_alphabetic()).count();
        Some(match (has_lower, has_upper) {
            _ if letters < 2 => return None,
            (false, true) if letters >= SHOUTED_LETTERS => Self::Capitals,
            (false, _) => return None,
            (true, true) if first.is_uppercase() => Self::Capitalised,
            (true, true) => Self::Camel,
            (true, false) if text.contains('-') => Self::Kebab,
            (true, false) if text.contains('_') => Self::Snake,
            (true, false) => Self::Lower,
        })
    }

    fn suits(self, other: Self) -> bool {
        self == other || self.min(other) == Self::Lower && self.max(other) <= Self::Camel
    }
}
