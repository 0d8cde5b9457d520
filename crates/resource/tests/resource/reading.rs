use std::time::Duration;

use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::RngSeed;
use topicmesh_resource::{
    Access, Permission, Queue, QueueSubscription, Resources, Size, Span, check_queue_name,
};
use topicmesh_topic::{Filter, Syntax};

use crate::resources;

const EVERY_KEY: &str = r#"
[[queue]]
name = "eu/audit"
vpn = "default"
subscriptions = ["customer/>", "!customer/*/heartbeat"]
selector = "region = 'eu'"
access = "non-exclusive"
partitions = 8
owner = "auditor"
permission = "consume"
ingress = false
egress = false
last_value = false
max_size = "1.5 GiB"
max_messages = 100_000
on_full = "discard"
low_priority_limit = 5000
max_ttl = "1h 30m"
delivery_delay = "250ms"
max_redeliveries = 0
redelivery_delay = "1s"
max_redelivery_delay = "5m"
dead_message_queue = "dead"
max_unacknowledged = 10

[[policy]]
name = "critical"
topics = ["vehicle/*/critical/>"]
priority = 9
ttl = "10s"
partition_level = 2
"#;

#[test]
fn every_setting_survives_toml_and_json() {
    let read = resources(EVERY_KEY);
    let queue = &read.queues[0];
    assert_eq!(queue.max_size, Size(1536 << 20));
    assert_eq!(queue.max_ttl, Some(Span(Duration::from_secs(5400))));
    assert_eq!(queue.permission, Permission::Consume);
    assert!(!queue.subscriptions[0].is_exception && queue.subscriptions[1].is_exception);
    assert_eq!(resources(&toml::to_string(&read).unwrap()), read);
    let json = serde_json::to_string(&read).unwrap();
    assert_eq!(serde_json::from_str::<Resources>(&json).unwrap(), read);
}

#[test]
fn a_name_is_enough_and_partitions_imply_sharing() {
    let read = resources("queue = [{ name = 'a' }, { name = 'b', partitions = 2 }]");
    assert_eq!(read.queues[0], Queue::named("a"));
    assert!(read.queues[0].is_exclusive());
    assert_eq!(read.queues[1].access, Access::NonExclusive);
}

#[test]
fn null_in_json_is_the_same_as_leaving_out_an_optional_setting() {
    let json = r#"{"name": "a", "max_messages": null, "max_ttl": null, "selector": null}"#;
    assert_eq!(serde_json::from_str(json).ok(), Some(Queue::named("a")));
}

