//! Local transactions (part 4 of the standard). Their work waits here, on the shard, and goes to the
//! spool in one piece when they commit.

use hashbrown::HashMap;
use topicmesh_access::Rights;
use topicmesh_amqp::fault::{RESOURCE_LIMIT_EXCEEDED, TRANSACTION_ROLLBACK, UNKNOWN_TRANSACTION};
use topicmesh_amqp::{Arrival, Control, Fault, LinkId, Verdict};
use topicmesh_message::Message;
use topicmesh_spool::Outcome;

use super::session::Session;
use crate::link::{LinkRequest, Work};
use crate::refusal::Refusal;
use crate::transfer::Held;
use crate::turn::Turn;
use crate::window::Source;

/// The most transactions that a connection may have open.
const MAX_OPEN: usize = 4096;
/// The most that they may send together, unless one message may be larger.
const MAX_BYTES: usize = 64 << 20;
/// The most messages that one may send, and the most that all of them may settle.
const MAX_MESSAGES: usize = 100_000;

type Id = [u8; 8];

#[derive(Default)]
pub struct Transactions {
    open: HashMap<Id, Transaction>,
    declared: u64,
    bytes: usize,
    verdicts: usize,
}

#[derive(Default)]
struct Transaction {
    coordinator: LinkId,
    work: Work,
    /// The size of its messages.
    bytes: usize,
    /// For each of the work's verdicts, the delivery if the client has not settled it.
    awaited: Vec<Option<(LinkId, u32)>>,
    /// Why one of its messages was refused. The rest must then not be committed without it.
    failure: Option<String>,
}

impl Transactions {
    /// Adds a message to a transaction, or else dooms that.
    pub fn enlist<'t>(
        &mut self,
        id: &[u8],
        message: Result<Message<'t>, Fault>,
        rights: &Rights,
        turn: &Turn<'t>,
    ) -> Result<Result<(), Refusal>, Fault> {
        let (limit, transaction) = (
            MAX_BYTES.max(turn.node.settings.limits.max_packet_size()),
            find(&mut self.open, id)?,
        );
        let outcome = message.and_then(|mut message| {
            if self.bytes + message.payload.len() > limit || transaction.work.contents().len() == MAX_MESSAGES {
                let why = format_args!("a transaction may send {MAX_MESSAGES} messages, and a connection's open ones {limit} bytes");
                return Err(Fault::new(RESOURCE_LIMIT_EXCEEDED, why));
            }
            Ok(turn.admit(&mut message, rights).map(|()| {
                let before = transaction.work.size();
                transaction.work.add(message, turn);
                let added = transaction.work.size() - before;
                (transaction.bytes, self.bytes) = (transaction.bytes + added, self.bytes + added);
            }))
        });
        match &outcome {
            Ok(Ok(())) => {}
            Ok(Err(refusal)) => {
                _ = transaction
                    .failure
                    .get_or_insert_with(|| refusal.to_string())
            }
            Err(fault) => _ = transaction.failure.get_or_insert_with(|| fault.to_string()),
        }
        outcome
    }

    /// Has a decision take effect when a transaction commits.
    pub fn defer(
        &mut self,
        id: &[u8],
        source: Source,
        outcome: Outcome,
        awaited: Option<(LinkId, u32)>,
    ) -> Result<(), Fault> {
        let transaction = find(&mut self.open, id)?;
        if self.verdicts == MAX_MESSAGES {
            return Err(Fault::new(
                RESOURCE_LIMIT_EXCEEDED,
                format_args!("a connection's open transactions may settle {MAX_MESSAGES} messages"),
            ));
        }
        self.verdicts += 1;
        transaction.work.verdicts.push((source, outcome));
        transaction.awaited.push(awaited);
        Ok(())
    }

    fn declare(&mut self, coordinator: LinkId) -> Result<Id, Fault> {
        if self.open.len() == MAX_OPEN {
            return Err(Fault::new(
                RESOURCE_LIMIT_EXCEEDED,
                format_args!("a connection may have {MAX_OPEN} open transactions"),
            ));
        }
        self.declared += 1;
        let id = self.declared.to_be_bytes();
        self.open.insert(
            id,
            Transaction {
                coordinator,
                ..Transaction::default()
            },
        );
        Ok(id)
    }

    fn take(&mut self, id: &[u8]) -> Result<Transaction, Fault> {
        let transaction = self.open.remove(id).ok_or_else(unknown)?;
        self.bytes -= transaction.bytes;
        self.verdicts -= transaction.awaited.len();
        Ok(transaction)
    }
}

impl Session {
    pub(super) fn coordinate(
        &mut self,
        control: Control<'_>,
        arrival: &Arrival<'_>,
        turn: &mut Turn<'_>,
    ) -> Result<(), Fault> {
        let Control::Discharge {
            transaction: id,
            fails,
        } = control
        else {
            let id = self.transactions.declare(arrival.link)?;
            self.with_connection(|it| it.decide(arrival.receipt, Verdict::Declared(id)));
            return Ok(());
        };
        let mut transaction = self.transactions.take(id)?;
        if fails || transaction.failure.is_some() {
            let failure = transaction.failure.take().filter(|_| !fails);
            self.roll_back(transaction, turn);
            return failure.map_or(Ok(()), |why| {
                Err(Fault::new(
                    TRANSACTION_ROLLBACK,
                    format_args!("the transaction was rolled back: {why}"),
                ))
            });
        }
        turn.submission().ask_of_link(
            &self.client,
            LinkRequest::Commit(transaction.work, arrival.receipt),
        );
        self.confirm(transaction.awaited.into_iter().flatten().collect(), turn);
        Ok(())
    }

    /// Rolls back what a coordinator link leaves open.
    pub(super) fn roll_back_all(&mut self, coordinator: LinkId, turn: &mut Turn<'_>) {
        let left = self
            .transactions
            .open
            .iter()
            .filter(|it| it.1.coordinator == coordinator);
        for id in Vec::from_iter(left.map(|it| *it.0)) {
            let transaction = self.transactions.take(&id).expect("it was just found");
            self.roll_back(transaction, turn);
        }
    }

    /// Section 4.4.4: what the client has not settled stays with it, and the rest is delivered again.
    fn roll_back(&self, transaction: Transaction, turn: &mut Turn<'_>) {
        for ((source, _), awaited) in transaction
            .work
            .verdicts
            .into_iter()
            .zip(transaction.awaited)
        {
            match awaited {
                Some(delivery) => {
                    self.with_connection(|it| it.unsettle(delivery, Held { source, span: None }))
                }
                None => turn
                    .submission()
                    .settle(&self.client, source, Outcome::Failed),
            }
        }
    }
}

fn find<'a>(
    open: &'a mut HashMap<Id, Transaction>,
    id: &[u8],
) -> Result<&'a mut Transaction, Fault> {
    open.get_mut(id).ok_or_else(unknown)
}

fn unknown() -> Fault {
    Fault::new(
        UNKNOWN_TRANSACTION,
        "this connection has no open transaction with that id",
    )
}
