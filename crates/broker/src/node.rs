use parking_lot::RwLock;

use crate::events::Tallies;
use crate::mailbox::{Address, Command, Mailbox};
use crate::outlet::Laggards;
use crate::routing::Routes;
use crate::settings::Settings;

/// What all shards share.
pub struct Node {
    pub settings: Settings,
    /// Read once for a batch of messages, and never held across a system call.
    pub routes: RwLock<Routes>,
    pub mailboxes: Vec<Mailbox>,
    pub laggards: Laggards,
    pub tallies: Tallies,
}

impl Node {
    pub fn new(settings: Settings, mailboxes: Vec<Mailbox>) -> Self {
        Self {
            settings,
            routes: RwLock::default(),
            mailboxes,
            laggards: Laggards::default(),
            tallies: Tallies::default(),
        }
    }

    /// Asks a connection's shard to look at it again.
    pub fn nudge(&self, address: Address) {
        self.mailboxes[address.shard].post(Command::Nudge(address.slot));
    }
}
