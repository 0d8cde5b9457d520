//! Directories built from TOML, and the rights that they give.

mod identities;
mod rules;
mod warnings;

use std::net::Ipv4Addr;

use topicmesh_access::{Directory, Openness, Rights};
use topicmesh_message::VpnId;
use topicmesh_resource::{Definitions, Existing, Login, Manner, Resources, plan};

const HOME: Ipv4Addr = Ipv4Addr::LOCALHOST;

fn resources(text: &str) -> (Resources, Definitions) {
    let wanted = toml::from_str(text).unwrap();
    let plan = plan(&Existing::default(), &wanted, Manner::default()).unwrap();
    (wanted, plan.definitions)
}

fn directory(text: &str) -> Directory {
    Directory::new(resources(text).1.into(), &Openness::default(), None)
}

/// The rights of a member of a group that has these lines in its profile.
fn member(rules: &str, user: &str, client_id: &str) -> Rights {
    let group = "[[group]]\nname = 'g'\nacl = 'p'\ncertificate = {}";
    let login = Login {
        user: user.into(),
        group: Some("g".into()),
    };
    let directory = directory(&format!("{group}\n[[acl]]\nname = 'p'\n{rules}"));
    directory
        .recall(VpnId::DEFAULT, Some(&login), Some(client_id.into()))
        .unwrap()
}
