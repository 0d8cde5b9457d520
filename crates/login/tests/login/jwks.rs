use std::sync::Arc;
use std::time::Duration;

use serde_json::json;
use tokio::task::JoinHandle;
use topicmesh_credential::Token;
use topicmesh_credential::testing::{SigningKey, claims};
use topicmesh_login::{Denial, Gate, Issuer, Keys};

use crate::key_server::KeyServer;
use crate::rig::{HOME, all, assert_bad, issuer, token};

struct Fleet {
    server: KeyServer,
    key: SigningKey,
    token: String,
    gate: Arc<Gate>,
    issuer: Arc<Issuer>,
}

impl Fleet {
    async fn new() -> Self {
        let (server, key) = (KeyServer::start().await, SigningKey::new("1"));
        server.publish(&[&key]);
        let issuer = issuer("fleet", "mesh", Keys::Jwks(server.url.clone()));
        Self {
            token: token(&key, "car"),
            server,
            key,
            gate: Arc::default(),
            issuer,
        }
    }

    fn start(&self, token: &str) -> JoinHandle<Result<Token, Denial>> {
        let (gate, token, issuers) = (self.gate.clone(), token.to_owned(), [self.issuer.clone()]);
        tokio::spawn(async move { gate.check_token(HOME, &token, &issuers).await })
    }

    async fn check(&self, token: &str) -> Result<Token, Denial> {
        self.start(token).await.unwrap()
    }
}

/// The clock runs again afterwards, or a fetch would time out while its socket is idle.
async fn skip(seconds: u64) {
    tokio::time::pause();
    tokio::time::advance(Duration::from_secs(seconds)).await;
    tokio::time::resume();
}

#[track_caller]
fn assert_unavailable(outcome: Result<Token, Denial>, cause: &str) {
    let Err(Denial::Unavailable(why)) = outcome else {
        panic!("{outcome:?}")
    };
    assert!(
        why.contains("fleet") && why.contains(cause) && !why.contains("hunter2"),
        "{why}"
    );
}

#[tokio::test]
async fn logins_that_arrive_together_share_the_first_fetch() {
    let fleet = Fleet::new().await;
    let logins = (0..50).map(|n| fleet.start(&token(&fleet.key, &n.to_string())));
    assert!(all(logins.collect()).await.iter().all(Result::is_ok));
    assert_eq!(fleet.server.requests(), 1);
    assert!(!format!("{:?}", fleet.issuer).contains("hunter2"));
}

#[tokio::test]
async fn a_new_key_is_fetched_but_not_at_once_after_the_last_fetch() {
    for id in ["2", "1"] {
        let (fleet, next) = (Fleet::new().await, SigningKey::new(id));
        let token = token(&next, "car");
        fleet.check(&fleet.token).await.unwrap();
        fleet.server.publish(&[&next]);
        assert_bad(fleet.check(&token).await, "");
        assert_eq!(fleet.server.requests(), 1);
        skip(10).await;
        fleet.check(&token).await.unwrap();
        assert_bad(fleet.check(&fleet.token).await, "");
        assert_eq!(fleet.server.requests(), 2);
    }
}

#[tokio::test]
async fn old_keys_are_fetched_again_and_a_withdrawn_one_ends_its_tokens() {
    let fleet = Fleet::new().await;
    for (seconds, requests) in [(0, 1), (300, 1), (300, 2)] {
        skip(seconds).await;
        fleet.check(&fleet.token).await.unwrap();
        assert_eq!(
            (fleet.server.requests(), fleet.gate.token_verifications()),
            (requests, 1)
        );
    }
    fleet.server.publish(&[&SigningKey::new("2")]);
    skip(600).await;
    assert_bad(fleet.check(&fleet.token).await, "`kid`");
    fleet.server.publish(&[]);
    skip(600).await;
    assert_unavailable(fleet.check(&fleet.token).await, "no usable key");
}

#[tokio::test]
async fn old_keys_serve_while_the_issuer_is_down_without_waiting_for_it() {
    let fleet = Fleet::new().await;
    fleet.check(&fleet.token).await.unwrap();
    fleet.server.answer("503 Service Unavailable", "");
    skip(600).await;
    fleet.check(&token(&fleet.key, "van")).await.unwrap();

    fleet.server.hold();
    skip(10).await;
    fleet.check(&fleet.token).await.unwrap();
    fleet.server.wait_for_requests(3).await;
    // Had the login waited for that fetch to time out, it could not bring this key.
    let next = SigningKey::new("2");
    fleet.server.publish(&[&next]);
    fleet.check(&token(&next, "car")).await.unwrap();
}

#[tokio::test]
async fn with_no_keys_a_failed_fetch_is_unavailable_until_one_succeeds() {
    let (fleet, elsewhere) = (Fleet::new().await, KeyServer::start().await);
    elsewhere.publish(&[&fleet.key]);
    for (head, body, cause) in [
        ("404 Not Found", "", "404"),
        ("200 OK", "<html>", "not a JSON Web Key Set"),
        ("200 OK", &" ".repeat(1024 * 1024 + 1), "larger than"),
        (
            &format!("302 Found\r\nlocation: {}", elsewhere.url),
            "",
            "redirects are not followed",
        ),
    ] {
        fleet.server.answer(head, body);
        assert_unavailable(fleet.check(&fleet.token).await, cause);
        assert_unavailable(fleet.check(&fleet.token).await, cause);
        skip(10).await;
    }
    fleet.server.publish(&[&fleet.key]);
    fleet.check(&fleet.token).await.unwrap();
    assert_eq!((fleet.server.requests(), elsewhere.requests()), (5, 0));
}

#[tokio::test]
async fn a_silent_issuer_times_out() {
    let fleet = Fleet::new().await;
    fleet.server.hold();
    let login = fleet.start(&fleet.token);
    fleet.server.wait_for_requests(1).await;
    skip(5).await;
    assert_unavailable(login.await.unwrap(), "did not answer");
}

#[tokio::test]
async fn a_fetch_outlives_the_login_that_began_it() {
    let fleet = Fleet::new().await;
    fleet.server.hold();
    let login = fleet.start(&fleet.token);
    fleet.server.wait_for_requests(1).await;
    login.abort();
    fleet.server.publish(&[&fleet.key]);
    fleet.check(&fleet.token).await.unwrap();
    assert_eq!(fleet.server.requests(), 1);
}

#[tokio::test]
async fn a_token_chooses_neither_an_address_nor_a_key() {
    let (fleet, elsewhere, forger) = (
        Fleet::new().await,
        KeyServer::start().await,
        SigningKey::new("1"),
    );
    elsewhere.publish(&[&forger]);
    let url = elsewhere.url.as_str();
    let header = json!({"alg": "EdDSA", "kid": "1", "jku": url, "x5u": url, "jwk": forger.jwk()});
    for (iss, reason) in [("idp", "signature"), (url, "`iss`")] {
        let token = forger.sign_with_header(&header, &claims(iss, "mesh", "car", 600));
        assert_bad(fleet.check(&token).await, reason);
    }
    assert_eq!(elsewhere.requests(), 0);
}
