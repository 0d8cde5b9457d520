//! Catalogs compiled from the text that users write.

mod flaws;
mod judging;
mod naming;

use topicmesh_catalog::{Breach, Catalog, Declarations, Flaw, Publisher};
use topicmesh_message::{Message, Mode, Origin, Retention, VpnId};
use topicmesh_resource::Resources;
use topicmesh_topic::Topic;

const DOMAIN: &str = "[[domain]]\nname = 'shop'\nowner = 'team'\nprefix = 'shop'\n";

/// An event named `sold` of [`DOMAIN`], with these other lines.
fn sold(topic: &str, more: &str) -> String {
    format!("{DOMAIN}[[event]]\nname = 'sold'\ndomain = 'shop'\ntopic = '{topic}'\n{more}\n")
}

fn compile(text: &str) -> (Catalog, Vec<Flaw>) {
    let resources: Resources = toml::from_str(text).unwrap();
    Catalog::new(
        Declarations::in_file(&resources).pop_first().unwrap().1,
        &[],
    )
}

#[track_caller]
fn catalog(text: &str) -> Catalog {
    let (catalog, flaws) = compile(text);
    assert_eq!(flaws, []);
    catalog
}

fn message<'a>(topic: &'a str, payload: &'a str) -> Message<'a> {
    Message {
        topic: Topic::new(topic).unwrap(),
        payload: payload.as_bytes(),
        properties: &[],
        mode: Mode::Direct,
        retention: Retention::None,
        vpn: VpnId::DEFAULT,
        origin: Origin::Http,
    }
}

fn breach(catalog: &Catalog, topic: &str, payload: &str) -> Option<Box<Breach>> {
    catalog
        .judge(&message(topic, payload), Publisher::default())
        .breach
}
