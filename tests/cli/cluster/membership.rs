//! `cluster status`, `add` and `remove`.

use serde_json::Value;

use super::fixture::{ALL, Cluster, ORDERS, others};
use super::member::Member;
use crate::process::eventually;

fn names(status: &Value) -> Vec<&str> {
    let members = status["members"].as_array().unwrap().iter();
    members.map(|it| it["name"].as_str().unwrap()).collect()
}

/// Runs a command until the members are these. An election may hide that it has worked.
#[track_caller]
fn change(asked: &Member, arguments: &[&str], wanted: &[&str]) {
    eventually(|| {
        let outcome = asked.site.run(&[&["cluster"], arguments].concat());
        let status = eventually(|| asked.status());
        let is_done = names(&status) == wanted;
        assert!(is_done || !outcome.status.success(), "{status}");
        is_done.then_some(()).ok_or(outcome)
    });
}

#[test]
fn status_gives_each_role_and_names_a_member_that_is_away() {
    let mut cluster = Cluster::formed(ORDERS);
    let status = eventually(|| {
        let printed = cluster[1].insist(&["cluster", "status", "--json"]);
        let status: Value = serde_json::from_str(&printed).unwrap();
        let is_well = |it: &Value| it["lag"] == 0 && it["problem"].is_null();
        let are_well = status["members"].as_array().unwrap().iter().all(is_well);
        are_well.then_some(status).ok_or(printed)
    });
    assert_eq!(names(&status), ["a", "b", "c"]);
    for member in status["members"].as_array().unwrap() {
        let leads = member["name"] == status["leader"];
        assert_eq!(member["role"], if leads { "leader" } else { "follower" });
        let address = member["address"].as_str().unwrap();
        assert!(address.starts_with(&cluster[0].address.ip().to_string()));
    }

    cluster[2].kill();
    cluster[0].store("orders", &["missed"]);
    let away = cluster.wait_for_status(0, 2, |it| it["lag"] != 0 && it["problem"].is_string());
    let table = cluster[0].insist(&["cluster", "status"]);
    assert!(table.contains("leader") && table.contains(away["address"].as_str().unwrap()));
}

#[test]
fn a_single_node_with_data_grows_to_three_members() {
    let mut cluster = Cluster::new("");
    cluster[0].start_alone();
    cluster[0].insist(&["queue", "create", "orders", "--subscribe", "orders"]);
    cluster[0].store("orders", &["alone"]);
    cluster[0].stop();
    cluster.configure(0, &[0], "");
    cluster[0].start();
    cluster[0].store("orders", &["a"]);

    for new in [1, 2] {
        cluster.configure(new, &ALL[..=new], "");
        cluster[new].start();
        let (name, address) = (cluster[new].name, cluster[new].address.to_string());
        let wanted = &["a", "b", "c"][..=new];
        change(&cluster[new - 1], &["add", name, &address], wanted);
        cluster.leader_of(&ALL[..=new]);
        cluster[new].store("orders", &[name]);
    }
    cluster[0].kill();
    assert_eq!(cluster[1].browse("orders"), ["alone", "a", "b", "c"]);

    // Its file still lists only itself, and that must not make it a cluster of one again.
    cluster[1].store("orders", &["without a"]);
    cluster.start();
    assert_eq!(cluster[0].browse("orders").len(), 5);

    // Nor must it when that file is all that it has left.
    cluster[0].kill();
    cluster[0].wipe();
    cluster.leader_of(&[1, 2]);
    cluster.start();
    cluster[1].kill();
    assert_eq!(cluster[0].browse("orders").len(), 5);
}

#[test]
fn the_leader_and_then_a_follower_are_removed() {
    let mut cluster = Cluster::formed(ORDERS);
    cluster[0].store("orders", &["three"]);
    let unknown = cluster[0].site.run(&["cluster", "remove", "nobody"]);
    unknown.failed_saying(&["nobody"]);

    let leader = cluster.leader();
    let mut rest = others(leader);
    rest.sort();
    let wanted = rest.map(|it| cluster[it].name);
    change(
        &cluster[rest[0]],
        &["remove", cluster[leader].name],
        &wanted,
    );
    cluster[rest[1]].store("orders", &["two"]);
    // Its file still lists it, which brings it back no more than a restart does.
    cluster[leader].kill();
    cluster[leader].start();
    cluster.stays_unready(&[leader]);
    assert_eq!(names(&eventually(|| cluster[rest[0]].status())), wanted);

    let last = cluster.leader_of(&rest);
    let follower = rest[usize::from(rest[0] == last)];
    let wanted = [cluster[last].name];
    change(&cluster[last], &["remove", cluster[follower].name], &wanted);
    cluster[follower].kill();
    cluster[last].store("orders", &["one"]);
    assert_eq!(cluster[last].browse("orders"), ["three", "two", "one"]);
}
