//! A connected client's packets, and what happens when it goes.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::RwLockWriteGuard;
use topicmesh_mqtt::{
    Ack, AckKind, Connect, Disconnect, Frame, Inbound, Packet, Publish, QoS, Reason, Split,
    Version, Violation,
};

use super::will::Will;
use super::{Progress, reasons};
use crate::admission::Refusal;
use crate::client::Client;
use crate::ending::Ending;
use crate::events::Subject;
use crate::turn::Turn;

pub struct Session {
    pub(super) client: Arc<Client>,
    pub(super) version: Version,
    keep_alive: u16,
    /// Whether CONNECT asked for the session to outlast the connection.
    asked_to_persist: bool,
    inbound: Inbound,
    will: Option<Box<Will>>,
}

impl Session {
    pub fn new(
        client: Arc<Client>,
        connect: &Connect<'_>,
        inbound: Inbound,
        will: Option<Box<Will>>,
    ) -> Self {
        Self {
            client,
            version: connect.version,
            keep_alive: connect.keep_alive,
            asked_to_persist: connect.properties.session_expiry_interval().unwrap_or(0) > 0,
            inbound,
            will,
        }
    }

    /// One and a half times the keep-alive (section 3.1.2.10).
    #[inline]
    pub fn patience(&self) -> Option<Duration> {
        (self.keep_alive > 0).then(|| Duration::from_millis(u64::from(self.keep_alive) * 1500))
    }

    pub fn receive<'t>(
        &mut self,
        input: &mut &'t [u8],
        turn: &mut Turn<'t>,
    ) -> Result<Progress, Ending> {
        let limit = turn.node.settings.limits.max_packet_size();
        loop {
            let frame;
            (frame, *input) = match Frame::split(input, limit)? {
                Split::Whole(frame, rest) => (frame, rest),
                Split::Needs(bytes) => return Ok(Progress::Needs(bytes)),
            };
            if frame.is_publish() {
                self.publish(&Publish::decode(frame, self.version)?, turn)?;
            } else {
                self.control(Packet::decode(frame, self.version)?, turn)?;
            }
        }
    }

    /// Publishes the will, leaves the routes, and appends the packet that tells the client why.
    pub fn end(mut self, ending: &Ending, turn: &mut Turn<'_>, farewell: &mut Vec<u8>) {
        let (node, client) = (turn.node, self.client.clone());
        turn.flush();
        let mut routes = node.routes.write();
        while routes.unsubscribe_some(&client) {
            RwLockWriteGuard::bump(&mut routes);
        }
        drop(routes);
        if let Some(will) = self.will.take() {
            if let Err(refused) = self.publish(&will.publish(turn), turn) {
                node.report("WILL_REFUSED", 1, Subject::Client(&client), &refused);
            }
            turn.flush();
        }
        node.announce("CLIENT_DISCONNECTED", Subject::Client(&client), ending);
        let successors = node.routes.write().remove_client(&client);
        successors
            .into_iter()
            .for_each(|successor| node.nudge(successor));

        if let Some(reason) =
            reasons::for_disconnect(ending).filter(|_| self.version == Version::V5)
        {
            let disconnect = Packet::Disconnect(Disconnect {
                reason,
                ..Disconnect::default()
            });
            client
                .outbound
                .lock()
                .encode_explained(disconnect, &ending.to_string(), farewell);
        }
    }

    pub(super) fn answer(&self, packet: Packet<'_>, turn: &mut Turn<'_>) {
        turn.answer(&self.client, |out| packet.encode(self.version, out));
    }

    /// At QoS 0 a refusal has no packet of its own, so it ends the connection with the reason.
    #[inline]
    fn publish<'t>(&mut self, publish: &Publish<'t>, turn: &mut Turn<'t>) -> Result<(), Ending> {
        let message = self.inbound.message(publish, turn.arena)?;
        require_direct(publish)?;
        Ok(turn.publish(message)?)
    }

    fn control(&mut self, packet: Packet<'_>, turn: &mut Turn<'_>) -> Result<(), Ending> {
        match packet {
            Packet::Subscribe(request) => self.subscribe(&request, turn)?,
            Packet::Unsubscribe(request) => self.unsubscribe(&request, turn)?,
            Packet::PingReq => self.answer(Packet::PingResp, turn),
            Packet::Ack(ack) => self.complete_unknown(&ack, turn),
            Packet::Disconnect(disconnect) => return Err(self.disconnect(&disconnect)),
            Packet::Connect(_) => return Err(Violation::Protocol("a second CONNECT").into()),
            _ => return Err(Violation::Protocol("only a server may send this packet").into()),
        }
        Ok(())
    }

    /// Lets a client finish a QoS 2 exchange that it remembers from another session.
    fn complete_unknown(&self, ack: &Ack<'_>, turn: &mut Turn<'_>) {
        let kind = match ack.kind {
            AckKind::PubRec if !ack.reason.is_error() => AckKind::PubRel,
            AckKind::PubRel => AckKind::PubComp,
            _ => return,
        };
        self.answer(
            Packet::Ack(Ack::new(kind, ack.id, Reason::PACKET_IDENTIFIER_NOT_FOUND)),
            turn,
        );
    }

    fn disconnect(&mut self, disconnect: &Disconnect<'_>) -> Ending {
        if !self.asked_to_persist
            && disconnect.properties.session_expiry_interval().unwrap_or(0) > 0
        {
            return Violation::Protocol("DISCONNECT sets a session expiry that CONNECT did not")
                .into();
        }
        if disconnect.reason == Reason::SUCCESS {
            self.will = None;
        }
        Ending::Left
    }
}

#[inline]
pub(super) fn require_direct(publish: &Publish<'_>) -> Result<(), Refusal> {
    match publish {
        Publish {
            qos: QoS::AtMostOnce,
            retain: false,
            ..
        } => Ok(()),
        Publish {
            qos: QoS::AtMostOnce,
            ..
        } => Err(Refusal::Retained),
        _ => Err(Refusal::Guaranteed),
    }
}
