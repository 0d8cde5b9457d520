use bumpalo::Bump;
use topicmesh_amqp::composite::{Accepted, Attach, Begin, Disposition, Flow, Source, Transfer};
use topicmesh_amqp::fault::{NOT_FOUND, TRANSFER_LIMIT_EXCEEDED};
use topicmesh_amqp::field::{Built, Encode};
use topicmesh_amqp::frame::{self, Frame, Layer, Split};
use topicmesh_amqp::{Connection, Decision, Event, Fault, Hello, LinkId, Verdict};
use topicmesh_message::Message;

use crate::messages::plain;

/// A connection with one session, and the client's side of it.
pub struct Rig<'a> {
    connection: Connection<u32>,
    arena: &'a Bump,
}

impl<'a> Rig<'a> {
    pub fn new(arena: &'a Bump, max_frame_size: usize, incoming_window: u32) -> Self {
        let hello = Hello {
            container_id: "c",
            is_sole: false,
            is_qpid_jms: false,
            max_frame_size,
            idle_time: None,
        };
        let mut rig = Self {
            connection: Connection::new(&hello, 1 << 20),
            arena,
        };
        rig.send(
            &Begin {
                incoming_window,
                ..Begin::default()
            },
            &[],
        )
        .unwrap();
        rig
    }

    fn send(
        &mut self,
        performative: &impl Encode,
        payload: &[u8],
    ) -> Result<Vec<Event<'a, u32>>, Fault> {
        let (mut bytes, mut events) = (Vec::new(), Vec::new());
        frame::write_head(Layer::Amqp, 0, performative, payload.len(), &mut bytes);
        bytes.extend(payload);
        let mut input = &*self.arena.alloc_slice_copy(&bytes);
        self.connection
            .receive(&mut input, self.arena, &mut events)
            .map(|_| events)
    }

    pub fn attach(&mut self, is_receiver: bool) -> LinkId {
        let source = Some(Source {
            address: Some("q"),
            ..Source::default()
        });
        let events = self
            .send(
                &Attach {
                    is_receiver,
                    source,
                    ..Attach::default()
                },
                &[],
            )
            .unwrap();
        let [Event::Attach { link, .. }] = events[..] else {
            panic!("{events:?}")
        };
        self.connection.accept(link, None, None);
        self.frames(Vec::new());
        link
    }

    pub fn deliver(&mut self, link: LinkId, message: &Message<'_>, ticket: u32) -> Vec<Frame<'a>> {
        let mut out = Vec::new();
        let rest =
            self.connection
                .transfer(link, message, Some(ticket), crate::messages::NOW, &mut out);
        out.extend(rest.unwrap());
        self.frames(out)
    }

    fn frames(&mut self, mut out: Vec<u8>) -> Vec<Frame<'a>> {
        out.extend(self.connection.take_output());
        let mut bytes = &*self.arena.alloc_slice_copy(&out);
        Vec::from_iter(std::iter::from_fn(|| {
            match frame::split(&mut bytes, Layer::Amqp, usize::MAX).unwrap() {
                Split::Whole(frame) => Some(frame),
                Split::Needs(_) => None,
            }
        }))
    }

    fn publish(&mut self, id: u32) -> Result<std::num::NonZeroU16, Fault> {
        match self.send(
            &Transfer {
                delivery_id: Some(id),
                ..Transfer::default()
            },
            b"x",
        )?[..]
        {
            [Event::Message(arrival)] => Ok(arrival.receipt),
            ref other => panic!("{other:?}"),
        }
    }
}

#[test]
fn neighbours_are_answered_together_around_a_refusal_and_across_wrapping_ids() {
    let arena = Bump::new();
    let mut rig = Rig::new(&arena, 512, 0);
    rig.attach(false);
    let receipts =
        Vec::from_iter((0..6).map(|n| rig.publish((u32::MAX - 1).wrapping_add(n)).unwrap()));
    rig.connection.decide(
        receipts[3],
        Verdict::Rejected(Fault::new(NOT_FOUND, "no").into()),
    );
    rig.connection.answer_through(receipts[5]);
    let answers = rig
        .frames(Vec::new())
        .into_iter()
        .map(|it| Disposition::read(it.performative).unwrap());
    let answers = Vec::from_iter(answers.map(|it| {
        (
            it.first,
            it.last.unwrap(),
            it.state.descriptor == Some(Accepted::CODE),
        )
    }));
    assert_eq!(
        answers,
        [(u32::MAX - 1, 0, true), (1, 1, false), (2, 3, true)]
    );
}

