//! Passwords, certificates and tokens, and whom they make a client.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::sync::Arc;
use std::time::{Duration, Instant};

use rustls::{ClientConnection, StreamOwned};
use serde_json::{Value, json};
use tempfile::TempDir;
use topicmesh_credential::PasswordHash;
use topicmesh_credential::testing::{SigningKey, claims};
use topicmesh_mqtt::QoS::{AtLeastOnce, AtMostOnce};
use topicmesh_mqtt::{Connect, Packet, Reason, Version};
use topicmesh_tls::authority::{Authority, Subject, Usage};
use topicmesh_tls::{ClientCheck, ClientFiles, Credentials, Identity, ServerFiles};

use super::{DENIED, PASSWORD, all_but, lasting, limits, login, only, user};
use crate::amqp::{Hello, Terms};
use crate::client::{Client, PATIENCE, hello, socket};
use crate::node::{Node, eventually, listen};

const WRONG: Reason = Reason::BAD_USER_NAME_OR_PASSWORD;
const BUSY: Reason = Reason::SERVER_BUSY;
const DAY: Duration = Duration::from_secs(86_400);

/// Lets each user publish only under its own name.
fn own_name() -> Value {
    limits(json!({"publish": only(&["from/$client-username"])}))
}

/// Asserts that a client has been given [`own_name`] as `name`.
#[track_caller]
fn assert_is<S: Read + Write>(mut client: Client<S>, name: &str) {
    client.persist(&format!("from/{name}"), "");
    assert_eq!(
        client.try_publish_at(AtLeastOnce, "from/x", "", &[]).reason,
        DENIED
    );
}

fn guess(user: &str) -> Connect<'_> {
    Connect {
        password: Some(b"guess"),
        ..login(user, "")
    }
}

#[test]
fn a_wrong_password_and_an_unknown_user_get_the_same_answer() {
    let node =
        Node::with(json!({"acl": [own_name()], "user": [user("ann", json!({"acl": "limits"}))]}));
    let without = |user| Connect {
        password: None,
        ..login(user, "")
    };
    for connect in [
        guess("ann"),
        guess("nobody"),
        login("nobody", ""),
        without("ann"),
        without("nobody"),
    ] {
        let mut client = node.open();
        let connack = client.greet(connect);
        assert_eq!(
            (connack.reason, connack.properties.reason_string()),
            (WRONG, Some("the user name or password is wrong"))
        );
    }
    assert_eq!(
        node.verdict(Connect {
            version: Version::V3,
            ..guess("ann")
        }),
        WRONG
    );
    assert_eq!(node.broker.tally("LOGIN_FAILED"), 6);
    assert_is(node.log_in("ann"), "ann");
}

#[test]
fn the_first_user_ends_anonymous_access_for_good() {
    let node = Node::start();
    let mut anonymous = node.client();
    node.set_user("ann", json!({}));
    anonymous.ends_with(DENIED, "--allow-anonymous");
    drop(anonymous);
    node.keep_only(json!({}));
    assert_eq!(node.restart().verdict(hello("")), DENIED);
}

#[test]
fn anonymous_clients_that_are_let_in_have_their_profile_and_no_users_session() {
    let node =
        Node::start_with(|it| (it.openness.lasts, it.openness.acl) = (true, Some("limits".into())));
    node.apply(json!({"acl": [own_name()], "user": [user("ann", json!({}))]}))
        .unwrap();
    node.leave_session("ann", "t");
    let mut anonymous = node.durable("gw");
    assert!(!anonymous.session_present);
    assert_eq!(anonymous.try_persist("from/ann", "").reason, DENIED);
    assert_eq!(anonymous.try_subscribe("$LOG/#"), DENIED);
    assert_eq!(node.verdict(guess("ann")), WRONG);
}

