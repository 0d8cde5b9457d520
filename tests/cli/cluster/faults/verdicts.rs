//! The judge itself, on made-up histories.

use std::sync::LazyLock;
use std::time::{Duration, Instant};

use super::history::Rule::{self, *};
use super::history::{ARCHIVE, Acknowledgement, Delivery, Flow, History, Message, WORK};

fn at(tick: u64) -> Instant {
    static START: LazyLock<Instant> = LazyLock::new(Instant::now);
    *START + Duration::from_millis(tick)
}

/// A connection that reads all its messages one tick after it opens, and accepts them at the next.
/// Each word is a number, with `'` for a second copy, `*` if marked, and `!` if confirmed.
fn flow(queue: &'static str, opened: u64, words: &str) -> Flow {
    let delivery = |word: &str| Delivery {
        message: Message {
            topic: "t",
            number: word[..1].parse().unwrap(),
            connection: word.contains('\'').into(),
        },
        at: at(opened + 1),
        is_marked: word.contains('*'),
        settlement: word.contains('!').then(|| at(opened + 2)..at(opened + 3)),
    };
    Flow {
        queue,
        member: 1,
        opened: at(opened),
        deliveries: words.split(' ').map(delivery).collect(),
    }
}

/// Member 0 acknowledges the numbers 0 to 2, sent at tick 1, at tick 2.
fn history(archive: &str, work: &[(u64, &str)]) -> History {
    let acknowledgement = |number| Acknowledgement {
        topic: "t",
        number,
        member: 0,
        sent: Some(at(1)),
        at: at(2),
    };
    let work = work.iter().map(|it| flow(WORK, it.0, it.1));
    History {
        acknowledgements: (0..3).map(acknowledgement).collect(),
        flows: work.chain([flow(ARCHIVE, 100, archive)]).collect(),
        ..History::default()
    }
}

fn broken(history: &History) -> Vec<Rule> {
    history.judge().0.into_keys().collect()
}

#[test]
fn what_is_stored_must_be_whole_and_in_order() {
    for (stored, is_exact, rules) in [
        ("0 1 2", true, &[][..]),
        ("0 1 2 3", true, &[]),
        ("0 1 0' 1' 2'", false, &[]),
        ("0 1 1' 2'", true, &[Qos2IsExactlyOnce]),
        ("0 1 1 2", true, &[OrderHolds, RepeatsAreMarked]),
        ("0 1", false, &[NothingAcknowledgedIsLost]),
        ("0 2", false, &[NothingAcknowledgedIsLost, OrderHolds]),
        ("0 2 1", false, &[OrderHolds]),
    ] {
        let mut history = history(stored, &[(10, stored)]);
        history.exact.extend(is_exact.then_some("t"));
        assert_eq!(broken(&history), rules, "{stored}");
    }
}

#[test]
fn consumers_must_take_turns_at_the_stored_order() {
    for (work, rules) in [
        (&[(10, "0! 1"), (20, "1*! 2*!")][..], &[][..]),
        // The first delivery may be read after the second.
        (&[(10, "0* 1* 2"), (11, "0 1")], &[]),
        (&[(10, "0 1")], &[NothingAcknowledgedIsLost]),
        (&[(10, "0 1 2 3")], &[NothingAcknowledgedIsLost]),
        (&[(10, "0 2"), (20, "1")], &[OrderHolds]),
        (&[(10, "1 0 2")], &[OrderHolds]),
        (&[(10, "0 1"), (10, "1 2")], &[RepeatsAreMarked]),
        (&[(10, "0 1*"), (20, "1 2")], &[RepeatsAreMarked]),
        (&[(10, "0! 1!"), (20, "1* 2")], &[SettledStaysSettled]),
        (&[(10, "0! 1!"), (12, "1*! 2!")], &[OneConsumerSettles]),
        (&[(10, "0! 1!"), (10, "2!")], &[OneConsumerSettles]),
    ] {
        assert_eq!(broken(&history("0 1 2", work)), rules, "{work:?}");
    }
}

#[test]
fn a_member_that_is_cut_off_may_answer_only_what_came_before() {
    for (member, cut, spoke) in [
        (0, 0..5, true),
        (0, 2..5, false),
        (0, 0..1, false),
        (2, 0..50, false),
        // A delivery to a new connection, and a confirmed settlement.
        (1, 9..11, true),
        (1, 11..15, true),
        (1, 13..15, false),
    ] {
        let mut history = history("0 1 2", &[(10, "0! 1! 2!")]);
        (history.isolations).push((member, at(cut.start)..at(cut.end)));
        let rules = Vec::from_iter(spoke.then_some(AMinorityIsSilent));
        assert_eq!(broken(&history), rules, "{member} {cut:?}");
    }
}
