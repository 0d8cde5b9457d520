use topicmesh_governance::Severity;

use crate::{DOMAIN, event, found};

/// The lines of one rule's findings are those marked with `#!`. Returns their reasons and fixes.
fn marked(rule: &str, text: &str) -> String {
    let lines = text
        .lines()
        .zip(1..)
        .filter(|it| it.0.ends_with("#!"))
        .map(|it| it.1);
    let findings = found(rule, text);
    assert_eq!(
        Vec::from_iter(findings.iter().map(|it| it.line)),
        Vec::from_iter(lines),
        "{findings:#?}"
    );
    assert_eq!(
        found(rule, &format!("\u{feff}{}", text.replace('\n', "\r\n"))),
        findings
    );
    findings
        .iter()
        .map(|it| format!("{}; {}\n", it.reason, it.fix))
        .collect()
}

fn breaks(rule: &str, root: &str, topic: &str, levels: &str) -> bool {
    let text = format!(
        "[[catalog]]\n{root}\n{DOMAIN}{}",
        event("a", topic, &format!("levels = {{ {levels} }}"))
    );
    !found(rule, &text).is_empty()
}

fn trading() -> String {
    let levels = "levels.group.values = ['equity', 'bond']\nlevels.market.values = ['NA']\nlevels.product.pattern = '[a-z]+'";
    DOMAIN.to_string()
        + &event(
            "order",
            "orders/{group}/{action}/v1/{market}/{source}/{product}",
            levels,
        )
}

