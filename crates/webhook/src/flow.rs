//! One consumer of a webhook's queue.
//!
//! It takes no message ahead of time. Whatever is not in flight can therefore still expire, be
//! purged, or be passed by one of higher priority, and a failed one has nothing to be overtaken by.

use std::error::Error;
use std::time::Duration;

use bumpalo::Bump;
use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use tokio::time::sleep;
use topicmesh_broker::{Arrivals, Outcome, Ticket};

use crate::worker::{Job, Worker};

const BETWEEN_BINDS: Duration = Duration::from_secs(1);

/// Works on up to `window` messages at once, until the worker is stopped.
pub async fn run(worker: &Worker, window: u16) {
    loop {
        match consume(worker, window).await {
            Ok(()) => return,
            Err(cause) => worker.report(
                "WEBHOOK_STALLED",
                format_args!("cannot consume queue {:?}: {cause}", worker.webhook.queue),
            ),
        }
        let pause = worker.stopping.run_until_cancelled(sleep(BETWEEN_BINDS));
        if pause.await.is_none() {
            return;
        }
    }
}

async fn consume(worker: &Worker, window: u16) -> Result<(), Box<dyn Error + Send + Sync>> {
    let name = format!("webhook:{}", worker.webhook.name);
    let guest = worker.admin.visit(&name)?;
    guest.consume(&worker.webhook.queue, None).await?;
    guest.grant(window.into());
    let deliver = async |(ticket, job)| (ticket, worker.deliver(job).await);
    let mut busy = FuturesUnordered::new();
    loop {
        tokio::select! {
            biased;
            () = worker.stopping.cancelled() => break,
            Some((ticket, outcome)) = busy.next() => {
                // The queue hears of these two in order, so a failed message is back first.
                guest.settle_unconfirmed(ticket, outcome);
                guest.grant(1);
            }
            arrivals = guest.receive() => busy.extend(jobs(worker, &arrivals?).into_iter().map(deliver)),
        }
    }
    // What a consumer leaves unsettled has failed, even if it was only on its way there.
    guest.drain().await;
    let mut verdicts: Vec<_> = busy.collect().await;
    while let unsent = jobs(worker, &guest.try_receive())
        && !unsent.is_empty()
    {
        verdicts.extend(unsent.iter().map(|it| (it.0, Outcome::Released)));
    }
    guest.settle(verdicts).await?;
    Ok(())
}

fn jobs(worker: &Worker, arrivals: &Arrivals) -> Vec<(Ticket, Job)> {
    let arena = Bump::new();
    (arrivals.iter(&arena))
        .filter_map(|(message, ticket)| Some((ticket?, worker.prepare(&message))))
        .collect()
}
