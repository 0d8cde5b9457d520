//! Mutual TLS between the members of a cluster.
//!
//! A member's certificate is for a reserved host name. So it is good at any address, and a CA that
//! also serves clients cannot make a member by accident.

use std::path::PathBuf;
use std::sync::Arc;

use parking_lot::Mutex;
use rustls::client::verify_server_name;
use rustls::pki_types::{CertificateDer, ServerName};
use rustls::server::ParsedCertificate;
use rustls::{ClientConfig, ServerConfig};

use crate::pem::PemFile;
use crate::{ClientCheck, ClientFiles, Credentials, Identity, LoadError, ServerFiles};

/// The files that a member's TLS comes from.
#[derive(Clone, Debug)]
pub struct MemberFiles {
    /// What it shows, whichever end it is.
    pub identity: Identity,
    /// The authorities that issue the members' certificates.
    pub ca: PathBuf,
}

/// Both ends' configurations, which follow the files as they change.
#[derive(Debug)]
pub struct MemberCredentials {
    answering: Credentials,
    files: ClientFiles,
    /// With the answering configuration that was current when it was loaded.
    calling: Mutex<(Arc<ServerConfig>, Arc<ClientConfig>)>,
}

/// The host name that a member's certificate must have.
pub fn member_host(name: &str) -> String {
    format!("{name}.member.topicmesh")
}

/// Whether a certificate is for the member with this name. Its issuer is not looked at.
pub fn certifies_member(certificate: &CertificateDer<'_>, name: &str) -> bool {
    let (parsed, host) = (
        ParsedCertificate::try_from(certificate),
        ServerName::try_from(member_host(name)),
    );
    matches!((parsed, host), (Ok(parsed), Ok(host)) if verify_server_name(&parsed, &host).is_ok())
}

impl MemberCredentials {
    /// Reads the files of the member with this name.
    pub fn load(MemberFiles { identity, ca }: MemberFiles, name: &str) -> Result<Self, LoadError> {
        let own = PemFile::new(&identity.certificate, "this member's certificate");
        if !certifies_member(&own.certificates()?[0], name) {
            let host = member_host(name);
            return Err(own.fault(format_args!(
                "it is not for {host}; make one with `topicmesh cert member {name}`"
            )));
        }
        let files = ClientFiles {
            ca: Some(ca.clone()),
            identity: Some(identity.clone()),
        };
        let clients = Some(ClientCheck {
            ca,
            crl: None,
            is_required: true,
        });
        let answering = Credentials::load(ServerFiles { identity, clients })?;
        let calling = Mutex::new((answering.current(), files.load()?.into()));
        Ok(Self {
            answering,
            files,
            calling,
        })
    }

    /// For a connection that a peer has made.
    pub fn answering(&self) -> Arc<ServerConfig> {
        self.answering.current()
    }

    /// For a connection to a peer.
    pub fn calling(&self) -> Arc<ClientConfig> {
        let (current, mut calling) = (self.answering(), self.calling.lock());
        if !Arc::ptr_eq(&current, &calling.0)
            && let Ok(config) = self.files.load()
        {
            *calling = (current, config.into());
        }
        calling.1.clone()
    }
}
