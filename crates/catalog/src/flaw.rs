use topicmesh_resource::{Resource, ResourceKind};

/// Something wrong with a catalog. Those that [`Catalog::new`](crate::Catalog::new) finds keep it from being applied.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{kind} {name:?}: {reason}; {fix}")]
pub struct Flaw {
    /// The lint rule.
    pub rule: &'static str,
    /// The kind of table that it is in.
    pub kind: ResourceKind,
    /// That table's [name](Resource::name).
    pub name: String,
    /// And its VPN.
    pub vpn: String,
    /// The key of that table.
    pub key: &'static str,
    /// Which item, if the key has a list.
    pub item: Option<usize>,
    /// What is wrong.
    pub reason: String,
    /// What to do about it.
    pub fix: String,
}

impl Flaw {
    /// A flaw at one key of a resource.
    pub fn new<T: Resource>(
        rule: &'static str,
        resource: &T,
        key: &'static str,
        reason: impl Into<String>,
        fix: impl Into<String>,
    ) -> Self {
        Self {
            rule,
            kind: T::KIND,
            name: resource.name(),
            vpn: resource.vpn().into(),
            key,
            item: None,
            reason: reason.into(),
            fix: fix.into(),
        }
    }

    /// The same, at one item of the key's list.
    pub fn at_item(self, item: usize) -> Self {
        Self {
            item: Some(item),
            ..self
        }
    }
}
