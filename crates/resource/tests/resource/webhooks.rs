//! Webhooks: their URLs, their secrets, and their hold on a queue.

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use topicmesh_message::{Message, Mode, Origin, Property, Retention, VpnId};
use topicmesh_resource::{
    Definitions, Existing, ExistingQueue, Invalid, Location, Manner, Plan, Queue, Resources,
    Source, Unfillable, check_deletion, plan,
};
use topicmesh_topic::Topic;

use crate::resources;

const SITE: &str = r#"
[[queue]]
name = "orders"

[[webhook]]
name = "shop"
queue = "orders"
url = "https://shop.example/in/{secret}"
token = "hush-1"
url_secret = "hush-2"
secret_headers = { X-Key = "hush-3" }
"#;

fn fill(url: &str, topic: &str, property: &str) -> Result<url::Url, Unfillable> {
    let message = Message {
        topic: Topic::new(topic).unwrap(),
        payload: b"",
        properties: &[Property::User("p", property)],
        mode: Mode::Direct,
        retention: Retention::None,
        vpn: VpnId::DEFAULT,
        origin: Origin::Spool,
    };
    url.parse::<Location>().unwrap().fill(&message, Some("s/3"))
}

/// Gives `then` a broker that has applied `SITE`.
fn with_site<T>(then: impl FnOnce(&Existing<'_>) -> T) -> T {
    let first = plan(&Existing::default(), &resources(SITE), Manner::default()).unwrap();
    let queues = vec![ExistingQueue {
        queue: &first.put[0].0,
        source: Source::Api,
        depth: 0,
    }];
    then(&Existing {
        queues,
        definitions: first.definitions.clone().into(),
        ..Existing::default()
    })
}

fn change(text: &str, manner: Manner<'_>) -> Result<Plan, Invalid> {
    with_site(|site| plan(site, &resources(text), manner))
}

fn exported() -> String {
    with_site(|site| toml::to_string(&site.definitions.export(None)).unwrap())
}

fn told(plan: &Plan) -> Vec<String> {
    plan.changes.iter().map(ToString::to_string).collect()
}

#[test]
fn a_message_fills_the_gaps_of_a_url() {
    for (url, filled) in [
        ("http://h", "http://h/"),
        ("http://h:81?t={topic}", "http://h:81/?t=a%2Fb%20c%2F%C3%A9"),
        ("https://h/{levels}/x", "https://h/a/b%20c/%C3%A9/x"),
        ("https://h/v-{level:2}.json", "https://h/v-b%20c.json"),
        (
            "http://h/{secret}?a=1&p={property:p}",
            "http://h/s%2F3?a=1&p=x%26y%3D%23",
        ),
    ] {
        assert_eq!(fill(url, "a/b c/é", "x&y=#").unwrap().as_str(), filled);
    }
    assert_eq!(
        fill("http://h/?p={property:p}", "a", "").unwrap().query(),
        Some("p=")
    );
}

#[test]
fn a_message_that_would_change_the_shape_of_the_path_has_no_url() {
    let (missing, empty) = (Unfillable::Missing, Unfillable::Empty);
    for (path, topic, property, why) in [
        ("{level:3}", "a/b", "", missing("level:3".into())),
        ("{property:q}", "a", "", missing("property:q".into())),
        ("{property:p}", "a", "", empty("property:p".into())),
        ("{levels}", "a//b", "", empty("levels".into())),
        ("{levels}", "a/../b", "", Unfillable::Climbing),
        ("{topic}", "a/../b", "", Unfillable::Climbing),
        ("{property:p}", "a", "..\\b", Unfillable::Climbing),
        ("{property:p}", "a", "..;", Unfillable::Climbing),
        ("{topic}{property:p}", ".", ".", Unfillable::Climbing),
        ("%2e{topic}", ".", "", Unfillable::Climbing),
    ] {
        assert_eq!(
            fill(&format!("http://h/in/{path}"), topic, property),
            Err(why)
        );
    }
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

    #[test]
    fn message_text_stays_one_segment_and_one_value(text in r"([./\\?#&=@:;+ a\n]|%2e|%2f|é){0,6}") {
        if let Ok(url) = fill("https://h/in/{property:p}/end?v={property:p}", "a", &text) {
            let decode = |it| percent_encoding::percent_decode_str(it).decode_utf8().unwrap();
            let segments: Vec<_> = url.path_segments().unwrap().map(decode).collect();
            prop_assert_eq!(segments, ["in", &text, "end"]);
            prop_assert_eq!(url.query_pairs().collect::<Vec<_>>(), [("v".into(), text.as_str().into())]);
            prop_assert_eq!((url.host_str(), url.fragment()), (Some("h"), None));
        } else {
            prop_assert!(text.is_empty() || text.contains('.'));
        }
    }
}

#[test]
fn a_webhook_that_could_not_work_is_refused_without_repeating_a_secret() {
    let urls = [
        ("h/in", "http or https"),
        ("ftp://h/", "http or https"),
        ("http://", "http or https"),
        ("http://u:hush@h/", "holds a login"),
        ("http://{level:1}.h/", "host or port"),
        ("http://h{topic}", "host or port"),
        ("http://h/?{topic}=1", "query parameter"),
        ("http://h/?a=1&{topic}", "query parameter"),
        ("http://h/#{topic}", "percent-encode"),
        ("http://h/%2{topic}", "hexadecimal"),
        ("http://h/a/../b", "`..`"),
        ("http://h/{level:0}", "counting from 1"),
        ("http://h/{topic", "substitutions"),
        ("http://h/{secret}", "need each other"),
    ];
    let keys = [
        ("method = 'GET'", "POST"),
        ("concurrency = 0", "1 to 256"),
        ("timeout = '0s'", "time out"),
        ("backoff = '0s'", "at least"),
        ("backoff = '2m'", "max_backoff"),
        ("reject_statuses = [200]", "400 to 599"),
        ("reply_topics = ['a/#']", "MQTT"),
        ("ca_file = 'ca.pem'", "does not use https"),
        ("username = 'u'", "needs both"),
        ("username = 'u:v', password = 'hush'", "no `:`"),
        ("username = 'u', password = 'hush', token = 'hush'", "twice"),
        ("token = 'hush', keep_secrets = true", "more than one way"),
        ("token = ''", "empty"),
        ("token = \"hush\\n\"", "line break"),
        ("secret_headers = 'hush'", "names"),
        ("headers = { Authorization = 'hush' }", "export shows"),
        ("headers = { Host = 'other' }", "broker alone"),
        ("headers = { 'a b' = 'c' }", "header's name"),
        (
            "headers = { a = 'b' }, secret_headers_env = { A = 'B' }",
            "twice",
        ),
    ];
    let urls = urls.map(|(url, words)| (format!("url = '{url}'"), words));
    let keys = keys.map(|(keys, words)| (format!("url = 'http://h', {keys}"), words));
    for (keys, words) in urls.into_iter().chain(keys) {
        let text = format!("webhook = [{{ name = 'w', queue = 'q', {keys} }}]");
        let error = toml::from_str::<Resources>(&text).unwrap_err();
        let message = error.message();
        assert!(
            message.contains(words) && !message.contains("hush"),
            "{keys}: {message}"
        );
    }
}

#[test]
fn the_broker_follows_no_variable_or_path() {
    for key in [
        "token_env = 'HOME'",
        "secret_headers_env = { a = 'HOME' }",
        "ca_file = 'a'",
    ] {
        let text =
            format!("webhook = [{{ name = 'w', queue = 'orders', url = 'https://h', {key} }}]");
        let error = change(&text, Manner::default()).unwrap_err();
        assert!(error.to_string().contains("only a file"), "{error}");
    }
}

#[test]
fn an_export_has_no_secret_and_loses_none() {
    assert!(!exported().contains("hush"), "{}", exported());
    assert!(!with_site(|site| format!("{site:?}")).contains("hush"));
    assert_eq!(
        told(&change(&exported(), Manner::default()).unwrap()),
        [""; 0]
    );

    let moved = change(&exported().replace("/in/", "/v2/"), Manner::default()).unwrap();
    assert_eq!(told(&moved), ["update webhook \"shop\": url"]);
    assert_eq!(moved.definitions.webhooks[0].0.secrets().count(), 3);

    let renewed = change(&SITE.replace("hush-1", "hush-4"), Manner::default()).unwrap();
    assert_eq!(told(&renewed), ["update webhook \"shop\": token"]);
}

#[test]
fn a_kept_secret_goes_to_no_other_server() {
    for (from, to) in [
        ("shop.example", "other.example"),
        ("shop.example", "shop.example:8443"),
        ("https:", "http:"),
        ("keep_secrets", "ca = 'another'\nkeep_secrets"),
    ] {
        let error = change(&exported().replace(from, to), Manner::default()).unwrap_err();
        assert!(
            error.to_string().contains("give them again"),
            "{to}: {error}"
        );
    }
}

#[test]
fn missing_and_exposed_secrets_are_warned_of() {
    let warnings = |text: &str| {
        let after = change(text, Manner::default()).unwrap().definitions;
        after.webhook_warnings(None).collect::<String>()
    };
    assert!(warnings(&exported().replace("\"shop\"", "\"new\"")).contains("sends nothing"));
    assert!(warnings(&SITE.replace("https:", "http:")).contains("in the clear"));
    assert_eq!(
        warnings(&SITE.replace("https://shop.example", "http://[::1]")),
        ""
    );
}

#[test]
fn a_queue_cannot_go_from_under_its_webhook() {
    let prune = Manner {
        prune: true,
        ..Manner::default()
    };
    let error = change(&exported(), prune).unwrap_err();
    assert!(matches!(error, Invalid::Dangling { .. }), "{error}");
    let error = with_site(|site| check_deletion(site, &Queue::named("orders"))).unwrap_err();
    assert!(error.to_string().contains("feeds the webhook \"shop\""));
    assert_eq!(
        told(&change("", prune).unwrap()),
        ["delete webhook \"shop\"", "delete queue \"orders\""]
    );
    let dead = "webhook = [{ name = 'w', queue = '#DEAD_MSG_QUEUE', url = 'http://h' }]";
    assert_eq!(
        told(&change(dead, Manner::default()).unwrap()),
        ["create webhook \"w\""]
    );
}

#[test]
fn a_confined_administrator_neither_sets_sees_nor_removes_one() {
    let confined = Manner {
        scope: Some("default"),
        prune: true,
        ..Manner::default()
    };
    assert!(matches!(
        change(SITE, confined),
        Err(Invalid::OutOfScope { .. })
    ));
    assert_eq!(
        with_site(|site| site.definitions.export(confined.scope)).webhooks,
        []
    );
    assert_eq!(
        told(&change("", confined).unwrap()),
        ["keep queue \"orders\": it feeds the webhook \"shop\""]
    );
}

#[test]
fn partitioning_its_queue_changes_the_definitions() {
    let plan = change(
        "queue = [{ name = 'orders', partitions = 4 }]",
        Manner::default(),
    )
    .unwrap();
    let expected = ("default".to_string(), "shop".to_string());
    assert_eq!(plan.definitions.partitioned_webhooks, [expected].into());
}

#[test]
fn definitions_are_read_back_whether_or_not_they_were_stored_with_webhooks() {
    let stored = with_site(|site| Definitions::clone(&site.definitions));
    let mut json = serde_json::to_value(&stored).unwrap();
    assert_eq!(
        serde_json::from_value::<Definitions>(json.clone()).unwrap(),
        stored
    );
    json.as_object_mut()
        .unwrap()
        .retain(|key, _| !key.contains("webhooks"));
    assert_eq!(
        serde_json::from_value::<Definitions>(json).unwrap(),
        Definitions::default()
    );
}
