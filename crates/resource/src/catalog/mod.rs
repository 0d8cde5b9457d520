//! The event catalog as it is declared. The `catalog` crate gives it meaning.

mod application;
mod domain;
mod event;
mod level;
mod root;
mod topic;

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

pub use application::Application;
pub use domain::Domain;
pub use event::{Event, EventState, SchemaFormat, Version};
pub use level::{LevelKind, LevelType, Pattern, Supply};
pub use root::{Part, Preset, Root};
pub use topic::{Piece, TopicTemplate};

/// The lint rules that do not apply, each with the reason.
pub type Waivers = BTreeMap<String, String>;

/// What happens to a message that breaks the catalog.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Enforcement {
    /// Nothing.
    Off,
    /// It is counted and reported, and goes on.
    Warn,
    /// It is refused.
    Reject,
}

/// A template that an event has or has had. Messages are marked with its number, so that their
/// fields keep their names when the event's levels are reordered.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Layout {
    /// The event's VPN.
    pub vpn: String,
    /// Its name, with its version unless that is the first.
    pub event: String,
    /// The template.
    pub topic: TopicTemplate,
}

fn waiver_fault(waivers: &Waivers) -> Option<&'static str> {
    let is_bare = waivers.values().any(|reason| reason.trim().is_empty());
    is_bare.then_some("each rule under `waive` needs a reason")
}
