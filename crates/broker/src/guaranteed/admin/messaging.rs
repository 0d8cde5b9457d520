//! Publishing and receiving for a caller that has no connection of its own.

use std::borrow::Cow;
use std::net::{Ipv4Addr, SocketAddr};

use tokio::sync::oneshot;
use topicmesh_access::{Proof, Rights};
use topicmesh_message::{Message, Origin};

use super::{Admin, AdminError, Result};
use crate::client::Dialect;
use crate::encoder::Encoder;
use crate::events::Subject;
use crate::guaranteed::engine::Task;
use crate::guest::Guest;
use crate::link::Work;
use crate::outlet::Outlet;
use crate::refusal::Refusal;
use crate::turn::Desk;

impl Admin {
    /// Publishes all of `messages` in one log entry, or none. Their VPN and origin are set here.
    pub fn publish(
        &self,
        messages: &[Message<'_>],
    ) -> impl Future<Output = Result<()>> + Send + use<> {
        let storing = self
            .admit_all(messages)
            .map(|work| work.map(|it| self.store(it)));
        async {
            match storing? {
                Some(storing) => storing.await.unwrap_or(Err(AdminError::Stopped)),
                None => Ok(()),
            }
        }
    }

    /// Connects a client with the caller's rights, under a client id.
    pub fn visit(&self, name: &str) -> Result<Guest> {
        let (outlet, encoder) = (Outlet::for_task(self.peer()).into(), || {
            Encoder::Guest(Vec::new())
        });
        let proof = self.proof_within()?.unwrap_or_else(|| self.proof.clone());
        let client = self
            .node
            .add_client(name, proof, Dialect::Guest, outlet, encoder)?;
        Ok(Guest::new(self.node.clone(), client))
    }

    /// What is left for the spool. One message that no queue attracts is delivered here and now.
    fn admit_all(&self, messages: &[Message<'_>]) -> Result<Option<Work>> {
        let (rights, mut desk, mut work) = (self.publisher()?, Desk::borrow(), Work::default());
        let mut turn = desk.turn(&self.node);
        for (position, &message) in messages.iter().enumerate() {
            let mut message = Message {
                vpn: rights.vpn().id,
                origin: Origin::Http,
                ..message
            };
            turn.admit(&mut message, &rights)
                .map_err(|refusal| self.unpublished(position, refusal))?;
            if messages.len() == 1 && turn.route_directly(message) {
                turn.flush();
                return self
                    .node
                    .may_speak()
                    .then_some(None)
                    .ok_or(AdminError::Stopped);
            }
            work.add(message, &turn);
        }
        Ok(Some(work))
    }

    /// Answers only once subscribers have been written to, or the caller's next message, if it
    /// needs no spool, would overtake these.
    fn store(&self, work: Work) -> oneshot::Receiver<Result<()>> {
        let (caller, bytes, (sender, outcome)) = (self.clone(), work.size(), oneshot::channel());
        let task: Task = Box::new(move |engine, round| {
            let outcome = engine.carry_out(&work, None, round)?;
            let outcome =
                outcome.map_err(|(position, refusal)| caller.unpublished(position, refusal));
            round.afterwards(move |_| _ = sender.send(outcome));
            Ok(())
        });
        self.node.spool.assign(task, bytes);
        outcome
    }

    /// The caller's rights as they are now, since a body can take long to arrive.
    fn publisher(&self) -> Result<Rights> {
        let proof = self
            .proof_within()?
            .map_or(Cow::Borrowed(&self.proof), Cow::Owned);
        let rights = self
            .node
            .logins
            .directory()
            .identify(&proof, self.peer().ip(), None);
        Ok(rights.map_err(Refusal::from)?)
    }

    /// The proof for messaging in the VPN that is meant, if that is not the caller's own.
    fn proof_within(&self) -> Result<Option<Proof>> {
        match self.proof {
            _ if self
                .vpn
                .as_ref()
                .is_none_or(|name| *name == self.rights.vpn().settings.name) =>
            {
                Ok(None)
            }
            Proof::Administrator(_) => Ok(Some(Proof::Administrator(self.vpn()?.id))),
            _ => Err(self.forbidden("a login of that VPN, or the admin token")),
        }
    }

    fn peer(&self) -> SocketAddr {
        self.address.unwrap_or((Ipv4Addr::UNSPECIFIED, 0).into())
    }

    #[cold]
    fn unpublished(&self, position: usize, refusal: Refusal) -> AdminError {
        let vpn = self.vpn().map_or(self.rights.vpn().id, |vpn| vpn.id);
        let subject = Subject::Administrator(vpn, &self.name, self.address);
        self.node.report(
            refusal.cause(),
            1,
            subject,
            &format_args!("publish refused: {refusal}"),
        );
        AdminError::Unpublished { position, refusal }
    }
}
