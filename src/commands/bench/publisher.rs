use std::collections::VecDeque;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use tokio::time::sleep;
use topicmesh_client::{Client, Publication, Receipt, Result};

use super::run::Run;
use super::stamp::Stamp;
use super::window::Window;

/// Sends this publisher's share of the run, and returns when the last of it has arrived.
pub async fn publish(run: &Run, index: usize, client: &Client) -> Result<()> {
    let (bench, window, limit) = (&run.bench, &run.windows[index], run.bench.window());
    let topic = format!("{}/{index}", bench.topic);
    let mut payload = vec![b'.'; bench.size];
    let mut receipts = VecDeque::new();
    let (mut sent, mut reached, mut woke) = (0, 0, Duration::ZERO);

    for number in (index as u64..bench.count.map_or(u64::MAX, u64::from)).step_by(run.windows.len())
    {
        if sent >= reached + limit {
            reached = window.wait_for(sent + 1 - limit).await;
        }
        settle(&mut receipts, limit as usize - 1, window).await?;
        let (now, due) = (run.start.elapsed(), bench.due(number));
        if bench.count.is_none() && now.max(due.unwrap_or(now)) >= bench.duration {
            break;
        }
        if let Some(due) = due.filter(|&due| due > now) {
            sleep(due - now).await;
            woke = run.start.elapsed();
        }
        // A message that the broker held up is timed from when it was due, or a stall would
        // count against only the few messages in flight. Our own timer's lateness is left out.
        Stamp {
            sent: due.map_or(now, |due| due.max(woke)),
            number,
        }
        .write(&mut payload);

        // Counted first, since a subscriber on another thread may see it at once.
        window.sent.store(sent + 1, Relaxed);
        let publication = Publication::new(&topic, &payload);
        let outcome = match bench.persistent {
            true => client
                .send_persistent(&publication)
                .await
                .map(|receipt| receipts.push_back(receipt)),
            false => client.send(&publication).await,
        };
        outcome.inspect_err(|_| window.sent.store(sent, Relaxed))?;
        sent += 1;
    }
    settle(&mut receipts, 0, window).await?;
    window.wait_for(sent).await;
    Ok(())
}

/// Awaits the oldest receipts until only `keep` are left.
async fn settle(receipts: &mut VecDeque<Receipt>, keep: usize, window: &Window) -> Result<()> {
    while receipts.len() > keep
        && let Some(receipt) = receipts.pop_front()
    {
        receipt.await?;
        window.acknowledged.fetch_add(1, Relaxed);
    }
    Ok(())
}
