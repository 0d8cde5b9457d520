//! Who a certificate or a token turns out to be.

use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use serde_json::{Value, json};
use topicmesh_access::{Directory, Proof, Unwelcome};
use topicmesh_credential::{Subject, Token};

use crate::{HOME, directory};

const PEOPLE: &str = r#"
vpn = [{ name = "fleet", max_publish_rate = 10 }]
acl = [{ name = "lan", connect.exceptions = ["10.0.0.0/8"] }]
issuer = [{ name = "corp", issuer = "https://a.example", audience = "t", jwks_url = "https://a.example/k" }]
user = [
    { name = "root", role = "admin", certificate = true },
    { name = "robot", issuer = "corp", acl = "lan" },
]
group = [
    { name = "vans", vpn = "fleet", certificate = { common_name = "vin*", organizational_unit = "vans" } },
    { name = "ops", issuer = "corp", claims = { "realm.roles" = "ops", verified = true } },
    { name = "readers", issuer = "corp", claims = { scope = "read" } },
]
"#;

fn certificate(name: &str, unit: &str) -> Proof {
    Proof::Certificate(Arc::new(Subject {
        common_name: Some(name.into()),
        organizations: Vec::new(),
        organizational_units: vec![unit.into()],
        alternative_names: Vec::new(),
    }))
}

fn token(directory: &Directory, claims: Value) -> Proof {
    let token = Token {
        issuer: "corp".into(),
        claims: claims.as_object().unwrap().clone(),
        expires_at: SystemTime::now(),
    };
    Proof::Token(Arc::new((
        token,
        directory.definitions().issuers[0].0.clone(),
    )))
}

/// `VPN/GROUP/USER`
fn who(directory: &Directory, proof: &Proof) -> Option<String> {
    let rights = directory.identify(proof, HOME.into(), None).ok()?;
    let login = rights.login()?;
    let group = login.group.as_deref().unwrap_or_default();
    Some(format!(
        "{}/{group}/{}",
        rights.vpn().settings.name,
        login.user
    ))
}

#[test]
fn a_certificate_must_fit_every_field_of_a_group() {
    let people = directory(PEOPLE);
    let who = |name, unit| who(&people, &certificate(name, unit));
    assert_eq!(who("vin7", "vans").unwrap(), "fleet/vans/vin7");
    assert_eq!(who("root", "any").unwrap(), "default//root");
    assert_eq!(
        [
            who("vin7", "cars"),
            who("bus7", "vans"),
            who("robot", "vans")
        ],
        [None, None, None]
    );
}

#[test]
fn claims_choose_the_first_group_that_fits() {
    let people = directory(PEOPLE);
    let who = |claims| who(&people, &token(&people, claims));
    let both =
        json!({"sub": "a", "realm": {"roles": ["x", "ops"]}, "verified": true, "scope": "read"});
    assert_eq!(who(both).unwrap(), "default/ops/a");
    assert_eq!(
        who(json!({"sub": "a", "scope": "write read"})).unwrap(),
        "default/readers/a"
    );
    assert_eq!(
        who(json!({"sub": "a", "realm": {"roles": ["ops"]}, "scope": "reader"})),
        None
    );
    assert_eq!(who(json!({"scope": "read"})), None);
}

#[test]
fn a_token_cannot_borrow_the_name_of_a_user() {
    let people = directory(PEOPLE);
    assert_eq!(
        who(
            &people,
            &token(&people, json!({"sub": "root", "scope": "read"}))
        ),
        None
    );
}

#[test]
fn a_token_lapses_when_its_issuer_changes() {
    let people = directory(PEOPLE);
    let proof = token(&people, json!({"sub": "a", "scope": "read"}));
    let changed = directory(&PEOPLE.replace("example/k", "example/other"));
    assert_eq!(
        changed.identify(&proof, HOME.into(), None).err(),
        Some(Unwelcome::Revoked)
    );
}

#[test]
fn the_connect_rule_sees_through_mapped_addresses() {
    let people = directory(PEOPLE);
    let robot = token(&people, json!({"sub": "robot"}));
    let from = |address: &str| {
        people
            .identify(&robot, address.parse().unwrap(), None)
            .is_ok()
    };
    assert_eq!(
        ["10.1.2.3", "::ffff:10.1.2.3", "11.0.0.1"].map(from),
        [true, true, false]
    );
}

#[test]
fn a_rate_allows_one_seconds_worth_at_once() {
    let people = directory(PEOPLE);
    let (fleet, start) = (people.vpn_named("fleet").unwrap(), Instant::now());
    let admitted = |millis| {
        (0..50)
            .filter(|_| fleet.spend(start + Duration::from_millis(millis)).is_ok())
            .count()
    };
    assert_eq!([0, 350, 60_000].map(admitted), [10, 3, 10]);
}
