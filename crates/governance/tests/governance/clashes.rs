use topicmesh_topic::Topic;

use crate::{DOMAIN, compiled, event, found};

fn pair(a: (&str, &str), b: (&str, &str)) -> [String; 2] {
    [("a", a), ("b", b)].map(|(name, (level, rules))| {
        event(
            name,
            &format!("orders/{level}"),
            &format!("levels.x = {{ {rules} }}"),
        )
    })
}

/// Checks the topic that is given as proof against each event alone.
fn clash(events: &[String; 2]) -> bool {
    let text = DOMAIN.to_string() + &events.concat();
    assert_eq!(found("possible-clash", &text), [], "{text}");
    let Some(finding) = found("clash", &text).pop() else {
        return false;
    };
    let topic = finding.reason.split_once("the topic ").unwrap().1;
    assert!(
        events
            .iter()
            .all(|it| compiled(&format!("{DOMAIN}{it}")).1[0]
                .identify(Topic::new(topic).unwrap())
                .is_some()),
        "{topic} in {text}"
    );
    true
}

#[test]
fn kinds_lengths_and_patterns_are_compared_exactly() {
    for (a, b, expected) in [
        ("", "", true),
        ("values = ['a', 'b']", "values = ['b', 'c']", true),
        ("values = ['a', 'b']", "values = ['c']", false),
        ("values = ['a', '7']", "type = 'integer'", true),
        ("type = 'uuid'", "type = 'number'", false),
        ("type = 'uuid'", "max_length = 35", false),
        ("type = 'uuid'", "pattern = '[0-9-]+'", true),
        (
            "type = 'integer'",
            "type = 'number', minimum = 0.1, maximum = 0.9",
            false,
        ),
        ("type = 'integer', minimum = 1000", "max_length = 3", false),
        ("type = 'latitude'", "pattern = '9[1-9]'", false),
        ("type = 'longitude'", "pattern = '9[1-9]'", true),
        (
            "pattern = 'a+'",
            "pattern = '(aa)+', min_length = 5, max_length = 5",
            false,
        ),
        ("pattern = 'é+'", "min_length = 3, max_length = 3", true),
        (r"pattern = '\w+-eu'", r"pattern = '\w+-us'", false),
        ("pattern = '^(?i)AB.*$'", "pattern = 'ab[0-9]'", true),
        ("pattern = 'a|ab'", "pattern = '.b'", true),
    ] {
        assert_eq!(
            clash(&pair(("{x}", a), ("{x}", b))),
            expected,
            "{a} and {b}"
        );
    }
}

#[test]
fn levels_of_text_and_fields_are_compared() {
    assert!(clash(&pair(("eu-{x}", ""), ("{x}-7", ""))));
    assert!(!clash(&pair(("eu-{x}", ""), ("us-{x}", ""))));
    assert!(!clash(&pair(("{x}.xml", ""), ("{x}.json", ""))));
    assert!(!clash(&pair(
        ("n{x}", "type = 'integer'"),
        ("{x}", "pattern = '[a-z]+'")
    )));
    assert!(clash(&pair(
        ("n{x}", "values = ['1', '2']"),
        ("{x}", "values = ['n2']")
    )));
}

#[test]
fn no_clash_is_missed_among_short_values() {
    let mut rng = fastrand::Rng::with_seed(7);
    let mut texts = vec![String::new()];
    for _ in 0..3 {
        texts = texts
            .iter()
            .flat_map(|it| "-.0123456789a".chars().map(move |c| format!("{it}{c}")))
            .chain(texts.clone())
            .collect();
    }
    for _ in 0..120 {
        let [a, b] = [(); 2].map(|()| {
            let (kind, least) = (rng.choice(["integer", "number"]).unwrap(), f64::from(rng.i32(-30..30)) / 2.0);
            let most = least + f64::from(rng.i32(0..40)) / 2.0;
            let pattern = rng.choice([".*", ".*5", "-.*", "0.*", "[^.]*[13579]"]).unwrap();
            format!("type = '{kind}', minimum = {least}, maximum = {most}, max_length = {}, pattern = '{pattern}'", rng.u8(1..=3))
        });
        let events = pair(("{x}", &a), ("{x}", &b));
        let (_, catalogs) = compiled(&(DOMAIN.to_string() + &events.concat()));
        let expected = texts
            .iter()
            .any(|text| catalogs[0].events().iter().all(|it| it.takes_at(1, text)));
        assert_eq!(clash(&events), expected, "{a} and {b}");
    }
}

#[test]
fn a_retired_event_clashes_with_nothing() {
    assert!(!clash(&[
        event("a", "orders/{x}", "state = 'retired'"),
        event("b", "orders/{x}", "")
    ]));
}

#[test]
fn patterns_too_intricate_to_compare_give_a_warning() {
    let events = pair(
        ("{x}", "pattern = '[ab]*a[ab]{24}c'"),
        ("{x}", "pattern = '[ab]*b[ab]{24}c'"),
    );
    assert_eq!(
        found("possible-clash", &(DOMAIN.to_string() + &events.concat())).len(),
        1
    );
}
