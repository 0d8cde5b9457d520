//! Calling HTTP servers on the broker's behalf.

use std::error::Error;
use std::iter;

use reqwest::ClientBuilder;
use reqwest::redirect::Policy;
use rustls::ClientConfig;

/// A client that talks only to the server that it is pointed at. A proxy or a redirect would take
/// its headers somewhere that nobody named.
pub fn client(tls: ClientConfig) -> ClientBuilder {
    ClientBuilder::new()
        .tls_backend_preconfigured(tls)
        .no_proxy()
        .redirect(Policy::none())
        .user_agent(concat!("topicmesh/", env!("CARGO_PKG_VERSION")))
}

/// The root of an error, without the URL, which may hold a secret.
pub fn cause(error: reqwest::Error) -> String {
    let error = error.without_url();
    crate::explain(&error).unwrap_or_else(|| {
        let causes = iter::successors(Some(&error as &dyn Error), |&error| error.source());
        causes.last().unwrap_or(&error).to_string()
    })
}
