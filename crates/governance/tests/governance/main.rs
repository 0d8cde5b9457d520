//! Lint, diff and derive, on catalogs written as TOML.

mod clashes;
mod derivation;
mod diff;
mod lint;

use topicmesh_catalog::{Catalog, Declarations};
use topicmesh_governance::Finding;
use topicmesh_resource::Resources;

const DOMAIN: &str = "[[domain]]\nname = 'orders'\nowner = 'shop'\nprefix = 'orders'\n";

fn event(name: &str, topic: &str, rest: &str) -> String {
    format!("[[event]]\nname = '{name}'\ndomain = 'orders'\ntopic = '{topic}'\n{rest}\n")
}

fn compiled(text: &str) -> (Resources, Vec<Catalog>) {
    let resources = toml::from_str(text).unwrap();
    let compile = |declarations| {
        let (catalog, flaws) = Catalog::new(declarations, &[]);
        assert_eq!(flaws, []);
        catalog
    };
    let catalogs = Declarations::in_file(&resources)
        .into_values()
        .map(compile)
        .collect();
    (resources, catalogs)
}

/// The findings of one rule.
fn found(rule: &str, text: &str) -> Vec<Finding> {
    let all = topicmesh_governance::lint(&toml::from_str(text).unwrap(), text);
    all.into_iter().filter(|it| it.rule == rule).collect()
}
