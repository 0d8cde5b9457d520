//! What clients saw, and the rules that it must obey.
//!
//! A client may read a packet long after it was sent, so no rule depends on the order in which two
//! connections were read. Times are used only where one thing was over before another began.

use std::collections::{BTreeMap, HashMap};
use std::ops::Range;
use std::time::Instant;

/// Takes every message, and is read by one client, whose first sight of each gives the true order.
pub const ARCHIVE: &str = "archive";
/// Takes every message too, and is exclusive among competing consumers.
pub const WORK: &str = "work";

#[derive(Default)]
pub struct History {
    /// The topics that are published at QoS 2.
    pub exact: Vec<&'static str>,
    pub acknowledgements: Vec<Acknowledgement>,
    pub flows: Vec<Flow>,
    /// When a member could neither reach nor be reached by any other.
    pub isolations: Vec<(usize, Range<Instant>)>,
}

/// A PUBACK or PUBREC.
#[derive(Debug)]
pub struct Acknowledgement {
    pub topic: &'static str,
    pub number: u64,
    pub member: usize,
    /// When the message was sent, unless it had been sent on an earlier connection too.
    pub sent: Option<Instant>,
    pub at: Instant,
}

/// What one connection got from a queue. Its consumer accepts everything, in order.
pub struct Flow {
    pub queue: &'static str,
    pub member: usize,
    pub opened: Instant,
    pub deliveries: Vec<Delivery>,
}

#[derive(Debug)]
pub struct Delivery {
    pub message: Message,
    pub at: Instant,
    pub is_marked: bool,
    /// From when it was accepted until the broker confirmed that, if it did.
    pub settlement: Option<Range<Instant>>,
}

/// One stored copy of a message. A QoS 1 publisher that reconnects may cause another.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Message {
    pub topic: &'static str,
    pub number: u64,
    pub connection: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Rule {
    NothingAcknowledgedIsLost,
    OrderHolds,
    Qos2IsExactlyOnce,
    RepeatsAreMarked,
    SettledStaysSettled,
    OneConsumerSettles,
    AMinorityIsSilent,
}

/// The rules that were broken, each with its cases.
#[derive(Default)]
pub struct Verdict(pub BTreeMap<Rule, Vec<String>>);

impl Verdict {
    fn require(&mut self, rule: Rule, holds: bool, case: impl FnOnce() -> String) {
        if !holds {
            self.0.entry(rule).or_default().push(case());
        }
    }

    #[track_caller]
    pub fn assert_clean(&self) {
        for (rule, cases) in &self.0 {
            let first = cases[..cases.len().min(5)].join("\n  ");
            eprintln!("{rule:?} is broken {} times:\n  {first}", cases.len());
        }
        assert!(self.0.is_empty(), "broken: {:?}", self.0.keys());
    }
}

impl History {
    /// Judges a run in which both queues were read to the end.
    pub fn judge(&self) -> Verdict {
        let mut verdict = Verdict::default();
        let (mut order, mut places) = (Vec::new(), HashMap::new());
        for delivery in self.flows_of(ARCHIVE).flat_map(|it| &it.deliveries) {
            places.entry(delivery.message).or_insert_with(|| {
                order.push(delivery.message);
                order.len() - 1
            });
        }
        self.judge_storage(&order, &mut verdict);
        for queue in [ARCHIVE, WORK] {
            self.judge_runs(queue, &places, &mut verdict);
            self.judge_repeats(queue, &order, &mut verdict);
            self.judge_tenures(queue, &mut verdict);
        }
        self.judge_isolations(&mut verdict);
        verdict
    }

    pub fn flows_of(&self, queue: &'static str) -> impl Iterator<Item = &Flow> {
        self.flows.iter().filter(move |it| it.queue == queue)
    }

    /// Each topic's numbers are stored without a gap, up to the last that was acknowledged.
    fn judge_storage(&self, order: &[Message], verdict: &mut Verdict) {
        let (mut next, mut copies) = (HashMap::new(), HashMap::new());
        for message @ &Message { topic, number, .. } in order {
            let next = next.entry(topic).or_insert(0);
            verdict.require(Rule::OrderHolds, number <= *next, || {
                format!("{message:?} is stored ahead of number {next}")
            });
            *next = (*next).max(number + 1);
            let earlier = copies.insert((topic, number), message);
            let is_allowed = earlier.is_none() || !self.exact.contains(&topic);
            verdict.require(Rule::Qos2IsExactlyOnce, is_allowed, || {
                format!("{message:?} is stored as well as {earlier:?}")
            });
        }
        for it in &self.acknowledgements {
            let is_stored = copies.contains_key(&(it.topic, it.number));
            verdict.require(Rule::NothingAcknowledgedIsLost, is_stored, || {
                format!("{it:?} is not in the archive")
            });
        }
    }