#[test]
fn a_crowd_is_told_to_wait_but_never_turned_away_and_traffic_goes_on() {
    let node = Node::limited(|limits| limits.connect_timeout = Duration::from_secs(2));
    let hash = PasswordHash::new(PASSWORD.as_bytes());
    let mut waiting = Vec::from_iter((0..100).map(|number| format!("device{number}")));
    let crowd = Vec::from_iter(
        waiting
            .iter()
            .map(|name| json!({"name": name, "password_hash": hash.as_str()})),
    );
    node.apply(json!({"user": crowd})).unwrap();
    node.set_user("pair", json!({}));
    let (mut publisher, mut subscriber) =
        (node.log_in("pair"), node.reader("pair", "t", AtMostOnce));
    let deadline = Instant::now() + 4 * PATIENCE;
    while !waiting.is_empty() {
        assert!(Instant::now() < deadline, "{waiting:?} never got in");
        let mut clients =
            Vec::from_iter(waiting.iter().map(|name| knock(&node, login(name, "")))).into_iter();
        waiting.retain(|_| {
            publisher.publish("t", "");
            subscriber.message();
            let reason = clients.next().unwrap().connack().reason;
            assert!([Reason::SUCCESS, BUSY].contains(&reason), "{reason:?}");
            reason == BUSY
        });
    }
}

#[test]
fn guesses_are_paced_and_told_to_wait_and_the_right_password_still_gets_in() {
    let node = Node::limited(|limits| limits.connect_timeout = Duration::from_secs(2));
    node.set_user("ann", json!({}));
    (0..5).for_each(|_| assert_eq!(node.verdict(guess("ann")), WRONG));
    let guessers = Vec::from_iter((0..30).map(|_| knock(&node, guess("ann"))));
    let reasons = Vec::from_iter(guessers.into_iter().map(|mut it| it.connack().reason));
    assert!(
        reasons.contains(&BUSY) && reasons.iter().all(|it| [WRONG, BUSY].contains(it)),
        "{reasons:?}"
    );
    eventually(|| node.verdict(login("ann", "")) == Reason::SUCCESS);
}

/// Sends CONNECT, and reads nothing.
fn knock(node: &Node, connect: Connect<'_>) -> Client {
    let mut client = node.open();
    client.send(Packet::Connect(connect));
    client
}

fn issuer(key: &SigningKey) -> Value {
    json!({"name": "idp", "issuer": "idp.test", "audience": "mesh", "public_key": key.public_key().as_str()})
}

/// Takes tokens for the user `ann`, and for anybody with the role `device`.
fn trusting(key: &SigningKey) -> Node {
    Node::with(json!({
        "acl": [own_name()],
        "issuer": [issuer(key)],
        "user": [{"name": "ann", "issuer": "idp", "acl": "limits"}, user("bob", json!({}))],
        "group": [{"name": "devices", "issuer": "idp", "claims": {"roles": "device"}, "acl": "limits"}],
    }))
}

fn device(name: &str, seconds: i64) -> Value {
    let mut claims = claims("idp.test", "mesh", name, seconds);
    claims["roles"] = json!(["other", "device"]);
    claims
}

/// The user name is somebody else's, and must count for nothing.
fn bearing(token: &str) -> Connect<'_> {
    Connect {
        password: Some(token.as_bytes()),
        ..lasting("bob", "gw")
    }
}

#[test]
fn a_token_names_a_user_or_a_member_of_a_group() {
    let key = SigningKey::new("k");
    let node = trusting(&key);
    let plain = |name| claims("idp.test", "mesh", name, 600);
    assert_is(node.connect(bearing(&key.sign(&plain("ann")))), "ann");
    assert_is(node.connect(bearing(&key.sign(&device("van", 600)))), "van");
    for (token, reason) in [
        (key.sign(&plain("van")), DENIED),
        (key.sign(&device("bob", 600)), DENIED),
        (key.sign(&device("", 600)), DENIED),
        (key.sign(&device("van", -5)), WRONG),
        (key.sign(&claims("idp.test", "other", "ann", 600)), WRONG),
        (key.sign(&claims("other.test", "mesh", "ann", 600)), WRONG),
        (SigningKey::new("k").sign(&plain("ann")), WRONG),
    ] {
        assert_eq!(node.verdict(bearing(&token)), reason, "{token}");
    }
}

#[test]
fn a_durable_subscription_follows_the_group_of_its_latest_login() {
    let key = SigningKey::new("k");
    let node = trusting(&key);
    node.apply(json!({
        "acl": [{"name": "narrow", "subscribe": all_but(&["t/2", "t/3", "t/4"])}],
        "group": [{"name": "trainees", "issuer": "idp", "claims": {"roles": "trainee"}, "acl": "narrow"}],
    }))
    .unwrap();
    let subscribe = |node: &Node, role: &str| {
        let mut claims = device("van", 600);
        claims["roles"] = role.into();
        let mut peer = node.peer_with(Hello {
            login: Some(("", &key.sign(&claims))),
            ..Hello::default()
        });
        let link = peer.receiver(Terms::durable("d", "topic://t/*")).unwrap();
        let texts = peer.texts(link);
        peer.close();
        texts
    };
    subscribe(&node, "trainee");
    node.store_as("bob", &["t/1", "t/2"]);
    assert_eq!(subscribe(&node, "device"), ["t/1"]);
    node.store_as("bob", &["t/3"]);
    let node = node.restart();
    node.store_as("bob", &["t/4"]);
    assert_eq!(subscribe(&node, "device"), ["t/1", "t/3", "t/4"]);
}

