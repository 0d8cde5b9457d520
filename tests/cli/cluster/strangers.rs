//! Who may be a member.

use std::fs;

use super::fixture::{ALL, Cluster, ORDERS};
use super::member::{DATA, Member};
use crate::process::eventually;
use crate::tls::fixture::Pki;

/// Asserts that `c` gets nothing from the other two, which go on without it and say so.
#[track_caller]
fn assert_c_is_refused(cluster: &Cluster, payload: &str) {
    cluster[0].store("orders", &[payload]);
    cluster.stays_unready(&[2]);
    cluster.wait_for_status(0, 2, |it| it["problem"].is_string());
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
    for (payload, file) in [
        ("not for another CA", file(&theirs, "c", "both.pem")),
        ("not for another name", file(&ours, "b", "ca.pem")),
    ] {
        cluster[2].kill();
        cluster.configure(2, &ALL, &file);
        cluster[2].start();
        assert_c_is_refused(&cluster, payload);
    }

    cluster[2].kill();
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
    assert_c_is_refused(&cluster, "only for us");
    assert_eq!(cluster[1].browse("orders"), ["only for us"]);
    assert!(cluster[2].has_on_disk("theirs"));
}