#[test]
fn credit_is_renewed_only_by_answers_and_receipts_wrap() {
    let arena = Bump::new();
    let mut rig = Rig::new(&arena, 512, 0);
    rig.attach(false);
    for round in 0..9 {
        let last = (0..8192)
            .map(|n| rig.publish(round * 8192 + n).unwrap())
            .last();
        assert!(!rig.connection.has_output());
        rig.connection.answer_through(last.unwrap());
        let frames = rig.frames(Vec::new());
        assert_eq!(
            Disposition::read(frames[0].performative).unwrap().last,
            Some(round * 8192 + 8191)
        );
        assert_eq!(
            Flow::read(frames[1].performative).unwrap().link_credit,
            Some(8192)
        );
    }
    let fault = (0..=8192).find_map(|n| rig.publish(n).err());
    assert_eq!(fault.unwrap().condition, TRANSFER_LIMIT_EXCEEDED);
}

#[test]
fn a_closed_window_holds_back_frames_and_the_drain_that_follows_them() {
    let arena = Bump::new();
    let mut rig = Rig::new(&arena, 512, 2);
    let link = rig.attach(true);
    let mut frames = rig.deliver(link, &plain(&[7; 2000], &[]), 1);
    rig.connection.spend(link, 10);
    assert_eq!((frames.len(), rig.connection.has_output()), (2, false));

    let events = rig
        .send(
            &Flow {
                next_incoming_id: Some(2),
                incoming_window: 100,
                ..Flow::default()
            },
            &[],
        )
        .unwrap();
    assert!(matches!(events[..], [Event::Unblocked]));
    frames.extend(rig.frames(Vec::new()));
    let drained = Flow::read(frames.pop().unwrap().performative).unwrap();
    assert_eq!(
        (drained.delivery_count, drained.next_outgoing_id),
        (Some(10), frames.len() as u32)
    );
    assert!(
        frames
            .iter()
            .all(|it| 8 + it.performative.encoded.len() + it.payload.len() <= 512)
    );
    assert!(
        Vec::from_iter(frames.iter().map(|it| it.payload))
            .concat()
            .ends_with(&[7; 2000])
    );
}

#[test]
fn credit_counts_from_what_the_client_has_seen() {
    let arena = Bump::new();
    let mut rig = Rig::new(&arena, 512, 100);
    let link = rig.attach(true);
    (0..5).for_each(|ticket| drop(rig.deliver(link, &plain(b"x", &[]), ticket)));
    let flow = Flow {
        incoming_window: 100,
        handle: Some(0),
        delivery_count: Some(2),
        link_credit: Some(10),
        ..Flow::default()
    };
    assert!(matches!(
        rig.send(&flow, &[]).unwrap()[..],
        [Event::Credit { limit: 12, .. }]
    ));
}

#[test]
fn a_range_of_any_width_settles_each_delivery_once() {
    let (arena, accepted) = (Bump::new(), Built::of(&Accepted {}));
    let mut rig = Rig::new(&arena, 512, 100);
    let link = rig.attach(true);
    (0..4).for_each(|ticket| drop(rig.deliver(link, &plain(b"x", &[]), ticket)));
    let mut settle =
        |first, last, state| {
            let disposition = Disposition {
                is_receiver: true,
                first,
                last: Some(last),
                settled: Some(true),
                state,
            };
            Vec::from_iter(rig.send(&disposition, &[]).unwrap().into_iter().map(
                |event| match event {
                    Event::Settle(it) => (it.ticket, it.decision),
                    other => panic!("{other:?}"),
                },
            ))
        };
    assert_eq!(
        settle(1000, 1, accepted.value()),
        [(0, Decision::Accepted), (1, Decision::Accepted)]
    );
    assert_eq!(
        settle(0, u32::MAX, Default::default()),
        [(2, Decision::Failed), (3, Decision::Failed)]
    );
}
