//! A broker with its webhooks at work, and one queue `q` that attracts `in/>`.

use std::num::NonZeroUsize;
use std::thread;
use std::time::{Duration, Instant};

use bumpalo::Bump;
use tempfile::TempDir;
use tokio::runtime::{Builder, Runtime};
use tokio::time::timeout;
use topicmesh_broker::{Admin, AdminError, Broker, Guest, Reading, Settings, Shards};
use topicmesh_message::{Message, Mode, Origin, Property, Retention, VpnId};
use topicmesh_resource::{DEAD_MESSAGE_QUEUE, QueuedMessage, Source};
use topicmesh_topic::Topic;
use topicmesh_webhook::Webhooks;

use crate::mock::{Mock, PATIENCE};

pub const MAX_MESSAGE_SIZE: usize = 100_000;
/// Not the default one, so that whatever strays from it is missed.
const VPN: &str = "shop";

pub struct Node {
    pub broker: Broker,
    pub admin: Admin,
    webhooks: Option<Webhooks>,
    runtime: Runtime,
    _shards: Shards,
    _data: TempDir,
}

impl Node {
    pub fn start() -> Self {
        let (data, mut settings) = (TempDir::new().unwrap(), Settings::default());
        (settings.data_dir, settings.shards) = (data.path().into(), NonZeroUsize::MIN);
        settings.limits.max_message_size = MAX_MESSAGE_SIZE;
        let mut builder = Builder::new_multi_thread();
        let runtime = builder.worker_threads(1).enable_all().build().unwrap();
        let _within = runtime.enter();
        let (broker, shards) = Broker::start(settings).unwrap();
        Self {
            admin: broker.admin().within(Some(VPN.into())),
            webhooks: Some(Webhooks::start(&broker)),
            broker,
            runtime,
            _shards: shards,
            _data: data,
        }
    }

    /// `queue` and `webhook` are further keys of the two.
    pub fn calling(mock: &Mock, queue: &str, webhook: &str) -> Self {
        let node = Self::start();
        node.point_at(mock, queue, webhook);
        node
    }

    /// With back-offs that no test need wait for.
    pub fn point_at(&self, mock: &Mock, queue: &str, webhook: &str) {
        let url = format!("url = 'http://{}'", mock.address);
        self.define(queue, Some(&format!("{url}\nbackoff = '1ms'\n{webhook}")))
            .unwrap();
    }

    pub fn define(&self, queue: &str, webhook: Option<&str>) -> Result<(), AdminError> {
        let within = format!("vpn = '{VPN}'");
        let webhook =
            webhook.map(|it| format!("[[webhook]]\nname = 'w'\nqueue = 'q'\n{within}\n{it}"));
        let text = format!(
            "[[vpn]]\nname = '{VPN}'\n[[queue]]\nname = 'q'\nsubscriptions = ['in/>']\n{within}\n{queue}\n{}",
            webhook.unwrap_or_default()
        );
        let (wanted, admin) = (toml::from_str(&text).unwrap(), self.broker.admin());
        self.wait(admin.apply(wanted, Source::File, false, false))
            .map(drop)
    }

    pub fn stop_webhooks(&mut self) {
        let webhooks = self.webhooks.take().unwrap();
        self.wait(webhooks.stop());
    }

    pub fn wait<T>(&self, future: impl Future<Output = T>) -> T {
        (self
            .runtime
            .block_on(async { timeout(PATIENCE, future).await }))
        .unwrap()
    }

    pub fn publish(&self, topic: &str, payload: &str, properties: &[Property<'_>]) {
        let message = Message {
            topic: Topic::new(topic).unwrap(),
            payload: payload.as_bytes(),
            properties,
            mode: Mode::Persistent,
            retention: Retention::None,
            vpn: VpnId::DEFAULT,
            origin: Origin::Http,
        };
        self.wait(self.admin.publish(&[message])).unwrap();
    }

    pub fn store(&self, payloads: &[&str]) {
        payloads.iter().for_each(|it| self.publish("in/a", it, &[]));
    }

    pub fn subscribe(&self, filter: &str) -> Guest {
        let guest = self.admin.visit("watcher").unwrap();
        self.wait(guest.subscribe(filter, Reading::default()))
            .unwrap();
        guest
    }

    /// Gives `look` the first of the messages that arrive next.
    pub fn receive<T>(&self, guest: &Guest, look: impl FnOnce(Message<'_>) -> T) -> T {
        let (arrivals, arena) = (self.wait(guest.receive()).unwrap(), Bump::new());
        look(arrivals.iter(&arena).next().unwrap().0)
    }

    pub fn watch(&self, event: &str) -> Guest {
        self.subscribe(&format!("#LOG/WARN/SYSTEM/*/{event}"))
    }

    pub fn text(&self, guest: &Guest) -> String {
        self.receive(guest, |it| String::from_utf8(it.payload.into()).unwrap())
    }

    pub fn browse(&self, queue: &str) -> Vec<QueuedMessage> {
        let page = self.wait(self.admin.browse(queue.into(), None, 100, None));
        page.unwrap().items
    }

    pub fn until_consumers(&self, count: u64) {
        until(|| self.wait(self.admin.queue("q".into())).unwrap().consumers == count);
    }

    /// Waits for `q` to empty, and gives the payload and reason of each message that died.
    pub fn dead_once_drained(&self) -> Vec<String> {
        until(|| self.browse("q").is_empty());
        let describe = |it: QueuedMessage| {
            let payload = String::from_utf8(it.message.payload).unwrap();
            format!("{payload}: {}", it.dead.unwrap().reason)
        };
        self.browse(DEAD_MESSAGE_QUEUE)
            .into_iter()
            .map(describe)
            .collect()
    }

    #[track_caller]
    pub fn assert_drained(&self) {
        assert_eq!(self.dead_once_drained(), [""; 0]);
    }
}

#[track_caller]
pub fn until(condition: impl Fn() -> bool) {
    let deadline = Instant::now() + PATIENCE;
    while !condition() {
        assert!(Instant::now() < deadline, "it never came to pass");
        thread::sleep(Duration::from_millis(2));
    }
}
