//! `/api/v1`: its answers, its refusals, and who may use it.

use std::fs;
use std::io::Read;
use std::os::unix::fs::PermissionsExt;

use serde_json::{Value, json};
use tempfile::TempDir;
use topicmesh_broker::Anonymous;
use topicmesh_http::{AdminToken, TokenError};

use crate::node::{Node, eventually};
use crate::port::{LOCALHOST, Port, Response, request};

pub const JSON: &str = "Content-Type: application/json";

/// `line` is a method, then a path below `/api/v1`.
pub fn send(port: &Port, line: &str, headers: &[&str], body: &str) -> Response {
    let (method, path) = line.split_once(' ').unwrap();
    let length = format!("Content-Length: {}", body.len());
    let headers = [&[LOCALHOST, &length], headers].concat().join("\r\n");
    let request = format!("{method} /api/v1{path} HTTP/1.1\r\n{headers}\r\n\r\n{body}");
    port.send(request.as_bytes()).0
}

#[track_caller]
fn answer(response: &Response) -> (u16, Value) {
    assert_eq!(
        response.header("content-type"),
        Some("application/json"),
        "{response:?}"
    );
    (
        response.status,
        serde_json::from_str(&response.body).unwrap(),
    )
}

#[track_caller]
pub fn ask(port: &Port, line: &str, body: Value) -> Value {
    let (status, answer) = answer(&send(port, line, &[JSON], &body.to_string()));
    assert!((200..300).contains(&status), "{status} {answer}");
    answer
}

#[track_caller]
fn get(port: &Port, path: &str) -> Value {
    ask(port, &format!("GET {path}"), Value::Null)
}

#[track_caller]
pub fn assert_refused(response: Response, status: u16, words: &str) {
    let (given, problem) = answer(&response);
    let error = problem["error"].as_str().unwrap();
    assert!(given == status && error.contains(words), "{response:?}");
}

/// What `pointer` finds in each item of every page.
fn gather(port: &Port, path: &str, pointer: &str) -> Vec<Value> {
    let (mut found, mut page) = (Vec::new(), get(port, path));
    loop {
        let items = page["items"].as_array().unwrap();
        found.extend(
            items
                .iter()
                .map(|item| item.pointer(pointer).unwrap().clone()),
        );
        match page["next"].as_str() {
            Some(next) => {
                let next = next.replace('#', "%23");
                page = get(port, &format!("{path}&after={next}"));
            }
            None => return found,
        }
    }
}

/// Publishes at QoS 1, so that each message is stored when this returns.
fn store(port: &Port, messages: &[(&str, &[u8])]) {
    let url = format!("mqtt://{}", port.node.address);
    port.node.runtime.block_on(async {
        let (client, _) = topicmesh_client::Options::new()
            .connect(&url)
            .await
            .unwrap();
        for (topic, payload) in messages {
            let message = topicmesh_client::Publication::new(topic, payload);
            let receipt = client
                .send_persistent(&message.user_property("from", topic))
                .await;
            receipt.unwrap().await.unwrap();
        }
    });
}

#[test]
fn a_queue_whose_name_holds_a_slash_is_created_shown_and_deleted() {
    let port = Port::start();
    let created = ask(&port, "POST /queues", json!({"name": "eu/messages"}));
    assert_eq!(created["max_size"], "5 GiB");
    let shown = get(&port, "/queues/eu%2Fmessages");
    assert_eq!((&shown["queue"], &shown["messages"]), (&created, &json!(0)));
    assert_eq!(
        send(&port, "DELETE /queues/eu%2Fmessages", &[], "").status,
        204
    );
    assert_refused(
        send(&port, "GET /queues/eu%2Fmessages", &[], ""),
        404,
        "eu/messages",
    );
}

#[test]
fn queues_are_listed_by_name_in_pages() {
    let port = Port::start();
    let queues = ["c", "a", "b"].map(|name| json!({"name": name}));
    ask(&port, "POST /apply", json!({"queue": queues}));
    assert_eq!(
        get(&port, "/queues?limit=2")["items"]
            .as_array()
            .unwrap()
            .len(),
        2
    );
    let names = gather(&port, "/queues?limit=1", "/queue/name");
    assert_eq!(names, ["#DEAD_MSG_QUEUE", "a", "b", "c"]);
}

