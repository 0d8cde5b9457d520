//! Clients of a follower, which the leader serves.

use std::io::{self, Read, Write};
use std::net::{IpAddr, SocketAddr};

use serde_json::Value;
use topicmesh_mqtt::{Connect, Packet, Reason, Version};

use super::fixture::{ALL, Cluster, others};
use super::member::Member;
use super::request::{LOCALHOST, dial, send};
use crate::client::{encode, hello};
use crate::process::eventually;
use crate::tls::fixture::Pki;

const PASSWORD: &str = "sesame";

/// Runs `check` on a follower, and again if that member might have led meanwhile.
fn through_a_follower(cluster: &Cluster, check: impl Fn(usize)) {
    eventually(|| {
        let leader = cluster.leader();
        check(others(leader)[0]);
        let has_led = cluster.leader() == leader;
        has_led.then_some(()).ok_or("the leader has changed")
    });
}

/// The reason in the CONNACK.
fn log_in(from: IpAddr, to: SocketAddr, user: &str) -> io::Result<Reason> {
    let connect = Packet::Connect(Connect {
        user_name: Some(user),
        password: Some(PASSWORD.as_bytes()),
        ..hello("")
    });
    let mut socket = dial(from, to)?;
    socket.write_all(&encode(connect, Version::V5))?;
    let mut connack = [0; 5];
    socket.read_exact(&mut connack)?;
    // It follows the flags, after a length of one or two bytes.
    Ok(Reason(connack[3 + usize::from(connack[1] >> 7)]))
}

#[test]
fn every_protocol_works_through_a_follower() {
    let cluster = Cluster::formed("");
    through_a_follower(&cluster, |follower| {
        let member = &cluster[follower];
        for way in [
            format!("--server mqtt://{}", member.mqtt),
            format!("--server ws://{}/mqtt", member.http),
            format!("--server amqp://{}", member.amqp),
            format!("--server http://{} --http", member.http),
        ] {
            for load in ["--count 40 --persistent", "--count 4 --size 1MiB"] {
                let line = format!("bench --json --publishers 2 {way} {load}");
                let report = member.insist(&line.split(' ').collect::<Vec<_>>());
                let report: Value = serde_json::from_str(&report).unwrap();
                assert_eq!(report["delivered"], report["published"], "{line}");
                assert_eq!(report["unexpected"], 0, "{line}");
            }
        }
    });
}

#[test]
fn a_relayed_client_is_judged_by_its_own_address_and_certificate() {
    let (mut cluster, pki) = (Cluster::new(""), Pki::new());
    // Members' own connections come from 127.0.0.1, which the leader must not take for a client's.
    let home = cluster[0].mqtt.ip();
    let host = home.to_string();
    pki.cert(&["server", &host, "--out", "host"]).succeeded();
    let [certificate, key, ca] = ["host.pem", "host.key", "ca.pem"].map(|it| pki.path(it));
    let file = format!(
        "[listen]\nmqtts = '{host}:0'\nhttps = '{host}:0'\n\
         [tls]\ncertificate = '{certificate}'\nkey = '{key}'\nclient_ca = '{ca}'\n\
         [[user]]\nname = 'ann'\ncertificate = true\nacl = 'own'\n\
         [[user]]\nname = 'cy'\npassword_env = 'PASSWORD'\nacl = 'home'\n\
         [[acl]]\nname = 'own'\npublish = {{ exceptions = ['notes/$client-username'] }}\n\
         [[acl]]\nname = 'home'\npublish = {{ default = 'allow' }}\n\
         connect = {{ default = 'disallow', exceptions = ['{host}'] }}\n"
    );
    let urls = ALL.map(|member| {
        cluster.configure(member, &ALL, &file);
        let member = &mut cluster[member];
        member.site.environment.push(("PASSWORD", PASSWORD));
        member.start();
        ["MQTTS", "HTTPS"].map(|it| {
            let address = member.site.broker().listening_for(it);
            format!("{}://{address}", it.to_lowercase())
        })
    });

    through_a_follower(&cluster, |follower| {
        let member = &cluster[follower];
        for (from, reason, status) in [
            (home, Reason::SUCCESS, 200),
            (LOCALHOST, Reason::NOT_AUTHORIZED, 403),
        ] {
            assert_eq!(eventually(|| log_in(from, member.mqtt, "cy")), reason);
            assert_eq!(member.post_as(from, "cy", PASSWORD, "a").status, status);
        }
        for url in &urls[follower] {
            let publish = |name, topic| {
                let arguments = ["pub", topic, "hello", "--persistent"];
                (pki.spawn(url, Some(pki.identity(name)), &arguments)).finish()
            };
            eventually(|| publish("ann", "notes/ann").result());
            for (name, words) in [("ann", "profile own"), ("bob", "certificate of \"bob\"")] {
                eventually(|| {
                    let why = publish(name, "notes/bob").result().unwrap_err().stderr;
                    why.contains(words).then_some(()).ok_or(why)
                });
            }
        }
    });
}

#[test]
fn a_member_with_a_stricter_anonymous_acl_does_not_relay() {
    let guest = "[[acl]]\nname = 'guest'\npublish = { exceptions = ['lobby'] }\n";
    let mut cluster = Cluster::formed(guest);
    let publish = |to: &Member| send(dial(LOCALHOST, to.http)?, "POST /TOPIC/vault", &[], "");
    eventually(|| publish(&cluster[2])?.having(200));

    cluster[2].kill();
    cluster.leader_of(&[0, 1]);
    cluster.configure(
        2,
        &ALL,
        &format!("[node]\nanonymous_acl = 'guest'\n{guest}"),
    );
    cluster[2].start();

    eventually(|| {
        let answer = publish(&cluster[2]).unwrap();
        // If it has come to lead, it applies its own profile.
        assert!(matches!(answer.status, 503 | 403), "{answer:?}");
        let says_why = ["lets anonymous clients do more", "profile guest"];
        let says_why = says_why.iter().any(|it| answer.body.contains(it));
        says_why.then_some(()).ok_or(answer)
    });
}
