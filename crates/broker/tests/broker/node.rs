//! A broker on a free loopback port. Consecutive connections go to different shards.

use std::net::SocketAddr;
use std::num::NonZeroUsize;

use tempfile::TempDir;
use tokio::runtime::{Builder, Runtime};
use topicmesh_broker::{Broker, Limits, Listener, Settings, Shards};
use topicmesh_mqtt::{Connect, Property, Version};

use crate::client::{Client, hello, list};

pub const SHARDS: usize = 3;

/// Stops when dropped, and then fails the test if a shard has panicked.
pub struct Node {
    pub broker: Broker,
    pub address: SocketAddr,
    #[allow(dead_code, reason = "only the HTTP port's tests run more on it")]
    pub runtime: Runtime,
    _shards: Shards,
    _data: TempDir,
}

impl Node {
    /// The only place where these tests start a broker.
    pub fn start_with(adjust: impl FnOnce(&mut Settings)) -> Self {
        let data = TempDir::new().unwrap();
        let mut settings = Settings {
            data_dir: data.path().into(),
            shards: NonZeroUsize::new(SHARDS).unwrap(),
            ..Settings::default()
        };
        adjust(&mut settings);
        let (broker, shards) = Broker::start(settings).unwrap();
        let runtime = Builder::new_multi_thread()
            .worker_threads(1)
            .enable_all()
            .build()
            .unwrap();
        let (listener, accepting) = (listen(&runtime), broker.clone());
        let address = listener.address();
        runtime.spawn(async move { accepting.serve_mqtt(listener).await });
        Self {
            broker,
            address,
            runtime,
            _shards: shards,
            _data: data,
        }
    }

    pub fn start() -> Self {
        Self::start_with(|_| {})
    }

    pub fn limited(adjust: impl FnOnce(&mut Limits)) -> Self {
        Self::start_with(|settings| adjust(&mut settings.limits))
    }

    /// A connection that has sent nothing.
    pub fn open(&self) -> Client {
        Client::open(self.address)
    }

    #[track_caller]
    pub fn connect(&self, connect: Connect<'_>) -> Client {
        self.open().connected(connect)
    }

    /// An MQTT 5 client with an assigned id.
    #[track_caller]
    pub fn client(&self) -> Client {
        self.speaking(Version::V5)
    }

    #[track_caller]
    pub fn speaking(&self, version: Version) -> Client {
        self.connect(Connect {
            version,
            ..hello("")
        })
    }

    #[track_caller]
    pub fn client_with(&self, properties: &[Property<'_>]) -> Client {
        self.connect(Connect {
            properties: list(properties).as_properties(),
            ..hello("")
        })
    }

    #[track_caller]
    pub fn subscriber(&self, filter: &str) -> Client {
        let mut client = self.client();
        client.subscribe(filter);
        client
    }

    /// Publishes on each topic from a new client, and returns once all have been delivered.
    #[track_caller]
    pub fn publish(&self, topics: &[&str]) {
        let mut publisher = self.client();
        topics.iter().for_each(|topic| publisher.publish(topic, ""));
        publisher.settle();
    }
}

/// A listener on a free loopback port.
pub fn listen(runtime: &Runtime) -> Listener {
    let _context = runtime.enter();
    Listener::bind(([127, 0, 0, 1], 0).into()).unwrap()
}
