//! `topicmesh trace`.

use super::spans::client;
use super::{PARENT, SPAN, STORES, TRACE, serving, with_context};
use crate::process::Process;
use crate::site::Site;

/// Each line of the tree, as far as its topic.
#[track_caller]
fn tree(site: &Site, arguments: &[&str]) -> Vec<String> {
    let printed = site.run(&[&["trace"], arguments].concat()).succeeded();
    let up_to_topic = |line: &str| {
        let topic = line.find(char::is_alphabetic).unwrap();
        line[..topic + line[topic..].find(' ').unwrap()].to_owned()
    };
    printed.lines().map(up_to_topic).collect()
}

#[test]
fn an_order_is_followed_through_topic_levels_in_logs_and_caches() {
    let site = serving(STORES);
    for topic in [
        "orders/beer/placed/order1",
        "orders/beer/placed/order12",
        "billing/beer/paid/order1/bill7",
        "stock/beer/taken/order1",
        "deliver/drone/sent/order1/bill7/trip3",
        "unkept/order1",
    ] {
        site.emit(topic, "x", "");
    }
    assert_eq!(
        tree(&site, &["order1"]),
        [
            "orders/beer/placed/order1",
            "├─ billing/beer/paid/order1/bill7",
            "│  └─ deliver/drone/sent/order1/bill7/trip3",
            "└─ stock/beer/taken/order1",
        ]
    );
    let narrow = tree(&site, &["order1", "--filter", "stock/>"]);
    assert_eq!(narrow, ["stock/beer/taken/order1"]);
    site.run(&["trace", "order"])
        .failed_saying(&["no event", "[[replay]]"]);
    site.run(&["trace", "a/b"])
        .failed_saying(&["one topic level"]);
}

#[test]
fn a_trace_id_is_found_in_headers_and_topics_alike() {
    let (site, context) = (serving(STORES), with_context());
    site.emit("orders/1", "x", &context);
    site.emit(
        "billing/1",
        "x",
        &format!("{context} --id b1 --property causation-id={SPAN}"),
    );
    site.emit("billing/2", "x", &context.replace("0123", "3210"));
    site.emit(&format!("deliver/{TRACE}"), "x", "--correlation-id b1");
    let expected = [
        "orders/1",
        "└─ billing/1",
        &format!("   └─ deliver/{TRACE}"),
    ];
    assert_eq!(tree(&site, &[TRACE]), expected);
    assert_eq!(tree(&site, &[PARENT]), expected);

    let events = &site.json(&["trace", TRACE])[0]["events"];
    assert_eq!(events[0]["span_id"], SPAN);
    assert_eq!(events[1]["caused_by"], events[0]["id"]);
    assert_eq!(events[2]["caused_by"], events[1]["id"]);
}

#[test]
fn a_user_sees_only_what_it_may_receive_in_its_own_vpn() {
    let users = r#"
        [[vpn]]
        name = "other"
        [[acl]]
        name = "biller"
        subscribe = { default = "disallow", exceptions = ["billing/>"] }
        [[user]]
        name = "shop"
        password_env = "SECRET"
        [[user]]
        name = "biller"
        password_env = "SECRET"
        acl = "biller"
        [[user]]
        name = "stranger"
        password_env = "SECRET"
        vpn = "other"
    "#;
    let mut site = serving(&[STORES, users].concat());
    site.environment
        .push(("TOPICMESH_PASSWORD", "correct horse"));
    for topic in ["orders/o1", "stock/o1", "billing/o1"] {
        site.emit(topic, "x", "--user shop");
    }
    assert_eq!(tree(&site, &["o1", "--user", "shop"]).len(), 3);
    assert_eq!(tree(&site, &["o1", "--user", "biller"]), ["billing/o1"]);
    let refused = |arguments: &str, why| {
        let mut command = site.command(&["trace", "o1"]);
        let outcome = Process::spawn(command.args(arguments.split(' '))).finish();
        assert_eq!(outcome.failed_saying(&[why]), "");
    };
    refused("--user stranger", "no event");
    refused("--user stranger --vpn default", "may not");
    refused("--user shop --filter #LOG/>", "monitor");
}

#[test]
fn a_payload_stays_on_its_line_and_stays_text() {
    let site = serving(STORES);
    site.emit("billing/o1", "\x1b[2J\u{9b}\n└─ forged", "");
    site.emit("billing/o1", &"€".repeat(1000), "");
    let printed = site.run(&["trace", "o1"]).succeeded();
    assert_eq!(printed.lines().count(), 2);
    assert!(printed.contains(r"\u001b[2J\u009b\n") && printed.contains("€… (3000 bytes)"));
    let events = &site.json(&["trace", "o1"])[0]["events"];
    assert_eq!(events[0]["payload"], "\x1b[2J\u{9b}\n└─ forged");
}

#[test]
fn a_long_search_takes_many_steps_and_owns_up_to_its_limit() {
    let site = serving(STORES);
    let mut publisher = client(&site, "shop");
    publisher.publish("billing/rare", "first");
    (0..10_001).for_each(|_| publisher.publish("billing/frequent", [b'x'; 100]));
    publisher.persist("billing/rare", "last");
    assert_eq!(tree(&site, &["rare"]), ["billing/rare", "└─ billing/rare"]);
    let printed = site
        .run(&["trace", "frequent"])
        .failed_saying(&["only 10000", "--filter"]);
    assert_eq!(printed.lines().count(), 10_000);
}
