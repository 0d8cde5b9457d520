//! The broker's side, which follows its files as they change.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use rustls::ServerConfig;
use rustls::server::danger::ClientCertVerifier;
use rustls::server::{NoServerSessionStorage, WebPkiClientVerifier};
use tracing::{error, info};

use crate::pem::{Identity, LoadError, PemFile};

const LOOK_EVERY: Duration = Duration::from_secs(1);

/// The files that a broker's TLS comes from.
#[derive(Clone, Debug)]
pub struct ServerFiles {
    /// What the broker shows.
    pub identity: Identity,
    /// Without this, clients are not asked for certificates.
    pub clients: Option<ClientCheck>,
}

/// How the certificates of clients are verified.
#[derive(Clone, Debug)]
pub struct ClientCheck {
    /// The authorities that may issue them.
    pub ca: PathBuf,
    /// Those authorities' revocation lists.
    pub crl: Option<PathBuf>,
    /// Whether a client without one is refused.
    pub is_required: bool,
}

/// What the files held when they last made a valid set.
#[derive(Debug)]
pub struct Credentials {
    files: ServerFiles,
    loaded: Mutex<Loaded>,
}

#[derive(Debug)]
struct Loaded {
    config: Arc<ServerConfig>,
    /// From just before the last attempt to load, so that a change during it is noticed.
    stamps: Vec<Option<Stamp>>,
    looked_at: Instant,
}

/// Differs once a file has been written, replaced, or given other permissions.
#[derive(Debug, PartialEq, Eq)]
struct Stamp {
    inode: (u64, u64),
    changed: (i64, i64),
    bytes: u64,
}

impl Credentials {
    /// Reads the files for the first time.
    pub fn load(files: ServerFiles) -> Result<Self, LoadError> {
        let loaded = Mutex::new(Loaded {
            stamps: files.stamps(),
            config: files.load()?,
            looked_at: Instant::now(),
        });
        Ok(Self { files, loaded })
    }

    /// The configuration for a new handshake, reloaded first if a file has changed.
    pub fn current(&self) -> Arc<ServerConfig> {
        let mut loaded = self.loaded.lock();
        if loaded.looked_at.elapsed() >= LOOK_EVERY {
            loaded.looked_at = Instant::now();
            if loaded.stamps != self.files.stamps() {
                loaded.replace(&self.files);
            }
        }
        loaded.config.clone()
    }

    /// Reads all the files again, takes all of them or none, and logs which.
    pub fn reload(&self) {
        self.loaded.lock().replace(&self.files);
    }
}

impl Loaded {
    fn replace(&mut self, files: &ServerFiles) {
        self.stamps = files.stamps();
        match files.load() {
            Ok(config) => {
                self.config = config;
                info!("reloaded the TLS files");
            }
            Err(cause) => error!("the old TLS files stay in force: {cause}"),
        }
    }
}

impl ServerFiles {
    /// Each configuration has its own session cache, so no session is resumed past a reload.
    fn load(&self) -> Result<Arc<ServerConfig>, LoadError> {
        let identity = self.identity.load()?;
        let verifier = match &self.clients {
            Some(clients) => clients.verifier()?,
            None => WebPkiClientVerifier::no_client_auth(),
        };
        let mut config = ServerConfig::builder_with_provider(crate::provider())
            .with_safe_default_protocol_versions()
            .expect(crate::HAS_DEFAULT_VERSIONS)
            .with_client_cert_verifier(verifier)
            .with_cert_resolver(identity);
        if self.clients.is_some() {
            // Resuming skips verification, so a client could outlive its certificate.
            config.session_storage = Arc::new(NoServerSessionStorage {});
            config.send_tls13_tickets = 0;
        }
        Ok(config.into())
    }

    fn stamps(&self) -> Vec<Option<Stamp>> {
        let clients = self.clients.as_ref();
        let paths = [&self.identity.certificate, &self.identity.key]
            .into_iter()
            .chain(clients.map(|clients| &clients.ca))
            .chain(clients.and_then(|clients| clients.crl.as_ref()));
        let stamp = |file: fs::Metadata| Stamp {
            inode: (file.dev(), file.ino()),
            changed: (file.ctime(), file.ctime_nsec()),
            bytes: file.len(),
        };
        paths
            .map(|path| fs::metadata(path).ok().map(stamp))
            .collect()
    }
}

impl ClientCheck {
    fn verifier(&self) -> Result<Arc<dyn ClientCertVerifier>, LoadError> {
        let ca = PemFile::new(&self.ca, "the clients' CA");
        let crl = (self.crl.as_ref()).map(|path| PemFile::new(path, "a revocation list"));
        let lists = crl.map(PemFile::revocation_lists).transpose()?;
        let mut builder =
            WebPkiClientVerifier::builder_with_provider(ca.roots()?.into(), crate::provider())
                .with_crls(lists.unwrap_or_default());
        if !self.is_required {
            builder = builder.allow_unauthenticated();
        }
        builder
            .build()
            .map_err(|error| crl.unwrap_or(ca).fault(error))
    }
}
