//! What becomes of one message.

use std::fmt::Display;
use std::time::Duration;

use parking_lot::Mutex;
use reqwest::Request;
use tokio::time::{Instant, sleep, sleep_until};
use tokio_util::sync::CancellationToken;
use topicmesh_broker::{Admin, Broker, Outcome};
use topicmesh_message::{Message, Property, VpnId};
use topicmesh_resource::{Unfillable, Webhook};

use crate::backoff::Backoff;
use crate::endpoint::{self, Endpoint, Failure};
use crate::reply::Requester;

/// How long a request in flight may go on once its worker is to stop.
pub const GRACE: Duration = Duration::from_secs(2);

/// One webhook, as it was defined when this was made.
pub struct Worker {
    pub webhook: Webhook,
    /// The broker itself, in the webhook's VPN.
    pub admin: Admin,
    pub stopping: CancellationToken,
    broker: Broker,
    vpn: VpnId,
    endpoint: Endpoint,
    backoff: Mutex<Backoff>,
}

/// A message, ready to be sent.
pub struct Job {
    topic: String,
    request: Result<Request, Unfillable>,
    requester: Option<Requester>,
    /// How many of its deliveries have failed.
    failures: u32,
}

impl Worker {
    /// Reports why, if the webhook cannot work until it is changed.
    pub fn new(
        broker: Broker,
        vpn: VpnId,
        webhook: Webhook,
        stopping: CancellationToken,
    ) -> Option<Self> {
        let endpoint = Endpoint::new(&webhook).inspect_err(|cause| {
            let detail = format_args!("webhook {:?} sends nothing: {cause}", webhook.name);
            broker.report_in(vpn, "WEBHOOK_STALLED", &detail);
        });
        Some(Self {
            endpoint: endpoint.ok()?,
            backoff: Backoff::new(&webhook).into(),
            admin: broker.admin().within(Some(webhook.vpn.clone())),
            webhook,
            broker,
            vpn,
            stopping,
        })
    }

    pub fn report(&self, event: &'static str, what: impl Display) {
        let detail = format_args!("webhook {:?} {what}", self.webhook.name);
        self.broker.report_in(self.vpn, event, &detail);
    }

    pub fn prepare(&self, message: &Message<'_>) -> Job {
        let failures = message.properties.iter().find_map(|it| match it {
            Property::DeliveryCount(count) => Some(count.saturating_sub(1)),
            _ => None,
        });
        Job {
            topic: message.topic.as_str().into(),
            request: self.endpoint.request(message),
            requester: Requester::of(message),
            failures: failures.unwrap_or(0),
        }
    }

    /// Makes one attempt. A message that fails is held for the back-off, so that neither it nor
    /// another takes its turn any sooner.
    pub async fn deliver(&self, job: Job) -> Outcome {
        let request = match job.request {
            Ok(request) => request,
            Err(cause) => return self.reject(&job.topic, cause),
        };
        let quiet = self.stopping.run_until_cancelled(self.end_of_quiet());
        if quiet.await.is_none() || !self.broker.may_speak() {
            return Outcome::Released;
        }
        let attempt = tokio::select! {
            attempt = self.attempt(request, job.requester) => attempt,
            () = async { self.stopping.cancelled().await; sleep(GRACE).await } => {
                return Outcome::Released;
            }
        };
        let Err(failure) = attempt else {
            return Outcome::Accepted;
        };
        let outcome = failure.outcome(&self.webhook.reject_statuses);
        if outcome == Outcome::Rejected {
            return self.reject(&job.topic, failure);
        }
        let asked = failure.retry_after();
        let wait = (self.backoff.lock()).fail(job.failures, asked, Instant::now());
        let (topic, server) = (
            job.topic,
            self.webhook.url.server().origin().ascii_serialization(),
        );
        self.report(
            "WEBHOOK_FAILED",
            format_args!(
                "waits {wait:.1?}, as {server} did not take a message on {topic:?}: {failure}"
            ),
        );
        self.stopping.run_until_cancelled(sleep(wait)).await;
        outcome
    }

    async fn end_of_quiet(&self) {
        let quiet_until = || self.backoff.lock().quiet_until(Instant::now());
        while let Some(end) = quiet_until() {
            sleep_until(end).await;
        }
    }

    /// Once the endpoint has taken a message, no trouble with the reply makes it go there again.
    async fn attempt(&self, request: Request, requester: Option<Requester>) -> Result<(), Failure> {
        let response = self.endpoint.send(request).await?;
        self.backoff.lock().succeed();
        let Some(requester) = requester else {
            endpoint::discard(response).await;
            return Ok(());
        };
        let limit = self.broker.settings().limits.max_message_size;
        let reply = requester.answer(response, &self.webhook.reply_topics, limit, &self.admin);
        if let Err(cause) = reply.await {
            self.report(
                "WEBHOOK_REPLY_LOST",
                format_args!("delivered a request, but cannot reply to {requester}: {cause}"),
            );
        }
        Ok(())
    }

    fn reject(&self, topic: &str, cause: impl Display) -> Outcome {
        self.report(
            "WEBHOOK_REJECTED",
            format_args!("gave up on a message on {topic:?}: {cause}"),
        );
        Outcome::Rejected
    }
}
