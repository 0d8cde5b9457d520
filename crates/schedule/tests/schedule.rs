//! The schedule, read back by other people's parsers.

use std::fmt::Write;

use pulldown_cmark::{Event, Options, Parser, Tag};
use roxmltree::{Document, ParsingOptions};
use topicmesh_catalog::{Catalog, Declarations};
use topicmesh_resource::Resources;
use topicmesh_schedule::{Schedule, csv, html, markdown};

const SHOP: &str = r#"
catalog = [{ max_levels = 9 }]
domain = [
  { name = "orders", owner = "order-team", prefix = "orders", delegates = ["returns"] },
  { name = "returns", owner = "care", prefix = "orders/returns", enforce = "warn" },
]
event = [
  { name = "returned", domain = "returns", topic = "orders/returns/received/v2/{order}", state = "deprecated" },
  { name = "placed", domain = "orders", topic = "orders/{group}/placed/v1/{order}", content_type = "text/plain", levels = { group = { values = ["beer", "wine"] }, order = { type = "integer", minimum = 1.0 } } },
]
application = [
  { name = "shop", publishes = ["placed", "orders/beer/>"] },
  { name = "cellar", subscribes = ["orders/wi*/>"] },
  { name = "phone", subscribes = ["orders/*/*/v1/$client-username"] },
  { name = "desk", subscribes = ["$event/returned?order=1"], queues = ["work"] },
]
queue = [
  { name = "work", subscriptions = ["orders/>", "!orders/returns/>"] },
  { name = "archive", subscriptions = ["orders/*/*/v2/*"] },
  { name = "foreign", vpn = "other", subscriptions = [">"] },
]
"#;

struct Written {
    markdown: String,
    html: String,
    rows: Vec<::csv::StringRecord>,
}

fn written(text: &str) -> Written {
    let resources: Resources = toml::from_str(text).unwrap();
    let declarations = Declarations::in_file(&resources).remove("default").unwrap();
    let (catalog, flaws) = Catalog::new(declarations, &[]);
    assert_eq!(flaws, []);
    let (schedules, mut sheet) = ([Schedule::new(&catalog, &resources.queues)], Vec::new());
    csv(&schedules, &mut sheet).unwrap();
    let rows = ::csv::Reader::from_reader(&sheet[..]).into_records();
    Written {
        markdown: markdown(&schedules).to_string(),
        html: html(&schedules).to_string(),
        rows: rows.map(Result::unwrap).collect(),
    }
}

fn page(html: &str) -> Document<'_> {
    let options = ParsingOptions {
        allow_dtd: true,
        ..ParsingOptions::default()
    };
    Document::parse_with_options(html, options).unwrap()
}

fn texts_of<'a>(page: &'a Document<'_>, tag: &str) -> Vec<&'a str> {
    let nodes = page.descendants().filter(|it| it.has_tag_name(tag));
    nodes.filter_map(|it| it.text()).collect()
}

#[test]
fn each_event_has_its_facts_its_publishers_and_its_consumers() {
    let rows = written(SHOP).rows;
    assert_eq!(
        Vec::from_iter(&rows[0]),
        [
            "default",
            "orders",
            "order-team",
            "returns",
            "placed",
            "1",
            "released",
            "orders/{group}/placed/v1/{order}",
            "text/plain",
            "group: one of beer, wine\norder: integer; at least 1",
            "orders/beer/placed/v1\norders/wine/placed/v1",
            "shop",
            "cellar\nphone\ndesk (queue work)",
            "",
        ]
    );
    assert_eq!(
        [&rows[1][5], &rows[1][6], &rows[1][11]],
        ["2", "deprecated", ""]
    );
    assert_eq!(&rows[1][12], "desk\nqueue archive");
}

#[test]
fn the_documents_have_the_root_schema_the_delegation_and_a_diagram() {
    let Written { markdown, html, .. } = written(SHOP);
    for line in [
        "- **At most:** 9 levels",
        "- **Delegates to:** returns",
        "- **Delegated by:** orders",
        "- **Published by:** nobody",
        "| 2 | `group` | one of beer, wine |  |",
        "  e0([\"placed\"])",
        "  p0 --> e0",
        "  e0 -.-> c2",
    ] {
        assert!(
            markdown.lines().any(|it| it == line),
            "{line} in {markdown}"
        );
    }
    assert_eq!(
        texts_of(&page(&html), "text").join(","),
        "Publishers,shop,Events,placed,returned@2,Consumers,cellar,phone,desk,queue archive"
    );
}