#[test]
fn a_token_that_expires_ends_the_connection_and_a_new_one_resumes_the_session() {
    let key = SigningKey::new("k");
    let node = trusting(&key);
    let (long, short) = (key.sign(&device("van", 600)), key.sign(&device("van", 5)));
    let mut van = node.connect(bearing(&short));
    van.subscribe_at("t", AtLeastOnce);
    node.store_as("bob", &["t"]);
    van.take(1);
    van.ends_with(DENIED, "expired");
    drop(van);
    assert_eq!(node.verdict(bearing(&short)), WRONG);
    let node = node.restart();
    node.store_as("bob", &["t"]);
    assert_eq!(node.connect(bearing(&long)).heard(), ["t"]);
}

#[test]
fn a_new_key_or_a_narrower_group_disconnects() {
    let key = SigningKey::new("k");
    let narrower = json!({"name": "devices", "issuer": "idp", "claims": {"roles": "truck"}});
    for change in [
        json!({"issuer": [issuer(&SigningKey::new("k"))]}),
        json!({"group": [narrower]}),
    ] {
        let node = trusting(&key);
        let mut van = node.connect(bearing(&key.sign(&device("van", 600))));
        node.apply(change).unwrap();
        van.ends_with(DENIED, "revoked");
    }
}

fn issue(authority: &Authority, usage: Usage, name: &str, unit: Option<&str>) -> Identity {
    let subject = Subject {
        usage,
        name: name.into(),
        unit: unit.map(Into::into),
        alternative_names: vec!["localhost".into()],
        valid_for: DAY,
    };
    authority.issue(name, &subject).unwrap()
}

#[test]
fn a_certificate_names_a_user_or_a_member_of_a_group() {
    let node = Node::with(json!({
        "acl": [own_name()],
        "user": [{"name": "ann", "certificate": true, "acl": "limits"}, user("bob", json!({}))],
        "group": [{"name": "vans", "certificate": {"organizational_unit": "fleet*"}, "acl": "limits"}],
    }));
    let directory = TempDir::new().unwrap();
    let authority = Authority::at(directory.path());
    authority.create(DAY).unwrap();
    let files = ServerFiles {
        identity: issue(&authority, Usage::Server, "broker", None),
        clients: Some(ClientCheck {
            ca: authority.certificate(),
            crl: None,
            is_required: false,
        }),
    };
    let listener = listen(&node.runtime).with_tls(Arc::new(Credentials::load(files).unwrap()));
    let (address, broker) = (listener.address(), node.broker.clone());
    node.runtime
        .spawn(async move { broker.serve_mqtt(listener).await });
    let showing = |identity| -> Client<StreamOwned<ClientConnection, TcpStream>> {
        let config = ClientFiles {
            ca: Some(authority.certificate()),
            identity,
        }
        .load()
        .unwrap();
        let tls = ClientConnection::new(config.into(), "localhost".try_into().unwrap()).unwrap();
        Client::over(StreamOwned::new(tls, socket(address)))
    };
    let certified = |name, unit| showing(Some(issue(&authority, Usage::Client, name, unit)));

    assert_is(certified("ann", None).connected(hello("")), "ann");
    let claiming_bob = Connect {
        password: None,
        ..login("bob", "")
    };
    assert_is(
        certified("van", Some("fleet-west")).connected(claiming_bob),
        "van",
    );
    for mut client in [
        certified("car", Some("sales")),
        certified("bob", Some("fleet")),
        showing(None),
    ] {
        assert_eq!(client.greet(hello("")).reason, DENIED);
    }
    assert_eq!(
        certified("bus", Some("fleet")).greet(guess("bob")).reason,
        WRONG
    );
    showing(None)
        .connected(login("bob", ""))
        .persist("from/x", "");
}
