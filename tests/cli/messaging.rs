//! `pub`, `sub`, `request` and `bench`.

use std::net::TcpListener;

use serde_json::{Value, json};

use crate::process::{Broker, Process, topicmesh};

fn parse(line: &str) -> Value {
    serde_json::from_str(line).unwrap()
}

#[test]
fn sub_prints_what_matches_whichever_port_it_was_published_on() {
    let broker = Broker::start();
    let mut sub = broker.subscribe(&["orders/be*/>", "stock/*", "--count", "2"]);
    broker
        .run(&["pub", "orders/scotch/placed", "no"])
        .succeeded();
    broker
        .run(&["pub", "orders/beer/placed", "two crates"])
        .succeeded();
    sub.stdout.wait_for("two crates");
    let mqtt = format!("mqtt://{}", broker.mqtt);
    broker
        .run(&["pub", "stock/beer", "-2", "--server", &mqtt])
        .succeeded();
    assert_eq!(
        sub.finish().succeeded(),
        "orders/beer/placed two crates\nstock/beer -2\n"
    );
}

#[test]
fn sub_conflates_each_topic_when_asked() {
    let broker = Broker::start();
    let sub = broker.subscribe(&["*", "--conflate", "1h", "--count", "2"]);
    for (topic, value) in [("a", "1"), ("a", "2"), ("b", "3")] {
        broker.run(&["pub", topic, value]).succeeded();
    }
    assert_eq!(sub.finish().succeeded(), "a 1\nb 3\n");
}

#[test]
fn json_shows_properties_and_a_binary_payload_from_standard_input() {
    let broker = Broker::start();
    let sub = broker.subscribe(&["a", "--json", "--count", "1"]);
    let arguments =
        "pub a --content-type image/png --ttl 1m --reply-to b --correlation-id 7 --property k=v=w";
    let mut publisher = broker.spawn(&arguments.split(' ').collect::<Vec<_>>());
    publisher.write(b"\xff\n\0");
    publisher.finish().succeeded();
    let expected = json!({
        "topic": "a", "payload_base64": "/woA", "content_type": "image/png", "ttl_seconds": 60,
        "reply_to": "b", "correlation_id": "7", "properties": [["k", "v=w"]],
    });
    assert_eq!(parse(&sub.finish().succeeded()), expected);
}

#[test]
fn each_line_is_a_message_and_goes_as_soon_as_it_is_whole() {
    let broker = Broker::start();
    let mut sub = broker.subscribe(&["log", "--payload-only", "--count", "50004"]);
    let mut publisher = broker.spawn(&["pub", "log", "--lines"]);
    publisher.write("first\r\nsec");
    sub.stdout.wait_for("first");
    let many: String = (0..50_000).map(|number| format!("{number}\n")).collect();
    publisher.write(format!("ond\n\n{many}no line break"));
    publisher.finish().succeeded();
    assert!(sub.finish().succeeded() == format!("first\nsecond\n\n{many}no line break\n"));
}

#[test]
fn an_mqtt_filter_needs_its_option_and_is_pointed_out_without() {
    let broker = Broker::start();
    let mqtt = broker.subscribe(&["a/#", "--mqtt-syntax", "--count", "1"]);
    broker.run(&["pub", "a", "parent"]).succeeded();
    assert_eq!(mqtt.finish().succeeded(), "a parent\n");
    broker
        .spawn(&["sub", "a/#"])
        .stderr
        .wait_for("--mqtt-syntax");
}

#[test]
fn sub_ends_quietly_when_its_pipe_is_closed() {
    let broker = Broker::start();
    let (_, closed) = std::io::pipe().unwrap();
    let mut sub = Process::spawn(broker.command(&["sub", "a"]).stdout(closed));
    sub.stderr.wait_for("subscribed to");
    broker.run(&["pub", "a", "unread"]).succeeded();
    let outcome = sub.finish();
    assert_eq!(outcome.stderr, "subscribed to a\n");
    outcome.succeeded();
}

#[test]
fn request_prints_the_reply() {
    let broker = Broker::start();
    let responder = broker.subscribe(&["stock/count", "--json", "--count", "1"]);
    let asker = broker.spawn(&["request", "stock/count", "beer", "--timeout", "30s"]);
    let request = parse(&responder.finish().succeeded());
    assert_eq!(request["payload"], "beer");
    broker
        .run(&["pub", request["reply_to"].as_str().unwrap(), "12"])
        .succeeded();
    assert_eq!(asker.finish().succeeded(), "12\n");
}

