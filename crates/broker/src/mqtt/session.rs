//! A connected client's packets, and what happens when it goes.

use std::mem;
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::time::{Duration, Instant};

use topicmesh_access::Rights;
use topicmesh_message::Origin;
use topicmesh_mqtt::{
    Disconnect, Frame, Inbound, Packet, Publish, Reason, Split, Version, Violation,
};

use super::subscribe::Verdicts;
use super::will::Will;
use super::{acks, reasons};
use crate::client::Client;
use crate::ending::Ending;
use crate::guaranteed::Request;
use crate::protocol::Progress;
use crate::turn::Turn;

pub struct Session {
    pub(super) client: Arc<Client>,
    /// The shard's copy of the client's rights, brought up to date at each read.
    pub(super) rights: Arc<Rights>,
    /// When its token expires.
    pub(super) expires_at: Option<Instant>,
    pub(super) keep_alive: u16,
    /// For how many seconds the session outlasts the connection.
    pub(super) expiry: u32,
    pub(super) inbound: Inbound,
    pub(super) will: Option<Box<Will>>,
    /// Nothing more is read until the spool has answered.
    pub(super) awaits_spool: bool,
    /// The window has widened since the spool was last told.
    pub(super) has_new_credit: bool,
}

impl Session {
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
        self.client.clearance.refresh(&mut self.rights);
        let progress = self.take_packets(input, turn)?;
        if mem::take(&mut self.has_new_credit) {
            self.client.offer_credit(turn);
        }
        // A publisher that outruns the disk waits for it, and holds up nobody else.
        if turn.node.spool.is_congested() && matches!(progress, Progress::Needs(_)) {
            turn.route();
            self.awaits_spool = true;
            if self.client.spool.holds_up(&mut self.awaits_spool) {
                return Ok(Progress::Parked);
            }
        }
        Ok(progress)
    }

    /// Publishes the will, leaves the routes, and appends the packet that tells the client why.
    pub fn end(mut self, ending: &Ending, turn: &mut Turn<'_>, farewell: &mut Vec<u8>) {
        let (node, client) = (turn.node, &self.client);
        turn.flush();
        node.unsubscribe_all(client);
        client.egress.lock().conflation = None;
        // The spool fires the wills of the clients that it knows, since it may be ignoring them.
        if let Some(will) = self.will.take_if(|_| !client.spool.is_known.load(SeqCst)) {
            Will::fire(
                &will.content,
                Origin::Mqtt(client.session),
                &client.clearance.rights(),
                turn,
            );
            turn.flush();
        }
        client.leave(ending, self.expiry, self.will.take(), turn);

        if let Some(reason) =
            reasons::for_disconnect(ending).filter(|_| client.version() == Version::V5)
        {
            let disconnect = Packet::Disconnect(Disconnect {
                reason,
                ..Disconnect::default()
            });
            client.egress.lock().encoder.mqtt().encode_explained(
                disconnect,
                &ending.to_string(),
                farewell,
            );
        }
    }

    /// Sends the spool a request, and reads nothing more until it is answered.
    pub(super) fn ask_spool(&mut self, request: Request, turn: &mut Turn<'_>) {
        turn.submission().ask(&self.client, request);
        self.awaits_spool = true;
    }

    pub(super) fn has_flows(&self) -> bool {
        self.client.spool.has_flows.load(SeqCst)
    }

    #[inline]
    fn take_packets<'t>(
        &mut self,
        input: &mut &'t [u8],
        turn: &mut Turn<'t>,
    ) -> Result<Progress, Ending> {
        let (limit, version) = (
            turn.node.settings.limits.max_packet_size(),
            self.client.version(),
        );
        while !self.client.spool.holds_up(&mut self.awaits_spool) {
            let frame;
            (frame, *input) = match Frame::split(input, limit)? {
                Split::Whole(frame, rest) => (frame, rest),
                Split::Needs(bytes) => return Ok(Progress::Needs(bytes)),
            };
            if frame.is_publish() {
                let publish = Publish::decode(frame, version)?;
                self.publish(&publish, turn)?;
                if (!publish.properties.is_empty() || self.rights.catalog().is_some())
                    && turn.is_spent()
                {
                    return Ok(Progress::Interrupted);
                }
            } else {
                self.control(Packet::decode(frame, version)?, turn)?;
            }
        }
        Ok(Progress::Parked)
    }

    #[inline]
    fn publish<'t>(&mut self, publish: &Publish<'t>, turn: &mut Turn<'t>) -> Result<(), Ending> {
        let message = self.inbound.message(publish, turn.arena)?;
        turn.publish(message, publish.id, &self.rights)
            .or_else(|refusal| acks::refuse(&self.client, message.mode, publish.id, refusal, turn))
    }

    fn control(&mut self, packet: Packet<'_>, turn: &mut Turn<'_>) -> Result<(), Ending> {
        match packet {
            Packet::Ack(ack) => self.take_ack(&ack, turn)?,
            Packet::Subscribe(request) => {
                self.change_subscriptions(
                    Verdicts::new(request.id, true),
                    request.properties,
                    request.filters,
                    turn,
                )?;
            }
            Packet::Unsubscribe(request) => {
                self.change_subscriptions(
                    Verdicts::new(request.id, false),
                    request.properties,
                    request.filters,
                    turn,
                )?;
            }
            Packet::PingReq => turn.answer(&self.client, |out| {
                Packet::PingResp.encode(self.client.version(), out)
            }),
            Packet::Disconnect(disconnect) => return Err(self.disconnect(&disconnect)),
            Packet::Connect(_) => return Err(Violation::Protocol("a second CONNECT").into()),
            _ => return Err(Violation::Protocol("only a server may send this packet").into()),
        }
        Ok(())
    }

    fn disconnect(&mut self, disconnect: &Disconnect<'_>) -> Ending {
        let expiry = disconnect
            .properties
            .session_expiry_interval()
            .unwrap_or(self.expiry);
        if self.expiry == 0 && expiry > 0 {
            return Violation::Protocol("DISCONNECT sets a session expiry that CONNECT did not")
                .into();
        }
        self.expiry = expiry;
        if disconnect.reason == Reason::SUCCESS {
            self.will = None;
        }
        Ending::Left
    }
}
