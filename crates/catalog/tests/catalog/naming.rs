//! From names and fields to topics and filters, and back.

use bumpalo::Bump;
use topicmesh_catalog::{Catalog, Publisher, Reference};
use topicmesh_topic::Filter;

use crate::{catalog, message, sold};

/// Whatever values are given, either they are refused or they come back, and a subscription to
/// them attracts the message both by name and by the filter that access control judges.
#[test]
fn fields_survive_the_way_into_a_topic_and_out() {
    const PIECES: [&str; 9] = ["a", "b", "-", "é", ">", "%2B", "%2F", "%26", "*"];
    let (mut random, mut arena, mut taken) = (fastrand::Rng::with_seed(7), Bump::new(), 0);
    let catalogs =
        ["shop/{x}/{y}", "shop/{y}/sold/{x}", "shop/at-{x}-{y}"].map(|it| catalog(&sold(it, "")));
    for catalog in catalogs.iter().cycle().take(3000) {
        let [x, y] = [(); 2].map(|()| {
            String::from_iter((0..random.usize(..4)).flat_map(|_| random.choice(PIECES)))
        });
        let name = format!("$event/sold?x={x}&y={y}");
        let (reference, mut sent) = (Reference::of(&name).unwrap().unwrap(), message(&name, ""));
        arena.reset();
        if catalog
            .address(&reference, &mut sent, Publisher::default(), &arena)
            .is_err()
        {
            continue;
        }
        taken += 1;
        let occurrence = catalog.occurrence(&sent).unwrap();
        for (field, value) in reference.values().flatten() {
            assert_eq!(occurrence.field(field), Some(&*value), "{name}");
        }
        assert!(
            Catalog::attracts(Some(catalog), &Filter::native(&name).unwrap(), &sent),
            "{name}"
        );
        assert!(
            catalog
                .select(&reference)
                .iter()
                .all(|it| it.filter.matches(sent.topic)),
            "{name}"
        );
    }
    assert!(taken > 500, "{taken}");
}

#[test]
fn a_subscription_has_the_narrowest_filter() {
    let catalog = catalog(&sold(
        "shop/{kind}/v1/{x}/at-{y}",
        "levels.kind.values = ['beer']",
    ));
    for (query, filter) in [
        ("", "shop/beer/v1/*/at-*"),
        ("x=o*&y=7", "shop/beer/v1/o*/at-7"),
    ] {
        let named = catalog.select(&Reference::parse(&format!("sold?{query}")).unwrap());
        assert_eq!(named.unwrap().filter.as_str(), filter);
    }
}

fn topic_of(catalog: &Catalog, name: &str, payload: &str) -> Result<String, String> {
    let (arena, reference) = (Bump::new(), Reference::parse(name).unwrap());
    let mut sent = message(name, payload);
    let judged = catalog.address(&reference, &mut sent, Publisher::default(), &arena);
    judged
        .map(|_| sent.topic.to_string())
        .map_err(|it| it.to_string())
}

#[test]
fn a_value_from_the_payload_keeps_its_spelling_and_is_never_quoted() {
    let catalog = catalog(&sold("shop/{n}", "levels.n.from = 'payload:/a~1b/1'"));
    let topic = |value: &str| topic_of(&catalog, "sold", &format!(r#" {{"a/b": [0, {value} ]}}"#));
    for number in ["12345678901234567890123", "45.50", "0.000001", "true"] {
        assert_eq!(topic(number), Ok(format!("shop/{number}")));
    }
    assert_eq!(topic(r#""\u00e9""#).unwrap(), "shop/é");
    for (value, words) in [
        (r#""s3cret/""#, "more than one level"),
        ("null", "no value"),
        ("[]", "not text"),
    ] {
        let why = topic(value).unwrap_err();
        assert!(why.contains(words) && !why.contains("s3cret"), "{why}");
    }
}

#[test]
fn a_name_is_no_way_to_another_events_topic() {
    let other = "[[event]]\nname = 'paid'\ndomain = 'shop'\ntopic = 'shop/paid'";
    let why = topic_of(&catalog(&sold("shop/{x}", other)), "sold?x=paid", "").unwrap_err();
    assert!(why.contains("a topic of event paid"), "{why}");
}

#[test]
fn a_bare_name_means_a_draft_only_if_nothing_is_released() {
    let released = "state = 'draft'\n[[event]]\nname = 'sold'\ndomain = 'shop'\ntopic = 'shop/v2'";
    assert_eq!(
        topic_of(&catalog(&sold("shop/v1", released)), "sold", "").unwrap(),
        "shop/v2"
    );
}
