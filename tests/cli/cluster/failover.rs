//! Losing the leader, and what clients find afterwards.

use std::io;
use std::num::NonZeroU16;
use std::thread;
use std::time::{Duration, Instant};

use topicmesh_mqtt::QoS::{AtLeastOnce, ExactlyOnce};
use topicmesh_mqtt::Version::V5;
use topicmesh_mqtt::{AckKind, Packet, Publish, QoS};

use super::fixture::{Cluster, ORDERS, others};
use super::member::Member;
use super::network::Cut;
use super::request;
use crate::client::{Delivery, publication};
use crate::crashes::link::{Identity, Link};
use crate::mock::Mock;
use crate::process::{Process, eventually};

const EVERYTHING: &str = r#"
[[queue]]
name = "payments"
subscriptions = ["payments"]

[[cache]]
topics = ["prices/>"]

[[replay]]
topics = ["prices/>"]

[[user]]
name = "ann"
password_env = "TOPICMESH_PASSWORD"
acl = "own"

[[acl]]
name = "own"
publish = { default = "disallow", exceptions = ["notes/$client-username"] }

[[domain]]
name = "shop"
owner = "shop-team"
prefix = "shop"

[[event]]
name = "sold"
domain = "shop"
topic = "shop/sold/v1/{item}"
levels = { item = { values = ["beer"] } }
"#;
const ID: NonZeroU16 = NonZeroU16::MIN;

fn publish(link: &mut Link, qos: QoS, topic: &str, payload: &str) -> io::Result<()> {
    link.send(Packet::Publish(Publish {
        qos,
        id: Some(ID),
        ..publication(topic, payload.as_bytes())
    }))
}

/// Waits for an answer of this kind, and says whether it is a success.
fn answer(link: &mut Link, kind: AckKind) -> io::Result<bool> {
    match link.receive()? {
        Packet::Ack(ack) if ack.kind == kind => Ok(!ack.reason.is_error()),
        other => panic!("expected {kind:?}, got {other:?}"),
    }
}

fn next_message(link: &mut Link) -> io::Result<Delivery> {
    loop {
        if let Packet::Publish(message) = link.receive()? {
            return Ok(message.into());
        }
    }
}

/// Connects a consumer of `orders`, which holds the first message.
fn hold_an_order(name: &'static str, member: &Member) -> io::Result<(Link, Delivery)> {
    let mut link = Identity::new(name, V5).connect(member.mqtt)?;
    link.subscribe("$queue/orders", AtLeastOnce)?;
    next_message(&mut link).map(|message| (link, message))
}

/// The leader, with something that `connect` has made while it led.
fn at_the_leader<T>(cluster: &Cluster, connect: impl Fn(&Member) -> io::Result<T>) -> (usize, T) {
    eventually(|| {
        let leader = cluster.leader();
        let made = connect(&cluster[leader])?;
        let has_led = cluster.leader() == leader;
        (has_led.then_some((leader, made))).ok_or(io::Error::other("the leader has changed"))
    })
}