#[test]
fn a_dead_filter_is_told_which_level_kills_it() {
    let said = marked(
        "dead-filter",
        &(trading()
            + "
        [[queue]]
        name = 'router'
        subscriptions = [
          'orders/equity/*/v1/NA/*/a*',
          'orders/equity/*/v1/NA/*/a*/>', #!
          'orders/equity/*/v1/us/>', #!
          '!orders/*/*/v1/NA/*/7*', #!
          'orders/equity', #!
          '#mqtt/orders/+/+/v1/NA/+/abc/#',
          'elsewhere/x',
          '$event/order?group=bond',
        ]"),
    );
    for text in [
        "needs a level 8",
        "drop the `/>`, which stands for one level or more: orders/equity/*/v1/NA/*/a*\n",
        "level 5, us, fits none",
        "level 7, 7*,",
        "add `/>`",
    ] {
        assert!(said.contains(text), "{text} in {said}");
    }
}

#[test]
fn dead_filters_are_found_in_every_kind_of_table() {
    let retired = event("old", "orders/old/v1", "state = 'retired'");
    let said = marked(
        "dead-filter",
        &(trading()
            + &retired
            + "
        [[application]]
        name = 'a'
        publishes = ['old'] #!
        subscribes = ['order', '#share/g/orders/fx/>'] #!
        [[acl]]
        name = 'a'
        publish.exceptions = ['orders/*/*/v1/$client-username/>']
        [acl.subscribe]
        exceptions = ['orders/*/*/v2/$client-username/>'] #!
        [[user]]
        name = 'u'
        certificate = true
        subscriptions = ['orders/fx/>'] #!
        [[group]]
        name = 'g'
        certificate = { organization = 'o' }
        subscriptions = ['orders/fx/>'] #!
        [[cache]]
        topics = ['orders/fx/>'] #!
        [[replay]]
        topics = ['orders/fx/>'] #!
        [[policy]]
        priority = 1
        topics = ['orders/fx/>'] #!"),
    );
    assert!(said.contains("\"old\" is retired"), "{said}");
}

#[test]
fn names_that_mean_nothing_are_found() {
    marked(
        "unknown-name",
        "[[vpn]]\nname = 'shop'\n[[catalog]]\nvpn = 'Shop' #!",
    );
    marked(
        "unknown-event",
        &(trading() + "[[queue]]\nname = 'q'\nsubscriptions = ['$event/ordre'] #!"),
    );
    marked(
        "unknown-name",
        &(trading() + "[[application]]\nname = 'a'\nsubscribes = ['ordre'] #!\nqueues = ['q'] #!"),
    );
}

#[test]
fn an_environment_is_found_where_it_is_written() {
    marked(
        "environment",
        "
        [[domain]]
        name = 'orders'
        owner = 'shop'
        prefix = 'PROD/orders' #!
        levels.tier.values = [
          'gold',
          'qa', #!
        ]
        [[event]]
        name = 'a'
        domain = 'orders'
        topic = 'PROD/orders/{tier}/product'
        [[event]]
        name = 'b'
        domain = 'orders'
        topic = 'PROD/orders/{tier}/dev' #!
        [[event]]
        name = 'c'
        domain = 'orders'
        topic = 'PROD/orders/{env}' #!",
    );
    assert!(!breaks(
        "environment",
        "environments = ['live']",
        "orders/test",
        ""
    ));
}

#[test]
fn limits_are_held() {
    let preset = "preset = 'type-source-group-id'";
    for (root, topic, levels, expected) in [
        (preset, "orders/a/b/{x}", "x.type = 'uuid'", false),
        (preset, "orders/a/b", "", true),
        (preset, "orders/a/b/c/d", "", true),
        (preset, "orders/a/{x}/c", "x.type = 'uuid'", true),
        (preset, "orders/a/{x}/c", "x.max_length = 21", true),
        (preset, "orders/a/{x}/c", "x.min_length = 21", true),
        (preset, "orders/a/n{x}/c", "x.max_length = 20", true),
        (
            preset,
            "orders/a/{x}/c",
            "x.values = ['twenty-one-characters']",
            true,
        ),
        (preset, "orders/twenty-one-characters/b/c", "", true),
        ("preset = 'root-component-partition'", "orders/a", "", true),
        ("max_levels = 2", "orders/a/b", "", true),
        ("max_length = 10", "orders/{x}", "x.max_length = 3", false),
        ("max_length = 10", "orders/{x}", "x.max_length = 4", true),
        ("", "orders/{x}", "x.max_length = 4090", true),
        (
            "",
            "orders/{x}",
            "x = { type = 'integer', default = 'none' }",
            true,
        ),
        (
            "",
            "orders/{x}",
            "x = { pattern = '[a-z]+', values = ['a', 'B'] }",
            true,
        ),
    ] {
        assert_eq!(
            breaks("limit", root, topic, levels),
            expected,
            "{root} {topic} {levels}"
        );
    }
}

#[test]
fn verbs_and_versions_are_asked_for_only_by_schemes_that_have_them() {
    for verb in [
        "placed",
        "paid",
        "sent",
        "withdrawn",
        "signedUp",
        "checked-in",
        "order_sold",
        "reset",
        "placed/JSON",
    ] {
        assert!(
            !breaks(
                "verb-tense",
                "",
                &format!("orders/beer/{verb}/v1/{{id}}"),
                ""
            ),
            "{verb}"
        );
    }
    for verb in ["place", "signUp", "proceed", "embed", "send/JSON"] {
        assert!(
            breaks(
                "verb-tense",
                "",
                &format!("orders/beer/{verb}/v1/{{id}}"),
                ""
            ),
            "{verb}"
        );
    }
    assert!(breaks(
        "verb-tense",
        "",
        "orders/{action}/v1",
        "action.values = ['paid', 'cancel']"
    ));
    assert!(
        breaks("no-version", "", "orders/placed", "")
            && !breaks("no-version", "", "orders/placed/v1", "")
    );
    for rule in ["verb-tense", "no-version"] {
        assert!(!breaks(
            rule,
            "preset = 'root-component-partition'",
            "orders/a/place",
            ""
        ));
    }
}

#[test]
fn levels_go_from_least_to_most_variable() {
    let area = "area.values = ['a', 'b']";
    assert!(breaks(
        "level-order",
        "",
        "orders/placed/v1/{id}/{area}",
        area
    ));
    assert!(breaks("level-order", "", "orders/{id}/placed/v1", ""));
    assert!(!breaks(
        "level-order",
        "",
        "orders/{area}/placed/v1/{customer}/{id}",
        area
    ));
    assert!(!breaks(
        "level-order",
        "preset = 'type-source-group-id'",
        "orders/{id}/{area}/x",
        area
    ));
}

#[test]
fn mixed_case_is_found_and_abbreviations_are_left_alone() {
    for (values, expected) in [
        ("'beer', 'Beer'", true),
        ("'beer', 'Wine', 'cider'", true),
        ("'darkBeer', 'red-wine'", true),
        ("'beer', 'darkBeer', 'IPA', '7up'", false),
        ("'NYSE', 'NASDAQ'", false),
    ] {
        assert_eq!(
            breaks(
                "letter-case",
                "",
                "orders/{x}/v1",
                &format!("x.values = [{values}]")
            ),
            expected,
            "{values}"
        );
    }
    assert!(
        breaks("letter-case", "", "orders/Placed/v1", "")
            && !breaks("letter-case", "", "orders/placed/JSON/V1", "")
    );
}

#[test]
fn an_event_that_a_queue_leaves_out_is_not_consumed() {
    let events = ["a", "b", "c"]
        .map(|it| event(it, &format!("orders/{it}/{{id}}"), ""))
        .concat()
        .replace("'b'", "'b' #!");
    let draft = event("d", "orders/d", "state = 'draft'");
    marked(
        "unconsumed",
        &format!(
            "{DOMAIN}{events}{draft}[[queue]]\nname = 'q'\nsubscriptions = ['orders/*/*', '!orders/b/>', '!orders/c/1']"
        ),
    );
}

#[test]
fn a_rule_is_waived_by_the_table_its_domain_or_the_catalog() {
    let waiver = "waive.environment = 'it is a product'\n";
    for at in 0..3 {
        let [root, domain, own] = [0, 1, 2].map(|it| if it == at { waiver } else { "" });
        let text = format!(
            "[[catalog]]\n{root}{DOMAIN}{domain}{}",
            event("a", "orders/sandbox", own)
        );
        assert_eq!(
            [found("environment", &text), found("unused-waiver", &text)].concat(),
            []
        );
    }
    marked("unused-waiver", &format!("{DOMAIN}waive.clash = 'why' #!"));
    marked("bad-waiver", &format!("{DOMAIN}waive.clsh = 'why' #!"));
}

#[test]
fn flaws_and_duplicates_are_errors_that_cannot_be_waived() {
    let outside = DOMAIN.to_string() + &event("a", "billing/x", "waive.outside-domain = 'please'");
    assert_eq!(
        found("outside-domain", &outside)[0].severity,
        Severity::Error
    );
    assert_eq!(found("bad-waiver", &outside).len(), 1);
    marked(
        "duplicate",
        &format!("{DOMAIN}{}", DOMAIN.replacen("'orders'", "'orders' #!", 1)),
    );
}

#[test]
fn a_broken_or_remote_reference_is_refused_with_its_place() {
    for target in [
        "#/$defs/missing",
        "http://127.0.0.1:1/schema.json",
        "other.json",
    ] {
        let schema =
            format!(r#"schema_content = '{{"properties": {{"id": {{"$ref": "{target}"}}}}}}' #!"#);
        let said = marked(
            "bad-schema",
            &(DOMAIN.to_string() + &event("a", "orders/a", &schema)),
        );
        assert!(
            said.contains("at /properties/id/$ref") && said.contains(target),
            "{said}"
        );
    }
}

#[test]
fn domains_that_share_their_first_levels_overlap_only_where_they_meet() {
    let domain = |(name, prefix): (&str, &str)| {
        format!("[[domain]]\nname = '{name}'\nowner = 'o'\nprefix = {prefix}\n")
    };
    let domains = [
        ("a", "'acme/a/eu' #!"),
        ("b", "'acme/b/us'"),
        ("c", "'acme/*/eu/x'"),
        ("d", "'acme/d/us'"),
        ("e", "'acme/d/us/e' #!"),
    ];
    let text = String::from_iter(domains.map(domain));
    marked("overlapping-domains", &text);
}

#[test]
fn a_version_must_agree_with_its_topic() {
    let lines = |version| {
        let text = DOMAIN.to_string() + &event("a", "orders/placed/v1", version);
        Vec::from_iter(found("no-version", &text).iter().map(|it| it.line))
    };
    assert_eq!(lines("version = 3"), [9]);
    assert!(lines("version = '1.4.0'").is_empty());
}

#[test]
fn mqtt_wildcards_in_a_dead_filter_are_pointed_out() {
    let queue = "[[queue]]\nname = 'q'\nsubscriptions = ['orders/+/v1']";
    let text = DOMAIN.to_string() + &event("a", "orders/placed/v1", queue);
    assert!(found("dead-filter", &text)[0].fix.contains("`*` for `+`"));
}

#[test]
fn a_dead_filter_is_found_among_many_patterns() {
    let events = (0..3000).map(|at| {
        let (topic, rules) = (
            format!("orders/n{at}/{{id}}"),
            format!("levels.id.pattern = '[a-z]+-{at}-[0-9]+'"),
        );
        event(&format!("e{at}"), &topic, &rules)
    });
    let filters = Vec::from_iter((0..=3000).map(|at| format!("orders/*/x-{at}-1")));
    let queue = format!("[[application]]\nname = 'a'\nsubscribes = {filters:?}");
    let dead = found(
        "dead-filter",
        &format!("{DOMAIN}{}{queue}", String::from_iter(events)),
    );
    assert_eq!(dead.len(), 1);
    assert!(dead[0].reason.starts_with("orders/*/x-3000-1 "));
}
