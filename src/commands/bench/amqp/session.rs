//! A connection with one session and one link: what both directions share (sections 2.4 to 2.6).

use std::hash::{BuildHasher, RandomState};
use std::mem;
use std::time::Duration;

use miette::{IntoDiagnostic, Report, Result, bail, miette};
use topicmesh_amqp::MAX_FRAME_BYTES;
use topicmesh_amqp::composite::{Attach, Begin, Close, Detach, End, Error, Flow, Open, Transfer};
use topicmesh_amqp::frame::{self, Frame, Layer, Split};

use super::wire::Wire;

/// Link credit holds the broker back, so the window only has to stay open. Every flow renews it.
const WINDOW: u32 = i32::MAX as u32;
/// The least `max-frame-size` that the standard allows.
const SMALLEST_FRAME: usize = 512;

pub struct Session {
    pub wire: Wire,
    phase: Phase,
    is_receiver: bool,
    next_incoming_id: u32,
    next_outgoing_id: u32,
    /// The largest frame to send.
    pub frame_size: usize,
    /// How many more transfer frames the broker takes.
    pub window: u32,
    pub max_message_size: Option<u64>,
    pub delivery_count: u32,
    pub credit: u32,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Phase {
    Opening,
    Attaching,
    Attached,
    Closing,
    Closed,
}

impl Session {
    /// Opens the connection, begins the session and attaches `link`.
    pub async fn attach(wire: Wire, host: &str, link: Attach<'_>) -> Result<Self> {
        let mut session = Self {
            wire,
            phase: Phase::Opening,
            is_receiver: link.is_receiver,
            next_incoming_id: 0,
            next_outgoing_id: 0,
            frame_size: SMALLEST_FRAME,
            window: 0,
            max_message_size: None,
            delivery_count: 0,
            credit: 0,
        };
        let name = format!("bench-{:016x}", RandomState::new().hash_one(()));
        let open = Open {
            container_id: &name,
            hostname: Some(host),
            max_frame_size: Some(MAX_FRAME_BYTES as u32),
            ..Open::default()
        };
        let begin = Begin {
            incoming_window: WINDOW,
            outgoing_window: WINDOW,
            ..Begin::default()
        };
        frame::write(0, &open, &mut session.wire.output);
        frame::write(0, &begin, &mut session.wire.output);
        session.reach(Phase::Attaching).await?;
        let link = Attach {
            name: &name,
            ..link
        };
        frame::write(0, &link, &mut session.wire.output);
        session.reach(Phase::Attached).await?;
        Ok(session)
    }

    /// Returns once the broker has read all that was sent.
    pub async fn close(mut self) -> Result<()> {
        frame::write(0, &Close::default(), &mut self.wire.output);
        self.phase = Phase::Closing;
        self.reach(Phase::Closed).await
    }

