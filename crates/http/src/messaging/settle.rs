//! `POST /settle`: what became of pulled messages.

use std::collections::HashMap;
use std::sync::Arc;

use axum::Json;
use axum::response::{IntoResponse, Response};
use serde::{Deserialize, Serialize};
use topicmesh_broker::{AdminError, Caller, Outcome};

use super::Call;
use super::leases::{Leases, Receipt};
use crate::failure::Failure;

/// Room for some thirty thousand receipts.
const MAX_BYTES: usize = 1 << 20;

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, expecting = "an object of lists")]
struct Verdicts {
    accept: Vec<String>,
    fail: Vec<String>,
    reject: Vec<String>,
    release: Vec<String>,
}

#[derive(Serialize)]
struct Settled {
    settled: usize,
    /// How many receipts were not, or no longer, this user's to settle.
    lapsed: usize,
}

pub async fn settle(mut call: Call<'_>) -> Result<Response, Failure> {
    call.query.finish()?;
    let content = call
        .upload
        .read(MAX_BYTES, &call.port.uploads, &call.admin)
        .await?;
    let verdicts = parse(&content.bytes)?;
    let mut settled = 0;
    for storing in pass(&verdicts, &call.port.leases, &call.admin.caller()) {
        settled += storing.await?;
    }
    let lapsed = verdicts.len() - settled;
    Ok(Json(Settled { settled, lapsed }).into_response())
}

fn parse(body: &[u8]) -> Result<Vec<(Receipt, Outcome)>, Failure> {
    let lists: Verdicts = serde_json::from_slice(body).map_err(|why| {
        Failure::bad(format_args!(
            "the body must be JSON such as {{\"accept\": [\"RECEIPT\"]}}: {why}"
        ))
    })?;
    let mut verdicts = Vec::new();
    for (name, receipts, outcome) in [
        ("accept", lists.accept, Outcome::Accepted),
        ("fail", lists.fail, Outcome::Failed),
        ("reject", lists.reject, Outcome::Rejected),
        ("release", lists.release, Outcome::Released),
    ] {
        for text in receipts {
            let invalid = || topicmesh_rest::Error::value(name, "a list of receipts from /pull");
            verdicts.push((Receipt::parse(&text).ok_or_else(invalid)?, outcome));
        }
    }
    Ok(verdicts)
}

/// A guest with nothing left leaves while these are stored, so the next pull is not behind it.
fn pass(
    verdicts: &[(Receipt, Outcome)],
    leases: &Leases,
    caller: &Caller,
) -> Vec<impl Future<Output = Result<usize, AdminError>> + use<>> {
    let mut by_lease = HashMap::new();
    for &(receipt, outcome) in verdicts {
        if let Some((lease, ticket)) = leases.redeem(receipt, caller) {
            let entry = by_lease.entry(Arc::as_ptr(&lease));
            let (_, verdicts) = entry.or_insert((lease, Vec::new()));
            verdicts.push((ticket, outcome));
        }
    }
    let leases = by_lease.into_values();
    Vec::from_iter(leases.map(|(lease, verdicts)| lease.guest.settle(verdicts)))
}
