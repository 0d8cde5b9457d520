//! From the credentials that any protocol brings to a proof of who the client is.

use std::net::SocketAddr;
use std::sync::{Arc, OnceLock};
use std::time::Instant;

use parking_lot::RwLock;
use tokio::runtime::Handle;
use tokio::task::JoinHandle;
use topicmesh_access::{Directory, Openness, Proof};
use topicmesh_credential::{Subject as Certified, looks_like_token};
use topicmesh_login::{Denial, Gate, Issuer, IssuerSettings, Keys};
use topicmesh_resource::{self as resource, Definitions};

use crate::events::Subject;
use crate::mailbox::Address;
use crate::node::Node;
use crate::refusal::Refusal;

/// What a client offers. A secret comes before a certificate.
#[derive(Clone, Default)]
pub struct Credentials {
    /// Whom it claims to be. A token or a certificate carries its own name.
    pub user: Option<String>,
    /// A password or a token.
    pub secret: Option<Vec<u8>>,
    /// The client certificate that TLS has verified, as DER.
    pub certificate: Option<Vec<u8>>,
}

/// Who can log in, and the means of checking them.
pub struct Logins {
    pub gate: Gate,
    current: RwLock<Edition>,
    runtime: Handle,
}

#[derive(Clone)]
struct Edition {
    directory: Arc<Directory>,
    /// In the order of the definitions. Each holds the keys that it has fetched.
    issuers: Arc<[Arc<Issuer>]>,
}

/// A check that runs off the shards. Dropping it gives up its place in the line.
pub struct Attempt {
    outcome: Arc<OnceLock<Result<Proof, Refusal>>>,
    task: JoinHandle<()>,
}

impl Logins {
    pub fn new(openness: &Openness) -> Self {
        Self {
            gate: Gate::new(),
            current: RwLock::new(Edition {
                directory: Arc::new(Directory::new(Arc::default(), openness, None)),
                issuers: Arc::default(),
            }),
            runtime: Handle::current(),
        }
    }

    pub fn directory(&self) -> Arc<Directory> {
        self.current.read().directory.clone()
    }

    /// Puts new definitions in force for whoever logs in next.
    pub fn adopt(
        &self,
        definitions: Arc<Definitions>,
        openness: &Openness,
        prepare: impl FnOnce(&Directory),
    ) {
        let earlier = self.current.read().clone();
        let issuers = definitions.issuers.iter().map(|(issuer, _)| {
            let settings = issuer_settings(issuer);
            let same = earlier.issuers.iter().find(|it| *it.settings() == settings);
            same.cloned()
                .unwrap_or_else(|| Issuer::new(settings).into())
        });
        let issuers = issuers.collect();
        let directory = Directory::new(definitions, openness, Some(&earlier.directory));
        prepare(&directory);
        *self.current.write() = Edition {
            directory: directory.into(),
            issuers,
        };
    }

    /// The proof, unless it takes hashing or a signature to establish. A broker that nobody can
    /// log in to ignores credentials, since many clients insist on sending some.
    pub fn prove_at_once(&self, credentials: &Credentials) -> Option<Proof> {
        let Credentials {
            user,
            secret,
            certificate,
        } = credentials;
        if !self.current.read().directory.definitions().is_secured {
            return Some(Proof::Anonymous);
        }
        let subject = certificate.as_deref().and_then(Certified::of_certificate);
        match (secret, subject, user) {
            (None, Some(subject), _) => Some(Proof::Certificate(subject.into())),
            (None, None, None) => Some(Proof::Anonymous),
            _ => None,
        }
    }
}

impl Node {
    /// Checks credentials, and reports a failure.
    pub async fn prove(
        &self,
        credentials: Credentials,
        peer: SocketAddr,
    ) -> Result<Proof, Refusal> {
        if let Some(proof) = self.logins.prove_at_once(&credentials) {
            return Ok(proof);
        }
        let (Edition { directory, issuers }, gate) =
            (self.logins.current.read().clone(), &self.logins.gate);
        let (name, secret) = (
            credentials.user.unwrap_or_default(),
            credentials.secret.unwrap_or_default(),
        );
        let user = directory.user(&name);
        let outcome = match str::from_utf8(&secret) {
            Ok(token) if !issuers.is_empty() && looks_like_token(&secret) => gate
                .check_token(peer.ip(), token, &issuers)
                .await
                .map(|token| {
                    let mut defined = directory.definitions().issuers.iter().map(|it| &it.0);
                    let issuer = defined.find(|it| it.name == *token.issuer).cloned();
                    Proof::Token(Arc::new((token, issuer.expect("it verified the token"))))
                }),
            _ => {
                let hash = user.and_then(|user| user.password_hash.as_ref());
                let checked = gate.check_password(peer.ip(), &name, &secret, hash).await;
                let proved = checked.and_then(|()| hash.cloned().ok_or(Denial::Wrong));
                proved.map(|hash| Proof::Password(Arc::new((name.clone(), hash))))
            }
        };
        outcome.map_err(|denial| {
            // What is not a user's name may be a password that was typed in the wrong place.
            let whose = user.map_or(String::new(), |user| format!(" as {}", user.name));
            let refusal = Refusal::Login(denial);
            let detail = format_args!("a login{whose} failed: {refusal}");
            let vpn = user.and_then(|user| directory.vpn_named(&user.vpn));
            let subject = vpn.map_or(Subject::Stranger(peer), |vpn| {
                Subject::Visitor(vpn.id, peer)
            });
            self.report(refusal.cause(), 1, subject, &detail);
            refusal
        })
    }

    /// Begins to check credentials, and nudges the connection at `home` when that is done.
    pub fn attempt(
        self: &Arc<Self>,
        credentials: Credentials,
        peer: SocketAddr,
        home: Address,
    ) -> Attempt {
        let (node, outcome) = (self.clone(), Arc::new(OnceLock::new()));
        let result = outcome.clone();
        let task = self.logins.runtime.spawn(async move {
            _ = result.set(node.prove(credentials, peer).await);
            node.nudge(home);
        });
        Attempt { outcome, task }
    }
}

impl Attempt {
    pub fn outcome(&self) -> Option<Result<Proof, Refusal>> {
        self.outcome.get().cloned()
    }
}

impl Drop for Attempt {
    fn drop(&mut self) {
        self.task.abort();
    }
}

/// When a proof stops letting its client in, as a token's does.
pub fn expiry_of(proof: &Proof) -> Option<Instant> {
    Instant::now().checked_add(proof.time_left()?)
}

fn issuer_settings(issuer: &resource::Issuer) -> IssuerSettings {
    let fixed = issuer.public_key.clone().map(Keys::Fixed);
    IssuerSettings {
        name: issuer.name.as_str().into(),
        issuer: issuer.issuer.clone(),
        audience: issuer.audience.clone(),
        keys: fixed
            .or(issuer.jwks_url.clone().map(Keys::Jwks))
            .expect("an issuer has keys"),
    }
}
