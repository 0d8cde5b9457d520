//! Who sends what to whom, as three columns that stay readable.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use hashbrown::HashMap;

use crate::schedule::{Consumer, Schedule};

/// The most boxes in a column.
const MAX_BOXES: usize = 30;
/// The most arrows between events and applications. Past that, domains stand for their events.
const MAX_EVENT_ARROWS: usize = 120;
/// The most arrows at all, as a column's boxes are halved. Mermaid refuses more than 500.
const MAX_ARROWS: usize = 300;
const MAX_LABEL_CHARACTERS: usize = 36;

pub(crate) struct Diagram {
    /// The labels of the publishers, of the events or domains, and of the consumers.
    pub columns: [Vec<String>; 3],
    pub arrows: BTreeSet<Arrow>,
    pub has_domains: bool,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Arrow {
    /// The column that it leaves, for the next.
    pub column: usize,
    pub from: usize,
    pub to: usize,
    pub is_queued: bool,
}

impl Diagram {
    /// `None` if nobody sends or receives anything.
    pub fn of(schedule: &Schedule<'_>) -> Option<Self> {
        let by_event = (schedule.lines.len() <= MAX_BOXES).then(|| Self::whole(schedule, false));
        let mut diagram = by_event
            .filter(|it| it.arrows.len() <= MAX_EVENT_ARROWS)
            .unwrap_or_else(|| Self::whole(schedule, true));
        let mut most = MAX_BOXES;
        loop {
            (0..3).for_each(|column| diagram.keep_busiest(column, most));
            if diagram.arrows.len() <= MAX_ARROWS {
                return Some(diagram).filter(|it| !it.arrows.is_empty());
            }
            most /= 2;
        }
    }

    pub fn titles(&self) -> [&'static str; 3] {
        let middle = if self.has_domains {
            "Domains"
        } else {
            "Events"
        };
        ["Publishers", middle, "Consumers"]
    }

    fn whole(schedule: &Schedule<'_>, has_domains: bool) -> Self {
        let (mut columns, mut places) = (<[Vec<String>; 3]>::default(), HashMap::new());
        let mut place = |column: usize, lead: &'static str, name| {
            *places.entry((column, lead, name)).or_insert_with(|| {
                columns[column].push(label(lead, name));
                columns[column].len() - 1
            })
        };
        let mut arrows = BTreeSet::new();
        let mut join = |column, from, to, is_queued| {
            arrows.insert(Arrow {
                column,
                from,
                to,
                is_queued,
            });
        };
        for line in &schedule.lines {
            let it = line.definition;
            let middle = place(
                1,
                "",
                if has_domains {
                    &*it.event.domain
                } else {
                    &*it.key
                },
            );
            for publisher in &line.publishers {
                join(0, place(0, "", publisher), middle, false);
            }
            for &consumer in &line.consumers {
                match consumer {
                    Consumer::Direct(name) => join(1, middle, place(2, "", name), false),
                    Consumer::Queued(name, _) => join(1, middle, place(2, "", name), true),
                    Consumer::Queue(name) => join(1, middle, place(2, "queue ", name), true),
                }
            }
        }
        Self {
            columns,
            arrows,
            has_domains,
        }
    }

    /// The rest of the column become one box.
    fn keep_busiest(&mut self, column: usize, most: usize) {
        let labels = &self.columns[column];
        if labels.len() <= most {
            return;
        }
        let mut degrees = vec![0_usize; labels.len()];
        for mut arrow in self.arrows.iter().copied() {
            arrow
                .end_in(column)
                .into_iter()
                .for_each(|end| degrees[*end] += 1);
        }
        let mut kept = Vec::from_iter(0..labels.len());
        kept.sort_by_key(|&at| Reverse(degrees[at]));
        kept.truncate(most - 1);
        kept.sort_unstable();
        let others = format!("{} others", labels.len() - kept.len());
        self.columns[column] = kept
            .iter()
            .map(|&at| labels[at].clone())
            .chain([others])
            .collect();
        let moved = self.arrows.iter().copied().map(|mut arrow| {
            if let Some(end) = arrow.end_in(column) {
                *end = kept.binary_search(end).unwrap_or(kept.len());
            }
            arrow
        });
        self.arrows = moved.collect();
    }
}

impl Arrow {
    fn end_in(&mut self, column: usize) -> Option<&mut usize> {
        match column.checked_sub(self.column)? {
            0 => Some(&mut self.from),
            1 => Some(&mut self.to),
            _ => None,
        }
    }
}

fn label(lead: &str, name: &str) -> String {
    let whole = format!("{lead}{name}");
    match whole.char_indices().nth(MAX_LABEL_CHARACTERS) {
        Some((end, _)) => format!("{}…", &whole[..end]),
        None => whole,
    }
}
