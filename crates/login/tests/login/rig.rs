//! A gate with one worker, on a clock that moves only when everything waits for it.

use std::net::{IpAddr, Ipv4Addr};
use std::num::NonZeroUsize;
use std::sync::{Arc, Mutex, mpsc};
use std::time::Duration;

use tokio::task::JoinHandle;
use tokio::time::Instant;
use topicmesh_credential::PasswordHash;
use topicmesh_credential::testing::{SigningKey, cheap_hash, claims};
use topicmesh_login::{Denial, Gate, Issuer, IssuerSettings, Keys};

pub const HOME: IpAddr = IpAddr::V4(Ipv4Addr::new(192, 0, 2, 1));
pub const AWAY: IpAddr = IpAddr::V4(Ipv4Addr::new(192, 0, 2, 2));
pub const RIGHT: &str = "sesame";
pub const TURN: Duration = Duration::from_millis(125);

pub type Outcome = Result<(), Denial>;

/// Every user has the password [`RIGHT`], but "nobody" is unknown.
#[derive(Clone)]
pub struct Rig {
    pub gate: Arc<Gate>,
    pub hash: PasswordHash,
    /// The users of [`Rig::start`], in the order of their answers.
    pub answered: Arc<Mutex<Vec<String>>>,
}

pub fn run(test: impl AsyncFnOnce(Rig)) {
    let rig = Rig {
        gate: Arc::new(Gate::with_workers(NonZeroUsize::MIN)),
        hash: cheap_hash(RIGHT.as_bytes()),
        answered: Arc::default(),
    };
    let mut runtime = tokio::runtime::Builder::new_current_thread();
    runtime
        .enable_time()
        .start_paused(true)
        .max_blocking_threads(1);
    runtime.build().unwrap().block_on(test(rig));
}

/// Keeps every hash from running, and the clock still, until the result is dropped.
pub fn stall() -> impl Sized {
    let (release, released) = mpsc::channel::<()>();
    tokio::task::spawn_blocking(move || released.recv());
    release
}

pub async fn timed<T>(future: impl Future<Output = T>) -> (T, Duration) {
    let start = Instant::now();
    (future.await, start.elapsed())
}

pub async fn all<T>(tasks: Vec<JoinHandle<T>>) -> Vec<T> {
    let mut outputs = Vec::new();
    for task in tasks {
        outputs.push(task.await.unwrap());
    }
    outputs
}

impl Rig {
    pub async fn login(&self, peer: IpAddr, user: &str, password: &str) -> Outcome {
        let hash = (user != "nobody").then_some(&self.hash);
        self.gate
            .check_password(peer, user, password.as_bytes(), hash)
            .await
    }

    /// Starts a login, and lets it run until it has to wait.
    pub async fn start(&self, peer: IpAddr, user: &str, password: &str) -> JoinHandle<Outcome> {
        let (rig, user, password) = (self.clone(), user.to_owned(), password.to_owned());
        let task = tokio::spawn(async move {
            let outcome = rig.login(peer, &user, &password).await;
            rig.answered.lock().unwrap().push(user);
            outcome
        });
        tokio::task::yield_now().await;
        task
    }

    /// Starts a login for each of the users `{prefix}0`, `{prefix}1` and so on.
    pub async fn start_many(
        &self,
        peer: IpAddr,
        prefix: &str,
        count: usize,
    ) -> Vec<JoinHandle<Outcome>> {
        let mut tasks = Vec::new();
        for n in 0..count {
            tasks.push(self.start(peer, &format!("{prefix}{n}"), RIGHT).await);
        }
        tasks
    }

    /// Neighbours may swap: a quick hash can be answered before the login ahead of it has woken.
    #[track_caller]
    pub fn assert_served_in_order(&self, users: &[impl AsRef<str>]) {
        let answered = self.answered.lock().unwrap();
        for (expected, user) in users.iter().enumerate() {
            let actual = answered
                .iter()
                .position(|name| name == user.as_ref())
                .unwrap();
            assert!(actual.abs_diff(expected) <= 1, "{answered:?}");
        }
    }

    pub async fn fail(&self, peer: IpAddr, user: &str, times: usize) {
        for _ in 0..times {
            assert_eq!(self.login(peer, user, "guess").await, Err(Denial::Wrong));
        }
    }
}

pub fn issuer(name: &str, audience: &str, keys: Keys) -> Arc<Issuer> {
    Arc::new(Issuer::new(IssuerSettings {
        name: name.into(),
        issuer: "idp".into(),
        audience: audience.into(),
        keys,
    }))
}

pub fn token(key: &SigningKey, subject: &str) -> String {
    key.sign(&claims("idp", "mesh", subject, 3600))
}

#[track_caller]
pub fn assert_bad<T: std::fmt::Debug>(outcome: Result<T, Denial>, reason: &str) {
    assert!(
        matches!(&outcome, Err(Denial::BadToken(why)) if why.contains(reason)),
        "{outcome:?}"
    );
}
