//! Logging in to `/api/v1`, and what each role and permission may then do.

use data_encoding::BASE64;
use serde_json::{Value, json};
use topicmesh_credential::testing::{SigningKey, cheap_hash, claims};

use crate::api::{JSON, ask, assert_refused, send};
use crate::port::{Port, Response};

const PERMISSIONS: [&str; 5] = ["none", "browse", "consume", "modify", "delete"];

/// Every password is `open: sesame`, and each VPN has a queue named for each permission.
fn site(key: &SigningKey) -> Port {
    let (port, hash) = (Port::start(), cheap_hash(b"open: sesame"));
    let users = [
        json!({"name": "client", "acl": "no-hr"}),
        json!({"name": "owner"}),
        json!({"name": "monitor", "role": "monitor"}),
        json!({"name": "admin", "role": "admin"}),
        json!({"name": "remote", "role": "admin", "acl": "office"}),
        json!({"name": "tenant", "role": "admin", "vpn": "fleet", "confined": true}),
    ];
    let users = users.map(|mut user| {
        user["password_hash"] = hash.as_str().into();
        user
    });
    let queues = ["default", "fleet"].map(|vpn| {
        PERMISSIONS.map(|it| json!({"name": it, "vpn": vpn, "permission": it, "owner": "owner"}))
    });
    let resources = json!({
        "vpn": [{"name": "fleet"}],
        "acl": [
            {"name": "no-hr", "subscribe": {"default": "allow", "exceptions": ["hr/>"]}},
            {"name": "office", "connect": {"exceptions": ["10.0.0.0/8"]}},
        ],
        "issuer": [{"name": "sso", "issuer": "i", "audience": "a", "public_key": key.public_key().as_str()}],
        "group": [{"name": "ops", "issuer": "sso", "claims": {"team": "ops"}, "role": "monitor"}],
        "user": users,
        "queue": queues.concat(),
    });
    ask(&port, "POST /apply", resources);
    port
}

pub fn basic(user: &str, password: &str) -> String {
    let pair = BASE64.encode(format!("{user}:{password}").as_bytes());
    format!("Authorization: Basic {pair}")
}

fn call(port: &Port, user: &str, line: &str, body: Value) -> Response {
    send(
        port,
        line,
        &[JSON, &basic(user, "open: sesame")],
        &body.to_string(),
    )
}

fn status(port: &Port, user: &str, line: &str) -> u16 {
    call(port, user, line, Value::Null).status
}

#[test]
fn a_password_is_hashed_once_and_a_wrong_one_does_not_tell_who_exists() {
    let port = site(&SigningKey::new("k"));
    for _ in 0..5 {
        assert_eq!(status(&port, "admin", "GET /resources"), 200);
    }
    assert_eq!(port.node.broker.password_hashes(), 1);

    let [known, unknown] =
        ["admin", "nobody"].map(|user| send(&port, "GET /resources", &[&basic(user, "guess")], ""));
    assert_eq!((known.status, &known.body), (unknown.status, &unknown.body));
    assert_refused(known, 401, "user name or password is wrong");
    assert_refused(send(&port, "GET /resources", &[], ""), 401, "needs a login");
    assert_refused(
        call(&port, "remote", "GET /resources", Value::Null),
        403,
        "connect rule",
    );

    let changed = json!({"user": [{"name": "admin", "role": "admin", "password": "new"}]});
    let answer = call(&port, "admin", "POST /apply", changed);
    assert_eq!(answer.status, 200, "{answer:?}");
    assert_eq!(status(&port, "admin", "GET /resources"), 401);
    assert_eq!(
        send(&port, "GET /resources", &[&basic("admin", "new")], "").status,
        200
    );
}

#[test]
fn a_bearer_token_gets_the_role_of_the_group_that_its_claims_fit() {
    let key = SigningKey::new("k");
    let port = site(&key);
    for (signer, audience, team, seconds, line, expected) in [
        (&key, "a", "ops", 600, "GET /resources", 200),
        (&key, "a", "ops", 600, "DELETE /queues/none", 403),
        (&key, "a", "sales", 600, "GET /resources", 401),
        (&key, "other", "ops", 600, "GET /resources", 401),
        (&key, "a", "ops", -600, "GET /resources", 401),
        (
            &SigningKey::new("k"),
            "a",
            "ops",
            600,
            "GET /resources",
            401,
        ),
    ] {
        let mut claims = claims("i", audience, "ann", seconds);
        claims["team"] = team.into();
        let token = signer.sign(&claims);
        let answer = send(
            &port,
            line,
            &[&format!("Authorization: Bearer {token}")],
            "",
        );
        assert_eq!(answer.status, expected, "{claims} {answer:?}");
        assert!(!answer.body.contains(&token));
    }
}