#[test]
fn applying_is_all_or_nothing_and_a_dry_run_is_nothing() {
    let port = Port::start();
    let before = get(&port, "/resources");
    let good = json!({"queue": [{"name": "a"}], "policy": [{"topics": ["a/>"], "priority": 9}]});
    let changes = json!({"warnings": [], "changes": [
        {"action": "create", "kind": "policy", "name": "a/>", "vpn": "default"},
        {"action": "create", "kind": "queue", "name": "a", "vpn": "default"},
    ]});
    assert_eq!(
        ask(&port, "POST /apply?dry_run=true", good.clone()),
        changes
    );
    let bad = json!({"queue": [{"name": "a"}, {"name": "b", "dead_message_queue": "c"}]});
    assert_refused(
        send(&port, "POST /apply", &[JSON], &bad.to_string()),
        422,
        "\"c\"",
    );
    assert_eq!(get(&port, "/resources"), before);

    assert_eq!(ask(&port, "POST /apply", good), changes);
    let exported = get(&port, "/resources");
    assert_eq!(
        ask(&port, "POST /apply?prune=true", exported),
        json!({"changes": [], "warnings": []})
    );
}

#[test]
fn messages_are_browsed_in_pages_and_purged() {
    let port = Port::start();
    ask(
        &port,
        "POST /queues",
        json!({"name": "q", "subscriptions": ["t/*"]}),
    );
    store(
        &port,
        &[("t/1", b"one"), ("t/2", b"\xff"), ("t/3", b"three")],
    );
    assert_eq!(
        gather(&port, "/queues/q/messages?limit=1", "/topic"),
        ["t/1", "t/2", "t/3"]
    );
    let selected = "/queues/q/messages?selector=from%3D%27t/2%27";
    assert_eq!(gather(&port, selected, "/payload_base64"), ["/w=="]);

    assert_eq!(get(&port, "/queues/q")["messages"], 3);
    assert_eq!(
        ask(&port, "DELETE /queues/q/messages", Value::Null),
        json!({"messages": 3})
    );
    assert_eq!(get(&port, "/queues/q")["messages"], 0);
}

