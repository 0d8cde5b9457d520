//! No password, hash or token gets out.

use std::fs;

use topicmesh_credential::testing::{SigningKey, cheap_hash, claims};

use super::{FLEET, OWN, PASSWORD, serving};
use crate::site::Site;

#[test]
fn no_secret_is_in_the_log_an_event_or_an_answer() {
    let (mut site, key) = (serving(FLEET), SigningKey::new("k"));
    let events = site.subscribe_as("ops", &["#LOG/>", "--reconnect-timeout", "0"]);
    let admin_token = fs::read_to_string(site.path("topicmesh-data/admin-token")).unwrap();
    let [valid, expired] = [600, -600].map(|seconds| key.sign(&claims("i", "a", "app", seconds)));
    site.write("key.pem", key.public_key().as_str());
    site.write("more.toml", format!(
        "issuer = [{{ name = 'sso', issuer = 'i', audience = 'a', public_key_file = 'key.pem' }}]\n\
         user = [{{ name = 'app', issuer = 'sso', role = 'monitor' }},\n\
         {{ name = 'vin4321', password_hash = '{}' }}]",
        cheap_hash(b"x").as_str()
    ));
    let successes = [
        site.run(&["apply", "more.toml", "--json"]),
        site.run_with_token(&["export"], &valid),
        site.run_as("ops", &["export", "--json"]),
        site.run(&["explain", OWN, "--as", "vin4321", "--json"]),
    ];
    let failures = [
        site.run_with_token(&["export"], &expired),
        site.run_with_token(&["export"], "mistyped-secret"),
        site.spawn_as("ops", "mistyped-secret", &["export"])
            .finish(),
        site.spawn_as("ops", &expired, &["pub", "a", "b"]).finish(),
        site.spawn_as(PASSWORD, "ops", &["pub", "a", "b"]).finish(),
        site.run(&[
            "export",
            "--server",
            "http://ops:mistyped-secret@127.0.0.1:1",
        ]),
        site.run(&[
            "pub",
            "a",
            "b",
            "--server",
            "http://ops:mistyped-secret@127.0.0.1:1",
        ]),
    ];
    assert!(
        successes.iter().all(|it| it.status.success()),
        "{successes:#?}"
    );
    assert!(
        failures.iter().all(|it| !it.status.success()),
        "{failures:#?}"
    );
    assert!(
        site.reload("user = [{ name = 'a', password = 31415926535 }]")
            .contains("in quotes")
    );

    let (log, events) = (site.stop(), events.finish().stdout);
    assert!(log.contains("LOGIN_FAILED") && events.contains("LOGIN_FAILED"));
    let all = format!("{successes:?}{failures:?}{log}{events}");
    for secret in [
        PASSWORD,
        "mistyped-secret",
        "31415926535",
        "$argon2",
        admin_token.trim(),
        &valid,
        &expired,
    ] {
        assert!(!all.contains(secret), "{secret} is in {all}");
    }
}

#[test]
fn an_error_in_a_file_shows_no_secret_near_it() {
    let site = Site::new();
    for text in [
        "[[user]]\nname = 'a'\npassword = 'hunter2'",
        "[[user]]\nname = 'a'\nPassword = 'hunter2'",
        "[[user]]\nname = 'a'\npasswd = 'hunter2'",
        "[[user]]\nname = 'a'\npassword: hunter2",
        "[[user]]\nname = 'a'\npassword_hash = 'hunter2'",
        "[[user]]\nname = 'a'\npassword_hash = \"\"\"\n$argon2id$hunter2\"\"\"",
        "user = [{ name = 'a', password_env = 'A', password_hash = 'hunter2' }]",
        "[[issuer]]\npublic_key = \"\"\"\n-----BEGIN PRIVATE KEY-----\nhunter2\n-----END PRIVATE KEY-----\"\"\"",
    ] {
        site.write("a.toml", text);
        let outcome = site.run(&["check", "a.toml"]);
        assert!(
            !outcome.status.success() && !outcome.stderr.contains("hunter2"),
            "{outcome:#?}"
        );
    }
}
