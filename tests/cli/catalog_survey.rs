//! `catalog discover`, `audit` and `schedule`.

use std::fs;

use serde_json::{Value, json};

use crate::process::{Broker, Process};
use crate::site::Site;

const ORDERS: &str = r#"
domain = [{ name = "orders", owner = "o", prefix = "orders", enforce = "off" }]
event = [
  { name = "placed", domain = "orders", topic = "orders/placed/v1/{id}", state = "retired" },
  { name = "placed", domain = "orders", topic = "orders/placed/v2/{id}" },
]
application = [{ name = "shop", publishes = ["placed"] }]
"#;

fn sampling(site: &Site, arguments: &[&str]) -> Process {
    let mut process = Process::spawn(&mut site.command(arguments));
    process.stderr.wait_for("sampling");
    process
}

#[test]
fn a_list_gives_a_catalog_that_can_be_checked_applied_and_audited() {
    let site = Site::serving();
    site.write(
        "a.txt",
        "\u{feff}shop/placed/v1/12\r\n\r\nshop/paid/v1/13\r\n",
    );
    let found = site.run(&["catalog", "discover", "a.txt"]).succeeded();
    assert!(
        found.contains("topic = \"shop/{action}/v1/{id}\""),
        "{found}"
    );

    let mut piped = Process::spawn(&mut site.command(&["catalog", "discover", "-"]));
    piped.write("shop/placed/v1/12\nshop/paid/v1/13");
    assert_eq!(piped.finish().succeeded(), found);

    let audit = ["catalog", "audit", "--topics", "a.txt", "--check"];
    site.run(&audit)
        .failed_saying(&["the broker has no catalog"]);
    site.write("a.toml", found);
    site.run(&["check", "a.toml"]).succeeded();
    site.run(&["apply", "a.toml"]).succeeded();
    site.run(&audit).succeeded();
    site.write("a.txt", "shop/paid/v1/x");
    let report = site.run(&audit).failed_saying(&["breaks the catalog"]);
    assert!(report.contains("is not of the type integer"), "{report}");
}

#[test]
fn a_bad_or_empty_list_is_refused() {
    let site = Site::new();
    for (list, why) in [
        ("a\nb\u{7}", "a.txt: line 2"),
        (&*"a".repeat(9000), "4096"),
        ("\n", "no topics"),
    ] {
        site.write("a.txt", list);
        site.run(&["catalog", "discover", "a.txt"])
            .failed_saying(&[why]);
    }
}

#[test]
fn live_traffic_is_discovered_and_audited() {
    let site = Site::serving();
    site.write("a.toml", ORDERS);
    let discover = sampling(
        &site,
        &[
            "catalog", "discover", "--filter", "orders/>", "--count", "2",
        ],
    );
    let audit = sampling(
        &site,
        &["catalog", "audit", "a.toml", "--json", "--count", "3"],
    );
    for topic in ["stray/7", "orders/placed/v1/1", "orders/placed/v1/2"] {
        site.run(&["pub", topic, "x"]).succeeded();
    }
    let found = discover.finish().succeeded();
    assert!(
        found.contains("orders/placed/v1/{id}") && !found.contains("stray"),
        "{found}"
    );
    let report: Value = serde_json::from_str(&audit.finish().succeeded()).unwrap();
    assert_eq!(report["outside"][0]["template"], "stray/{stray-id}");
    assert_eq!(report["retired"][0]["count"], 2);
    assert_eq!(report["never_seen"], json!(["placed@2"]));
}

#[test]
fn a_sample_goes_on_after_the_broker_cuts_it_off_as_slow() {
    let site = Site::new();
    site.write(
        "a.toml",
        "[limits]\nmax_message_size = '64 KiB'\nmax_subscriber_backlog = '1 MiB'",
    );
    let broker = Broker::start_with(&["--config", site.path("a.toml").to_str().unwrap()]);
    let mut log = broker.subscribe(&["#LOG/>"]);
    let mut discover = broker.spawn(&["catalog", "discover", "--duration", "1h"]);
    discover.stderr.wait_for("sampling");
    discover.signal("STOP");
    let mut flood = broker.spawn(&["pub", "flood/v1/7", "--lines"]);
    flood.write(format!("{}\n", "x".repeat(32 << 10)).repeat(1000));
    flood.finish().succeeded();
    log.stdout.wait_for("SLOW_SUBSCRIBER");
    discover.signal("CONT");
    discover.stderr.wait_for("connected again");
    discover.signal("INT");
    assert!(discover.finish().succeeded().contains("flood/v1/{id}"));
}

#[test]
fn a_schedule_has_the_format_that_its_name_says() {
    let site = Site::new();
    site.write("a.toml", ORDERS);
    let schedule = |more: &[&str]| site.run(&[&["catalog", "schedule", "a.toml"], more].concat());
    assert!(schedule(&[]).succeeded().contains("```mermaid"));
    assert!(
        schedule(&["--format", "csv"])
            .succeeded()
            .starts_with("\"vpn\",")
    );
    schedule(&["--output", "a.HTML"]).succeeded();
    assert!(
        fs::read_to_string(site.path("a.HTML"))
            .unwrap()
            .contains("<svg")
    );
    schedule(&["--output", "a.toml"]).failed_saying(&["--format"]);
}
