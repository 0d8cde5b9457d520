//! `POST /pull`: a queue's next messages, each under a lease.

use std::mem;
use std::sync::Arc;
use std::time::Duration;

use axum::http::header;
use axum::response::{IntoResponse, Response};
use bumpalo::Bump;
use tokio::time::timeout;
use topicmesh_broker::{Arrivals, Guest, Outcome, Ticket};
use topicmesh_selector::Selector;

use super::Call;
use super::download::Download;
use super::leases::Receipt;
use crate::failure::Failure;

const MAX_MESSAGES: usize = 1000;
/// A response takes no more messages once it is this large.
const FULL_BYTES: usize = 4 << 20;
const LONGEST_WAIT: Duration = Duration::from_secs(300);
const LEASE: Duration = Duration::from_secs(30);
const SHORTEST_LEASE: Duration = Duration::from_millis(100);
const LONGEST_LEASE: Duration = Duration::from_secs(12 * 3600);

/// A response in the making. Dropped unsent, as when its client has left, it releases its messages.
struct Haul {
    guest: Arc<Guest>,
    max: usize,
    lines: Vec<u8>,
    tickets: Vec<(Receipt, Ticket)>,
    /// What came when the response was full.
    surplus: Vec<Ticket>,
}

pub async fn pull(mut call: Call<'_>) -> Result<Response, Failure> {
    let query = &mut call.query;
    let queue: Option<String> = query.take("queue")?;
    let selector: Option<String> = query.take("selector")?;
    let max = query.take("max")?.unwrap_or(1);
    let wait = query.take_time("wait", Duration::ZERO..=LONGEST_WAIT)?;
    let lease = query.take_time("lease", SHORTEST_LEASE..=LONGEST_LEASE)?;
    query.finish()?;
    let queue = queue.ok_or_else(|| Failure::bad("name the queue, as in /pull?queue=orders"))?;
    if !(1..=MAX_MESSAGES).contains(&max) {
        let why = format!("the parameter `max` must be from 1 to {MAX_MESSAGES}");
        return Err(Failure::bad(why));
    }
    let selector = selector.as_deref().map(Selector::parse).transpose()?;
    // Parameters sent as a form would be ignored. And only now does hyper watch for a hang-up.
    let body = call.upload.read(0, &call.port.uploads, &call.admin).await;
    body.map_err(|_| Failure::bad("a pull takes no body; put its parameters in the URL"))?;

    let seat = call.port.leases.seat(call.admin.caller())?;
    let mut haul = Haul::new(call.admin.visit(&call.client_name())?, max);
    haul.guest.consume(&queue, selector).await?;
    haul.fill(wait.unwrap_or_default()).await?;

    let headers = [
        (header::CONTENT_TYPE, "application/x-ndjson"),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
    ];
    if haul.tickets.is_empty() {
        return Ok(headers.into_response());
    }
    let download = Download::of(haul.lines.len(), &call.port.downloads, &call.admin).await?;
    let (lines, tickets) = (mem::take(&mut haul.lines), mem::take(&mut haul.tickets));
    let (guest, time) = (haul.guest.clone(), lease.unwrap_or(LEASE));
    let end_lease = call.port.leases.grant(seat, guest, tickets, time);
    Ok((headers, download.send(lines, end_lease)).into_response())
}

impl Haul {
    fn new(guest: Guest, max: usize) -> Self {
        Self {
            guest: Arc::new(guest),
            max,
            lines: Vec::new(),
            tickets: Vec::new(),
            surplus: Vec::new(),
        }
    }

    /// Takes what the queue has now, or else what it first gets within `wait`.
    async fn fill(&mut self, wait: Duration) -> Result<(), Failure> {
        self.guest.grant(self.max as u64);
        if !wait.is_zero()
            && let Ok(first) = timeout(wait, self.guest.receive()).await
        {
            self.load(&first?);
        }
        self.guest.drain().await;
        self.load_rest();
        Ok(())
    }

    fn load_rest(&mut self) {
        while let arrivals = self.guest.try_receive()
            && !arrivals.is_empty()
        {
            self.load(&arrivals);
        }
    }

    fn load(&mut self, arrivals: &Arrivals) {
        let arena = Bump::new();
        let messages = arrivals.iter(&arena);
        let messages = Vec::from_iter(messages.filter_map(|it| Some((it.0, it.1?))));
        for (receipt, (message, ticket)) in Receipt::mint(messages.len()).into_iter().zip(messages)
        {
            if self.lines.len() >= FULL_BYTES {
                self.surplus.push(ticket);
                continue;
            }
            topicmesh_rest::write_json(&message, Some(&receipt.to_string()), &mut self.lines);
            self.lines.push(b'\n');
            self.tickets.push((receipt, ticket));
        }
    }
}

impl Drop for Haul {
    fn drop(&mut self) {
        self.load_rest();
        let unsent = self.tickets.iter().map(|it| it.1);
        let unsent = unsent.chain(self.surplus.iter().copied());
        let verdicts = Vec::from_iter(unsent.map(|ticket| (ticket, Outcome::Released)));
        if !verdicts.is_empty() {
            drop(self.guest.settle(verdicts));
        }
    }
}
