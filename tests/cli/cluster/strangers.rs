//! Who may be a member.

use std::fs;

use serde_json::Value;

use super::fixture::{ALL, Cluster, ORDERS};
use super::member::{DATA, FILE, Member};
use crate::process::eventually;
use crate::tls::fixture::Pki;

/// Asserts that `c` gets nothing from the other two, which go on without it and say so.
#[track_caller]
fn assert_c_is_refused(cluster: &Cluster, payload: &str, why: &str) {
    cluster[0].store("orders", &[payload]);
    cluster.stays_unready(&[2]);
    let says_why = |it: &Value| it["problem"].as_str().is_some_and(|it| it.contains(why));
    cluster.wait_for_status(0, 2, says_why);
    let read = cluster[2].request("GET /api/v1/queues/orders", &[], "");
    assert_eq!(read.unwrap().status, 503);
    assert!(!cluster[2].has_on_disk(payload));
}

#[test]
fn members_speak_mutual_tls_and_refuse_another_ca_or_name() {
    let (ours, theirs) = (Pki::new(), Pki::new());
    let file = |pki: &Pki, name: &str, ca: &str| {
        let [certificate, key] = ["pem", "key"].map(|it| pki.path(&format!("{name}.{it}")));
        let ca = ours.path(ca);
        format!("certificate = '{certificate}'\nkey = '{key}'\nca = '{ca}'\n{ORDERS}")
    };
    let mut cluster = Cluster::new("");
    for member in ALL {
        let name = cluster[member].name;
        ours.cert(&["member", name]).succeeded();
        cluster.configure(member, &ALL, &file(&ours, name, "ca.pem"));
    }
    cluster.start();
    let overheard = cluster.network.overhear(|| {
        for member in &cluster.members {
            member.store("orders", &[format!("secret of {}", member.name)]);
        }
    });
    assert!(!overheard.is_empty());
    assert_eq!(memchr::memmem::find(&overheard, b"secret of"), None);

    // It trusts both CAs, so that the refusal is the others'.
    theirs.cert(&["member", "c"]).succeeded();
    let both = [&ours, &theirs].map(|it| fs::read(it.path("ca.pem")).unwrap());
    fs::write(ours.path("both.pem"), both.concat()).unwrap();
    cluster[2].kill();
    cluster.configure(2, &ALL, &file(&theirs, "c", "both.pem"));
    cluster[2].start();
    assert_c_is_refused(&cluster, "not for another CA", "certificate");

    ours.cert(&["member", "d"]).succeeded();
    cluster[2].kill();
    cluster.configure(2, &ALL, &file(&ours, "d", "ca.pem"));
    let misnamed = cluster[2].site.spawn_serve(&["--config", FILE]).finish();
    misnamed.failed_saying(&["d.pem", "cert member c"]);

    // To get as far as the others, it must call itself d, while it listens where they expect c.
    let text = fs::read_to_string(cluster[2].site.path(FILE)).unwrap();
    let text = text.replace("'c'", "'d'").replace(", c = ", ", d = ");
    cluster[2].site.write(FILE, text);
    cluster[2].wipe();
    cluster[2].start();
    assert_c_is_refused(&cluster, "not for another name", "c.member.topicmesh");

    cluster[2].kill();
    cluster[2].wipe();
    cluster.configure(2, &ALL, &file(&ours, "c", "ca.pem"));
    cluster.start();
    assert_eq!(cluster[2].browse("orders").len(), 5);
}

#[test]
fn a_member_of_another_cluster_is_refused_and_keeps_its_data() {
    let mut other = Cluster::formed(ORDERS);
    other[2].store("orders", &["theirs"]);
    eventually(|| other[2].has_on_disk("theirs").then_some(()).ok_or("behind"));
    other.members.iter_mut().for_each(Member::kill);

    let mut cluster = Cluster::formed(ORDERS);
    cluster[2].kill();
    cluster[2].wipe();
    fs::rename(other[2].site.path(DATA), cluster[2].site.path(DATA)).unwrap();
    cluster[2].start();
    assert_c_is_refused(&cluster, "only for us", "another cluster");
    assert_eq!(cluster[1].browse("orders"), ["only for us"]);
    assert!(cluster[2].has_on_disk("theirs"));
}
