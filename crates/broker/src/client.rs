use std::sync::Arc;

use parking_lot::Mutex;
use topicmesh_message::{SessionId, VpnId};
use topicmesh_mqtt::Outbound;

use crate::outlet::Outlet;

/// The longest client id, in bytes. Escaped, it still fits a `#LOG` topic.
pub const MAX_NAME_BYTES: usize = 1024;

/// A connected client, as any shard sees it when delivering to it.
pub struct Client {
    /// Its place in the routes, which a later client may reuse.
    pub slot: u32,
    pub session: SessionId,
    pub vpn: VpnId,
    /// Its client id.
    pub name: Arc<str>,
    pub may_monitor: bool,
    pub inbox: InboxId,
    pub outlet: Arc<Outlet>,
    /// Held from encoding until writing, so that aliases reach the client in the order made.
    pub outbound: Mutex<Outbound>,
}

/// The unguessable part of a client's inbox topic.
#[derive(Clone, Copy)]
pub struct InboxId([u8; 16]);

impl InboxId {
    pub fn random() -> Self {
        Self(random_bytes())
    }

    /// The inbox topic in MQTT spelling. The inbox is this topic and all below it.
    pub fn topic(self, node_name: &str) -> String {
        format!("$P2P/v:{node_name}/{:032x}", u128::from_be_bytes(self.0))
    }
}

/// A client id for a client that brought none. It is unguessable, so nobody can take it over.
pub fn assigned_name() -> String {
    format!("auto-{:032x}", u128::from_be_bytes(random_bytes()))
}

fn random_bytes() -> [u8; 16] {
    let mut bytes = [0; 16];
    getrandom::fill(&mut bytes).expect("the operating system supplies random bytes");
    bytes
}