#[test]
fn each_operation_needs_its_role() {
    let port = site(&SigningKey::new("k"));
    let roles = ["client", "monitor", "admin"];
    for (line, body, least) in [
        ("GET /queues", Value::Null, 0),
        ("GET /resources", Value::Null, 1),
        ("GET /explain?topic=a", Value::Null, 1),
        ("GET /queues/none", Value::Null, 1),
        ("GET /queues?vpn=fleet", Value::Null, 1),
        ("GET /queues/none/messages", Value::Null, 2),
        ("GET /queues/delete/messages?vpn=fleet", Value::Null, 2),
        ("PUT /queues/none/subscriptions?filter=a", Value::Null, 2),
        ("DELETE /queues/none/subscriptions?filter=a", Value::Null, 2),
        ("DELETE /queues/none/messages", Value::Null, 2),
        ("POST /queues/delete/redrive", Value::Null, 2),
        ("DELETE /queues/none", Value::Null, 2),
        ("POST /queues", json!({"name": "new"}), 2),
        ("POST /apply?dry_run=true", json!({}), 2),
        ("GET /backup", Value::Null, 2),
    ] {
        for (rank, role) in roles.into_iter().enumerate() {
            let answer = call(&port, role, line, body.clone());
            let expected = if rank < least { 403..404 } else { 200..300 };
            assert!(
                expected.contains(&answer.status),
                "{role}, {line}: {answer:?}"
            );
        }
    }
}

#[test]
fn a_client_does_what_a_queues_permission_allows_and_its_owner_does_all() {
    let port = site(&SigningKey::new("k"));
    let listed = call(&port, "client", "GET /queues", Value::Null).body;
    assert!(listed.contains(r#""name":"browse""#) && !listed.contains(r#""name":"none""#));
    for (method, path, least) in [
        ("GET", "/messages", 1),
        ("DELETE", "/messages", 2),
        ("PUT", "/subscriptions?filter=a", 3),
        ("DELETE", "", 4),
    ] {
        for (rank, queue) in PERMISSIONS.into_iter().enumerate() {
            let line = format!("{method} /queues/{queue}{path}");
            assert_eq!(
                status(&port, "client", &line) == 403,
                rank < least,
                "{line}"
            );
        }
        assert!(status(&port, "owner", &format!("{method} /queues/none{path}")) < 300);
        assert_eq!(
            status(
                &port,
                "owner",
                &format!(
                    "{method} /queues/none{path}{}vpn=fleet",
                    if least == 3 { '&' } else { '?' }
                )
            ),
            403
        );
    }
}

#[test]
fn a_client_cannot_widen_a_queue_beyond_its_own_rights() {
    let port = site(&SigningKey::new("k"));
    let change = |user, method, filter| {
        let line = format!("{method} /queues/modify/subscriptions?filter={filter}");
        call(&port, user, &line, Value::Null)
    };
    assert_refused(change("client", "PUT", "hr/pay"), 403, "hr/>");
    assert_refused(change("client", "PUT", "%23LOG/%3E"), 403, "monitor");
    assert_eq!(change("admin", "PUT", "!sales/secret").status, 200);
    assert_refused(
        change("client", "DELETE", "!sales/secret"),
        403,
        "role admin",
    );
    assert_eq!(change("client", "PUT", "*/pay").status, 200);
    let explained = call(&port, "admin", "GET /explain?topic=hr/pay", Value::Null).body;
    assert!(
        explained.contains("may not receive this topic"),
        "{explained}"
    );
}

#[test]
fn a_confined_administrator_neither_sees_nor_changes_another_vpn() {
    let port = site(&SigningKey::new("k"));
    let everything = || call(&port, "admin", "GET /resources", Value::Null).body;
    let before = everything();
    let promotion =
        json!({"name": "tenant", "vpn": "fleet", "role": "admin", "keep_password": true});
    for (line, body) in [
        ("GET /queues?vpn=default", Value::Null),
        ("GET /queues?vpn=unknown", Value::Null),
        ("GET /queues/delete/messages?vpn=default", Value::Null),
        ("DELETE /queues/delete?vpn=default", Value::Null),
        ("GET /explain?topic=a&vpn=default", Value::Null),
        ("GET /backup", Value::Null),
        ("POST /queues?vpn=default", json!({"name": "new"})),
        ("POST /apply", json!({"user": [promotion]})),
        (
            "POST /apply?prune=true",
            json!({"queue": [{"name": "new"}]}),
        ),
    ] {
        assert_refused(call(&port, "tenant", line, body), 403, "confined");
    }
    assert_eq!(
        status(&port, "tenant", "GET /explain?topic=a&user=client"),
        404
    );
    assert!(
        !call(&port, "tenant", "GET /resources", Value::Null)
            .body
            .contains(r#""vpn":"default""#)
    );
    assert_eq!(everything(), before);

    assert_eq!(
        call(&port, "tenant", "POST /apply?prune=true", json!({})).status,
        200
    );
    let mut expected: Value = serde_json::from_str(&before).unwrap();
    for kind in ["user", "queue"] {
        expected[kind]
            .as_array_mut()
            .unwrap()
            .retain(|it| it["vpn"] != "fleet");
    }
    assert_eq!(
        serde_json::from_str::<Value>(&everything()).unwrap(),
        expected
    );
}
