use std::collections::BTreeSet;

use fastrand::Rng;
use topicmesh_geo::{Area, Cover, Edges, Goal, cover};
use topicmesh_topic::{Filter, Topic};

/// A box whose edges are counted in the last decimal place.
#[derive(Debug)]
struct Case {
    precision: u8,
    latitudes: (i64, i64),
    longitudes: (i64, i64),
}

impl Case {
    /// Edges gather where spelling changes: at signs, at powers of ten and at the ends.
    fn random(rng: &mut Rng, precision: u8) -> Self {
        let degree = 10_i64.pow(precision.into());
        let mut span = |limit: i64| {
            let anywhere = rng.i64(-limit..=limit);
            let centre = rng
                .choice([0, 4, -10, 100, limit, -limit, anywhere])
                .unwrap()
                * degree;
            let reach = 10_i64.pow(rng.u32(0..=u32::from(precision) + 2));
            (centre - rng.i64(0..=reach), centre + rng.i64(0..=reach))
        };
        let ((south, north), (west, east)) = (span(90), span(180));
        let (pole, end) = (90 * degree, 180 * degree);
        let wrap = |it: i64| {
            if it.abs() > end {
                it - it.signum() * 2 * end
            } else {
                it
            }
        };
        let (west, east) = (wrap(west), wrap(east));
        let is_valid = west <= east || (west > 0 && east < 0);
        Self {
            precision,
            latitudes: (south.clamp(-pole, pole), north.clamp(-pole, pole)),
            longitudes: if is_valid { (west, east) } else { (east, west) },
        }
    }

    fn degree(&self) -> i64 {
        10_i64.pow(self.precision.into())
    }

    fn cover(&self, goal: Goal) -> Cover {
        let ((south, north), (west, east)) = (self.latitudes, self.longitudes);
        let [south, west, north, east] =
            [south, west, north, east].map(|edge| edge as f64 / self.degree() as f64);
        let area = Area::new(south, west, north, east, Edges::Included).unwrap();
        cover(&area, &"{lat}/{lon}".parse().unwrap(), self.precision, goal).unwrap()
    }

    fn spell(&self, sign: f64, magnitude: i64) -> String {
        let degrees = sign * magnitude as f64 / self.degree() as f64;
        format!("{degrees:.*}", self.precision.into())
    }

    /// Every coordinate that can be written on an axis, and whether it is in the box.
    fn axis(&self, limit: i64, (from, to): (i64, i64)) -> Vec<(String, bool)> {
        let holds = |it: i64| match from <= to {
            true => (from..=to).contains(&it),
            false => it >= from || it <= to,
        };
        let signed = (0..=limit * self.degree()).flat_map(|it| [(1, it), (-1, it)]);
        let describe = |(sign, it): (i64, i64)| {
            let is_inside = holds(sign * it) || (it == 180 * self.degree() && holds(-sign * it));
            (self.spell(sign as f64, it), is_inside)
        };
        signed.map(describe).collect()
    }

    fn axes(&self) -> [Vec<(String, bool)>; 2] {
        [
            self.axis(90, self.latitudes),
            self.axis(180, self.longitudes),
        ]
    }
}

fn matches(filter: &Filter<'_>, topic: &str) -> bool {
    filter.matches(Topic::new(topic).unwrap())
}

/// The coordinates that one level of a filter matches.
fn matched<'a>(level: &str, axis: &'a [(String, bool)]) -> Vec<&'a (String, bool)> {
    let filter = Filter::native(level).unwrap();
    axis.iter().filter(|it| matches(&filter, &it.0)).collect()
}

#[test]
fn the_whole_box_is_matched_once_and_the_stated_excess_is_true() {
    let mut rng = Rng::with_seed(1);
    for round in 0..60 {
        let (case, max_filters) = (Case::random(&mut rng, round % 2), rng.usize(1..24));
        let (cover, axes) = (case.cover(Goal::LeastExcess { max_filters }), case.axes());
        let (mut caught, mut inside) = (0, 0);
        for (position, filter) in cover.filters.iter().enumerate() {
            let earlier = &cover.filters[..position];
            assert!(!earlier.iter().any(|it| it.overlaps(filter)), "{case:?}");
            let levels = filter.as_str().split('/').zip(&axes);
            let sides: Vec<_> = levels.map(|(level, axis)| matched(level, axis)).collect();
            caught += sides[0].len() * sides[1].len();
            let within = sides.iter().map(|it| it.iter().filter(|it| it.1).count());
            inside += within.product::<usize>();
        }
        let sides = axes.iter().map(|it| it.iter().filter(|it| it.1).count());
        assert_eq!(inside, sides.product(), "{case:?}");
        let measured = (inside as u128, (caught - inside) as u128);
        assert_eq!((cover.inside, cover.outside), measured, "{case:?}");
        assert!(cover.filters.len() <= max_filters);
    }
}

#[test]
fn corners_and_inner_points_match_at_any_precision() {
    let mut rng = Rng::with_seed(2);
    for round in 0..100 {
        let case = Case::random(&mut rng, round % 10);
        let cover = case.cover(Goal::LeastExcess {
            max_filters: rng.usize(1..40),
        });
        let end = 180 * case.degree();
        let mut within = |(from, to): (i64, i64)| {
            let to = if from > to { to + 2 * end } else { to };
            let inner = rng.i64(from..=to);
            let it = rng.choice([from, to, inner, inner]).unwrap();
            let it = if it > end { it - 2 * end } else { it };
            case.spell(if it < 0 { -1.0 } else { 1.0 }, it.abs())
        };
        for _ in 0..100 {
            let topic = format!("{}/{}", within(case.latitudes), within(case.longitudes));
            let copies = cover.filters.iter().filter(|it| matches(it, &topic));
            assert_eq!(copies.count(), 1, "{topic} in {case:?}");
        }
    }
}

#[test]
fn one_filter_fewer_would_break_the_bound_on_the_excess() {
    let mut rng = Rng::with_seed(3);
    for _ in 0..40 {
        let (case, max_excess) = (Case::random(&mut rng, 2), 0.2 + rng.f64());
        let cover = case.cover(Goal::FewestFilters {
            max_excess,
            max_filters: 1000,
        });
        assert!(cover.excess() <= max_excess, "{case:?}");
        if let max_filters @ 1.. = cover.filters.len() - 1 {
            let shorter = case.cover(Goal::LeastExcess { max_filters });
            assert!(shorter.excess() > max_excess, "{case:?}");
        }
    }
}

/// No filter that stays in the box can match two of the products of each axis's widest levels.
#[test]
fn an_exact_cover_is_as_short_as_any_can_be() {
    let mut rng = Rng::with_seed(4);
    for _ in 0..12 {
        let case = Case::random(&mut rng, 0);
        let widest = case.axes().map(|axis| {
            let stays_inside = |level: &String| matched(level, &axis).iter().all(|it| it.1);
            let widest = axis.iter().filter(|it| it.1).map(|(text, _)| {
                let mut prefixes = (0..=text.len()).map(|end| format!("{}*", &text[..end]));
                prefixes.find(stays_inside).unwrap_or(text.clone())
            });
            widest.collect::<BTreeSet<_>>().len()
        });
        let cover = case.cover(Goal::LeastExcess { max_filters: 1000 });
        match widest[0] * widest[1] {
            fewest @ ..=1000 => assert_eq!((cover.filters.len(), cover.outside), (fewest, 0)),
            _ => assert!(cover.outside > 0, "{case:?}"),
        }
    }
}
