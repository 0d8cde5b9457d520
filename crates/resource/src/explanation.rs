//! What would become of a message, and why.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

/// What a publish would do.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Explanation {
    /// The VPN that it would be in.
    pub vpn: String,
    /// Whether it would be let in.
    pub allowed: bool,
    /// The rule that decides that.
    pub rule: String,
    /// Each subscription that matches its topic, up to 1,000.
    pub receivers: Vec<Receiver>,
    /// How many more there are.
    pub omitted: u64,
}

/// One subscription that attracts a message.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ToSchema)]
pub struct Receiver {
    /// What holds it.
    pub kind: ReceiverKind,
    /// The queue's or share's name, or the client id.
    pub name: String,
    /// Whose client it is.
    pub user: Option<String>,
    /// The subscription.
    pub subscription: String,
    /// Whether an administrator attached it to the user.
    pub managed: bool,
    /// Why the message would not arrive after all.
    pub withheld: Option<String>,
}

/// What can hold a subscription.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "kebab-case")]
pub enum ReceiverKind {
    /// A queue.
    Queue,
    /// A shared subscription, one of whose members gets the message.
    Share,
    /// A stored session, connected or not.
    Session,
    /// A connected client.
    Client,
}
