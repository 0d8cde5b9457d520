//! From a URL to the place and the transport that it names.

use std::fmt::Display;

use http::Uri;
use tokio_rustls::rustls::pki_types::ServerName;

use crate::error::{Error, Result};

#[derive(Debug, PartialEq, Eq)]
pub(crate) struct Address {
    /// As it was written.
    pub url: String,
    /// `HOST:PORT`.
    pub socket: String,
    /// The name that the broker's certificate must have, or `None` without TLS.
    pub tls_name: Option<ServerName<'static>>,
    /// The `ws://` URL to ask for, with or without TLS, or `None` for bare MQTT.
    pub websocket: Option<String>,
}

impl Address {
    /// One address, or several between commas.
    pub fn parse_list(urls: &str) -> Result<Vec<Self>> {
        // A password may hold a comma, and no part of one may reach the error.
        if urls.contains('@') {
            return Self::parse(urls).map(|it| vec![it]);
        }
        urls.split(',').map(str::trim).map(Self::parse).collect()
    }

    /// That no broker of the kind that this names is there.
    pub fn unreachable(&self, cause: impl Display) -> Error {
        Error::Unreachable(vec![(self.url.clone(), cause.to_string())])
    }

    fn parse(url: &str) -> Result<Self> {
        Self::read(url).map_err(|problem| Error::Address {
            url: without_login(url),
            problem,
        })
    }

    fn read(url: &str) -> std::result::Result<Self, &'static str> {
        const FORM: &str = "write http://HOST:PORT, ws://HOST:PORT/PATH or mqtt://HOST:PORT, \
                            or for TLS https://, wss:// or mqtts://";
        if url.contains('@') {
            return Err("give the user and password apart from the address");
        }
        let uri: Uri = url.parse().map_err(|_| FORM)?;
        let path = uri.path().trim_end_matches('/');
        let (scheme, default_port, is_tls) = match uri.scheme_str().ok_or(FORM)? {
            "mqtt" => ("mqtt", 1883, false),
            "mqtts" => ("mqtt", 8883, true),
            "https" => ("http", 443, true),
            "wss" => ("ws", 443, true),
            other => (other, 80, false),
        };
        let websocket_path = match scheme {
            "mqtt" if path.is_empty() => None,
            "ws" if !path.is_empty() => Some(uri.path().to_owned()),
            "http" | "ws" => Some(format!("{path}/mqtt")),
            _ => return Err(FORM),
        };
        let host = uri.host().filter(|host| !host.is_empty()).ok_or(FORM)?;
        let port = match uri.authority().is_some_and(|whole| whole == host) {
            true => default_port,
            false => uri.port_u16().ok_or("the port must be from 1 to 65535")?,
        };
        let socket = format!("{host}:{port}");
        let query = uri.query().map_or(String::new(), |text| format!("?{text}"));
        let tls_name = is_tls.then(|| host.trim_matches(['[', ']']).to_owned().try_into());
        Ok(Self {
            url: url.to_owned(),
            tls_name: (tls_name.transpose()).map_err(|_| "no certificate can name this host")?,
            websocket: websocket_path.map(|path| format!("ws://{socket}{path}{query}")),
            socket,
        })
    }
}

/// Keeps a password out of error messages, and so out of logs.
fn without_login(url: &str) -> String {
    url.rsplit_once('@')
        .map_or(url.to_owned(), |(_, place)| format!("...@{place}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_scheme_names_its_transport() {
        for (url, socket, websocket) in [
            ("mqtt://broker", "broker:1883", None),
            ("mqtt://[::1]:7/", "[::1]:7", None),
            ("mqtts://[::1]", "[::1]:8883", None),
            ("https://b", "b:443", Some("ws://b:443/mqtt")),
            ("wss://b/x", "b:443", Some("ws://b:443/x")),
            ("http://b:8080", "b:8080", Some("ws://b:8080/mqtt")),
            ("http://b/behind/", "b:80", Some("ws://b:80/behind/mqtt")),
            ("ws://b:9001", "b:9001", Some("ws://b:9001/mqtt")),
            ("ws://b:9001/x?y=1", "b:9001", Some("ws://b:9001/x?y=1")),
        ] {
            let address = Address::parse(url).unwrap();
            assert_eq!(address.socket, socket);
            assert_eq!(
                address.tls_name.is_some(),
                url.contains("s://") && !url.starts_with("ws:")
            );
            assert_eq!(address.websocket.as_deref(), websocket);
        }
    }

    #[test]
    fn a_bad_address_says_what_is_wrong() {
        for (url, problem) in [
            ("broker:1883", "write http://"),
            ("amqp://broker", "write http://"),
            ("mqtt://:1883", "write http://"),
            ("mqtt://broker:99999", "port"),
            ("mqtts://a..b", "certificate"),
            ("mqtt://ann:secret@broker", "apart"),
            ("mqtt://a,mqtt://ann:secret,too@b", "apart"),
            ("mqtt://a, b:1883", "\"b:1883\" is not"),
            ("mqtt://a,", "write http://"),
        ] {
            let error = Address::parse_list(url).unwrap_err().to_string();
            assert!(error.contains(problem), "{url}: {error}");
            assert!(!error.contains("secret"));
        }
    }
}
