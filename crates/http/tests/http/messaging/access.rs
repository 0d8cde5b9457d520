//! No route of messaging gets around a login, an ACL, a permission, a VPN or the browser rules.

use std::io::Write;
use std::{fs, thread};

use serde_json::json;
use topicmesh_broker::Anonymous;
use topicmesh_credential::testing::{SigningKey, cheap_hash, claims};
use topicmesh_http::AdminToken;

use super::{each, site};
use crate::api::assert_refused;
use crate::client::socket;
use crate::node::{Node, eventually};
use crate::port::{LOCALHOST, Port, Response};
use crate::roles::basic;

fn login(user: &str) -> String {
    basic(user, "secret")
}

/// `clerk` is barred from `hr/>`, and `tenant` is in another VPN.
fn secured() -> Port {
    let hash = cheap_hash(b"secret");
    let no_hr = json!({"default": "allow", "exceptions": ["hr/>", "#P2P/QUE/private"]});
    let all = json!([{"topics": [">"]}]);
    site(json!({
        "vpn": [{"name": "fleet"}],
        "acl": [{"name": "no-hr", "publish": no_hr, "subscribe": no_hr}],
        "user": [
            {"name": "boss", "password_hash": hash.as_str()},
            {"name": "clerk", "password_hash": hash.as_str(), "acl": "no-hr"},
            {"name": "tenant", "password_hash": hash.as_str(), "vpn": "fleet"},
        ],
        "queue": [
            {"name": "q", "permission": "consume"},
            {"name": "q", "permission": "consume", "vpn": "fleet"},
            {"name": "private", "permission": "browse", "owner": "boss"},
        ],
        "cache": all,
        "replay": all,
    }))
}

