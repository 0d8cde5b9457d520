//! Members that have lost their data, and clusters that have lost their members.

use super::fixture::{Cluster, ORDERS, others};
use super::member::{DATA, Member};
use super::network::Cut;
use crate::process::eventually;
use crate::site::Site;
use crate::store::{damage_at, flip_a_bit};

const THREE: [&str; 3] = ["first order", "second order", "third order"];

/// Stops a member, and makes its store a single node's.
fn recover(member: &mut Member) {
    member.stop();
    let recover = ["cluster", "recover", "--data-dir", DATA];
    member.site.run(&recover).succeeded();
}

#[test]
fn a_wiped_member_does_not_vote_until_it_has_caught_up() {
    let mut cluster = Cluster::formed(ORDERS);
    let [keeper, wiped, behind] = [0, 1, 2];
    cluster.network.isolate(behind, Cut::Reset);
    cluster[keeper].store("orders", &THREE);

    // With the wiped member's vote, the one that never had the messages would lead.
    cluster[keeper].kill();
    cluster[wiped].kill();
    cluster[wiped].wipe();
    cluster[wiped].start();
    cluster.network.mend();
    cluster.stays_unready(&[wiped, behind]);

    cluster.start();
    cluster[keeper].kill();
    assert_eq!(cluster[wiped].browse("orders"), THREE);
}

#[test]
fn a_wiped_member_catches_up_while_traffic_goes_on() {
    let mut cluster = Cluster::formed(&format!("{ORDERS}[[queue]]\nname = 'bulk'"));
    // More than a segment, so that the leader has a checkpoint.
    let megabyte = "0123456789abcdef".repeat(1 << 16);
    for number in 0..70 {
        let key = format!("Idempotency-Key: {number}");
        eventually(|| (cluster[0].request("POST /QUEUE/bulk", &[&key], &megabyte)?).having(200));
    }
    cluster[2].kill();
    cluster[2].wipe();
    cluster[2].start();

    let mut orders = Vec::new();
    eventually(|| {
        orders.push(format!("order {}.", orders.len()));
        cluster[0].store("orders", &orders[orders.len() - 1..]);
        cluster[2].readiness()?.having(200)
    });

    // Nothing is stored without it now, so it has all that came before.
    cluster[1].kill();
    orders.push("last order".into());
    cluster[0].store("orders", &["last order"]);
    recover(&mut cluster[2]);
    cluster[2].site.run(&["store", "check"]).succeeded();
    cluster[2].start_alone();
    assert_eq!(cluster[2].browse("orders"), orders);
    let bulk = cluster[2].site.json(&["queue", "show", "bulk"]);
    assert_eq!(bulk[0]["messages"], 70);
}

#[test]
fn a_member_with_a_flipped_bit_cannot_lead_and_is_repaired_from_its_peers() {
    damage_one_while_the_leader_is_down(|site| flip_a_bit(site, b"third order"));
}

#[test]
fn a_member_whose_log_is_cut_short_cannot_lead_and_is_repaired_from_its_peers() {
    damage_one_while_the_leader_is_down(|site| {
        damage_at(site, b"second order", |file, at, _| file.set_len(at))
    });
}

/// `damage` returns the name of the file.
fn damage_one_while_the_leader_is_down(damage: fn(&Site) -> String) {
    let mut cluster = Cluster::formed(ORDERS);
    let leader = cluster.leader();
    let [damaged, behind] = others(leader);
    // Its log is the longer of the two that will be left, so only the damage keeps it from leading.
    cluster.network.isolate(behind, Cut::Reset);
    cluster[leader].store("orders", &THREE);
    cluster[leader].kill();
    cluster[damaged].kill();
    let file = damage(&cluster[damaged].site);
    cluster[damaged].start();
    cluster.network.mend();
    cluster.stays_unready(&[damaged, behind]);
    assert!(cluster[damaged].log().contains(&file));

    cluster.start();
    assert_eq!(cluster[behind].browse("orders"), THREE);
    assert_eq!(cluster[damaged].files(&format!("{file}.damaged")).len(), 1);
    recover(&mut cluster[damaged]);
    cluster[damaged].start_alone();
    assert_eq!(cluster[damaged].browse("orders"), THREE);
}

#[test]
fn one_survivor_is_recovered_and_a_new_cluster_forms_from_it() {
    let mut cluster = Cluster::formed(ORDERS);
    // The last that it hears of is a message, which it cannot know to have been acknowledged.
    let leader = cluster.leader();
    let [survivor, third] = others(leader);
    cluster[third].kill();
    cluster[leader].store("orders", &THREE);
    cluster[leader].kill();
    let running = ["cluster", "recover", "--data-dir", DATA];
    (cluster[survivor].site.run(&running)).failed_saying(&["in use"]);

    recover(&mut cluster[survivor]);
    for lost in [leader, third] {
        cluster[lost].wipe();
    }
    cluster.start();
    cluster[survivor].kill();
    assert_eq!(cluster[third].browse("orders"), THREE);
}

#[test]
fn a_backup_of_a_cluster_restores_as_a_single_node() {
    let cluster = Cluster::formed(ORDERS);
    let follower = &cluster[others(cluster.leader())[0]];
    follower.store("orders", &THREE[..2]);
    let mut single = Site::new();
    let archive = single.path("monday.tar");
    follower.insist(&["backup", archive.to_str().unwrap()]);
    drop(cluster);

    single.run(&["restore", "monday.tar"]).succeeded();
    single.start(&[]);
    single.store("orders", &THREE[2..]);
    let browsed = single.run(&["queue", "browse", "orders", "--payload-only"]);
    assert!(browsed.succeeded().lines().eq(THREE));
}
