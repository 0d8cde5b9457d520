use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use miette::Result;
use tokio::time::sleep;

use super::protocol::Sender;
use super::run::Run;
use super::stamp::Stamp;

/// Sends this publisher's share of the run, and returns when the last of it has arrived.
pub async fn publish(run: &Run, index: usize, sender: &mut impl Sender) -> Result<()> {
    let (load, window, limit) = (&run.load, &run.windows[index], run.load.window());
    let mut payload = vec![b'.'; load.size];
    let (mut sent, mut reached, mut woke) = (0, 0, Duration::ZERO);

    for number in (index as u64..load.count.map_or(u64::MAX, u64::from)).step_by(run.windows.len())
    {
        let unconfirmed = sender.settle(limit as usize - 1).await?;
        window
            .acknowledged
            .store(sent - unconfirmed as u64, Relaxed);
        if sent >= reached + limit {
            reached = attending(sender, window.wait_for(sent + 1 - limit)).await?;
        }
        let (now, due) = (run.start.elapsed(), load.due(number));
        if load.count.is_none() && now.max(due.unwrap_or(now)) >= load.duration {
            break;
        }
        if let Some(due) = due.filter(|&due| due > now) {
            attending(sender, sleep(due - now)).await?;
            woke = run.start.elapsed();
        }
        // A message that the broker held up is timed from when it was due, or a stall would
        // count against only the few messages in flight. Our own timer's lateness is left out.
        Stamp {
            sent: due.map_or(now, |due| due.max(woke)),
            number,
        }
        .write(load.id, &mut payload);

        // Counted first, since a subscriber on another thread may see it at once.
        window.sent.store(sent + 1, Relaxed);
        let outcome = sender.send(&payload).await;
        outcome.inspect_err(|_| window.sent.store(sent, Relaxed))?;
        sent += 1;
    }
    sender.settle(0).await?;
    attending(sender, window.wait_for(sent)).await?;
    Ok(())
}

/// Keeps the connection going while the publisher waits for something else.
async fn attending<T>(sender: &mut impl Sender, wait: impl Future<Output = T>) -> Result<T> {
    tokio::select! {
        biased;
        outcome = wait => Ok(outcome),
        cause = sender.attend() => Err(cause),
    }
}