#[test]
fn failures_name_their_cause() {
    let broker = Broker::start();
    broker
        .run(&["request", "nobody", "", "--timeout", "50ms"])
        .failed_saying(&["no reply", "--timeout"]);
    broker
        .run(&["pub", "a/+", "x"])
        .failed_saying(&["\"a/+\" is not a valid topic"]);
    broker
        .run(&["pub", "#LOG/INFO/forged", "x"])
        .failed_saying(&["may not publish", "#LOG"]);
    broker
        .run(&["sub", "a", "#P2P/>"])
        .failed_saying(&["cannot subscribe to \"#P2P/>\"", "inbox"]);
    broker
        .run(&["bench", "--size", "3"])
        .failed_saying(&["16 bytes"]);
    for (url, text) in [
        (format!("https://{}", broker.http), "does not speak TLS"),
        (
            format!("http://{}", broker.mqtt),
            "mqtt:// for its MQTT port",
        ),
        (
            format!("mqtt://{}", broker.http),
            "http:// for its HTTP port",
        ),
    ] {
        broker
            .run(&["pub", "a", "x", "--server", &url])
            .failed_saying(&[text]);
    }
}

#[test]
fn a_port_that_never_answers_is_named() {
    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", silent.local_addr().unwrap());
    let mut command = topicmesh(&[
        "pub",
        "a",
        "x",
        "--server",
        &url,
        "--connect-timeout",
        "50ms",
    ]);
    Process::spawn(&mut command)
        .finish()
        .failed_saying(&[&url, "topicmesh serve"]);
}

#[test]
fn input_over_the_brokers_limit_is_refused() {
    let mut config = tempfile::NamedTempFile::new().unwrap();
    std::io::Write::write_all(&mut config, b"[limits]\nmax_message_size = \"1 KiB\"\n").unwrap();
    let broker = Broker::start_with(&["--config", config.path().to_str().unwrap()]);
    for bytes in [2_000, 20_000] {
        let mut publisher = broker.spawn(&["pub", "a"]);
        publisher.write(vec![b'x'; bytes]);
        publisher.finish().failed_saying(&["over the", "limit"]);
    }
}

#[test]
fn waiting_clients_fail_when_the_broker_stops_and_does_not_return() {
    let broker = Broker::start();
    let mut sub = broker.subscribe(&["a", "--reconnect-timeout", "200ms"]);
    let mut publisher = broker.spawn(&["pub", "a", "--lines", "--reconnect-timeout", "0"]);
    publisher.write("hello\n");
    sub.stdout.wait_for("hello");
    broker.process.signal("TERM");
    sub.wait()
        .failed_saying(&["shutting down", "--reconnect-timeout"]);
    publisher.wait().failed_saying(&["shutting down"]);
}

#[test]
fn bench_accounts_for_every_delivery() {
    let broker = Broker::start();
    let arguments = [
        "bench",
        "--json",
        "--publishers",
        "3",
        "--subscribers",
        "2",
        "--count",
        "5000",
        "--threads",
        "2",
    ];
    let report = parse(&broker.run(&arguments).succeeded());
    let counts = ["published", "delivered", "lost", "unexpected"].map(|name| report[name].clone());
    assert_eq!(counts, [5000, 10_000, 0, 0]);
    let latency = |name: &str| report["latency_microseconds"][name].as_f64().unwrap();
    assert!(0.0 < latency("p50") && latency("p50") <= latency("max"));
}

#[test]
fn bench_keeps_to_its_rate() {
    let report = Broker::start()
        .run(&["bench", "--json", "--rate", "100", "--count", "21"])
        .succeeded();
    assert!(
        parse(&report)["seconds"].as_f64().unwrap() >= 0.2,
        "{report}"
    );
}

#[test]
fn bench_gives_up_on_a_frozen_broker_and_counts_what_was_in_flight_as_lost() {
    let broker = Broker::start();
    let witness = broker.subscribe(&["bench/>", "--count", "1"]);
    let bench = broker.spawn(&[
        "bench",
        "--json",
        "--duration",
        "1h",
        "--in-flight",
        "10",
        "--timeout",
        "2s",
    ]);
    witness.finish().succeeded();
    broker.process.signal("STOP");
    let report = bench.finish().failed_saying(&["nothing arrived"]);
    assert_eq!(parse(&report)["lost"], 10);
}

#[test]
fn each_commands_help_has_an_example() {
    for name in ["pub", "sub", "request", "bench"] {
        let help = Process::spawn(&mut topicmesh(&[name, "--help"]))
            .finish()
            .succeeded();
        assert!(help.contains(&format!("\n  topicmesh {name} ")), "{help}");
    }
}