#[test]
fn the_brokers_own_queues_are_read_back_but_cannot_be_declared() {
    let mut session = Queue::named("#session/van+7");
    session.subscriptions = vec!["#P2P/v:local/id/>".parse().unwrap()];
    let json = serde_json::to_string(&session).unwrap();
    assert_eq!(serde_json::from_str::<Queue>(&json).unwrap(), session);
    let declared = serde_json::from_str::<Resources>(&format!(r#"{{"queue": [{json}]}}"#));
    assert!(declared.unwrap_err().to_string().contains("broker's own"));
}

/// The line that the error points at, and what it says.
#[track_caller]
fn mistake(text: &str) -> (usize, String) {
    let error = toml::from_str::<Resources>(text).unwrap_err();
    let line = text[..error.span().unwrap().start].matches('\n').count() + 1;
    (line, error.message().into())
}

#[test]
fn a_bad_value_is_pointed_at() {
    for (setting, words) in [
        ("max_tll = '1h'", "unknown field `max_tll`"),
        ("max_ttl = 60", "\"30s\""),
        ("max_ttl = 'soon'", "\"30s\""),
        ("max_ttl = '2000years'", "1000 years"),
        ("max_size = 0", "positive size"),
        ("max_messages = 0", "from 1 to"),
        ("max_unacknowledged = -1", "from 1 to"),
        ("partitions = 1001", "from 0 to 1000"),
        ("partitions = '4'", "from 0 to 1000"),
        ("vpn = 'a/b'", "a VPN's name is"),
        ("access = 'shared'", "`non-exclusive`"),
        ("selector = 'a >'", ""),
        ("subscriptions = ['a', '!']", "empty"),
        ("subscriptions = ['#share/g/a']", "non-exclusive"),
    ] {
        let (line, said) = mistake(&format!("[[queue]]\nname = 'a'\n{setting}"));
        assert!(
            line == 3 && said.contains(words),
            "{setting}: {line} {said}"
        );
    }
}

#[test]
fn settings_that_make_no_sense_together_point_at_their_table() {
    for (table, settings, words) in [
        ("queue", "", "missing field `name`"),
        ("queue", "name = 'a*'", "none of"),
        ("queue", "name = 'a'\ndead_message_queue = ''", "1 to 200"),
        (
            "queue",
            "name = 'a'\nsubscriptions = ['#P2P/QUE/b']",
            "private",
        ),
        ("queue", "name = 'a'\nsubscriptions = ['$P2P/>']", "private"),
        ("queue", "name = 'a'\nsubscriptions = ['#P*/>']", "private"),
        (
            "queue",
            "name = 'a'\naccess = 'exclusive'\npartitions = 2",
            "no partitions",
        ),
        (
            "queue",
            "name = 'a'\nlast_value = true\npartitions = 2",
            "one message",
        ),
        ("queue", "name = 'a'\nmax_ttl = '0s'", "at once"),
        ("queue", "name = 'a'\nredelivery_delay = '2m'", "raise"),
        (
            "queue",
            "name = '#DEAD_MSG_QUEUE'\ndead_message_queue = 'a'",
            "last resort",
        ),
        ("policy", "topics = []\npriority = 1", "at least one"),
        ("policy", "topics = ['a']", "does nothing"),
    ] {
        let (line, said) = mistake(&format!("[[queue]]\nname = 'z'\n[[{table}]]\n{settings}"));
        assert!(
            line == 3 && said.contains(words),
            "{settings}: {line} {said}"
        );
    }
}

#[test]
fn queue_names_are_what_every_protocol_can_spell() {
    for good in [
        "a",
        "eu/audit",
        "größe 1",
        "100%",
        "#DEAD_MSG_QUEUE",
        &"é".repeat(200),
    ] {
        assert_eq!(check_queue_name(good), Ok(()));
    }
    let long = "a".repeat(201);
    for bad in [
        "", "/a", "a//b", "a/", "a+", "a#", "#a", "a>", "a\n", "..", "%23a", &long,
    ] {
        assert!(check_queue_name(bad).is_err(), "{bad:?}");
    }
}

#[test]
fn sizes_are_written_in_the_largest_whole_unit() {
    for text in ["5 GiB", "2 GB", "1536 MiB", "1001 B"] {
        assert_eq!(text.parse::<Size>().unwrap().to_string(), text);
    }
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        cases: 2000,
        ..ProptestConfig::default()
    })]

    #[test]
    fn any_size_is_read_back_exactly(number: u64, down in 0..64u32, up in 0..64u32) {
        let size = Size((number >> down << up).max(1));
        prop_assert_eq!(size.to_string().parse(), Ok(size));
    }

    #[test]
    fn any_span_is_read_back_exactly(nanoseconds: u64, down in 0..64u32) {
        let span = Span(Duration::from_nanos(nanoseconds >> down));
        prop_assert_eq!(span.to_string().parse(), Ok(span));
    }

    #[test]
    fn any_subscription_is_read_back_exactly(
        levels in prop::collection::vec(
            select(&["a", "!a", "+", "#", "*", ">", "#share", "#noexport", "#mqtt", "#native"]),
            1..4,
        ),
        syntax in select(&[Syntax::Native, Syntax::Mqtt]),
        is_exception: bool,
    ) {
        if let Ok(filter) = Filter::new(&levels.join("/"), syntax) {
            let subscription = QueueSubscription { filter: filter.into_owned(), is_exception };
            prop_assert_eq!(subscription.to_string().parse(), Ok(subscription));
        }
    }
}
