//! A broker on a free loopback port. Consecutive connections go to different shards.

use std::fs;
use std::net::SocketAddr;
use std::num::NonZeroUsize;
use std::thread;
use std::time::{Duration, Instant};

use tempfile::TempDir;
use tokio::runtime::{Builder, Runtime};
use topicmesh_broker::{Broker, Limits, Listener, Settings, Shards};
use topicmesh_mqtt::{Connect, Property, Version};
use topicmesh_resource::{Queue, QueueStatus};

use crate::client::{Client, PATIENCE, hello, list};

pub const SHARDS: usize = 3;

/// Stops when dropped, and then fails the test if a shard has panicked.
pub struct Node {
    pub broker: Broker,
    /// Where it speaks MQTT.
    pub address: SocketAddr,
    pub amqp: SocketAddr,
    pub runtime: Runtime,
    shards: Shards,
    data: TempDir,
}

impl Node {
    pub fn start_with(adjust: impl FnOnce(&mut Settings)) -> Self {
        let mut settings = Settings {
            shards: NonZeroUsize::new(SHARDS).unwrap(),
            ..Settings::default()
        };
        adjust(&mut settings);
        Self::start_in(TempDir::new().unwrap(), settings)
    }

    /// The only place where these tests start a broker.
    fn start_in(data: TempDir, mut settings: Settings) -> Self {
        settings.data_dir = data.path().into();
        let runtime = Builder::new_multi_thread()
            .worker_threads(1)
            .enable_all()
            .build()
            .unwrap();
        let (broker, shards) = runtime.block_on(async { Broker::start(settings) }).unwrap();
        let (listener, accepting) = (listen(&runtime), broker.clone());
        let address = listener.address();
        runtime.spawn(async move { accepting.serve_mqtt(listener).await });
        let (listener, accepting) = (listen(&runtime), broker.clone());
        let amqp = listener.address();
        runtime.spawn(async move { accepting.serve_amqp(listener).await });
        Self {
            broker,
            address,
            amqp,
            runtime,
            shards,
            data,
        }
    }

    pub fn start() -> Self {
        Self::start_with(|_| {})
    }

    pub fn limited(adjust: impl FnOnce(&mut Limits)) -> Self {
        Self::start_with(|settings| adjust(&mut settings.limits))
    }

    /// Stops in good order, and starts again on the same data and another port. Drop the clients
    /// first, or stopping waits for them.
    pub fn restart(self) -> Self {
        let settings = self.broker.settings().clone();
        drop((self.runtime, self.shards));
        Self::start_in(self.data, settings)
    }

    /// A second broker, started from what this one would leave if it were killed now.
    pub fn after_crash(&self) -> Self {
        Self::start_in(self.copy_data(), self.broker.settings().clone())
    }

    /// The same, had a power cut kept this text of the last log entry from the disk.
    pub fn after_tearing(&self, text: &str) -> Self {
        let copy = self.copy_data();
        let mut paths = fs::read_dir(copy.path())
            .unwrap()
            .map(|it| it.unwrap().path());
        let path = paths
            .find(|it| it.extension() == Some("log".as_ref()))
            .unwrap();
        let mut log = fs::read(&path).unwrap();
        let at = log.windows(text.len()).position(|it| it == text.as_bytes());
        log[at.unwrap()..][..text.len()].fill(0);
        fs::write(path, log).unwrap();
        // It may say by now that the entry was synced.
        fs::remove_file(copy.path().join("watermark")).unwrap();
        Self::start_in(copy, self.broker.settings().clone())
    }

    fn copy_data(&self) -> TempDir {
        let copy = TempDir::new().unwrap();
        let files = fs::read_dir(self.data.path()).unwrap();
        let mut names: Vec<_> = files.map(|file| file.unwrap().file_name()).collect();
        // The log comes last, since the other files make claims about it and it may still grow.
        names.sort_by_key(|name| name.to_string_lossy().ends_with(".log"));
        for name in names {
            let outcome = fs::copy(self.data.path().join(&name), copy.path().join(&name));
            assert!(
                outcome.is_ok() || !self.data.path().join(&name).exists(),
                "{outcome:?}"
            );
        }
        copy
    }

    #[track_caller]
    pub fn create_queue(&self, queue: Queue) {
        self.runtime
            .block_on(self.broker.admin().create_queue(queue))
            .unwrap();
    }

    /// A queue's figures, if it exists. A session's queue is `#session/CLIENT`.
    pub fn queue(&self, name: &str) -> Option<QueueStatus> {
        self.runtime
            .block_on(self.broker.admin().queue(name.into()))
            .ok()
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

    /// An MQTT 5 client that resumes its session, or begins one that never expires.
    #[track_caller]
    pub fn durable(&self, client_id: &str) -> Client {
        self.resume(client_id, &[Property::SessionExpiryInterval(u32::MAX)])
    }

    /// An MQTT 5 client without Clean Start.
    #[track_caller]
    pub fn resume(&self, client_id: &str, properties: &[Property<'_>]) -> Client {
        self.connect(Connect {
            clean_start: false,
            properties: list(properties).as_properties(),
            ..hello(client_id)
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

/// Waits for something that the broker announces to no client.
#[track_caller]
pub fn eventually(mut condition: impl FnMut() -> bool) {
    let deadline = Instant::now() + PATIENCE;
    while !condition() {
        assert!(Instant::now() < deadline, "it never happened");
        thread::sleep(Duration::from_millis(5));
    }
}
