//! A broker that lasts as long as its member leads. To clients, a fail-over is a restart.

use std::collections::BTreeSet;
use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::watch;
use tokio::task::spawn_blocking;
use tokio::time::sleep;
use topicmesh_broker::{AdminError, Broker, Settings, Transport, Visitor};
use topicmesh_http::{Origin, Site};
use topicmesh_replica::{Member, Reign, Tenure};
use topicmesh_resource::Resources;
use topicmesh_webhook::Webhooks;
use tracing::warn;

use crate::front::Front;
use crate::{Error, Protocol};

const ROLL_CALL: Duration = Duration::from_millis(50);

pub enum End {
    Deposed,
    Stopped,
}

/// What takes clients during a reign.
pub struct Court {
    pub broker: Broker,
    site: Site,
    tenure: Arc<Tenure>,
    /// The members that may relay clients.
    heard: watch::Sender<BTreeSet<String>>,
}

pub async fn serve(
    reign: Reign,
    front: &Front,
    (resources, origins): (&Resources, &[Origin]),
    stop: impl Future<Output = ()>,
) -> Result<End, Error> {
    let (tenure, formed_as) = (
        reign.tenure.clone(),
        reign.state.definitions().formed_as.clone(),
    );
    // Inboxes bear the node's name, so it must not change with the leader.
    let node_name = formed_as
        .clone()
        .unwrap_or(front.settings.node_name.clone());
    let settings = Settings {
        node_name,
        ..front.settings.clone()
    };
    let starting = spawn_blocking(|| Broker::succeed(settings, reign));
    let (broker, shards) = starting.await.expect("starting does not panic")?;
    let court = Arc::new(Court {
        site: Site::new(broker.clone(), origins.to_vec(), front.token.clone()),
        broker,
        tenure,
        heard: watch::Sender::new(front.member.heard()),
    });
    let mut webhooks = None;
    let serving = async {
        if formed_as.is_none() {
            seed(&court.broker, resources.clone()).await?;
        }
        webhooks = Some(Webhooks::start(&court.broker));
        front.court.send_replace(Some(court.clone()));
        match court.call_roll(&front.member).await {}
    };
    let end = tokio::select! {
        biased;
        () = court.tenure.ended() => Ok(End::Deposed),
        () = stop => Ok(End::Stopped),
        cause = shards.failure() => Err(Error::Spool(cause)),
        outcome = serving => outcome,
    };
    // Whatever failed along with the tenure is the member's to deal with.
    let end = end.or_else(|error| court.tenure.is_over().then_some(End::Deposed).ok_or(error));
    if !matches!(end, Ok(End::Deposed)) {
        front.member.stop();
        if let Some(webhooks) = webhooks.take() {
            webhooks.stop().await;
        }
    }
    drop(webhooks);
    front.court.send_replace(None);
    spawn_blocking(|| drop(shards))
        .await
        .expect("stopping does not panic");
    end
}

async fn seed(broker: &Broker, resources: Resources) -> Result<(), Error> {
    match broker.admin().seed(resources).await {
        Ok(applied) => applied
            .warnings
            .iter()
            .for_each(|warning| warn!("{warning}")),
        // Only a running broker can be drained to make room. The next leader tries again.
        Err(cause @ AdminError::DiskFull) => warn!("{}", Error::Seed(cause)),
        Err(cause) => return Err(Error::Seed(cause)),
    }
    Ok(())
}

impl Court {
    pub fn is_open(&self) -> bool {
        self.tenure.holds()
    }

    pub fn hears(&self, member: &str) -> bool {
        self.heard.borrow().contains(member)
    }

    pub async fn serve(self: Arc<Self>, protocol: Protocol, visitor: Visitor) {
        let (relay, mut heard) = (visitor.peer.relay.clone(), self.heard.subscribe());
        let is_lost =
            |heard: &BTreeSet<_>| relay.as_ref().is_some_and(|it| !heard.contains(&it.member));
        match protocol {
            Protocol::Mqtt => self.broker.attach(visitor, Transport::Tcp),
            Protocol::Amqp => self.broker.attach(visitor, Transport::Amqp),
            Protocol::Http => tokio::select! {
                biased;
                () = self.tenure.ended() => {}
                () = Box::pin(self.site.converse(visitor)) => {}
                _ = heard.wait_for(is_lost) => {}
            },
        }
    }

    /// Lets go of the clients of a member that has fallen silent, or they would keep their queues.
    async fn call_roll(&self, member: &Member) -> Infallible {
        loop {
            let (now, before) = (member.heard(), self.heard.borrow().clone());
            if now != before {
                self.heard.send_replace(now.clone());
                before
                    .difference(&now)
                    .for_each(|gone| self.broker.sever(gone));
            }
            sleep(ROLL_CALL).await;
        }
    }
}
