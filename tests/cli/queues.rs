//! The `queue` commands, and the options of `pub` that queues act on.

use std::fs::File;

use serde_json::json;
use tokio::time::timeout;
use topicmesh_client::{Options, Reason, Subscription};

use crate::process::{PATIENCE, Process};
use crate::site::Site;

const DEAD: &str = "#DEAD_MSG_QUEUE";

/// A broker whose queue `q` subscribes to `t`.
fn site_with_queue(options: &[&str]) -> Site {
    let site = Site::serving();
    site.run(&[&["queue", "create", "q", "--subscribe", "t"], options].concat())
        .succeeded();
    site
}

fn consume(site: &Site, arguments: &[&str]) -> String {
    site.run(&[&["queue", "consume", "--payload-only"], arguments].concat())
        .succeeded()
}

#[test]
fn a_queue_is_created_listed_shown_purged_and_deleted() {
    let site = Site::serving();
    let create = [
        "queue",
        "create",
        "eu/100% ü",
        "--subscribe",
        "a/>",
        "--subscribe",
        "!a/b",
    ];
    site.run(&create).succeeded();
    site.run(&create).failed_saying(&["eu/100% ü", "exists"]);
    site.store("a/a", &["one", "two"]);
    site.store("a/b", &["left out"]);

    let table = site.run(&["queue", "list"]).succeeded();
    let row = table
        .lines()
        .find_map(|line| line.strip_prefix("eu/100% ü"));
    assert_eq!(row.unwrap().split_whitespace().next(), Some("2"), "{table}");
    let shown = site.run(&["queue", "show", "eu/100% ü"]).succeeded();
    assert!(
        shown.contains("messages = 2") && shown.contains("\"!a/b\""),
        "{shown}"
    );

    let purged = site.run(&["queue", "purge", "eu/100% ü"]).succeeded();
    assert!(purged.contains("deleted 2 messages"));
    site.run(&["queue", "delete", "eu/100% ü"]).succeeded();
    for command in ["show", "delete", "purge", "redrive", "browse", "consume"] {
        site.run(&["queue", command, "eu/100% ü"])
            .failed_saying(&["eu/100% ü"]);
    }
}

#[test]
fn create_takes_every_setting() {
    let settings = json!({
        "selector": "a = 1", "access": "non-exclusive", "partitions": 4, "owner": "ann",
        "permission": "browse", "max_size": "2 MiB", "max_messages": 9, "on_full": "discard",
        "low_priority_limit": 5, "max_ttl": "1h", "delivery_delay": "2s", "max_redeliveries": 3,
        "redelivery_delay": "1s", "max_redelivery_delay": "9s", "dead_message_queue": DEAD,
        "max_unacknowledged": 7,
    });
    let settings = settings.as_object().unwrap();
    let options = settings.iter().map(|(name, value)| {
        format!(
            "--{}={}",
            name.replace('_', "-"),
            value.to_string().trim_matches('"')
        )
    });
    let options: Vec<_> = options.chain(["--no-egress".into()]).collect();
    let site = site_with_queue(&Vec::from_iter(options.iter().map(String::as_str)));
    let queue = &site.json(&["queue", "show", "q"])[0]["queue"];
    for (name, value) in settings {
        assert_eq!(queue[name], *value, "{name}");
    }
    assert_eq!(
        (&queue["ingress"], &queue["egress"]),
        (&json!(true), &json!(false))
    );

    site.run(&["queue", "create", "r", "--access", "shared"])
        .failed_saying(&["non-exclusive"]);
    site.run(&["queue", "create", "r", "--partitions", "1001"])
        .failed_saying(&["0 to 1000"]);
}

#[test]
fn a_name_that_a_url_would_drop_touches_no_other_queue() {
    let site = Site::serving();
    site.run(&["queue", "create", "messages"]).succeeded();
    for name in ["", ".", ".."] {
        site.run(&["queue", "purge", name])
            .failed_saying(&["cannot name a queue"]);
    }
    assert_eq!(site.queues(), ["messages"]);
}

#[test]
fn listing_and_browsing_go_on_past_one_page() {
    let site = site_with_queue(&[]);
    let tables = (0..250).map(|number| format!("[[queue]]\nname = 'n{number}'\n"));
    site.write("many.toml", tables.collect::<String>());
    site.run(&["apply", "many.toml"]).succeeded();
    assert_eq!(site.queues().len(), 251);

    let payloads: Vec<_> = (0..2500).map(|number| number.to_string()).collect();
    site.store("t", &payloads);
    let browsed = site
        .run(&["queue", "browse", "q", "--payload-only"])
        .succeeded();
    assert!(browsed.lines().eq(&payloads));
    assert_eq!(
        site.run(&["queue", "browse", "q", "--count", "2"])
            .succeeded(),
        "t 0\nt 1\n"
    );
}

#[test]
fn consuming_a_count_leaves_the_rest_untouched() {
    let site = site_with_queue(&["--max-redeliveries", "0"]);
    site.store("t", &["1", "2", "3", "4", "5"]);
    assert_eq!(consume(&site, &["q", "--count", "2"]), "1\n2\n");
    assert_eq!(consume(&site, &["q", "--count", "1"]), "3\n");
    let left = site.json(&["queue", "browse", "q"]);
    let left: Vec<_> = (left.iter())
        .map(|it| json!([it["payload"], it["failed_deliveries"]]))
        .collect();
    assert_eq!(left, [json!(["4", 0]), json!(["5", 0])]);
}

