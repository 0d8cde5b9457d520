//! Acknowledgements, in both directions.

use std::num::NonZeroU16;
use std::sync::Arc;

use topicmesh_message::Mode;
use topicmesh_mqtt::{Ack, AckKind, Packet, Reason, Version, Violation};
use topicmesh_spool::{Exchange, Outcome};

use super::reasons;
use super::session::Session;
use crate::client::{Client, Dialect};
use crate::ending::Ending;
use crate::events::Subject;
use crate::refusal::Refusal;
use crate::turn::Turn;

/// Appends the answer to a publish that was taken.
#[inline]
pub fn acknowledge(client: &Client, mode: Mode, id: NonZeroU16, is_heard: bool, out: &mut Vec<u8>) {
    let Dialect::Mqtt(version) = client.dialect else {
        // An AMQP client's messages are answered many at a time, by a notice that follows them.
        return;
    };
    let reason = match mode {
        Mode::Persistent if !is_heard => Reason::NO_MATCHING_SUBSCRIBERS,
        _ => Reason::SUCCESS,
    };
    Packet::Ack(Ack::new(first_answer(mode), id, reason)).encode(version, out);
}

/// Tells a client that a publish was refused. Where no packet can say so, as at QoS 0 and in
/// MQTT 3.1.1, the connection must end instead.
pub fn refuse(
    client: &Arc<Client>,
    mode: Mode,
    id: Option<NonZeroU16>,
    refusal: Refusal,
    turn: &mut Turn<'_>,
) -> Result<(), Ending> {
    let (reason, why) = (reasons::of(&refusal), format!("publish refused: {refusal}"));
    let Some(id) =
        id.filter(|_| client.version() == Version::V5 && reason != Reason::PACKET_TOO_LARGE)
    else {
        return Err(refusal.into());
    };
    turn.node
        .report(refusal.cause(), 1, Subject::Client(client), &why);
    let ack = Packet::Ack(Ack::new(first_answer(mode), id, reason));
    turn.answer(client, |out| {
        client
            .egress
            .lock()
            .encoder
            .mqtt()
            .encode_explained(ack, &why, out)
    });
    Ok(())
}

/// Appends a PUBREL or a PUBCOMP.
pub fn continue_exchange(client: &Client, kind: AckKind, id: NonZeroU16, out: &mut Vec<u8>) {
    Packet::Ack(Ack::new(kind, id, Reason::SUCCESS)).encode(client.version(), out);
}

#[inline]
fn first_answer(mode: Mode) -> AckKind {
    if mode == Mode::ExactlyOnce {
        AckKind::PubRec
    } else {
        AckKind::PubAck
    }
}

impl Session {
    /// An unknown identifier is no fault: the client may remember it from another session.
    #[inline]
    pub(super) fn take_ack(&mut self, ack: &Ack<'_>, turn: &mut Turn<'_>) -> Result<(), Violation> {
        let (client, id) = (&self.client, ack.id);
        if ack.kind == AckKind::PubRel {
            let submission = turn.submission();
            submission.exchange(client, id, Exchange::Forgotten);
            submission.answer(client, |out| {
                continue_exchange(client, AckKind::PubComp, id, out)
            });
            return Ok(());
        }
        let goes_on = ack.kind == AckKind::PubRec && !ack.reason.is_error();
        let mut egress = client.egress.lock();
        let slot = egress.window.close(id, ack.kind)?;
        if let Some(tracer) = &turn.node.tracer
            && let Some(span) = egress.window.take_span(id)
        {
            tracer.settle(span, outcome(ack.reason));
        }
        if goes_on && slot.is_some() {
            egress.window.await_completion(id);
        } else if goes_on && egress.window.is_reserved(id) {
            // A PUBREL now would make the coming repeat look like a new message.
            return Ok(());
        }
        drop(egress);

        self.has_new_credit |= slot.is_some();
        let source = slot.and_then(|slot| slot.source);
        if let Some(source) = source {
            turn.submission()
                .settle(client, source, outcome(ack.reason));
        }
        let release = |out: &mut Vec<u8>| continue_exchange(client, AckKind::PubRel, id, out);
        match ack.kind {
            AckKind::PubRec if goes_on && source.is_some() => {
                // After PUBREL the client forgets the identifier, so we must never send it again.
                turn.submission().exchange(client, id, Exchange::Released);
                turn.submission().answer(client, release);
            }
            AckKind::PubRec if goes_on => turn.answer(client, release),
            AckKind::PubRec if source.is_some() => turn.submission().abandon_exchange(client, id),
            AckKind::PubComp if slot.is_some() && self.has_flows() => {
                turn.submission().exchange(client, id, Exchange::Completed)
            }
            _ => {}
        }
        Ok(())
    }
}

#[inline]
fn outcome(reason: Reason) -> Outcome {
    match reason {
        Reason::UNSPECIFIED_ERROR => Outcome::Failed,
        reason if reason.is_error() => Outcome::Rejected,
        _ => Outcome::Accepted,
    }
}
