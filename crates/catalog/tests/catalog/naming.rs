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
