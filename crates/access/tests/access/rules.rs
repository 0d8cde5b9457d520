//! Rules against topics and filters, and against a model that compares levels one by one.

use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::{Config, RngSeed};
use topicmesh_access::{Reach, Rights};
use topicmesh_topic::{Subscription, Syntax, Topic};

use crate::member;

const LONG: &str = "a-level-of-more-than-one-word";
const TEMPLATE_LEVELS: &[&str] = &[
    "a",
    "ab",
    "$x",
    "*",
    "a*",
    LONG,
    "$client-id",
    "$client-username",
];
const TOPIC_LEVELS: &[&str] = &["a", "ab", LONG, "z", "$x", "*"];
const FILTER_LEVELS: &[&str] = &["a", "ab", "z", "$x", "+"];
const NAMES: &[&str] = &["a", "z", "*", "a*", "a/z", "$x", ">"];

fn path(levels: &'static [&'static str], tail: &'static str) -> impl Strategy<Value = String> {
    (
        prop::collection::vec(select(levels), 0..3),
        select(levels),
        any::<bool>(),
    )
        .prop_map(move |(mut path, last, is_open)| {
            path.push(if is_open { tail } else { last });
            path.join("/")
        })
}

fn all_topics() -> Vec<String> {
    let mut topics: Vec<_> = TOPIC_LEVELS.iter().map(ToString::to_string).collect();
    for at in 0..TOPIC_LEVELS.len() * (1 + TOPIC_LEVELS.len()) {
        let parent = topics[at].clone();
        topics.extend(TOPIC_LEVELS.iter().map(|level| format!("{parent}/{level}")));
    }
    topics
}

fn model_matches(template: &str, topic: &str, [user, id]: [&str; 2], is_barring: bool) -> bool {
    let mut levels = topic.split('/');
    for (depth, wanted) in template.split('/').enumerate() {
        let Some(level) = levels.next() else {
            return false;
        };
        let is_hidden = |text: &str| depth == 0 && text.starts_with('$');
        let name = [("$client-username", user), ("$client-id", id)]
            .into_iter()
            .find(|it| it.0 == wanted);
        let fits = match (wanted, name) {
            (_, Some((_, name))) if name.contains('/') || is_hidden(name) => return is_barring,
            (_, Some((_, name))) => level == name,
            (">", _) => return !is_hidden(level),
            ("*", _) => !is_hidden(level),
            _ => wanted
                .strip_suffix('*')
                .map_or(level == wanted, |it| level.starts_with(it)),
        };
        if !fits {
            return false;
        }
    }
    levels.next().is_none()
}

fn reach(rights: &Rights, filter: &str) -> Option<Reach> {
    rights
        .admit_subscription(&Subscription::parse(filter, Syntax::Mqtt).unwrap())
        .ok()
}

fn publishes(rights: &Rights, topic: &str) -> bool {
    rights.admit_publish(Topic::new(topic).unwrap()).is_ok()
}

proptest! {
    #![proptest_config(Config { cases: 120, rng_seed: RngSeed::Fixed(4), failure_persistence: None, ..Config::default() })]

    #[test]
    fn rules_agree_with_the_model(
        exceptions in prop::collection::vec(path(TEMPLATE_LEVELS, ">"), 0..5),
        padding in select(&[0, 126, 300][..]),
        is_barring: bool,
        names in [select(NAMES), select(NAMES)],
        filters in prop::collection::vec(path(FILTER_LEVELS, "#"), 8),
    ) {
        let all: Vec<_> = (0..padding).map(|n| format!("other{n}/>")).chain(exceptions.clone()).collect();
        let default = if is_barring { "allow" } else { "disallow" };
        let rule = format!("{{ default = '{default}', exceptions = {all:?} }}");
        let rights = member(&format!("publish = {rule}\nsubscribe = {rule}"), names[0], names[1]);
        let filters: Vec<_> = filters.iter().map(|it| (Subscription::parse(it, Syntax::Mqtt).unwrap().filter, reach(&rights, it))).collect();
        for text in all_topics() {
            let is_allowed = exceptions.iter().any(|it| model_matches(it, &text, names, is_barring)) != is_barring;
            let topic = Topic::new(&text).unwrap();
            prop_assert_eq!(publishes(&rights, &text), is_allowed, "{}", text);
            prop_assert_eq!(rights.may_receive(topic), is_allowed, "{}", text);
            for (filter, reach) in filters.iter().filter(|it| it.0.matches(topic)) {
                // Delivery does not look at what a whole subscription attracts.
                prop_assert!(is_allowed || *reach != Some(Reach::Whole), "{filter} leaks {text}");
 prop_assert!(!is_allowed || !is_barring || reach.is_some(), "{filter} is refused");
            }
        }
    }
}

