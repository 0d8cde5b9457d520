//! VPNs, users, groups, issuers and ACL profiles.

use topicmesh_resource::{
    Definitions, Existing, ExistingQueue, Invalid, Manner, Plan, Queue, Resources, Source, plan,
};

use crate::resources;

const HASH: &str = "$argon2id$v=19$m=8,t=1,p=1$EzGY81HVy5MXQuWvNb+U3g$\
                    CHKkd/CBboq1eL2XEN6dMX+6hq7FUeh/ZHrzNubdaOg";
const SITE: &str = r#"
vpn = [{ name = "fleet", max_connections = 10 }, { name = "bank" }]
acl = [
  { name = "car", vpn = "fleet", publish = { exceptions = ["car/$client-username/>"] } },
  { name = "office", vpn = "fleet", connect = { exceptions = ["10.0.0.0/8"] } },
  { name = "car", vpn = "bank" },
]
issuer = [{ name = "sso", vpn = "fleet", issuer = "i", audience = "a", jwks_url = "https://sso.example/k" }]
group = [
  { name = "apps", vpn = "fleet", issuer = "sso", claims = { scope = "drive" } },
  { name = "cars", vpn = "fleet", acl = "car", certificate = { organization = "Cars" } },
]
user = [
  { name = "vin1", vpn = "fleet", acl = "car", password_hash = "HASH" },
  { name = "root", vpn = "fleet", acl = "office", role = "admin", password_hash = "HASH" },
  { name = "teller", vpn = "bank", password_hash = "HASH" },
]
"#;
const API: Manner<'_> = Manner {
    source: Source::Api,
    prune: false,
    scope: None,
};
const FILE: Manner<'_> = Manner {
    source: Source::File,
    ..API
};
const CONFINED: Manner<'_> = Manner {
    scope: Some("fleet"),
    ..API
};

fn read(text: &str) -> Resources {
    resources(&text.replace("HASH", HASH))
}

fn site() -> Existing<'static> {
    let plan = plan(&Existing::default(), &read(SITE), FILE).unwrap();
    Existing {
        definitions: plan.definitions.into(),
        ..Existing::default()
    }
}

fn change(text: &str, manner: Manner<'_>) -> Result<Plan, Invalid> {
    plan(&site(), &read(text), manner)
}

fn told(plan: &Plan) -> Vec<String> {
    plan.changes.iter().map(ToString::to_string).collect()
}

#[test]
fn a_table_that_could_not_work_is_refused_with_the_reason() {
    for (text, words) in [
        ("user = [{ name = 'a' }]", "could never log in"),
        (
            "user = [{ name = 'a', password_env = 'A', keep_password = true }]",
            "more than one way",
        ),
        (
            "user = [{ name = ' a', certificate = true }]",
            "no space at either end",
        ),
        (
            "user = [{ name = 'a', certificate = true, role = 'root' }]",
            "`monitor`",
        ),
        (
            "user = [{ name = 'a', certificate = true, subscriptions = ['#P2P/QUE/q'] }]",
            "private",
        ),
        (
            "group = [{ name = 'a' }]",
            "either `certificate` or `issuer`",
        ),
        (
            "group = [{ name = 'a', issuer = 'i', claims = { a.b = 1 } }]",
            "in quotes",
        ),
        (
            "acl = [{ name = 'a', publish = { exceptions = ['a/#'] } }]",
            "MQTT's wildcards",
        ),
        (
            "acl = [{ name = 'a', publish = { exceptions = ['a-$client-id'] } }]",
            "whole level",
        ),
        (
            "acl = [{ name = 'a', connect = { exceptions = ['10.0.0/8'] } }]",
            "not an IP address",
        ),
        (
            "acl = [{ name = 'a', share = { exceptions = ['a/b'] } }]",
            "one level",
        ),
        ("vpn = [{ name = 'a/b' }]", "1 to 64 letters"),
        ("vpn = [{ name = 'a', max_publish_rate = 0 }]", "from 1 to"),
        (
            "issuer = [{ name = 'a', issuer = 'i', audience = 'a' }]",
            "needs one of",
        ),
        (
            "issuer = [{ name = 'a', issuer = 'i', audience = 'a', jwks_url = 'http://a.example' }]",
            "must be https",
        ),
    ] {
        let error = toml::from_str::<Resources>(text).unwrap_err();
        assert!(error.message().contains(words), "{text}: {error}");
    }
}

#[test]
fn an_unusable_secret_is_not_quoted() {
    for secret in [
        "password = 314159",
        "password_hash = 314159",
        "password_hash = '314159'",
    ] {
        let error = toml::from_str::<Resources>(&format!("[[user]]\nname = 'a'\n{secret}"));
        let error = error.unwrap_err();
        assert!(!error.message().contains("314159"), "{error}");
    }
}