#[test]
fn what_users_write_stays_text() {
    let name = r#"="]) <b>*x*</b> `|` [a](b)"#;
    let long = "@SUM(A1)\n\n# <script>a</script> ![i](http://x) &amp; \\| ~~s~~ $m$;=1";
    let (quoted, description) = (toml::Value::from(name), toml::Value::from(long));
    let Written {
        markdown,
        html,
        rows,
    } = written(&format!(
        r#"domain = [{{ name = {quoted}, owner = {quoted}, prefix = "-a" }}]
        event = [{{ name = "e", domain = {quoted}, topic = "-a/`<i>|/{{f}}", description = {description}, levels.f.description = {description} }}]
        application = [{{ name = {quoted}, publishes = ["e"], description = {description} }}]"#
    ));
    let (mut shown, flat) = (String::new(), long.replace('\n', " "));
    for event in Parser::new_ext(
        &markdown,
        Options::all() - Options::ENABLE_SMART_PUNCTUATION,
    ) {
        match event {
            Event::Text(text) | Event::Code(text) => shown.push_str(&text),
            Event::Start(
                Tag::Heading { .. }
                | Tag::Paragraph
                | Tag::List(_)
                | Tag::Item
                | Tag::Strong
                | Tag::Table(_)
                | Tag::TableHead
                | Tag::TableRow
                | Tag::TableCell
                | Tag::CodeBlock(_),
            )
            | Event::End(_) => {}
            other => panic!("{other:?} in {markdown}"),
        }
    }
    assert_eq!(
        (shown.matches(name).count(), shown.matches(&flat).count()),
        (5, 3)
    );
    assert!(shown.contains("-a/`<i>|/{f}"));
    assert!(shown.contains("p0[\"#61;#34;#93;#41; #60;b#62;"), "{shown}");

    let page = page(&html);
    assert!(
        !page
            .descendants()
            .any(|it| ["script", "b", "i"].contains(&it.tag_name().name()))
    );
    assert!(texts_of(&page, "text").contains(&name) && texts_of(&page, "dd").contains(&&*flat));

    assert!(
        rows[0]
            .iter()
            .all(|cell| !cell.starts_with(['=', '@', '-', '+']))
    );
    assert_eq!(rows[0][13], format!("'{}", long.replace(";=", ";'=")));
}

#[test]
fn very_many_entries_are_cut_short() {
    let values = format!(
        "{{ values = {:?} }}",
        Vec::from_iter((0..40).map(|it| format!("x{it}")))
    );
    for (fields, note) in [(2, "and 1500 more"), (20, "and very many more")] {
        let topic = String::from_iter((0..fields).map(|it| format!("/{{f{it}}}")));
        let levels = String::from_iter((0..fields).map(|it| format!("levels.f{it} = {values}\n")));
        let rows = written(&format!(
            "domain = [{{ name = 'a', owner = 'o', prefix = 'a' }}]\n\
             [[event]]\nname = 'e'\ndomain = 'a'\ntopic = 'a{topic}/v1'\n{levels}"
        ))
        .rows;
        assert_eq!(
            (rows[0][10].lines().count(), rows[0][10].lines().last()),
            (101, Some(note))
        );
    }
}

#[test]
fn a_large_catalog_is_drawn_by_domain() {
    let mut text = String::new();
    for at in 0..100 {
        writeln!(
            text,
            "[[domain]]\nname = 'd{at}'\nowner = 'o'\nprefix = 'd{at}'"
        )
        .unwrap();
    }
    for at in 0..2000 {
        let domain = at % 100;
        writeln!(
            text,
            "[[event]]\nname = 'e{at}'\ndomain = 'd{domain}'\ntopic = 'd{domain}/e{at}/v1/{{id}}'\n\
             [[application]]\nname = 'a{at}'\npublishes = ['e{at}']\nsubscribes = ['*/e{at}/>']"
        )
        .unwrap();
    }
    let Written { html, rows, .. } = written(&text);
    assert!(
        rows.iter()
            .all(|row| row[4][1..] == row[11][1..] && row[11] == row[12])
    );
    let page = page(&html);
    let labels = texts_of(&page, "text");
    assert!(
        ["Domains", "d0", "71 others", "1971 others"]
            .iter()
            .all(|it| labels.contains(it))
    );
    assert_eq!((rows.len(), labels.len()), (2000, 93));
}
