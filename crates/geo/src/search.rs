//! For each number of filters, the cover that catches least.
//!
//! A *cell* is a prefix of each coordinate. Filters that do not overlap cannot include both one as
//! wide as their cell and one as tall, so any such cover is the cell itself, or splits it along one
//! axis. Trying all three for every cell therefore finds the best.

use std::collections::HashMap;
use std::rc::Rc;

use crate::axis::Axis;

/// Positions in the latitudes and in the longitudes.
type Cell = (usize, usize);

/// One way to cover the part of the box that is in some cell.
#[derive(Clone)]
pub struct Choice {
    filters: usize,
    /// How many pairs of coordinates it matches.
    pub caught: u128,
    plan: Rc<Plan>,
}

enum Plan {
    Cell(Cell),
    Both(Rc<Plan>, Rc<Plan>),
}

struct Search<'a> {
    latitudes: &'a Axis,
    longitudes: &'a Axis,
    max_filters: usize,
    known: HashMap<Cell, Rc<[Choice]>>,
}

/// Each choice has more filters than the one before, and catches less.
pub fn choices(latitudes: &Axis, longitudes: &Axis, max_filters: usize) -> Rc<[Choice]> {
    let mut search = Search {
        latitudes,
        longitudes,
        max_filters,
        known: HashMap::new(),
    };
    search.choices((latitudes.root_position(), longitudes.root_position()))
}

impl Choice {
    pub fn cells(&self) -> Vec<Cell> {
        let (mut cells, mut plans) = (Vec::new(), vec![&*self.plan]);
        while let Some(plan) = plans.pop() {
            match plan {
                Plan::Cell(cell) => cells.push(*cell),
                Plan::Both(first, second) => plans.extend([&**first, second]),
            }
        }
        cells
    }
}

impl Search<'_> {
    fn choices(&mut self, cell: Cell) -> Rc<[Choice]> {
        if let Some(known) = self.known.get(&cell) {
            return known.clone();
        }
        let (latitude, longitude) = (&self.latitudes[cell.0], &self.longitudes[cell.1]);
        let mut all = vec![Choice {
            filters: 1,
            caught: u128::from(latitude.caught) * u128::from(longitude.caught),
            plan: Plan::Cell(cell).into(),
        }];
        all.extend(self.split(latitude.children.iter().map(|&child| (child, cell.1))));
        all.extend(self.split(longitude.children.iter().map(|&child| (cell.0, child))));
        all.sort_by_key(|choice| (choice.filters, choice.caught));
        all.dedup_by(|longer, shorter| longer.caught >= shorter.caught);
        self.known.entry(cell).or_insert(all.into()).clone()
    }

    fn split(&mut self, parts: impl Iterator<Item = Cell>) -> Vec<Choice> {
        let mut parts: Vec<_> = parts.map(|part| self.choices(part)).collect();
        // The parts with many choices go last, so that they are combined least often.
        parts.sort_by_key(|choices| choices.len());
        let Some((first, others)) = parts.split_first() else {
            return Vec::new();
        };
        (others.iter()).fold(first.to_vec(), |so_far, part| self.combine(&so_far, part))
    }

    /// The best ways to make one choice from each.
    fn combine(&self, firsts: &[Choice], seconds: &[Choice]) -> Vec<Choice> {
        let longest = |choices: &[Choice]| choices.last().map_or(0, |choice| choice.filters);
        let most = self.max_filters.min(longest(firsts) + longest(seconds));
        let mut best: Vec<Option<(u128, &Choice, &Choice)>> = vec![None; most + 1];
        for first in firsts {
            for second in seconds {
                let Some(best) = best.get_mut(first.filters + second.filters) else {
                    break;
                };
                let caught = first.caught + second.caught;
                if best.is_none_or(|(least, ..)| caught < least) {
                    *best = Some((caught, first, second));
                }
            }
        }
        best.dedup_by(|longer, shorter| {
            longer.is_none_or(|longer| shorter.is_some_and(|shorter| longer.0 >= shorter.0))
        });
        let choose = |(caught, first, second): (u128, &Choice, &Choice)| Choice {
            filters: first.filters + second.filters,
            caught,
            plan: Plan::Both(first.plan.clone(), second.plan.clone()).into(),
        };
        best.into_iter().flatten().map(choose).collect()
    }
}
