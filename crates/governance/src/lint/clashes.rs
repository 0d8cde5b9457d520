//! Two events that can have the same topic.

use super::report::{Place, Report};
use crate::index::Index;
use crate::language::Answer;

/// How many of an event's rivals are tried for a topic that proves a clash.
const TRIED_RIVALS: usize = 16;

pub fn check<'a>(index: &Index<'a>, report: &mut Report<'a>) {
    for event in &index.live {
        let (place, mut unproven) = (|it| Place::of_event(index.event(it), &["topic"]), None);
        let rivals = index.rivals(event);
        for (tried, rival) in rivals.iter().enumerate() {
            if tried == TRIED_RIVALS {
                // Among so many, a clash that is not waived may have been missed.
                unproven =
                    unproven.or(Some(rival).filter(|_| !report.waives("clash", &place(event))));
                break;
            }
            let pairs = index.levels[event as usize]
                .iter()
                .zip(&index.levels[rival as usize]);
            let levels = pairs.map(|(a, b)| match index.languages.common(a, b) {
                Answer::Example(text) => Some(Some(text)),
                Answer::Unknown => Some(None),
                Answer::None => None,
            });
            let Some(levels) = levels.collect::<Option<Vec<_>>>() else {
                continue;
            };
            match levels.into_iter().collect::<Option<Vec<_>>>() {
                None => unproven = unproven.or(Some(rival)),
                Some(_) if report.waives("clash", &place(rival)) => {}
                Some(levels) => {
                    let reason = format!(
                        "it and event {:?} can both have the topic {}",
                        index.event(rival).key,
                        levels.join("/")
                    );
                    report.add("clash", place(event), reason, "give one of them a level of its own, or values that the other does not take");
                    unproven = None;
                    break;
                }
            }
        }
        if let Some(rival) = unproven.filter(|&it| !report.waives("possible-clash", &place(it))) {
            let reason = format!(
                "it would take too long to tell whether it shares a topic with event {:?}",
                index.event(rival).key
            );
            report.add(
                "possible-clash",
                place(event),
                reason,
                "give one of them a literal level of its own",
            );
        }
    }
}
