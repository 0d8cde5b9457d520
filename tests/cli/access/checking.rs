//! What `check` and `apply` say about access tables.

use topicmesh_credential::testing::cheap_hash;

use crate::site::Site;

const PAYMENTS: &str = r##"
[[acl]]
name = "payment-acl"
publish = { default = "disallow", exceptions = ["#P2P/QUE/PAYMENT_Q"] }

[[acl]]
name = "others-acl"
publish = { default = "allow", exceptions = ["#P2P/QUE/PAYMENT_Q"] }
"##;
const QUEUE: &str = "[[queue]]\nname = 'PAYMENT_Q'\n";

#[test]
fn check_warns_of_a_guarded_queue_that_a_subscription_feeds() {
    let site = Site::new();
    let warnings = |text: String| {
        site.write("a.toml", text);
        let outcome = site.run(&["check", "a.toml"]);
        assert!(outcome.status.success(), "{outcome:?}");
        outcome.stderr
    };
    assert_eq!(warnings(format!("{PAYMENTS}{QUEUE}")), "");
    let fed = format!("{PAYMENTS}{QUEUE}subscriptions = ['pay/>']");
    let warned = warnings(fed.clone());
    assert!(
        warned.contains("others-acl") && warned.contains("pay/>"),
        "{warned}"
    );
    assert!(!warned.contains("payment-acl"));
    assert_eq!(
        warnings(fed.replace(
            r#""allow", exceptions = ["#,
            r#""allow", exceptions = ["pay/>", "#
        )),
        ""
    );
    assert!(warnings("[node]\nanonymous_acl = 'guest'".into()).contains("anonymous_acl"));
}

#[test]
fn apply_warns_of_such_a_queue_that_the_broker_has_already() {
    let site = Site::serving();
    site.run(&["queue", "create", "PAYMENT_Q", "--subscribe", "pay/>"])
        .succeeded();
    site.write("a.toml", PAYMENTS);
    assert!(
        site.run(&["apply", "a.toml"])
            .stderr
            .contains("through its subscription pay/>")
    );
}

#[test]
fn five_thousand_users_are_checked_and_applied() {
    let (site, hash) = (Site::serving(), cheap_hash(super::PASSWORD.as_bytes()));
    let user = |n| {
        format!(
            "[[user]]\nname = 'u{n}'\npassword_hash = '{}'\n",
            hash.as_str()
        )
    };
    site.write("a.toml", (0..5000).map(user).collect::<String>());
    assert!(
        site.run(&["check", "a.toml"])
            .succeeded()
            .contains("resources: 5000")
    );
    assert_eq!(
        site.run(&["apply", "a.toml"]).succeeded().lines().count(),
        5000
    );
    site.publish_as("u4999", "a").succeeded();
}
