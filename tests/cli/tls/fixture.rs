//! Certificates from `topicmesh cert`, and a broker that uses them.

use std::fs;
use std::io::{Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::sync::Arc;

use rustls::{ClientConfig, ClientConnection, StreamOwned};
use tempfile::TempDir;
use topicmesh_tls::{ClientFiles, Identity};

use crate::client::{Client, hello, socket};
use crate::process::{Broker, Outcome, Process, topicmesh};

pub const LISTEN: &str = "[listen]\nmqtts = '127.0.0.1:0'\nhttps = '127.0.0.1:0'\n";
pub const TLS: &str = "[tls]\ncertificate = 'server.pem'\nkey = 'server.key'\n";
/// Goes after [`TLS`].
pub const OPTIONAL: &str = "client_ca = 'ca.pem'\ncrl = 'crl.pem'\n";
/// Goes after [`TLS`].
pub const MUTUAL: &str =
    "client_ca = 'ca.pem'\ncrl = 'crl.pem'\nrequire_client_certificate = true\n";

pub type Stream = StreamOwned<ClientConnection, TcpStream>;

/// A CA, with certificates for a server and for the clients `ann` and `bob`.
pub struct Pki(TempDir);

pub struct SecureBroker {
    pub plain: Broker,
    pub mqtts: SocketAddr,
    pub https: SocketAddr,
}

impl Pki {
    pub fn new() -> Self {
        let pki = Self(TempDir::new().unwrap());
        for arguments in [
            &["ca"][..],
            &["server"],
            &["client", "ann"],
            &["client", "bob"],
        ] {
            pki.cert(arguments).succeeded();
        }
        pki
    }

    pub fn cert(&self, arguments: &[&str]) -> Outcome {
        Process::spawn(topicmesh(&["cert", "--dir", &self.path("")]).args(arguments)).finish()
    }

    pub fn revoke(&self, name: &str) {
        self.cert(&["revoke", &self.path(&format!("{name}.pem"))])
            .succeeded();
    }

    pub fn path(&self, name: &str) -> String {
        self.0.path().join(name).to_str().unwrap().into()
    }

    /// Writes a configuration file beside the certificates, and returns its path.
    pub fn configure(&self, text: &str) -> String {
        fs::write(self.path("topicmesh.toml"), text).unwrap();
        self.path("topicmesh.toml")
    }

    pub fn check(&self, text: &str) -> Outcome {
        Process::spawn(&mut topicmesh(&["check", &self.configure(text)])).finish()
    }

    /// `more` goes on from the `[tls]` table.
    pub fn serve(&self, more: &str) -> SecureBroker {
        let file = self.configure(&format!("{LISTEN}{TLS}{more}"));
        let mut plain = Broker::start_with(&["--config", &file, "--allow-anonymous"]);
        SecureBroker {
            mqtts: plain.process.listening_for("MQTTS"),
            https: plain.process.listening_for("HTTPS"),
            plain,
        }
    }

    pub fn identity(&self, name: &str) -> Identity {
        Identity {
            certificate: self.path(&format!("{name}.pem")).into(),
            key: self.path(&format!("{name}.key")).into(),
        }
    }

    /// For clients that trust this CA. Those that share one may resume each other's sessions.
    pub fn trusted(&self, identity: Option<Identity>) -> Arc<ClientConfig> {
        let ca = Some(self.path("ca.pem").into());
        ClientFiles { ca, identity }.load().unwrap().into()
    }

    /// Starts a client command that trusts this CA.
    pub fn spawn(&self, url: &str, identity: Option<Identity>, arguments: &[&str]) -> Process {
        let mut command = topicmesh(arguments);
        command.args(["--server", url, "--ca", &self.path("ca.pem")]);
        if let Some(Identity { certificate, key }) = identity {
            command
                .env("TOPICMESH_CERT", certificate)
                .env("TOPICMESH_KEY", key);
        }
        Process::spawn(&mut command)
    }

    pub fn publish(&self, url: &str, identity: Option<Identity>) -> Outcome {
        self.spawn(url, identity, &["pub", "a", "b"]).finish()
    }
}

impl SecureBroker {
    /// Bare MQTT, and WebSocket in its two spellings.
    pub fn urls(&self) -> [String; 3] {
        [
            format!("mqtts://{}", self.mqtts),
            format!("https://localhost:{}", self.https.port()),
            format!("wss://{}/mqtt", self.https),
        ]
    }

    pub fn client(&self, config: &Arc<ClientConfig>) -> Client<Stream> {
        Client::over(stream(self.mqtts, config)).connected(hello(""))
    }

    pub fn plain_client(&self) -> Client {
        Client::open(self.plain.mqtt).connected(hello(""))
    }

    #[track_caller]
    pub fn logs(&mut self, words: &str) -> String {
        self.plain.process.stderr.wait_for(words)
    }
}

pub fn stream(address: SocketAddr, config: &Arc<ClientConfig>) -> Stream {
    let connection = ClientConnection::new(config.clone(), address.ip().into());
    StreamOwned::new(connection.unwrap(), socket(address))
}

/// Sends `bytes` without TLS, and waits for the broker to hang up.
pub fn send_plainly(address: SocketAddr, bytes: &[u8]) -> Vec<u8> {
    let (mut socket, mut answer) = (socket(address), Vec::new());
    socket.write_all(bytes).unwrap();
    socket.read_to_end(&mut answer).unwrap();
    answer
}