    /// Every connection gets an unbroken stretch of the one order.
    fn judge_runs(
        &self,
        queue: &'static str,
        places: &HashMap<Message, usize>,
        verdict: &mut Verdict,
    ) {
        for flow in self.flows_of(queue) {
            let mut before: Option<(usize, Message)> = None;
            for &Delivery { message, .. } in &flow.deliveries {
                let place = places.get(&message).copied();
                verdict.require(Rule::NothingAcknowledgedIsLost, place.is_some(), || {
                    format!("{queue} delivered {message:?}, which is not in the archive")
                });
                let follows = place.zip(before).is_none_or(|(it, last)| it == last.0 + 1);
                verdict.require(Rule::OrderHolds, follows, || {
                    format!("{queue} delivered {:?} after {before:?}", (place, message))
                });
                before = place.map(|place| (place, message));
            }
        }
    }

    /// Every message comes. It comes again only marked, and only until its settlement is confirmed.
    fn judge_repeats(&self, queue: &'static str, order: &[Message], verdict: &mut Verdict) {
        let mut sightings = HashMap::<_, Vec<_>>::new();
        for flow in self.flows_of(queue) {
            for it in &flow.deliveries {
                let sighting = (flow.opened, it);
                sightings.entry(it.message).or_default().push(sighting);
            }
        }
        for message in order {
            let seen = sightings.remove(message).unwrap_or_default();
            verdict.require(Rule::NothingAcknowledgedIsLost, !seen.is_empty(), || {
                format!("{queue} never delivered {message:?}")
            });
            for (index, &(opened, this)) in seen.iter().enumerate() {
                for &(_, other) in seen[..index].iter().chain(&seen[index + 1..]) {
                    let case = || format!("{queue} delivered {this:?} as well as {other:?}");
                    let may_be_first = other.is_marked && opened <= other.at;
                    verdict.require(Rule::RepeatsAreMarked, this.is_marked || may_be_first, case);
                    if let Some(settlement) = &other.settlement {
                        verdict.require(Rule::SettledStaysSettled, opened <= settlement.end, case);
                        verdict.require(Rule::OneConsumerSettles, this.settlement.is_none(), case);
                    }
                }
            }
        }
    }

    /// A connection certainly had the queue from when it read its first message until it sent the
    /// last settlement that was confirmed. No two of these spans may overlap.
    fn judge_tenures(&self, queue: &'static str, verdict: &mut Verdict) {
        let tenure = |flow: &Flow| {
            let mut settlements = flow.deliveries.iter().flat_map(|it| &it.settlement);
            let (first, last) = (flow.deliveries.first()?, settlements.next_back()?);
            Some((first.at, last.start, first.message))
        };
        let mut tenures: Vec<_> = self.flows_of(queue).filter_map(tenure).collect();
        tenures.sort_by_key(|it| it.0);
        for (earlier, later) in tenures.iter().zip(tenures.iter().skip(1)) {
            verdict.require(Rule::OneConsumerSettles, earlier.1 <= later.0, || {
                format!("two consumers had {queue}: {earlier:?} and {later:?}")
            });
        }
    }

    /// A member that is cut off answers nothing that was asked of it after the cut.
    fn judge_isolations(&self, verdict: &mut Verdict) {
        for (member, cut) in &self.isolations {
            let is_within = |asked, answered| cut.start <= asked && answered <= cut.end;
            for it in self.acknowledgements.iter() {
                let spoke = it.member == *member && it.sent.is_some_and(|at| is_within(at, it.at));
                verdict.require(Rule::AMinorityIsSilent, !spoke, || {
                    format!("{it:?} during {cut:?}")
                });
            }
            for flow in self.flows.iter().filter(|it| it.member == *member) {
                for it in &flow.deliveries {
                    let spoke = is_within(flow.opened, it.at)
                        || (it.settlement.iter()).any(|span| is_within(span.start, span.end));
                    verdict.require(Rule::AMinorityIsSilent, !spoke, || {
                        format!("{it:?} from member {member} during {cut:?}")
                    });
                }
            }
        }
    }
}