fn every_route(port: &Port, headers: &[&str]) -> [Response; 6] {
    [
        port.post("/TOPIC/t", headers, "x"),
        port.post("/QUEUE/q", headers, "x"),
        port.post("/publish", headers, r#"{"topic": "t"}"#),
        port.try_subscribe("filter=t", headers),
        port.post("/pull?queue=q", headers, ""),
        port.post("/settle", headers, "{}"),
    ]
}

#[test]
fn one_users_slow_uploads_leave_room_for_anothers() {
    let port = secured();
    let size = port.node.broker.settings().limits.max_message_size;
    let announcing = |user| {
        let head = format!("POST /TOPIC/t HTTP/1.1\r\n{LOCALHOST}\r\n{}", login(user));
        format!("{head}\r\nContent-Length: {size}\r\nExpect: 100-continue\r\n\r\n").into_bytes()
    };
    let half = || 0..(128 << 20) / size;
    let admitted = Vec::from_iter(half().map(|_| port.send(&announcing("clerk"))));
    assert!(admitted.iter().all(|it| it.0.status == 100));
    let more = Vec::from_iter(half().map(|_| socket(port.address)));
    for mut socket in &more {
        socket.write_all(&announcing("clerk")).unwrap();
    }
    port.publish("/TOPIC/t", &[&login("boss")], vec![0; 1 << 20]);
    for socket in admitted.iter().map(|it| &it.1).chain(&more) {
        socket.set_nonblocking(true).unwrap();
        assert!(socket.peek(&mut [0]).is_err(), "it is still waiting");
    }
}

#[test]
fn every_route_needs_a_login_and_hashes_it_once() {
    let port = secured();
    for response in every_route(&port, &[&login("boss")]) {
        assert_eq!(response.status, 200, "{response:?}");
    }
    assert_eq!(port.node.broker.password_hashes(), 1);
    for response in every_route(&port, &[]) {
        assert_refused(response, 401, "anonymous");
    }
    assert_eq!(port.node.broker.tally("CONNECT_REFUSED"), 6);
    for response in every_route(&port, &[&basic("boss", "guess")]) {
        assert_refused(response, 401, "wrong");
    }
}

#[test]
fn anonymous_messaging_keeps_to_permissions() {
    let node = Node::start_with(|it| it.openness.at_first = Anonymous::Messaging);
    let port = Port::of(node, &[]);
    port.apply(json!({"queue": [{"name": "q"}]}));
    let statuses = every_route(&port, &[]).map(|response| response.status);
    assert_eq!(statuses, [200, 200, 200, 200, 403, 200]);
}

#[test]
fn a_barred_or_reserved_topic_cannot_be_published_on_in_any_spelling() {
    let (port, clerk) = (secured(), login("clerk"));
    let wait = "Solace-Reply-Wait-Time-In-ms: 1";
    for path in [
        "/TOPIC/hr/pay",
        "/TOPIC/%68r%2Fpay",
        "/QUEUE/private",
        "/TOPIC/%23P2P/QUE/private",
        "/TOPIC/$queue/private",
        "/QUEUE/%23DEAD_MSG_QUEUE",
        "/TOPIC/%23LOG/INFO/x",
        "/TOPIC/$SYS/client/caught-up",
    ] {
        for headers in [&[&*clerk][..], &[&clerk, wait]] {
            assert_eq!(port.post(path, headers, "").status, 403, "{path}");
        }
    }
    let batch = "{\"queue\": \"q\"}\n{\"topic\": \"hr/pay\"}";
    assert_refused(port.post("/publish", &[&clerk], batch), 403, "line 2");
    assert_eq!(port.queue("q").messages, 0);
    assert_eq!(port.node.broker.tally("PUBLISH_DENIED"), 17);
}

#[test]
fn no_subscription_yields_a_barred_or_reserved_topic() {
    let (port, boss, clerk) = (secured(), login("boss"), login("clerk"));
    for filter in [
        "hr/pay",
        "%23share/g/hr/>",
        "%23P2P/>",
        "%23P2P/QUE/q",
        "%23LOG/>",
        "t&filter=hr/>",
    ] {
        let response = port.try_subscribe(&format!("filter={filter}"), &[&clerk]);
        assert_eq!(response.status, 403, "{filter}");
    }
    port.publish("/TOPIC/hr/pay", &[&boss], "stored");
    let streams = [
        "filter=>",
        "filter=h*/pay",
        "filter=>&replay=start",
        "filter=>&selector=TRUE",
        "filter=>&conflate=1ms",
        "filter=%23share/g/>",
    ];
    let streams = streams.map(|query| port.subscribe(query, &[&clerk]));
    port.publish("/TOPIC/hr/pay", &[&boss], "live");
    port.publish("/TOPIC/home/pay", &[&boss], "open");
    for mut events in streams {
        assert_eq!(events.message()["payload"], "open");
    }
}

#[test]
fn a_pull_needs_permission_and_only_its_user_settles_it() {
    let (port, boss) = (secured(), login("boss"));
    port.publish("/QUEUE/private", &[&boss], "x");
    let refused = port.post("/pull?queue=private", &[&login("clerk")], "");
    assert_refused(refused, 403, "ACL profile");
    port.apply(json!({"queue": [{"name": "q", "permission": "browse"}]}));
    let refused = port.post("/pull?queue=q", &[&boss], "");
    assert_refused(refused, 403, "may not consume");
    let pulled = port.pull("queue=private", &[&boss]);
    for other in ["clerk", "tenant"] {
        assert_eq!(port.settle("accept", &pulled, &[&login(other)]), 0);
    }
    assert_eq!(port.settle("accept", &pulled, &[&boss]), 1);
}

#[test]
fn a_vpn_is_a_space_of_its_own_which_only_the_admin_token_can_choose() {
    let (port, boss, tenant) = (secured(), login("boss"), login("tenant"));
    let mut events = port.subscribe("filter=>", &[&tenant]);
    port.publish("/TOPIC/t", &[&boss], "default");
    port.publish("/QUEUE/q", &[&boss], "default");
    port.publish("/QUEUE/q", &[&tenant], "fleet");
    let pulled = port.pull("queue=q&max=9", &[&tenant]);
    assert_eq!(each(&pulled, "payload"), ["fleet"]);
    for response in [
        port.post("/TOPIC/t?vpn=fleet", &[&boss], ""),
        port.post("/publish?vpn=fleet", &[&boss], r#"{"topic": "t"}"#),
        port.post("/pull?queue=q&vpn=fleet", &[&boss], ""),
        port.try_subscribe("filter=t&vpn=fleet", &[&boss]),
    ] {
        assert_refused(response, 403, "that VPN");
    }
    let token = fs::read_to_string(AdminToken::path(&port.node.broker.settings().data_dir));
    let token = format!("Authorization: Bearer {}", token.unwrap().trim());
    port.publish("/TOPIC/t?vpn=fleet", &[&token], "fleet");
    assert_eq!(events.message()["payload"], "fleet");
}

#[test]
fn a_right_that_is_taken_away_stops_a_stream_and_a_lease() {
    let (port, boss, clerk) = (secured(), login("boss"), login("clerk"));
    let mut events = port.subscribe("filter=>", &[&clerk]);
    let no_sales = json!({"default": "allow", "exceptions": ["sales/>"]});
    port.apply(json!({"acl": [{"name": "no-hr", "subscribe": no_sales}]}));
    port.publish("/TOPIC/sales/1", &[&boss], "");
    port.publish("/TOPIC/open", &[&boss], "");
    assert_eq!(events.message()["topic"], "open");
    port.apply(json!({"user": [{"name": "clerk", "password": "changed"}]}));
    port.publish("/TOPIC/open", &[&boss], "");
    assert_eq!(events.ends_with("revoked"), 0);

    port.publish("/QUEUE/q", &[&boss], "x");
    let pulled = port.pull("queue=q&lease=12h", &[&boss]);
    thread::scope(|scope| {
        let waiting = scope.spawn(|| port.post("/pull?queue=q&wait=5m", &[&boss], ""));
        eventually(|| port.queue("q").consumers == 2);
        port.apply(json!({"queue": [{"name": "q", "permission": "none"}]}));
        assert_refused(waiting.join().unwrap(), 503, "revoked");
    });
    eventually(|| port.queue("q").unacknowledged == 0);
    assert_eq!(port.settle("accept", &pulled, &[&boss]), 0);
    assert_eq!(port.queue("q").messages, 1);
}

#[test]
fn a_stream_ends_when_its_token_expires() {
    let key = SigningKey::new("k");
    let port = site(json!({
        "issuer": [{"name": "sso", "issuer": "i", "audience": "a", "public_key": key.public_key().as_str()}],
        "group": [{"name": "all", "issuer": "sso"}],
    }));
    let token = key.sign(&claims("i", "a", "somebody", 3));
    let mut events = port.subscribe("filter=t", &[&format!("Authorization: Bearer {token}")]);
    assert_eq!(events.ends_with("expired"), 0);
}

#[test]
fn a_foreign_page_can_use_no_route() {
    let port = site(json!({"queue": [{"name": "q"}]}));
    for origin in ["Origin: https://other.example", "Origin: null"] {
        for response in every_route(&port, &[origin]) {
            assert_eq!(response.header("access-control-allow-origin"), None);
            assert_refused(response, 403, "allowed_origins");
        }
    }
    let rebound = b"POST /QUEUE/q HTTP/1.1\r\nHost: other.example\r\n\r\n";
    assert_refused(port.send(rebound).0, 403, "loopback");
    let embedded = port.try_subscribe("filter=%23share/g/t", &["Sec-Fetch-Site: cross-site"]);
    assert_refused(embedded, 403, "only by script");
    assert_eq!(port.queue("q").messages, 0);
}

#[test]
fn a_listed_page_may_ask_first_and_read_the_answers() {
    let (port, boss, page) = (secured(), login("boss"), "https://app.example.com");
    let origin = format!("Origin: {page}");
    let asking = "Access-Control-Request-Method: POST\r\n\
                  Access-Control-Request-Headers: authorization";
    let request =
        format!("OPTIONS /TOPIC/t HTTP/1.1\r\n{LOCALHOST}\r\n{origin}\r\n{asking}\r\n\r\n");
    let answer = port.send(request.as_bytes()).0;
    assert_eq!(
        (answer.status, answer.header("access-control-allow-headers")),
        (204, Some("authorization"))
    );
    let headers = [&*origin, &boss, "Sec-Fetch-Site: cross-site"];
    for response in every_route(&port, &headers).into_iter().chain([answer]) {
        assert!(response.status < 300, "{response:?}");
        assert_eq!(response.header("access-control-allow-origin"), Some(page));
    }
}
