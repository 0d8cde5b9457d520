//! A client's side.

use std::path::{Path, PathBuf};
use std::sync::{Arc, LazyLock};

use rustls::client::WantsClientCert;
use rustls::{ClientConfig, ConfigBuilder, RootCertStore};

use crate::pem::{Identity, LoadError, PemFile};

/// Whom a client trusts, and who it says it is.
#[derive(Clone, Debug, Default)]
pub struct ClientFiles {
    /// The authorities to trust in place of the system's.
    pub ca: Option<PathBuf>,
    /// What to show a broker that asks for a certificate.
    pub identity: Option<Identity>,
}

impl ClientFiles {
    /// Whether no file is named.
    pub fn is_empty(&self) -> bool {
        self.ca.is_none() && self.identity.is_none()
    }

    /// Reads the files.
    pub fn load(&self) -> Result<ClientConfig, LoadError> {
        let builder = trusting(match &self.ca {
            Some(path) => PemFile::new(path, "a CA").roots()?.into(),
            None => system_roots()?,
        });
        Ok(match &self.identity {
            Some(identity) => builder.with_client_cert_resolver(identity.load()?),
            None => builder.with_no_client_auth(),
        })
    }
}

/// For a library that must have a configuration even when it will speak no TLS.
pub fn trusting_nobody() -> ClientConfig {
    trusting(RootCertStore::empty().into()).with_no_client_auth()
}

/// Trusts only the authorities in `text`. An error names the `file` that it was read from.
pub fn trusting_pem(text: &str, file: Option<&Path>) -> Result<ClientConfig, LoadError> {
    let pem = PemFile::new(file.unwrap_or(Path::new("the text given")), "a CA");
    Ok(trusting(pem.holding(text).roots()?.into()).with_no_client_auth())
}

fn trusting(roots: Arc<RootCertStore>) -> ConfigBuilder<ClientConfig, WantsClientCert> {
    ClientConfig::builder_with_provider(crate::provider())
        .with_safe_default_protocol_versions()
        .expect(crate::HAS_DEFAULT_VERSIONS)
        .with_root_certificates(roots)
}

fn system_roots() -> Result<Arc<RootCertStore>, LoadError> {
    static ROOTS: LazyLock<Arc<RootCertStore>> = LazyLock::new(|| {
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
        roots.into()
    });
    match ROOTS.is_empty() {
        true => Err(LoadError::NoSystemRoots),
        false => Ok(ROOTS.clone()),
    }
}
