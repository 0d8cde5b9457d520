//! Webhooks from a file: their secrets, their replies, and a crash.

use std::collections::BTreeSet;
use std::fs;

use crate::mock::Mock;
use crate::process::Process;
use crate::site::Site;

const SERVE: &[&str] = &["--config", "site.toml", "--log-level", "debug"];

/// `keys` are further keys of the webhook.
fn site_calling(mock: &Mock, keys: &str) -> Site {
    let site = Site::new();
    let text = format!(
        "[[queue]]\nname = 'orders'\nsubscriptions = ['orders/>']\nmax_redeliveries = 1\n\n\
         [[webhook]]\nname = 'shop'\nqueue = 'orders'\nurl = 'http://{}/{{levels}}'\n{keys}\n",
        mock.address
    );
    site.write("site.toml", text);
    site
}

#[test]
fn every_message_arrives_though_the_broker_is_killed_with_requests_in_flight() {
    let mock = Mock::start();
    let mut site = site_calling(&mock, "concurrency = 4");
    site.start(SERVE);
    let mut missing: BTreeSet<_> = (0..60).map(|number| number.to_string()).collect();
    site.store("orders/1", &Vec::from_iter(&missing));
    for _ in 0..3 {
        for _ in 0..10 {
            let call = mock.next();
            call.answer(200);
            missing.remove(&call.body);
        }
        let _in_flight = [mock.next(), mock.next(), mock.next(), mock.next()];
        site.kill();
        // The webhook is in the data directory, so it needs no file.
        site.start(&[]);
    }
    while !missing.is_empty() {
        let call = mock.next();
        call.answer(200);
        missing.remove(&call.body);
    }
    let shown = site.json(&["queue", "show", "#DEAD_MSG_QUEUE"]);
    assert_eq!(shown[0]["messages"], 0);
}

#[test]
fn stopping_the_broker_waits_for_an_answer_so_that_nothing_is_sent_twice() {
    let mock = Mock::start();
    let mut site = site_calling(&mock, "");
    site.start(SERVE);
    site.store("orders/1", &["a", "b"]);
    let call = mock.next();
    site.broker().signal("TERM");
    site.broker().stderr.wait_for("stopping");
    call.answer(200);
    site.broker().wait().succeeded();
    site.start(SERVE);
    mock.expect("b", 200);
}

#[test]
fn an_mqtt_request_gets_the_response_of_an_http_service() {
    let mock = Mock::start();
    let mut site = site_calling(&mock, "");
    site.start(SERVE);
    let request = Process::spawn(&mut site.command(&["request", "orders/7/price", "beer"]));
    let call = mock.next();
    assert_eq!((&*call.line, &*call.body), ("POST /orders/7/price", "beer"));
    call.answer_with(200, &[], "4.50");
    assert_eq!(request.finish().succeeded().trim(), "4.50");
}

#[test]
fn secrets_reach_the_endpoint_and_nothing_else() {
    let (mock, proxy) = (Mock::start(), Mock::start());
    let keys = "backoff = '1ms'\ntoken_env = 'TOKEN'\nsecret_headers_env = { X-Key = 'KEY' }";
    let mut site = site_calling(&mock, keys);
    site.run(&["check", "site.toml"]).succeeded();
    site.run(&["apply", "site.toml"])
        .failed_saying(&["webhook \"shop\"", "TOKEN", "not set"]);
    let proxy_url: &str = format!("http://{}", proxy.address).leak();
    site.environment = vec![
        ("TOKEN", "hush-1"),
        ("KEY", "hush-2"),
        ("http_proxy", proxy_url),
        ("no_proxy", ""),
        ("NO_PROXY", ""),
    ];
    site.start(SERVE);
    site.environment.clear();

    let exported = site.run(&["export"]).succeeded();
    site.write("same.toml", exported.replace("{levels}", "v2"));
    let changes = site.run(&["apply", "same.toml"]).succeeded();
    assert_eq!(changes, "update webhook \"shop\": url\n");
    let (here, there) = (mock.address.to_string(), proxy.address.to_string());
    site.write("moved.toml", exported.replace(&here, &there));
    site.run(&["apply", "moved.toml"])
        .failed_saying(&["give them again"]);

    site.store("orders/1", &["a"]);
    mock.expect("a", 401);
    let call = mock.expect("a", 200);
    assert_eq!(call.line, "POST /v2");
    assert_eq!(call.header("authorization"), ["Bearer hush-1"]);
    assert_eq!(call.header("x-key"), ["hush-2"]);
    assert!(proxy.is_idle());
    site.run(&["queue", "delete", "orders"])
        .failed_saying(&["feeds the webhook \"shop\""]);

    let shown = [
        exported,
        site.run(&["export", "--json"]).succeeded(),
        site.stop(),
    ]
    .concat();
    assert!(
        shown.contains("create webhook") && shown.contains("401"),
        "{shown}"
    );
    assert!(!shown.contains("hush"), "{shown}");
}

#[test]
fn check_finds_mistakes_and_repeats_no_secret() {
    let site = Site::new();
    site.run(&["cert", "ca"]).succeeded();
    fs::create_dir(site.path("etc")).unwrap();
    let check = |keys: &str| {
        let text = format!("[[queue]]\nname = 'q'\n[[webhook]]\nname = 'w'\nqueue = 'q'\n{keys}\n");
        site.write("etc/a.toml", text);
        site.run(&["check", "etc/a.toml"])
    };
    check("url = 'https://h'\nca_file = '../tls/ca.pem'").succeeded();
    for (keys, words) in [
        (
            "url = 'https://u:hush@h'",
            &["a.toml:6:7", "holds a login"][..],
        ),
        (
            "url = 'https://h'\ntoken = 'hush'",
            &["in the clear", "token_env"],
        ),
        (
            "url = 'https://h'\nbearer_token = 'hush'",
            &["a.toml:7:1", "unknown field"],
        ),
        (
            "headers = { Authorization = 'hush' }\nurl = 'https://h'",
            &["secret_headers_env"],
        ),
        (
            "url = 'https://h'\nca_file = 'none.pem'",
            &["cannot read etc/none.pem"],
        ),
        (
            "url = 'https://h'\nca_file = '../tls/ca.key'",
            &["ca.key", "BEGIN CERTIFICATE"],
        ),
    ] {
        let outcome = check(keys);
        assert!(!outcome.stderr.contains("hush"), "{outcome:?}");
        outcome.failed_saying(words);
    }
}
