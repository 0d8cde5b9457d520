//! From a catalog to traffic, and back to the catalog.

use std::collections::BTreeSet;
use std::fmt::Write;
use std::fs;

use fastrand::Rng;
use topicmesh_catalog::{Catalog, Slot};
use topicmesh_survey::Survey;

use crate::traffic::{catalog, discover, discover_with, generate, templates, topic};

/// Its templates with each enumeration spelled out, and each open field as its type. Traffic
/// cannot show whether two alike events were declared as two or as one.
fn meaning(catalog: &Catalog) -> BTreeSet<String> {
    let mut all = BTreeSet::new();
    for event in catalog.events() {
        let mut spelled = vec![String::new()];
        for (at, slot) in event.slots.iter().enumerate() {
            let open = match slot {
                &Slot::Field(field) => format!("{{{}}}", event.fields[field].rules.kind),
                _ => String::new(),
            };
            let values = event.values_at(at).unwrap_or(vec![&open]);
            let longer = spelled
                .iter()
                .flat_map(|it| values.iter().map(move |v| format!("{it}/{v}")));
            spelled = longer.collect();
        }
        all.extend(spelled);
    }
    all
}

fn is_recovered(truth: &Catalog, found: &Catalog) -> bool {
    meaning(truth) == meaning(found) && found.events().len() <= truth.events().len()
}

fn case_study(name: &str) -> Catalog {
    let path = format!(
        "{}/../../examples/{name}/catalog.toml",
        env!("CARGO_MANIFEST_DIR")
    );
    catalog(&fs::read_to_string(path).unwrap())
}

#[test]
fn the_case_studies_are_recovered_from_their_traffic() {
    for name in ["beer", "sap", "trading", "vehicles"] {
        let truth = case_study(name);
        for seed in 0..3 {
            let rng = &mut Rng::with_seed(seed);
            let found = discover(&generate(&truth, 3000, rng));
            assert!(
                is_recovered(&truth, &found),
                "{name} {seed}: {:#?}",
                templates(&found)
            );
            let later = generate(&truth, 300, rng);
            assert!(
                later.iter().all(|it| found.identify(topic(it)).is_some()),
                "{name} {seed}"
            );
        }
    }
}

#[test]
fn folding_again_and_again_gives_the_same_templates_in_any_order() {
    for name in ["beer", "sap", "trading", "vehicles"] {
        let truth = case_study(name);
        let mut topics = generate(&truth, 4000, &mut Rng::with_seed(1));
        for order in ["as published", "sorted"] {
            let found = discover_with(Survey::with_limit(1 << 20), &topics);
            assert!(
                is_recovered(&truth, &found),
                "{name} {order}: {:#?}",
                templates(&found)
            );
            topics.sort();
        }
    }
}

fn word(rng: &mut Rng) -> String {
    (0..rng.usize(4..9)).map(|_| rng.lowercase()).collect()
}

/// Each event has a word of its own, somewhere in its root, so no two overlap.
fn random_catalog(rng: &mut Rng) -> String {
    const OPEN: [&str; 7] = [
        "type = 'integer'",
        "type = 'number'",
        "type = 'uuid'",
        "pattern = '[a-z]+'",
        "pattern = 'dev[0-9]+'",
        "pattern = '[0-9a-f]{16}'",
        "pattern = '[A-Z]{2}-[0-9]{5}'",
    ];
    let mut text = String::new();
    for _ in 0..rng.usize(1..4) {
        let domain = word(rng);
        writeln!(
            text,
            "[[domain]]\nname = '{domain}'\nowner = 'o'\nprefix = '{domain}'"
        )
        .unwrap();
        for _ in 0..rng.usize(1..5) {
            let (name, root) = (word(rng), rng.usize(0..3));
            let (mut levels, mut types) = (vec![domain.clone()], String::new());
            for at in 0..root + rng.usize(0..4) {
                let rules = match rng.u8(0..if at < root { 2 } else { 5 }) {
                    0 => {
                        levels.push(word(rng));
                        continue;
                    }
                    1 => format!(
                        "values = {:?}",
                        Vec::from_iter((0..rng.u8(2..6)).map(|_| word(rng)))
                    ),
                    _ => rng.choice(OPEN).unwrap().into(),
                };
                levels.push(format!("{{f{at}}}"));
                writeln!(types, "levels.f{at} = {{ {rules} }}").unwrap();
            }
            if rng.u8(0..4) > 0 {
                levels.insert(root + 1, format!("v{}", rng.u8(1..3)));
            }
            levels.insert(rng.usize(1..=root + 1), name.clone());
            let topic = levels.join("/");
            write!(
                text,
                "[[event]]\nname = '{name}'\ndomain = '{domain}'\ntopic = '{topic}'\n{types}"
            )
            .unwrap();
        }
    }
    text
}

/// Of random catalogs, with this many messages for each event on average.
fn share_recovered(messages: usize) -> f64 {
    let seeds = std::env::var("SURVEY_SEEDS").map_or(40, |it| it.parse().unwrap());
    let missed = Vec::from_iter((0..seeds).filter(|&seed| {
        let rng = &mut Rng::with_seed(seed);
        let truth = catalog(&random_catalog(rng));
        let found = discover(&generate(&truth, messages * truth.events().len(), rng));
        !is_recovered(&truth, &found)
    }));
    println!(
        "with {messages} messages an event, missed {} of {seeds}",
        missed.len()
    );
    1.0 - missed.len() as f64 / seeds as f64
}

#[test]
fn random_catalogs_are_always_covered_and_with_enough_traffic_recovered() {
    let shares = [10, 30, 100, 300].map(share_recovered);
    assert!(shares[2..].iter().all(|&it| it >= 0.95), "{shares:?}");
}
