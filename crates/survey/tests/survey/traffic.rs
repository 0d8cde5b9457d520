//! Seeded traffic for a catalog, and the catalog that is discovered from traffic.

use fastrand::Rng;
use regex_syntax::hir::{Class, Hir, HirKind};
use topicmesh_catalog::{Catalog, Declarations, Field, Slot};
use topicmesh_resource::{LevelKind, Resources};
use topicmesh_survey::{Draft, Survey};
use topicmesh_topic::Topic;

/// The one catalog of a file, which must have no flaw.
pub fn catalog(text: &str) -> Catalog {
    let resources: Resources = toml::from_str(text).unwrap_or_else(|why| panic!("{why}\n{text}"));
    let (_, declarations) = Declarations::in_file(&resources).pop_first().unwrap();
    let (catalog, flaws) = Catalog::new(declarations, &[]);
    assert_eq!(flaws, [], "{text}");
    catalog
}

pub fn topic(text: &str) -> Topic<'_> {
    Topic::new(text).unwrap()
}

pub fn discover(topics: &[impl AsRef<str>]) -> Catalog {
    discover_with(Survey::default(), topics)
}

/// Goes by way of the TOML, and checks that it covers every topic.
pub fn discover_with(mut survey: Survey, topics: &[impl AsRef<str>]) -> Catalog {
    topics.iter().for_each(|it| survey.add(topic(it.as_ref())));
    let findings = survey.finish();
    let counted = findings.shapes.iter().map(|it| it.count).sum::<u64>();
    assert_eq!((findings.uncovered, counted), (0, topics.len() as u64));
    let text = Draft::new(&findings, "default").to_string();
    let found = catalog(&text);
    for it in topics.iter().map(AsRef::as_ref) {
        assert!(
            found.identify(topic(it)).is_some(),
            "{it} is not in\n{text}"
        );
    }
    found
}

pub fn templates(catalog: &Catalog) -> Vec<&str> {
    Vec::from_iter(catalog.events().iter().map(|it| it.event.topic.as_str()))
}

/// Early events and values are commoner than late ones, as in real traffic.
pub fn generate(catalog: &Catalog, count: usize, rng: &mut Rng) -> Vec<String> {
    let mut patterns = std::collections::HashMap::new();
    Vec::from_iter((0..count).map(|_| {
        let event = skewed(catalog.events(), rng);
        let levels = event.slots.iter().map(|slot| match slot {
            Slot::Literal(text) => text.to_string(),
            &Slot::Field(at) => {
                let field = &event.fields[at];
                let pattern = field
                    .rules
                    .pattern
                    .as_ref()
                    .map_or("[a-z]+", |it| it.as_str());
                let parse = || regex_syntax::parse(pattern).unwrap();
                value(field, patterns.entry(pattern).or_insert_with(parse), rng)
            }
            Slot::Mixed(level) => panic!("no traffic for {level}"),
        });
        let text = Vec::from_iter(levels).join("/");
        assert!(catalog.identify(topic(&text)).is_some(), "{text}");
        text
    }))
}

fn skewed<'a, T>(all: &'a [T], rng: &mut Rng) -> &'a T {
    &all[(rng.f64().powf(1.5) * all.len() as f64) as usize]
}

fn value(field: &Field, pattern: &Hir, rng: &mut Rng) -> String {
    if !field.rules.values.is_empty() {
        return skewed(&field.rules.values, rng).clone();
    }
    // Ids recur.
    let rng = &mut Rng::with_seed(rng.u64(..500));
    let mut hex = |count| String::from_iter((0..count).map(|_| rng.digit(16)));
    match field.rules.kind {
        LevelKind::Uuid => [8, 4, 4, 4, 12].map(&mut hex).join("-"),
        LevelKind::Integer => {
            let digits = field.rules.min_length.unwrap_or(rng.u16(1..8));
            (0..digits).map(|_| rng.digit(10)).collect()
        }
        LevelKind::Number => format!("{:.2}", rng.f64() * 5000.0),
        LevelKind::Latitude => format!("{:.4}", 45.0 + rng.f64()),
        LevelKind::Longitude => format!("{:.4}", -75.0 - rng.f64()),
        LevelKind::Text => matching(pattern, rng),
    }
}

fn matching(pattern: &Hir, rng: &mut Rng) -> String {
    match pattern.kind() {
        HirKind::Literal(text) => String::from_utf8(text.0.to_vec()).unwrap(),
        HirKind::Class(Class::Unicode(class)) => {
            let range = rng.choice(class.ranges()).unwrap();
            rng.char(range.start()..=range.end()).into()
        }
        HirKind::Repetition(it) => {
            let times = it.max.map_or(4..=7, |most| it.min..=most);
            (0..rng.u32(times))
                .map(|_| matching(&it.sub, rng))
                .collect()
        }
        HirKind::Capture(group) => matching(&group.sub, rng),
        HirKind::Concat(all) => all.iter().map(|it| matching(it, rng)).collect(),
        HirKind::Alternation(all) => matching(rng.choice(all).unwrap(), rng),
        other => panic!("no traffic for {other:?}"),
    }
}