#[test]
fn every_kind_of_state_survives_the_leader() {
    let mut cluster = Cluster::formed(&format!("[node]\nallow_anonymous = true\n{ORDERS}"));
    let first = &cluster[0];
    first.site.write("everything.toml", EVERYTHING);
    let mut apply = first.site.command(&["apply", "everything.toml"]);
    let token = std::fs::read_to_string(first.site.path("topicmesh-data/admin-token")).unwrap();
    apply.env("TOPICMESH_TOKEN", token.trim());
    apply.env("TOPICMESH_PASSWORD", "sesame");
    eventually(|| Process::spawn(&mut apply).finish().result());
    let declared = first.insist(&["export"]);

    let (mut reader, mut payer) = (Identity::new("reader", V5), Identity::new("payer", V5));
    eventually(|| {
        let mut link = reader.connect(first.mqtt)?;
        link.subscribe("news", AtLeastOnce)?;
        link.receive().map(drop)
    });
    first.store("news", &["while away"]);
    first.store("orders", &["held", "waiting"]);
    first.store("prices/gold", &["1", "2"]);
    first.insist(&["pub", "door", "shut", "--retain", "--persistent"]);
    let mut pay = |member: &Member| {
        let mut link = payer.connect(member.mqtt)?;
        publish(&mut link, ExactlyOnce, "payments", "once")?;
        answer(&mut link, AckKind::PubRec).map(|is_stored| assert!(is_stored))
    };
    eventually(|| pay(first));
    let (leader, _holder) = at_the_leader(&cluster, |it| hold_an_order("holder", it));

    cluster[leader].kill();
    let next = &cluster[others(leader)[0]];
    let (_, order) = eventually(|| hold_an_order("heir", next));
    assert_eq!((order.text(), order.duplicate), ("held", true));
    assert!(order.user_property("topicmesh-delivery-count").is_some());
    assert_eq!(next.browse("orders"), ["held", "waiting"]);

    let news = eventually(|| next_message(&mut reader.connect(next.mqtt)?));
    assert_eq!(news.text(), "while away");
    // The packet identifier has not been released, so this is the same message.
    eventually(|| pay(next));
    assert_eq!(next.browse("payments"), ["once"]);

    let values = next.insist(&["cache", "get", ">"]);
    assert_eq!(values, "door shut\nprices/gold 2\n");
    let replayed = next.insist(&["replay", "prices/>", "--no-follow", "--payload-only"]);
    assert_eq!(replayed, "1\n2\n");

    assert_eq!(next.insist(&["export"]), declared);
    for (password, topic, status) in [
        ("sesame", "notes/ann", 200),
        ("sesame", "notes/bob", 403),
        ("barley", "notes/ann", 401),
    ] {
        let answer = next.post_as(request::LOCALHOST, "ann", password, topic);
        assert_eq!(answer.status, status, "{answer:?}");
    }
    for (item, status) in [("beer", 200), ("milk", 400)] {
        let line = format!("POST /TOPIC/shop/sold/v1/{item}");
        let answer = eventually(|| next.request(&line, &[], "")?.decided());
        assert_eq!(answer.status, status, "{answer:?}");
    }
}

#[test]
fn a_paused_former_leader_does_no_harm_on_waking() {
    let mut cluster = Cluster::formed(ORDERS);
    cluster[0].store("orders", &["held"]);
    let (old, (mut stale, held)) = at_the_leader(&cluster, |it| hold_an_order("stale", it));
    cluster[old].signal("STOP");
    let new = cluster.leader_of(&others(old));
    cluster[new].store("orders", &["later"]);

    // These wait in the socket. On waking, it reads them before it can know that it was replaced.
    let _ = (stale.acknowledge(AckKind::PubAck, held.id.unwrap()))
        .and_then(|()| publish(&mut stale, AtLeastOnce, "orders", "stale"))
        .and_then(|()| stale.wait(Instant::now()));
    cluster[old].signal("CONT");
    let end = stale.receive().expect_err("the connection ends unanswered");
    assert_ne!(end.kind(), io::ErrorKind::TimedOut);

    cluster[old].store("orders", &["last"]);
    assert_eq!(cluster[old].browse("orders"), ["held", "later", "last"]);
}

