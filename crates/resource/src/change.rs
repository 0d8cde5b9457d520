//! What a plan does, as it is told to users.

use std::collections::BTreeSet;
use std::fmt;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{DEFAULT_VPN, Resource};

/// One thing that applying resources does.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Change {
    /// What happens.
    #[serde(flatten)]
    pub action: Action,
    /// The kind of resource that it happens to.
    pub kind: ResourceKind,
    /// The resource's name, or the topics of a policy that has none.
    pub name: String,
    /// The VPN that it is in.
    pub vpn: String,
}

/// What happens to a resource.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(tag = "action", rename_all = "kebab-case")]
pub enum Action {
    /// It is new.
    Create,
    /// Some of its settings change.
    Update {
        /// Which settings.
        settings: Vec<String>,
    },
    /// It goes.
    Delete {
        /// How many messages go with it.
        messages: u64,
    },
    /// It has left the file, but stays.
    Keep {
        /// Why.
        reason: String,
    },
}

/// A kind of resource.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "kebab-case")]
#[allow(missing_docs, reason = "the names say it")]
pub enum ResourceKind {
    Vpn,
    Acl,
    Issuer,
    User,
    Group,
    Queue,
    Policy,
    Cache,
    Replay,
    Webhook,
    Catalog,
    Domain,
    Event,
    Application,
}

impl Action {
    /// What turns `old` into `new`, unless they are the same.
    pub(crate) fn between<T: Serialize + PartialEq>(old: Option<&T>, new: &T) -> Option<Self> {
        let Some(old) = old else {
            return Some(Self::Create);
        };
        (old != new).then(|| {
            let [old, new] = [old, new].map(|it| serde_json::to_value(it).unwrap_or_default());
            let objects = [&old, &new].into_iter().filter_map(|it| it.as_object());
            let keys: BTreeSet<_> = objects.flat_map(|object| object.keys()).collect();
            let changed = keys.into_iter().filter(|&key| old.get(key) != new.get(key));
            let settings = changed.cloned().collect();
            Self::Update { settings }
        })
    }

    /// This, done to `resource`.
    pub fn on<T: Resource>(self, resource: &T) -> Change {
        Change {
            action: self,
            kind: T::KIND,
            name: resource.name(),
            vpn: resource.vpn().into(),
        }
    }
}

impl ResourceKind {
    /// Whether two VPNs can each have one with the same name.
    pub fn is_named_within_vpn(self) -> bool {
        !matches!(self, Self::Vpn | Self::User | Self::Issuer)
    }
}

impl fmt::Display for ResourceKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

impl fmt::Display for Change {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut it = format!("{} {:?}", self.kind, self.name);
        if self.vpn != DEFAULT_VPN && self.kind != ResourceKind::Vpn {
            it += &format!(" in VPN {:?}", self.vpn);
        }
        match &self.action {
            Action::Create => write!(f, "create {it}"),
            Action::Update { settings } => write!(f, "update {it}: {}", settings.join(", ")),
            Action::Delete { messages: 0 } => write!(f, "delete {it}"),
            Action::Delete { messages: 1 } => write!(f, "delete {it} and its 1 message"),
            Action::Delete { messages } => write!(f, "delete {it} and its {messages} messages"),
            Action::Keep { reason } => write!(f, "keep {it}: {reason}"),
        }
    }
}