#[test]
fn a_count_may_exceed_what_a_consumer_can_hold_at_once() {
    let site = site_with_queue(&["--max-redeliveries", "0", "--max-unacknowledged", "64"]);
    let payloads: Vec<_> = (0..1000).map(|number| number.to_string()).collect();
    site.store("t", &payloads);
    for expected in [&payloads[..700], &payloads[700..]] {
        let printed = consume(&site, &["q", "--count", &expected.len().to_string()]);
        assert!(printed.lines().eq(expected));
    }
    assert_eq!(site.json(&["queue", "show", "q"])[0]["messages"], 0);
}

#[test]
fn a_consumer_without_a_count_waits_for_more() {
    let site = site_with_queue(&[]);
    site.store("t", &["early"]);
    let mut consumer = Process::spawn(&mut site.command(&["queue", "consume", "q"]));
    consumer.stdout.wait_for("t early");
    site.store("#P2P/QUE/q", &["late"]);
    consumer.stdout.wait_for("#P2P/QUE/q late");
}

#[test]
#[cfg(target_os = "linux")]
fn a_message_that_cannot_be_written_out_stays_in_the_queue() {
    let site = site_with_queue(&[]);
    site.store("t", &["precious"]);
    let mut command = site.command(&["queue", "consume", "q", "--count", "1"]);
    let full = File::options().write(true).open("/dev/full").unwrap();
    Process::spawn(command.stdout(full))
        .finish()
        .failed_saying(&["standard output"]);
    assert_eq!(consume(&site, &["q", "--count", "1"]), "precious\n");
}

#[test]
fn a_selector_picks_messages_and_a_bad_one_is_refused() {
    let site = site_with_queue(&[]);
    for region in ["eu", "ca"] {
        let property = format!("region={region}");
        site.run(&["pub", "t", region, "--persistent", "--property", &property])
            .succeeded();
    }
    let browse = ["queue", "browse", "q", "--selector", "region = 'ca'"];
    assert_eq!(site.run(&browse).succeeded(), "t ca\n");
    assert_eq!(
        consume(&site, &["q", "--count", "1", "--selector", "region = 'ca'"]),
        "ca\n"
    );
    assert_eq!(site.run(&browse[..3]).succeeded(), "t eu\n");
    for command in ["browse", "consume"] {
        site.run(&["queue", command, "q", "--selector", "region ="])
            .failed_saying(&["selector"]);
    }
}

#[test]
fn pub_sets_priority_delay_and_id() {
    let site = site_with_queue(&[]);
    for options in [
        &["later", "--priority", "9", "--delay", "1h"][..],
        &["once", "--id", "order-7", "--partition-key", "ottawa"],
        &["twice", "--id", "order-7"],
        &["last", "--priority", "0"],
        &["first", "--priority", "8"],
    ] {
        site.run(&[&["pub", "--persistent", "t"], options].concat())
            .succeeded();
    }
    assert_eq!(
        consume(&site, &["q", "--count", "3"]),
        "first\nonce\nlast\n"
    );
    site.run(&["pub", "t", "x", "--priority", "10"])
        .failed_saying(&["0..=9"]);
    site.run(&["pub", "t", "--lines", "--id", "7"])
        .failed_saying(&["--lines", "--id"]);
}

/// Takes the first message of `q`, and rejects it.
async fn reject_one(site: &Site) {
    let url = format!("mqtt://{}", site.mqtt());
    let (client, mut messages) = Options::new().connect(&url).await.unwrap();
    client.subscribe(Subscription::queue("q")).await.unwrap();
    let arrival = timeout(PATIENCE, messages.recv()).await;
    let garbled = arrival.unwrap().unwrap().unwrap();
    client
        .reject(&garbled, Reason::PAYLOAD_FORMAT_INVALID)
        .unwrap();
    client.disconnect().await.unwrap();
}

#[tokio::test]
async fn a_dead_message_is_browsed_with_its_history_redriven_and_consumed() {
    let site = site_with_queue(&[]);
    site.store("t", &["garbled"]);
    reject_one(&site).await;
    let dead = site.json(&["queue", "browse", DEAD]);
    assert_eq!(
        (&dead[0]["topic"], &dead[0]["dead"]["queue"]),
        (&json!("t"), &json!("q"))
    );
    let redriven = site.run(&["queue", "redrive", DEAD]).succeeded();
    assert!(
        redriven.contains("sent 1 message back, and left 0"),
        "{redriven}"
    );

    reject_one(&site).await;
    assert_eq!(consume(&site, &[DEAD, "--count", "1"]), "garbled\n");
}

#[test]
fn every_command_has_an_example() {
    let (site, mut commands) = (Site::new(), vec![Vec::<String>::new()]);
    while let Some(command) = commands.pop() {
        let arguments: Vec<_> = command
            .iter()
            .map(String::as_str)
            .chain(["--help"])
            .collect();
        let help = site.run(&arguments).succeeded();
        assert!(command.is_empty() || help.contains("\nExample"), "{help}");
        let listed = help.lines().skip_while(|line| *line != "Commands:").skip(1);
        let names = listed.map_while(|line| line.split_whitespace().next());
        let names = names.filter(|name| *name != "help");
        commands.extend(names.map(|name| [&command[..], &[name.into()]].concat()));
    }
}