#[test]
fn by_default_a_subscription_must_lie_within_an_exception() {
    let rights = member("subscribe.exceptions = ['a/b/>', 'c/*']", "u", "c");
    for filter in ["a/b/c", "a/b/+/d", "$native/a/b/>", "c/+", "$share/g/a/b/c"] {
        assert_eq!(reach(&rights, filter), Some(Reach::Whole), "{filter}");
    }
    for filter in [
        "a/b",
        "a/+/c",
        "a/#",
        "#",
        "c/#",
        "$native/c/>",
        "$share/g/a/#",
    ] {
        assert_eq!(reach(&rights, filter), None, "{filter}");
    }
    assert_eq!(reach(&rights, "a/b/#"), Some(Reach::Part));
}

#[test]
fn a_subscription_that_only_overlaps_a_bar_is_screened() {
    let rights = member(
        "subscribe = { default = 'allow', exceptions = ['hr/>'] }",
        "u",
        "c",
    );
    assert_eq!(reach(&rights, "it/#"), Some(Reach::Whole));
    assert_eq!(reach(&rights, "hr/+"), None);
    for filter in ["#", "$native/h*/pay", "$share/g/hr/#"] {
        assert_eq!(reach(&rights, filter), Some(Reach::Part), "{filter}");
    }
}

#[test]
fn a_name_does_not_lead_into_reserved_topics() {
    let rights = member("publish.exceptions = ['$client-id/>']", "u", "#P2P");
    assert!(!publishes(&rights, "#P2P/QUE/PAYMENT_Q"));
}

#[test]
fn mqtts_name_for_a_queue_bars_its_network_topic() {
    let rights = member(
        "publish = { default = 'allow', exceptions = ['$queue/pay'] }",
        "u",
        "c",
    );
    assert!(!publishes(&rights, "#P2P/QUE/pay") && publishes(&rights, "#P2P/QUE/other"));
}

#[test]
fn share_names_have_a_rule_of_their_own() {
    let all = "subscribe.default = 'allow'\n";
    let own = member(
        &format!("{all}share.exceptions = ['$client-username', 'team*']"),
        "u",
        "c",
    );
    let verdicts =
        ["u", "team7", "v"].map(|name| reach(&own, &format!("$share/{name}/a")).is_some());
    assert_eq!(verdicts, [true, true, false]);
    let none = member(
        &format!("{all}share = {{ default = 'allow', exceptions = ['*'] }}"),
        "u",
        "c",
    );
    assert!(none.admit_share("g").is_err() && none.admit_share("$g").is_err());
}

#[test]
fn a_ruling_names_the_profile_and_the_exception() {
    let rights = member("publish.exceptions = ['van/$client-username/>']", "u", "c");
    let rule = |topic| rights.publish_rule(Topic::new(topic).unwrap());
    let start = "the publish rule of the ACL profile p";
    assert_eq!(
        rule("van/u/1"),
        format!("{start} allows van/u/1 by the exception van/$client-username/>")
    );
    assert_eq!(
        rule("van/v/1"),
        format!("{start} disallows van/v/1 by default, and no exception covers it")
    );
}
