//! The prefixes of one coordinate that touch the box, as a tree.

use std::ops::{Index, Range};

use crate::area::Extent;

/// The root, which is the empty prefix, comes last.
pub struct Axis(Vec<Prefix>);

pub struct Prefix {
    /// As a level of a filter.
    pub level: String,
    /// How many coordinates it matches.
    pub caught: u64,
    /// How many of those are in the box.
    pub inside: u64,
    /// The prefixes one character longer that touch the box, if this one reaches outside it.
    pub children: Vec<usize>,
}

impl Axis {
    pub fn new(extent: &Extent) -> Self {
        let mut axis = Self(Vec::new());
        axis.grow(extent, "*".into());
        axis
    }

    pub fn root_position(&self) -> usize {
        self.0.len() - 1
    }

    pub fn root(&self) -> &Prefix {
        &self[self.root_position()]
    }

    fn grow(&mut self, extent: &Extent, level: String) -> usize {
        let (caught, inside) = count(extent, &level);
        let mut children = Vec::new();
        if let Some(text) = level.strip_suffix('*').filter(|_| inside < caught) {
            let longer = "-.0123456789".chars().map(|next| format!("{text}{next}*"));
            // Without a decimal point, only a literal tells 4 from 45.
            let whole = (extent.precision == 0).then(|| text.to_owned());
            for child in longer.chain(whole) {
                if count(extent, &child).1 > 0 {
                    children.push(self.grow(extent, child));
                }
            }
        }
        self.0.push(Prefix {
            level,
            caught,
            inside,
            children,
        });
        self.0.len() - 1
    }
}

impl Index<usize> for Axis {
    type Output = Prefix;

    fn index(&self, position: usize) -> &Prefix {
        &self.0[position]
    }
}

/// How many coordinates `level` matches, and how many of those are in the box.
fn count(extent: &Extent, level: &str) -> (u64, u64) {
    let (sides, unsigned) = match level.strip_prefix('-') {
        Some(unsigned) => (&extent.magnitudes[1..], unsigned),
        None if level == "*" => (&extent.magnitudes[..], level),
        None => (&extent.magnitudes[..1], level),
    };
    let overlap =
        |a: &Range<i64>, b: &Range<i64>| (a.end.min(b.end) - a.start.max(b.start)).max(0) as u64;
    let (mut caught, mut inside) = (0, 0);
    for matched in magnitudes(unsigned, extent.precision.into()).unwrap_or_default() {
        for side in sides {
            caught += overlap(&matched, &(0..extent.limit + 1));
            inside += side.iter().map(|it| overlap(&matched, it)).sum::<u64>();
        }
    }
    (caught, inside)
}

/// What a level without a sign matches, if a number can begin that way.
fn magnitudes(level: &str, precision: u32) -> Option<Vec<Range<i64>>> {
    let block =
        |digits: i64, places| digits * 10_i64.pow(places)..(digits + 1) * 10_i64.pow(places);
    let text = level.trim_end_matches('*');
    if level == "*" {
        return Some(vec![block(0, precision + 3)]);
    }
    let (whole, decimals) = text.split_once('.').unwrap_or((text, ""));
    let has_point = whole != text;
    let is_number = (whole.parse::<u16>()).is_ok_and(|number| number.to_string() == whole)
        && (precision > 0 || !has_point);
    let digits: i64 = format!("{whole}{decimals}")
        .parse()
        .ok()
        .filter(|_| is_number)?;
    let places = precision.checked_sub(decimals.len() as u32)?;
    // `1*` is 1, the tens that begin with 1, and the hundreds.
    let may_grow = !has_point && text != level && digits > 0;
    let lengths = if may_grow { 0..3 } else { 0..1 };
    Some(lengths.map(|more| block(digits, places + more)).collect())
}
