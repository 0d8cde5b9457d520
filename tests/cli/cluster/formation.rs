//! How a cluster first comes to be, and what its files decide.

use std::io::{Read, Write};

use topicmesh_mqtt::{Packet, Version};

use super::fixture::{Cluster, ORDERS};
use super::member::{FILE, Member};
use super::request;
use crate::client::{encode, hello, socket};
use crate::process::{Process, eventually};

/// Gives a member the store of a single node, with one message in the queue `old`.
fn give_data(member: &mut Member, payload: &str) {
    member.start_alone();
    member.insist(&["queue", "create", "old", "--subscribe", "old"]);
    member.store("old", &[payload]);
    member.stop();
}

#[test]
fn two_members_serve_nobody_until_the_third_has_come() {
    let mut cluster = Cluster::new(ORDERS);
    cluster[0].start();
    cluster[1].start();
    let mut early = socket(cluster[0].mqtt);
    let connect = encode(Packet::Connect(hello("")), Version::V5);
    early.write_all(&connect).unwrap();
    cluster.stays_unready(&[0, 1]);
    assert_eq!(early.read(&mut [0]).unwrap_or(0), 0, "it got an answer");
    let health = request::get(cluster[1].http, "/healthz").unwrap();
    assert_eq!(health.status, 200);
    let refusal = cluster[1].request("POST /TOPIC/orders", &[], "early");
    let refusal = refusal.unwrap().having(503).unwrap();
    assert!(refusal.head.contains("retry-after: 1"), "{refusal:?}");
    assert!(refusal.body.starts_with(r#"{"error":"#), "{refusal:?}");

    cluster.start();
    cluster[2].store("orders", &["in time"]);
    assert_eq!(cluster[0].browse("orders"), ["in time"]);
}

#[test]
fn the_one_store_with_data_is_adopted() {
    let mut cluster = Cluster::new(ORDERS);
    give_data(&mut cluster[1], "from before");
    cluster.start();
    cluster[1].kill();
    cluster[0].store("old", &["from after"]);
    assert_eq!(cluster[2].browse("old"), ["from before", "from after"]);
}

#[test]
fn two_stores_with_data_are_refused_and_both_stay_whole() {
    let mut cluster = Cluster::new("");
    give_data(&mut cluster[0], "a");
    give_data(&mut cluster[2], "c");
    cluster[1].start();
    let mut holders = [0, 2].map(|it| cluster[it].site.spawn_serve(&["--config", FILE]));
    // Whichever learns of the other first may be gone before the other has learnt of it.
    let refused = eventually(|| {
        let refused = holders.iter_mut().position(Process::has_exited);
        refused.ok_or("both are running")
    });
    let other = ["so has member c", "so has member a"][refused];
    holders[refused].wait().failed_saying(&["has data", other]);
    cluster.stays_unready(&[1]);
    drop(holders);
    for member in [0, 2] {
        cluster[member].start_alone();
        assert_eq!(cluster[member].browse("old"), [cluster[member].name]);
    }
}

#[test]
fn a_stale_file_undoes_nothing() {
    let mut cluster = Cluster::formed(&format!("{ORDERS}[[queue]]\nname = 'retired'"));
    let newer = "[[queue]]\nname = 'orders'\nsubscriptions = ['sales']\n[[queue]]\nname = 'new'";
    cluster[0].site.write("newer.toml", newer);
    cluster[0].insist(&["apply", "newer.toml", "--prune"]);
    let applied = cluster[0].insist(&["export"]);
    assert!(applied.contains("sales") && !applied.contains("retired"));

    cluster.members.iter_mut().for_each(Member::kill);
    cluster.start();
    for member in &mut cluster.members {
        member.signal("HUP");
        member.site.broker().stderr.wait_for("not read again");
    }
    cluster[1].store("sales", &["kept"]);
    assert_eq!(cluster[2].insist(&["export"]), applied);
    assert_eq!(cluster[2].browse("orders"), ["kept"]);
}