    /// Writes or reads once, and passes on the frames that have come.
    pub async fn exchange(&mut self, mut take: impl FnMut(Frame<'_>) -> Result<()>) -> Result<()> {
        self.wire.exchange().await?;
        let mut input = mem::take(&mut self.wire.input);
        let mut rest = &input[..];
        while let Split::Whole(frame) =
            frame::split(&mut rest, Layer::Amqp, MAX_FRAME_BYTES).into_diagnostic()?
        {
            self.note(&frame)?;
            take(frame)?;
        }
        input.drain(..input.len() - rest.len());
        self.wire.input = input;
        Ok(())
    }

    /// Appends a frame, for which there must be room in the window.
    pub fn write_transfer(&mut self, transfer: &Transfer<'_>, payload: [&[u8]; 2]) {
        let (out, size) = (&mut self.wire.output, payload[0].len() + payload[1].len());
        frame::write_head(Layer::Amqp, 0, transfer, size, out);
        payload.iter().for_each(|part| out.extend_from_slice(part));
        self.next_outgoing_id = self.next_outgoing_id.wrapping_add(1);
        self.window -= 1;
    }

    /// Counts messages that have been sent or received.
    pub fn use_credit(&mut self, messages: u32) {
        self.delivery_count = self.delivery_count.wrapping_add(messages);
        self.credit = self.credit.saturating_sub(messages);
    }

    /// Tells the broker where the session and the link stand.
    pub fn write_flow(&mut self) {
        let flow = Flow {
            next_incoming_id: Some(self.next_incoming_id),
            incoming_window: WINDOW,
            next_outgoing_id: self.next_outgoing_id,
            outgoing_window: WINDOW,
            handle: Some(0),
            delivery_count: Some(self.delivery_count),
            link_credit: Some(self.credit),
            ..Flow::default()
        };
        frame::write(0, &flow, &mut self.wire.output);
    }

    async fn reach(&mut self, phase: Phase) -> Result<()> {
        while self.phase != phase {
            self.exchange(|_| Ok(())).await?;
        }
        Ok(())
    }

    fn note(&mut self, frame: &Frame<'_>) -> Result<()> {
        let body = frame.performative;
        match body.descriptor {
            Some(Transfer::CODE) => self.next_incoming_id = self.next_incoming_id.wrapping_add(1),
            Some(Close::CODE) if self.phase == Phase::Closing => self.phase = Phase::Closed,
            _ if self.phase == Phase::Closing => {}
            Some(Flow::CODE) => self.note_flow(&Flow::read(body).into_diagnostic()?),
            Some(Open::CODE) => {
                let open = Open::read(body).into_diagnostic()?;
                let frame_size = open.max_frame_size.unwrap_or(u32::MAX) as usize;
                self.frame_size = frame_size.clamp(SMALLEST_FRAME, MAX_FRAME_BYTES);
                if let Some(millis @ 1..) = open.idle_time_out {
                    self.wire
                        .beat_every(Duration::from_millis(millis.into()) / 2);
                }
            }
            Some(Begin::CODE) => {
                let begin = Begin::read(body).into_diagnostic()?;
                self.next_incoming_id = begin.next_outgoing_id;
                (self.window, self.phase) = (begin.incoming_window, Phase::Attaching);
            }
            Some(Attach::CODE) if self.phase == Phase::Attaching => {
                self.note_attach(&Attach::read(body).into_diagnostic()?)
            }
            Some(Attach::CODE) => bail!("the broker attached a link that was not asked for"),
            Some(Detach::CODE) => {
                let error = Detach::read(body).into_diagnostic()?.error;
                return Err(refusal("detached the link", error));
            }
            Some(End::CODE) => {
                let error = End::read(body).into_diagnostic()?.error;
                return Err(refusal("ended the session", error));
            }
            Some(Close::CODE) => {
                let error = Close::read(body).into_diagnostic()?.error;
                return Err(refusal("closed the connection", error));
            }
            _ => {}
        }
        Ok(())
    }

    /// A refusal has no terminus, and the detach that follows it has the reason.
    fn note_attach(&mut self, attach: &Attach<'_>) {
        if self.is_receiver && attach.source.is_some() {
            self.delivery_count = attach.initial_delivery_count.unwrap_or(0);
            self.phase = Phase::Attached;
        } else if !self.is_receiver && !attach.target.is_null() {
            self.max_message_size = attach.max_message_size.filter(|&size| size > 0);
            self.phase = Phase::Attached;
        }
    }

    /// The broker counts from what it has seen, which may be less than was sent.
    fn note_flow(&mut self, flow: &Flow<'_>) {
        let unseen = |sent: u32, seen: Option<u32>| sent.wrapping_sub(seen.unwrap_or(0));
        let frames = unseen(self.next_outgoing_id, flow.next_incoming_id);
        self.window = flow.incoming_window.saturating_sub(frames);
        if let Some(credit) = flow.link_credit.filter(|_| !self.is_receiver) {
            self.credit = credit.saturating_sub(unseen(self.delivery_count, flow.delivery_count));
        }
        if flow.echo == Some(true) && self.phase == Phase::Attached {
            self.write_flow();
        }
    }
}

/// Says what the broker did, and why if it said.
pub fn refusal(deed: &str, error: Option<Error<'_>>) -> Report {
    let Some(error) = error else {
        return miette!(help = "the broker's log may say more", "the broker {deed}");
    };
    let description = error.description.unwrap_or("no reason was given");
    miette!("the broker {deed}: {description} ({})", error.condition.0)
}
