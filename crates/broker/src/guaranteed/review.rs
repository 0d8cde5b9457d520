//! Making a change of rights reach the connections and sessions that exist already.

use std::sync::Arc;

use topicmesh_access::{Directory, Unwelcome};
use topicmesh_resource::{Definitions, QueueKind};

use super::engine::Engine;
use crate::admission::admit_subscription;
use crate::client::Client;
use crate::ending::Ending;
use crate::refusal::Refusal;

impl Engine {
    pub(super) fn restore_access(&mut self) {
        let stored = self.leader.state.definitions();
        if self.node.settings.is_secured && !stored.is_secured {
            let secured = Definitions {
                is_secured: true,
                ..Definitions::clone(stored)
            };
            self.leader.define(secured.into());
        }
        self.adopt_definitions();
    }

    /// Judges everybody by the definitions that the state has now.
    pub(super) fn review_access(&mut self) {
        let directory = self.adopt_definitions();
        let clients: Vec<_> = self.node.routes.read().clients().cloned().collect();
        for client in &clients {
            let reviewed = self.review_client(client, &directory);
            let presence = self.presences.clients.get(&client.session);
            if let Some(flow) = presence.and_then(|presence| presence.session) {
                self.note_login(client, flow.queue);
            }
            // A parcel that was begun under the old rights must be out before we answer.
            drop(client.egress.lock());
            self.enforce(client, reviewed);
        }
        let sessions = self
            .leader
            .state
            .queues()
            .filter(|(_, it)| it.kind == QueueKind::Session);
        let sessions: Vec<_> = sessions.map(|(id, _)| id).collect();
        sessions
            .into_iter()
            .for_each(|session| self.govern(session));
        for endpoint in Vec::from_iter(self.endpoints.keys().copied()) {
            self.govern_endpoint(endpoint);
        }
    }

    /// Disconnects whoever is reading a queue that it may no longer read.
    pub(super) fn review_consumers(&mut self) {
        let bound = self
            .presences
            .clients
            .values()
            .filter(|it| !it.is_halted && it.bindings.len() + it.links.len() > 0);
        let clients: Vec<_> = bound.map(|presence| presence.client.clone()).collect();
        for client in clients {
            let reviewed = self
                .check_bindings(&client)
                .and_then(|()| self.check_links(&client));
            self.enforce(&client, reviewed);
        }
    }

    fn adopt_definitions(&self) -> Arc<Directory> {
        let definitions = self.leader.state.definitions().clone();
        // The routes go first, so that they know every template that a message can be marked with.
        self.node
            .logins
            .adopt(definitions, &self.node.settings.openness, |directory| {
                self.node.routes.write().set_catalogs(directory)
            });
        self.node.logins.directory()
    }

    fn review_client(&self, client: &Client, directory: &Directory) -> Result<(), Refusal> {
        let (clearance, name) = (&client.clearance, Some(client.name.clone()));
        let found = directory.identify(&clearance.proof, client.outlet.peer.ip(), name);
        let rights = found.and_then(|rights| {
            let is_same = rights.vpn().id == client.vpn && rights.user() == client.user.as_ref();
            is_same.then_some(rights).ok_or(Unwelcome::Revoked)
        });
        clearance.replace(rights.inspect_err(|_| clearance.revoke())?);
        self.node.routes.write().manage_client(client, false);
        self.check_direct_shares(client)
    }

    /// Checks again the shares that a client has joined at QoS 0.
    pub(super) fn check_direct_shares(&self, client: &Client) -> Result<(), Refusal> {
        let (rights, routes) = (client.clearance.rights(), self.node.routes.read());
        routes.shares_of(client).try_for_each(|share| {
            admit_subscription(&share, client, &rights, &self.node.settings).map(drop)
        })
    }

    /// Disconnects a client that has failed a review.
    pub(super) fn enforce(&self, client: &Client, reviewed: Result<(), Refusal>) {
        if let Err(refusal) = reviewed {
            client
                .outlet
                .request_end(&self.node, Ending::Revoked(refusal));
        }
    }
}
