//! `[[cache]]` and `[[replay]]`, and where a replay begins.

use std::time::{Duration, UNIX_EPOCH};

use topicmesh_resource::{
    Definitions, Existing, Invalid, Manner, Plan, Resources, Since, Source, plan,
};

use crate::resources;

const BOTH: &str =
    "cache = [{ topics = ['b/>', 'a/>'] }]\nreplay = [{ name = 'log', topics = ['o/>'] }]";

/// Plans a file for a broker whose stores each hold so many messages.
fn planned(old: &Definitions, messages: u64, text: &str, prune: bool) -> Result<Plan, Invalid> {
    let stores = ["#cache/a/>, b/>", "#cache/c", "#replay/log"];
    let existing = Existing {
        definitions: old.clone().into(),
        stored_messages: stores.map(|name| (("default", name), messages)).into(),
        ..Existing::default()
    };
    plan(
        &existing,
        &resources(text),
        Manner {
            source: Source::File,
            prune,
            scope: None,
        },
    )
}

fn defined(text: &str) -> Definitions {
    planned(&Definitions::default(), 0, text, false)
        .unwrap()
        .definitions
}

#[test]
fn the_same_topics_in_another_order_are_the_same_cache() {
    let reordered = BOTH.replace("'b/>', 'a/>'", "'a/>', 'b/>'");
    let after = planned(&defined(BOTH), 5, &reordered, false)
        .unwrap()
        .definitions;
    assert_eq!((after.caches.len(), after.replays.len()), (1, 1));
}

#[test]
fn a_store_that_has_left_the_file_stays_while_it_has_messages_unless_it_is_pruned() {
    for (messages, prune, left) in [(0, false, 0), (5, false, 1), (5, true, 0)] {
        let Plan {
            definitions,
            changes,
            ..
        } = planned(&defined(BOTH), messages, "", prune).unwrap();
        assert_eq!(
            (definitions.caches.len(), definitions.replays.len()),
            (left, left)
        );
        let kept = changes
            .iter()
            .filter(|it| it.to_string().contains("has left the file"));
        assert_eq!((changes.len(), kept.count()), (2, 2 * left), "{changes:?}");
    }
}

#[test]
fn a_cache_with_values_may_gain_topics_but_not_lose_any() {
    let with = |topics: &str| format!("cache = [{{ name = 'c', topics = [{topics}] }}]");
    let old = defined(&with("'a/*'"));
    assert!(planned(&old, 5, &with("'a/>', 'b'"), false).is_ok());
    assert!(planned(&old, 0, &with("'a/x'"), false).is_ok());
    let refusal = planned(&old, 5, &with("'a/x'"), false)
        .unwrap_err()
        .to_string();
    assert!(refusal.contains("cache delete"), "{refusal}");
}

#[test]
fn a_store_that_makes_no_sense_is_refused_with_the_cause() {
    for (text, words) in [
        ("cache = [{ topics = [] }]", "at least one filter"),
        ("cache = [{ topics = ['a/#'] }]", "MQTT's wildcards"),
        ("cache = [{ topics = ['!a'] }]", "exception"),
        ("cache = [{ topics = ['a'], depth = 0 }]", "1000"),
        ("cache = [{ topics = ['a'], ttl = '0s' }]", "keep nothing"),
        (
            "cache = [{ topics = ['a'], max_size = 0 }]",
            "positive size",
        ),
        ("cache = [{ topics = ['a'], vpn = 'none' }]", "none"),
        ("cache = [{ topics = ['a'] }, { topics = ['a'] }]", "twice"),
        ("replay = [{ topics = ['#P2P/QUE/q'] }]", "private"),
        (
            "replay = [{ topics = ['a'], max_age = '0s' }]",
            "keep nothing",
        ),
        (
            "replay = [{ topics = ['a'], max_size = 0 }]",
            "positive size",
        ),
        ("replay = [{ topics = ['a'], ttl = '1h' }]", "max_age"),
    ] {
        let refusal = match toml::from_str::<Resources>(text) {
            Ok(_) => planned(&Definitions::default(), 0, text, false)
                .expect_err(text)
                .to_string(),
            Err(error) => error.message().into(),
        };
        assert!(refusal.contains(words), "{text}: {refusal}");
    }
}

#[test]
fn each_kind_of_start_is_read_and_written() {
    let time = Since::Time(UNIX_EPOCH + Duration::from_secs(3600));
    for (text, since) in [
        ("start", Since::Start),
        ("15", Since::After(15)),
        ("15m", Since::Age(Duration::from_secs(900))),
        ("1970-01-01T03:00:00+02:00", time),
    ] {
        assert_eq!(
            [text, &since.to_string()].map(|it| it.parse().ok()),
            [Some(since); 2]
        );
    }
    for vague in ["", "-1", "2027-01-04", "2027-01-04T09:30:00", "yesterday"] {
        assert!(vague.parse::<Since>().is_err(), "{vague}");
    }
}