#[test]
fn whatever_is_named_must_exist_once_and_in_the_same_vpn() {
    for (text, words) in [
        (
            "user = [{ name = 'a', certificate = true, acl = 'car' }]",
            "refers to the acl",
        ),
        (
            "user = [{ name = 'a', vpn = 'bank', issuer = 'sso' }]",
            "refers to the issuer",
        ),
        (
            "group = [{ name = 'a', vpn = 'bank', acl = 'office', certificate = {} }]",
            "the acl",
        ),
        (
            "queue = [{ name = 'a', vpn = 'shop' }]",
            "declare it with [[vpn]]",
        ),
        ("vpn = [{ name = 'a' }, { name = 'a' }]", "twice"),
        ("acl = [{ name = 'a' }, { name = 'a' }]", "twice"),
        (
            "user = [{ name = 'a', certificate = true }, { name = 'a', vpn = 'bank', certificate = true }]",
            "twice",
        ),
        (
            "user = [{ name = 'a', password_env = 'HOME' }]",
            "only a file",
        ),
        (
            "issuer = [{ name = 'a', issuer = 'i', audience = 'a', public_key_file = 'k' }]",
            "only a file",
        ),
    ] {
        let error = change(text, API).unwrap_err().to_string();
        assert!(error.contains(words), "{text}: {error}");
    }
    let without_profile = SITE.replace(r#"{ name = "office""#, "#");
    assert!(matches!(
        change(&without_profile, FILE),
        Err(Invalid::Dangling { .. })
    ));
}

#[test]
fn an_emptied_file_removes_everything_but_leaves_the_broker_secured() {
    let emptied = Definitions {
        numbered_vpns: vec!["fleet".into(), "bank".into()],
        is_secured: true,
        ..Definitions::default()
    };
    assert_eq!(change("", FILE).unwrap().definitions, emptied);
}

#[test]
fn a_vpn_stays_while_it_has_a_resource_or_unless_pruned_a_message() {
    let (mut site, nothing) = (site(), Resources::default());
    let dead = Queue {
        max_messages: Some(5),
        ..Queue::dead_message_queue("bank")
    };
    let resident = Queue {
        vpn: "fleet".into(),
        ..Queue::named("jobs")
    };
    site.queues = [(&dead, 2), (&resident, 0)]
        .map(|(queue, depth)| ExistingQueue {
            queue,
            source: Source::Api,
            depth,
        })
        .into();
    let kept = plan(&site, &nothing, FILE).unwrap();
    assert!(kept.definitions.has_vpn("fleet") && kept.definitions.has_vpn("bank"));
    assert!(told(&kept).contains(&r#"keep vpn "fleet": queue "jobs" is still in it"#.into()));

    let pruned = plan(&site, &nothing, Manner { prune: true, ..API }).unwrap();
    assert!(told(&pruned).contains(&r#"delete vpn "bank" and its 2 messages"#.into()));
    assert_eq!((pruned.definitions.vpns, pruned.put), (vec![], vec![]));
}

#[test]
fn an_export_has_no_hash_and_applying_it_keeps_the_passwords() {
    let site = site();
    let exported = toml::to_string(&site.definitions.export(None)).unwrap();
    assert!(!exported.contains("argon2") && exported.contains("keep_password = true"));
    let again = change(&exported, Manner { prune: true, ..API }).unwrap();
    assert_eq!(
        (again.changes, &again.definitions),
        (vec![], &*site.definitions)
    );
}

#[test]
fn a_confined_administrator_changes_nothing_that_reaches_beyond_its_vpn() {
    for text in [
        "vpn = [{ name = 'fleet' }]",
        "acl = [{ name = 'car', vpn = 'bank' }]",
        "acl = [{ name = 'office', vpn = 'fleet' }]",
        "queue = [{ name = 'a' }]",
        "policy = [{ topics = ['a'], priority = 1, vpn = 'bank' }]",
        "user = [{ name = 'teller', vpn = 'fleet', keep_password = true }]",
        "user = [{ name = 'root', vpn = 'fleet', password_hash = 'HASH' }]",
        "user = [{ name = 'a', vpn = 'fleet', role = 'monitor', password_hash = 'HASH' }]",
        "user = [{ name = 'a', vpn = 'fleet', certificate = true }]",
        "group = [{ name = 'a', vpn = 'fleet', certificate = {} }]",
        "group = [{ name = 'a', vpn = 'fleet', issuer = 'sso', role = 'admin' }]",
        "issuer = [{ name = 'a', vpn = 'fleet', issuer = 'i', audience = 'a', jwks_url = 'https://a.example' }]",
    ] {
        let outcome = change(text, CONFINED);
        assert!(
            matches!(outcome, Err(Invalid::OutOfScope { .. })),
            "{text}: {outcome:?}"
        );
    }
}

#[test]
fn a_confined_administrator_exports_and_prunes_only_what_it_may_change() {
    let (site, pruning) = (
        site(),
        Manner {
            prune: true,
            ..CONFINED
        },
    );
    let mut own = site.definitions.export(Some("fleet"));
    assert_eq!(plan(&site, &own, pruning).unwrap().changes, []);
    (own.users, own.groups) = (vec![], vec![]);
    assert_eq!(
        told(&plan(&site, &own, pruning).unwrap()),
        [
            r#"delete user "vin1" in VPN "fleet""#,
            r#"delete group "apps" in VPN "fleet""#
        ]
    );
}
