//! Fetches an issuer's key set and keeps it fresh.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use reqwest::{Client, StatusCode};
use tokio::sync::OwnedMutexGuard;
use tokio::task::JoinHandle;
use tokio::time::Instant;
use topicmesh_credential::KeySet;
use topicmesh_tls::{ClientFiles, http, trusting_nobody};
use url::Url;

use crate::issuer::Edition;
use crate::{Denial, lock};

const MAX_AGE: Duration = Duration::from_secs(600);
const BETWEEN_FETCHES: Duration = Duration::from_secs(10);
const TIMEOUT: Duration = Duration::from_secs(5);
const MAX_BYTES: usize = 1024 * 1024;

pub(crate) struct Jwks {
    name: Arc<str>,
    url: Url,
    state: Mutex<State>,
    /// Held by the one fetch under way. It keeps when the last one ended.
    turn: Arc<tokio::sync::Mutex<Option<Instant>>>,
}

#[derive(Default)]
struct State {
    fetched: Option<Fetched>,
    /// Why the last fetch failed, if it did.
    fault: Option<String>,
}

struct Fetched {
    at: Instant,
    document: Vec<u8>,
    keys: Arc<Edition>,
}

impl Jwks {
    pub fn new(name: Arc<str>, url: Url) -> Self {
        Self {
            name,
            url,
            state: Mutex::default(),
            turn: Arc::default(),
        }
    }

    pub fn in_hand(&self) -> Result<Arc<Edition>, Denial> {
        let state = lock(&self.state);
        let keys = state.fetched.as_ref().map(|fetched| &fetched.keys);
        keys.filter(|keys| !keys.set.is_empty())
            .cloned()
            .ok_or_else(|| {
                let cause = state
                    .fault
                    .as_deref()
                    .unwrap_or("its key set holds no usable key");
                Denial::Unavailable(format!(
                    "there are no keys for the issuer {:?}: {cause}",
                    self.name
                ))
            })
    }

    /// The keys, fetched first if they are missing or old.
    pub async fn current(self: &Arc<Self>) -> Result<Arc<Edition>, Denial> {
        let (age, failing) = {
            let state = lock(&self.state);
            let usable = state
                .fetched
                .as_ref()
                .filter(|fetched| !fetched.keys.set.is_empty());
            (
                usable.map(|fetched| fetched.at.elapsed()),
                state.fault.is_some(),
            )
        };
        match age {
            Some(age) if age < MAX_AGE => {}
            // While the issuer is down, logins that the old keys serve do not wait for each retry.
            Some(_) if failing => {
                if let Ok(turn) = self.turn.clone().try_lock_owned() {
                    self.fetch_if_due(turn);
                }
            }
            _ => self.refresh().await,
        }
        self.in_hand()
    }

    /// Waits for the fetch under way, or for a new one unless the last was a moment ago.
    pub async fn refresh(self: &Arc<Self>) {
        if let Some(fetch) = self.fetch_if_due(self.turn.clone().lock_owned().await) {
            _ = fetch.await;
        }
    }

    /// A task of its own, so that a client cannot cancel a fetch by hanging up.
    fn fetch_if_due(
        self: &Arc<Self>,
        mut turn: OwnedMutexGuard<Option<Instant>>,
    ) -> Option<JoinHandle<()>> {
        if turn.is_some_and(|last| last.elapsed() < BETWEEN_FETCHES) {
            return None;
        }
        let this = self.clone();
        Some(tokio::spawn(async move {
            let fault = download(&this.url)
                .await
                .and_then(|document| this.adopt(document))
                .err();
            if let Some(cause) = &fault {
                tracing::warn!(
                    issuer = &*this.name,
                    cause,
                    "cannot fetch the issuer's keys"
                );
            }
            lock(&this.state).fault = fault;
            *turn = Some(Instant::now());
        }))
    }

    fn adopt(&self, document: Vec<u8>) -> Result<(), String> {
        let set = KeySet::from_jwks(&document).map_err(|error| error.to_string())?;
        let mut state = lock(&self.state);
        // The same edition keeps the tokens that it verified remembered.
        let unchanged = state.fetched.take().filter(|old| old.document == document);
        let keys = unchanged.map_or_else(|| Edition::new(set), |old| old.keys);
        state.fetched = Some(Fetched {
            at: Instant::now(),
            document,
            keys,
        });
        Ok(())
    }
}

async fn download(url: &Url) -> Result<Vec<u8>, String> {
    let secure = url.scheme() == "https";
    // Making a client reads the system's root certificates from disk.
    let client = tokio::task::spawn_blocking(move || client(secure))
        .await
        .map_err(|error| error.to_string())?;
    let mut response = client?.get(url.clone()).send().await.map_err(cause)?;
    match response.status() {
        StatusCode::OK => {}
        status if status.is_redirection() => {
            return Err(format!(
                "the server answered {status}, and redirects are not followed; configure the final address"
            ));
        }
        status => return Err(format!("the server answered {status}")),
    }
    let mut document = Vec::new();
    while let Some(chunk) = response.chunk().await.map_err(cause)? {
        if document.len() + chunk.len() > MAX_BYTES {
            return Err(format!("the document is larger than {MAX_BYTES} bytes"));
        }
        document.extend_from_slice(&chunk);
    }
    Ok(document)
}

fn client(secure: bool) -> Result<Client, String> {
    let tls = match secure {
        true => ClientFiles::default()
            .load()
            .map_err(|why| why.to_string())?,
        false => trusting_nobody(),
    };
    http::client(tls).timeout(TIMEOUT).build().map_err(cause)
}

fn cause(error: reqwest::Error) -> String {
    match error.is_timeout() {
        true => format!("the server did not answer within {TIMEOUT:?}"),
        false => http::cause(error),
    }
}
