use topicmesh_governance::derive;
use topicmesh_resource::{Existing, Manner, Resources, plan};

use crate::{DOMAIN, compiled, event};

fn derived(levels: &str, application: &str) -> (Resources, Vec<String>) {
    let event = event("placed", "orders/{group}/v1/{till}/{id}", levels);
    let (resources, catalogs) = compiled(&format!(
        "{DOMAIN}{event}[[application]]\nname = 'shop'\n{application}"
    ));
    let derived = derive(&catalogs, &resources);
    let tables = toml::from_str(&toml::to_string(&derived).unwrap()).unwrap();
    plan(&Existing::default(), &tables, Manner::default()).unwrap();
    (tables, derived.notes)
}

fn texts(all: &[impl ToString]) -> Vec<String> {
    all.iter().map(ToString::to_string).collect()
}

#[test]
fn a_publisher_gets_its_own_values_under_its_own_name() {
    let levels = "levels.group.values = ['beer', 'bock', 'wine']\nlevels.till.from = 'user'";
    let (tables, notes) = derived(levels, "publishes = ['placed?group=b*']");
    assert_eq!(
        texts(&tables.acls[0].publish.exceptions),
        [
            "orders/beer/v1/$client-username/*",
            "orders/bock/v1/$client-username/*"
        ]
    );
    assert_eq!(
        (
            tables.acls[0].subscribe.exceptions.len(),
            tables.queues.len(),
            notes.len()
        ),
        (0, 0, 0)
    );
}

#[test]
fn a_subscriber_gets_the_whole_filter_of_a_name_and_a_queue() {
    let (tables, _) = derived(
        "levels.group.values = ['beer', 'wine']",
        "subscribes = ['placed?till=7', 'news/$client-username']",
    );
    assert_eq!(
        texts(&tables.acls[0].subscribe.exceptions),
        ["orders/*/v1/7/*", "news/$client-username"]
    );
    assert_eq!(
        texts(&tables.queues[0].subscriptions),
        ["$event/placed?till=7"]
    );
}

#[test]
fn a_wider_grant_and_a_queue_that_exists_are_reported() {
    let many = Vec::from_iter((0..300).map(|it| it.to_string()));
    let (tables, notes) = derived(
        &format!("levels.group.values = {many:?}"),
        "publishes = ['placed']\nsubscribes = ['placed']\n[[queue]]\nname = 'shop'",
    );
    assert_eq!(
        texts(&tables.acls[0].publish.exceptions),
        ["orders/*/v1/*/*"]
    );
    assert!(
        notes[0].contains("too many values")
            && notes[1].contains("no queue")
            && tables.queues.is_empty(),
        "{notes:?}"
    );
}
