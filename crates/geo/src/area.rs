//! A box in degrees, and the coordinates that can be written for it.

use std::ops::Range;

use crate::Error;

/// Edges are held in whole units of this many decimal places, so that 45.3 is exact.
const PLACES: u32 = 12;
const DEGREE: i64 = 10_i64.pow(PLACES);
const POLE: i64 = 90;
const ANTIMERIDIAN: i64 = 180;

/// A box on the globe.
#[derive(Clone, Copy, Debug)]
pub struct Area {
    south: i64,
    west: i64,
    north: i64,
    east: i64,
    edges: Edges,
}

/// Whether a position on a box's edge is in the box.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Edges {
    /// Always, however it is spelled: 0 may be `-0.0`, and 180 may be `-180.0`.
    Included,
    /// Not if it begins the next box away from zero, so neighbouring boxes share nothing.
    Tile,
}

/// The coordinates of one axis that lie in the box, counted in the last decimal place.
pub(crate) struct Extent {
    pub precision: u8,
    /// The largest magnitude on this axis.
    pub limit: i64,
    /// The magnitudes written without a sign, and those written with one. They do not overlap.
    pub magnitudes: [Vec<Range<i64>>; 2],
}

impl Area {
    /// A positive `west` with a negative `east` crosses the antimeridian.
    pub fn new(south: f64, west: f64, north: f64, east: f64, edges: Edges) -> Result<Self, Error> {
        let exact = |edge, degrees: f64, limit: i64| match degrees.abs() <= limit as f64 {
            true => Ok((degrees * DEGREE as f64).round() as i64),
            false => Err(Error::OffTheGlobe {
                edge,
                degrees,
                limit,
            }),
        };
        let area = Self {
            south: exact("south", south, POLE)?,
            west: exact("west", west, ANTIMERIDIAN)?,
            north: exact("north", north, POLE)?,
            east: exact("east", east, ANTIMERIDIAN)?,
            edges,
        };
        if area.south > area.north {
            return Err(Error::UpsideDown { south, north });
        }
        // "-75.7 to -75.8" is far more often a slip than a box around the rest of the world.
        if area.crosses_antimeridian() && !(area.west > 0 && area.east < 0) {
            return Err(Error::Backwards { west, east });
        }
        Ok(area)
    }

    /// Whether it runs east from `west` through 180 degrees.
    pub fn crosses_antimeridian(&self) -> bool {
        self.west > self.east
    }

    pub(crate) fn latitudes(&self, precision: u8) -> Extent {
        self.extent(&[(self.south, self.north)], POLE, precision)
    }

    pub(crate) fn longitudes(&self, precision: u8) -> Extent {
        let end = ANTIMERIDIAN * DEGREE;
        let spans: &[_] = match self.crosses_antimeridian() {
            true => &[(self.west, end), (-end, self.east)],
            false => &[(self.west, self.east)],
        };
        let mut extent = self.extent(spans, ANTIMERIDIAN, precision);
        let limit = extent.limit;
        let reaches = |side: &Vec<Range<i64>>| side.iter().any(|range| range.contains(&limit));
        if self.edges == Edges::Included && extent.magnitudes.iter().any(reaches) {
            for side in extent.magnitudes.iter_mut().filter(|side| !reaches(side)) {
                side.push(limit..limit + 1);
            }
        }
        extent
    }

    /// Edges move outwards to the last decimal place, as a publisher may round or truncate.
    fn extent(&self, spans: &[(i64, i64)], limit: i64, precision: u8) -> Extent {
        let step = 10_i64.pow(PLACES - u32::from(precision));
        let limit = limit * DEGREE / step;
        let magnitudes = [1, -1].map(|sign| {
            let ranges = spans.iter().map(|&(from, to)| {
                let (near, far) = ((from * sign).min(to * sign), (from * sign).max(to * sign));
                let (first, last) = (near.div_euclid(step), -(-far).div_euclid(step));
                let is_included = self.edges == Edges::Included || last == limit;
                first.max(0)..last + i64::from(is_included)
            });
            let mut ranges: Vec<_> = ranges.filter(|range| !range.is_empty()).collect();
            // A coarse precision can round one side of the antimeridian onto the other's zero.
            ranges.sort_by_key(|range| (range.start, -range.end));
            ranges.dedup_by(|later, earlier| later.end <= earlier.end);
            ranges
        });
        Extent {
            precision,
            limit,
            magnitudes,
        }
    }
}
