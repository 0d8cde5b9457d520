//! Reading certificates, keys and revocation lists.

use std::fmt::Display;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use rustls::pki_types::pem::{self, PemObject};
use rustls::pki_types::{CertificateDer, CertificateRevocationListDer, PrivateKeyDer};
use rustls::server::ParsedCertificate;
use rustls::sign::{CertifiedKey, SingleCertAndKey};
use rustls::{Error, RootCertStore};

/// The files with which one end proves who it is. They may be the same file.
#[derive(Clone, Debug)]
pub struct Identity {
    /// Its certificate, followed by any intermediate ones.
    pub certificate: PathBuf,
    /// That certificate's private key.
    pub key: PathBuf,
}

/// Why TLS cannot be set up.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs, reason = "the messages say it")]
pub enum LoadError {
    #[error("cannot use {} as {role}: {problem}", path.display())]
    File {
        path: PathBuf,
        role: &'static str,
        problem: String,
    },
    #[error("this system has no root certificates; install them, or name a CA file")]
    NoSystemRoots,
}

/// A file, and what it is meant to hold.
#[derive(Clone, Copy)]
pub(crate) struct PemFile<'a> {
    path: &'a Path,
    role: &'static str,
    content: Option<&'a str>,
}

impl Identity {
    pub(crate) fn load(&self) -> Result<Arc<SingleCertAndKey>, LoadError> {
        let chain = PemFile::new(&self.certificate, "a certificate").certificates()?;
        let file = PemFile::new(&self.key, "a private key");
        let pair = CertifiedKey::from_der(chain, file.key()?, &crate::provider());
        let pair = pair.map_err(|error| match error {
            Error::InconsistentKeys(_) => file.fault(format_args!(
                "it does not match the first certificate in {}; give the key that it was issued for",
                self.certificate.display()
            )),
            _ => file.fault(
                "it is damaged or of an unsupported kind; use ECDSA P-256 or P-384, Ed25519, or \
                 RSA of 2048 to 4096 bits",
            ),
        })?;
        Ok(Arc::new(pair.into()))
    }
}

impl<'a> PemFile<'a> {
    pub fn new(path: &'a Path, role: &'static str) -> Self {
        Self {
            path,
            role,
            content: None,
        }
    }

    /// For one that has been read already.
    pub fn holding(self, content: &'a str) -> Self {
        Self {
            content: Some(content),
            ..self
        }
    }

    pub fn fault(self, problem: impl Display) -> LoadError {
        LoadError::File {
            path: self.path.into(),
            role: self.role,
            problem: problem.to_string(),
        }
    }

    pub fn certificates(self) -> Result<Vec<CertificateDer<'static>>, LoadError> {
        let certificates = self.sections(&self.text()?, "CERTIFICATE")?;
        for certificate in &certificates {
            ParsedCertificate::try_from(certificate).map_err(|error| self.unusable(&error))?;
        }
        Ok(certificates)
    }

    /// Unlike other certificates, a root may be of X.509 version 1.
    pub fn roots(self) -> Result<RootCertStore, LoadError> {
        let mut roots = RootCertStore::empty();
        for root in self.sections(&self.text()?, "CERTIFICATE")? {
            roots.add(root).map_err(|error| self.unusable(&error))?;
        }
        Ok(roots)
    }

    pub fn revocation_lists(self) -> Result<Vec<CertificateRevocationListDer<'static>>, LoadError> {
        self.sections(&self.text()?, "X509 CRL")
    }

    pub fn key(self) -> Result<PrivateKeyDer<'static>, LoadError> {
        let text = self.text()?;
        if text.contains("BEGIN ENCRYPTED") || text.contains("Proc-Type: 4,ENCRYPTED") {
            return Err(self.fault("it is encrypted; remove the passphrase with `openssl pkey`"));
        }
        Ok(self.sections(&text, "PRIVATE KEY")?.swap_remove(0))
    }

    fn unusable(self, error: &Error) -> LoadError {
        self.fault(format_args!(
            "a certificate in it is damaged, or is not of X.509 version 3 ({error})"
        ))
    }

    /// The parser passes over a section whose first line has a byte order mark or an indent, which
    /// would silently lose one certificate or list of several.
    fn text(self) -> Result<String, LoadError> {
        let bytes = match self.content {
            Some(text) => text.into(),
            None => fs::read(self.path).map_err(|error| self.fault(error))?,
        };
        let is_padding = |c: char| c.is_whitespace() || c == '\u{feff}';
        Ok(String::from_utf8_lossy(&bytes)
            .split(['\r', '\n'])
            .flat_map(|line| [line.trim_matches(is_padding), "\n"])
            .collect())
    }

    /// At least one.
    fn sections<T: PemObject>(self, text: &str, label: &str) -> Result<Vec<T>, LoadError> {
        match T::pem_slice_iter(text.as_bytes()).collect::<Result<Vec<_>, _>>() {
            Ok(sections) if sections.is_empty() => Err(self.fault(format_args!(
                "it has no line `-----BEGIN {label}-----`; give a PEM file, saved as ASCII or UTF-8"
            ))),
            Ok(sections) => Ok(sections),
            Err(pem::Error::MissingSectionEnd { .. }) => {
                Err(self.fault("it is cut short, as a PEM section has no END line"))
            }
            Err(_) => Err(self.fault("a PEM section in it is damaged; copy the file again")),
        }
    }
}
