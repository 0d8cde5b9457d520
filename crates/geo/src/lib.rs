//! Covers a latitude and longitude box with prefix subscriptions.
//!
//! Topics carry coordinates as text, such as `45.421532/-75.697189`, so a prefix is not a range:
//! `4*` matches both 4.2 and 45.2, and `-75.7*` runs westwards from -75.7.
//!
//! ```
//! use topicmesh_geo::{Area, Edges, Goal, cover};
//!
//! let area = Area::new(45.3, -75.8, 45.4, -75.7, Edges::Tile)?;
//! let cover = cover(&area, &"bus/{lat}/{lon}/>".parse()?, 6, Goal::LeastExcess { max_filters: 8 })?;
//! assert_eq!(cover.filters[0].as_str(), "bus/45.3*/-75.7*/>");
//! assert_eq!((cover.filters.len(), cover.excess()), (1, 0.0));
//! # Ok::<(), topicmesh_geo::Error>(())
//! ```

mod area;
mod axis;
mod search;
mod template;

use topicmesh_topic::{Filter, Invalid};

pub use area::{Area, Edges};
use axis::Axis;
pub use template::Template;

/// The most decimal places that a coordinate may have.
pub const MAX_PRECISION: u8 = 9;
/// The most filters that a cover may have. The search takes time in proportion to its square.
pub const MAX_FILTERS: usize = 1000;

/// Which cover to choose.
#[derive(Clone, Copy, Debug)]
#[allow(missing_docs, reason = "the variants say it")]
pub enum Goal {
    /// The one that catches least outside the box.
    LeastExcess { max_filters: usize },
    /// The shortest whose [`Cover::excess`] is within a bound.
    FewestFilters { max_excess: f64, max_filters: usize },
}

/// Filters that do not overlap, and together match every position in a box.
#[derive(Clone, Debug)]
pub struct Cover {
    /// In native syntax, sorted.
    pub filters: Vec<Filter<'static>>,
    /// How many pairs of coordinates can be written for the box.
    pub inside: u128,
    /// How many other pairs the filters match.
    pub outside: u128,
}

/// Why there is no cover.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[allow(missing_docs, reason = "the messages say it")]
pub enum Error {
    #[error("{edge} is {degrees}, and must be from -{limit} to {limit}")]
    OffTheGlobe {
        edge: &'static str,
        degrees: f64,
        limit: i64,
    },
    #[error("south ({south}) is north of north ({north}); swap them")]
    UpsideDown { south: f64, north: f64 },
    #[error(
        "west ({west}) is east of east ({east}); swap them, or to cross the antimeridian give a \
         positive west and a negative east"
    )]
    Backwards { west: f64, east: f64 },
    #[error("the tile has no width or no height; make it larger, or include its edges")]
    Empty,
    #[error("the precision is {0}, and must be from 0 to {MAX_PRECISION} decimal places")]
    Precision(u8),
    #[error("the most filters is {0}, and must be from 1 to {MAX_FILTERS}")]
    FilterCount(usize),
    #[error(
        "the topic must have {{lat}} and {{lon}} once each, as whole levels, as in \
         `bus/{{lat}}/{{lon}}/>`"
    )]
    Placeholders,
    #[error("the topic is not a valid filter: {0}")]
    Filter(#[from] Invalid),
    #[error(
        "with at most {max_filters} filters the least excess is {:.4}%; allow more of either, or \
         give the box rounder edges", .least_excess * 100.0
    )]
    OutOfReach {
        max_filters: usize,
        least_excess: f64,
    },
}

impl Cover {
    /// What is caught outside the box, as a multiple of the box.
    pub fn excess(&self) -> f64 {
        excess(self.inside, self.inside + self.outside)
    }
}

/// The best cover of `area`, where publishers write `precision` decimal places.
pub fn cover(area: &Area, template: &Template, precision: u8, goal: Goal) -> Result<Cover, Error> {
    let (Goal::LeastExcess { max_filters } | Goal::FewestFilters { max_filters, .. }) = goal;
    if precision > MAX_PRECISION {
        return Err(Error::Precision(precision));
    }
    if !(1..=MAX_FILTERS).contains(&max_filters) {
        return Err(Error::FilterCount(max_filters));
    }
    let latitudes = Axis::new(&area.latitudes(precision));
    let longitudes = Axis::new(&area.longitudes(precision));
    let inside = u128::from(latitudes.root().inside) * u128::from(longitudes.root().inside);
    if inside == 0 {
        return Err(Error::Empty);
    }
    let choices = search::choices(&latitudes, &longitudes, max_filters);
    let tightest = choices.last().expect("one filter covers anything");
    let chosen = match goal {
        Goal::LeastExcess { .. } => tightest,
        Goal::FewestFilters { max_excess, .. } => choices
            .iter()
            .find(|choice| excess(inside, choice.caught) <= max_excess)
            .ok_or(Error::OutOfReach {
                max_filters,
                least_excess: excess(inside, tightest.caught),
            })?,
    };
    let mut filters = Vec::new();
    for (latitude, longitude) in chosen.cells() {
        filters.push(template.fill(&latitudes[latitude].level, &longitudes[longitude].level)?);
    }
    filters.sort_by(|a, b| a.as_str().cmp(b.as_str()));
    Ok(Cover {
        filters,
        inside,
        outside: chosen.caught - inside,
    })
}

fn excess(inside: u128, caught: u128) -> f64 {
    (caught - inside) as f64 / inside as f64
}
