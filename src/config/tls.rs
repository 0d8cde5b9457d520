//! The `[tls]` table.

use std::path::{Path, PathBuf};

use serde::Deserialize;
use topicmesh_tls::{ClientCheck, Identity, ServerFiles};

#[derive(Debug, Deserialize)]
#[serde(try_from = "Table")]
pub struct Tls(pub ServerFiles);

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Table {
    certificate: PathBuf,
    key: PathBuf,
    client_ca: Option<PathBuf>,
    crl: Option<PathBuf>,
    #[serde(default)]
    require_client_certificate: bool,
}

impl TryFrom<Table> for Tls {
    type Error = &'static str;

    fn try_from(table: Table) -> Result<Self, Self::Error> {
        let Table {
            certificate,
            key,
            client_ca,
            crl,
            require_client_certificate: is_required,
        } = table;
        if client_ca.is_none() && (crl.is_some() || is_required) {
            return Err(
                "`crl` and `require_client_certificate` need `client_ca`, the file of the \
                        CA that issues the clients' certificates",
            );
        }
        Ok(Self(ServerFiles {
            identity: Identity { certificate, key },
            clients: client_ca.map(|ca| ClientCheck {
                ca,
                crl,
                is_required,
            }),
        }))
    }
}

impl Tls {
    /// Makes relative paths start from `directory`.
    pub fn anchor(&mut self, directory: &Path) {
        let ServerFiles { identity, clients } = &mut self.0;
        let mut paths = vec![&mut identity.certificate, &mut identity.key];
        if let Some(ClientCheck { ca, crl, .. }) = clients {
            paths.push(ca);
            paths.extend(crl);
        }
        for path in paths {
            *path = directory.join(&path);
        }
    }
}
