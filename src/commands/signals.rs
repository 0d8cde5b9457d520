//! What `serve` does on a signal.

use std::sync::Arc;

use miette::{IntoDiagnostic, WrapErr};
use tokio::signal::unix::{Signal, SignalKind, signal};
use topicmesh_tls::Credentials;

pub struct Signals {
    terminate: Signal,
    interrupt: Signal,
    hangup: Signal,
    credentials: Option<Arc<Credentials>>,
}

impl Signals {
    pub fn catch(credentials: Option<Arc<Credentials>>) -> miette::Result<Self> {
        let catch = |kind| {
            signal(kind)
                .into_diagnostic()
                .wrap_err("cannot catch signals")
        };
        Ok(Self {
            terminate: catch(SignalKind::terminate())?,
            interrupt: catch(SignalKind::interrupt())?,
            hangup: catch(SignalKind::hangup())?,
            credentials,
        })
    }

    /// Meanwhile each SIGHUP reloads the TLS files, and then whatever `reload` does.
    pub async fn until_stop(mut self, reload: impl AsyncFn()) {
        let reloading = async {
            while self.hangup.recv().await.is_some() {
                self.credentials.iter().for_each(|it| it.reload());
                reload().await;
            }
        };
        tokio::select! {
            () = reloading => {}
            _ = self.terminate.recv() => {}
            _ = self.interrupt.recv() => {}
        }
        tracing::info!("stopping");
    }
}