#[test]
fn every_refusal_is_json_with_its_status_and_cause() {
    let port = Port::start();
    let queues = json!([{"name": "a", "dead_message_queue": "d"}, {"name": "d"}]);
    ask(&port, "POST /apply", json!({"queue": queues}));
    for (line, body, status, words) in [
        ("POST /queues", r#"{"name": "a"}"#, 409, "exists"),
        ("POST /queues", r#"{"name": "a*"}"#, 422, "none of"),
        (
            "POST /queues",
            r##"{"name": "#session/a"}"##,
            422,
            "broker's own",
        ),
        (
            "POST /queues",
            r#"{"name": "b", "max_tll": 1}"#,
            422,
            "max_tll",
        ),
        (
            "POST /queues",
            r#"{"name": "b", "max_ttl": 1}"#,
            422,
            "max_ttl",
        ),
        ("POST /queues", r#"{"name": "#, 400, "EOF"),
        ("POST /apply?dryrun=true", "{}", 400, "dry_run"),
        ("DELETE /queues/d", "", 409, "dead message queue of \"a\""),
        ("DELETE /queues/%23DEAD_MSG_QUEUE", "", 409, "purge"),
        ("DELETE /queues/b/messages", "", 404, "named b"),
        ("POST /queues/b/redrive", "", 404, "named b"),
        ("GET /queues/a/messages?selector=a%3E", "", 400, "selector"),
        ("GET /queues?limit=0", "", 400, "limit"),
        ("GET /queues/%FF", "", 400, "UTF-8"),
        ("GET /queues/a/b", "", 404, "%2F"),
        ("PUT /queues", "", 405, "Allow"),
    ] {
        assert_refused(send(&port, line, &[JSON], body), status, words);
    }
    assert_refused(
        send(&port, "POST /apply", &[], "{}"),
        415,
        "application/json",
    );
    let spaces = " ".repeat((16 << 20) + 1);
    assert_refused(send(&port, "POST /apply", &[JSON], &spaces), 413, "16 MiB");
}

#[test]
fn a_page_from_another_origin_cannot_administer_an_open_broker() {
    let port = Port::start();
    let headers = [JSON, "Origin: https://elsewhere.example"];
    assert_eq!(
        send(&port, "POST /queues", &headers, r#"{"name": "a"}"#).status,
        403
    );
    assert_eq!(send(&port, "GET /queues/a", &[], "").status, 404);
}

#[test]
fn a_broker_that_is_not_open_needs_the_token_for_every_operation() {
    for anonymous in [Anonymous::Messaging, Anonymous::Nothing] {
        let port = Port::of(
            Node::start_with(|settings| settings.openness.at_first = anonymous),
            &[],
        );
        let path = AdminToken::path(&port.node.broker.settings().data_dir);
        let token = fs::read_to_string(path).unwrap().trim().to_owned();
        let short = format!("Authorization: Bearer {}", &token[1..]);
        let document = get(&port, "/openapi.json");
        let mut refusals = 0;
        for (path, operations) in document["paths"].as_object().unwrap() {
            for method in operations.as_object().unwrap().keys() {
                let line = format!("{} {}", method.to_uppercase(), path.replace("{name}", "a"));
                let anonymous = send(&port, &line, &[], "");
                assert_eq!(
                    anonymous.header("www-authenticate"),
                    Some("Bearer, Basic realm=\"topicmesh\"")
                );
                assert_refused(anonymous, 401, "or its admin token");
                assert_refused(send(&port, &line, &[&short], ""), 401, "not this broker's");
                refusals += 2;
            }
        }
        assert_eq!(
            (port.node.broker.tally("ADMIN_REFUSED"), refusals),
            (40, 40)
        );
        let right = format!("Authorization: bearer {token}");
        assert_eq!(send(&port, "GET /queues", &[&right], "").status, 200);
    }
}

#[test]
fn the_token_is_made_once_and_for_its_owner_only() {
    let data = TempDir::new().unwrap();
    let path = AdminToken::path(data.path());
    AdminToken::load_or_create(data.path()).unwrap();
    assert_eq!(
        fs::metadata(&path).unwrap().permissions().mode() & 0o777,
        0o600
    );
    let written = fs::read_to_string(&path).unwrap();
    assert!(
        AdminToken::load_or_create(data.path())
            .unwrap()
            .reveal()
            .eq(written.trim())
    );

    fs::write(&path, "\n").unwrap();
    let empty = AdminToken::load_or_create(data.path());
    assert!(matches!(empty, Err(TokenError::Unusable { .. })));
}

#[test]
fn the_openapi_document_defines_every_schema_that_it_refers_to() {
    let document = get(&Port::start(), "/openapi.json");
    let text = document.to_string();
    let references = text.split(r##""$ref":"#"##).skip(1);
    let references: Vec<_> = references
        .map(|rest| rest.split('"').next().unwrap())
        .collect();
    assert!(references.contains(&"/components/schemas/Queue"));
    for reference in references {
        assert!(document.pointer(reference).is_some(), "{reference}");
    }
    assert_eq!(
        document["components"]["schemas"]["Queue"]["required"],
        json!(["name"])
    );
}

#[test]
fn a_backup_holds_the_messages_and_not_the_token() {
    let port = Port::start();
    ask(
        &port,
        "POST /queues",
        json!({"name": "q", "subscriptions": ["t"]}),
    );
    store(&port, &[("t", b"two crates")]);
    let (response, mut socket) = port.send(&request(
        "/api/v1/backup",
        &[LOCALHOST, "Connection: close"],
    ));
    assert_eq!(response.header("content-type"), Some("application/x-tar"));
    let mut chunks = Vec::new();
    socket.read_to_end(&mut chunks).unwrap();
    let chunks = String::from_utf8_lossy(&chunks);
    assert!(chunks.contains("two crates") && chunks.ends_with("\r\n0\r\n\r\n"));
    assert!(!chunks.contains("admin-token"));
}

#[test]
fn only_four_backups_run_at_once() {
    let port = Port::start();
    let queue = json!({"name": "q", "subscriptions": ["t"]});
    ask(&port, "POST /queues", queue);
    // More than a socket's buffers take, so that a backup which is not read cannot end.
    store(&port, &[("t", &vec![0; 24 << 20])]);
    let begin = || port.send(&request("/api/v1/backup", &[LOCALHOST]));
    let mut running: Vec<_> = (0..4).map(|_| begin()).collect();
    assert!(running.iter().all(|(response, _)| response.status == 200));
    assert_refused(begin().0, 429, "4 backups are running");
    running.pop();
    eventually(|| begin().0.status == 200);
}