#[test]
fn a_paused_former_leader_sends_no_webhook_request_that_was_waiting() {
    const HOLD: Duration = Duration::from_secs(3);
    let mock = Mock::start();
    let mut cluster = Cluster::formed(&format!(
        "{ORDERS}[[webhook]]\nname = 'shop'\nqueue = 'orders'\nconcurrency = 2\nurl = 'http://{}/'",
        mock.address
    ));
    cluster[0].store("orders", &["refused"]);
    let retry_after = format!("Retry-After: {}", HOLD.as_secs());
    mock.next().answer_with(503, &[&retry_after], "");
    let endpoint = thread::spawn(move || {
        let calls = std::iter::repeat_with(|| mock.next()).inspect(|it| it.answer(200));
        Vec::from_iter(calls.take_while(|it| it.body != "last"))
    });
    eventually(|| {
        let mut logs = cluster.members.iter_mut().map(Member::log);
        let is_holding = logs.any(|it| it.contains("WEBHOOK_FAILED"));
        is_holding.then_some(()).ok_or("no request has failed")
    });
    let hold_ends = Instant::now() + HOLD;
    // The webhook takes this at once, and has only the hold to wait for.
    cluster[0].store("orders", &["waiting"]);

    let old = cluster.leader();
    cluster[old].signal("STOP");
    let new = cluster.leader_of(&others(old));
    eventually(|| {
        let left = cluster[new].browse("orders");
        let is_due = left.is_empty() && Instant::now() > hold_ends;
        is_due.then_some(()).ok_or(left)
    });
    let woken = Instant::now();
    cluster[old].signal("CONT");
    cluster[old].store("orders", &["last"]);
    let calls = endpoint.join().unwrap();
    assert!(calls.iter().any(|it| it.body == "waiting"), "{calls:#?}");
    assert!(calls.iter().all(|it| it.arrived < woken), "{calls:#?}");
}

#[test]
fn a_leader_in_the_minority_acknowledges_nothing_and_is_not_ready() {
    let cluster = Cluster::formed(ORDERS);
    let connect = |member: &Member| Identity::new("stranded", V5).connect(member.mqtt);
    let (old, mut link) = at_the_leader(&cluster, connect);
    cluster.network.isolate(old, Cut::BlackHole);
    let answer = publish(&mut link, AtLeastOnce, "orders", "minority")
        .and_then(|()| answer(&mut link, AckKind::PubAck));
    assert_ne!(answer.unwrap_err().kind(), io::ErrorKind::TimedOut);

    let unready = eventually(|| cluster[old].readiness()?.having(503));
    assert!(unready.body.contains("majority"), "{unready:?}");
    let health = request::get(cluster[old].http, "/healthz").unwrap();
    assert_eq!(health.status, 200);
    let new = cluster.leader_of(&others(old));
    cluster[new].store("orders", &["majority"]);
    cluster.wait_for_status(new, old, |it| it["problem"].is_string());
    let read = cluster[old].request("GET /api/v1/queues/orders", &[], "");
    assert_eq!(read.unwrap().status, 503);

    cluster.network.mend();
    assert_eq!(cluster[old].browse("orders"), ["majority"]);
}

#[test]
fn a_member_that_nobody_can_reach_does_not_lead() {
    let mut cluster = Cluster::formed(ORDERS);
    cluster.members.iter_mut().for_each(Member::kill);
    cluster.network.cut(Cut::Reset, |_, to| to == 2);
    // Only its own calls could make a majority now.
    cluster[2].start();
    cluster[1].start();
    cluster.stays_unready(&[1, 2]);

    cluster.network.mend();
    cluster.start();
    cluster[2].store("orders", &["reached"]);
}

#[test]
fn a_stopping_leader_hands_over_first() {
    let mut cluster = Cluster::formed(ORDERS);
    cluster[0].store("orders", &["before"]);
    let reigns = |cluster: &mut Cluster| {
        let logs = cluster.members.iter_mut().map(Member::log);
        logs.collect::<String>()
            .matches("leads the cluster")
            .count()
    };
    // It waits only briefly for its heir, which may not do on a busy machine.
    eventually(|| {
        cluster.start();
        let (old, before) = (cluster.leader(), reigns(&mut cluster));
        cluster[old].stop();
        // Nobody can be elected from here on.
        cluster.network.cut(Cut::BlackHole, |_, _| true);
        for member in others(old) {
            eventually(|| cluster[member].readiness()?.having(503));
        }
        let has_heir = reigns(&mut cluster) > before;
        cluster.network.mend();
        assert_eq!(cluster[others(old)[0]].browse("orders"), ["before"]);
        has_heir.then_some(()).ok_or("it left without an heir")
    });
}
