//! What keeps a catalog from being applied.

use crate::{DOMAIN, compile, sold};

#[test]
fn each_flaw_has_its_rule() {
    let other =
        |prefix: &str| format!("[[domain]]\nname = 'other'\nowner = 'b'\nprefix = '{prefix}'\n");
    let schema = |text: &str| sold("shop/sold", &format!("schema_content = '{text}'"));
    let delegated = sold("shop/lab/sold", &other("shop/lab")).replacen(
        "owner",
        "delegates = ['other']\nowner",
        1,
    );
    for (text, rule) in [
        (sold("billing/sold", ""), "outside-domain"),
        (sold("{any}/sold", ""), "outside-domain"),
        (delegated, "outside-domain"),
        (
            sold("shop/sold", "").replace("domain = 'shop'", "domain = 'shpo'"),
            "unknown-domain",
        ),
        (
            format!("{DOMAIN}{}", other("shop/lab")),
            "overlapping-domains",
        ),
        (schema("{"), "bad-schema"),
        (schema(r#"{"pattern": "(?=a)"}"#), "bad-schema"),
        (schema(r##"{"$ref": "#/missing"}"##), "bad-schema"),
        (schema(r#"{"$ref": "other.json"}"#), "bad-schema"),
        (
            sold(
                "shop/sold",
                "[[application]]\nname = 'till'\npublishes = ['sold?area=x']",
            ),
            "unknown-event",
        ),
    ] {
        let flaws = compile(&text).1;
        assert!(
            flaws.iter().map(|it| it.rule).eq([rule]),
            "{text}\n{flaws:?}"
        );
    }
}
