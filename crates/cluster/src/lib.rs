//! The process of a cluster's member.
//!
//! Its part in Raft runs on a thread of its own, behind the members' `port`. Each time it is elected
//! it starts a broker, for one `reign`. Its `front` door gives clients to that broker, or else
//! `relay`s them to the leader's.

mod front;
mod port;
mod reign;
mod relay;

use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::thread;

use futures_util::future::join_all;
use serde::{Deserialize, Serialize};
use tokio::runtime;
use tokio::sync::{mpsc, oneshot};
use topicmesh_broker::{AdminError, Listener, Settings, StartError};
use topicmesh_http::{AdminToken, Origin, TokenError};
use topicmesh_log::Directory;
use topicmesh_replica::{Charter, Member, Options, StoreError};
use topicmesh_resource::Resources;
use topicmesh_tls::MemberCredentials;

use front::Front;
use port::Port;

/// What a member is started with.
pub struct Setup {
    /// Who it is, and who the others are.
    pub charter: Charter,
    /// Where it listens for the others.
    pub listen: SocketAddr,
    /// Without this, it speaks to members on loopback only.
    pub tls: Option<MemberCredentials>,
    /// For its broker.
    pub settings: Settings,
    /// What the cluster begins with, if this member is its first leader.
    pub resources: Resources,
    /// The pages that may use its broker.
    pub allowed_origins: Vec<Origin>,
}

/// What a listener's clients speak.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[allow(missing_docs, reason = "the names say it")]
pub enum Protocol {
    Mqtt,
    Amqp,
    Http,
}

/// Why a member has stopped, or did not start.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs, reason = "the messages say it")]
pub enum Error {
    #[error(
        "cannot listen for the other members on {0}: {1}; give this member another address in `members`, or one to bind as `listen` under [cluster]"
    )]
    Listen(SocketAddr, io::Error),
    #[error(transparent)]
    Store(#[from] StoreError),
    #[error(transparent)]
    Token(#[from] TokenError),
    #[error(transparent)]
    Start(#[from] StartError),
    #[error("cannot apply the file's resources: {0}")]
    Seed(AdminError),
    #[error("the broker has stopped, because its storage failed: {0}")]
    Spool(String),
    #[error(transparent)]
    Io(#[from] io::Error),
}

/// Takes part in the cluster, and serves `listeners`, until `stop` resolves. A leader then hands over.
pub async fn run(
    setup: Setup,
    listeners: Vec<(Protocol, Listener)>,
    stop: impl Future<Output = ()>,
) -> Result<(), Error> {
    let Setup {
        charter,
        listen,
        tls,
        settings,
        resources,
        allowed_origins,
    } = setup;
    let disk = Directory::create(&settings.data_dir).map_err(StoreError::from)?;
    let token = AdminToken::load_or_create(&settings.data_dir)?;
    let socket = std::net::TcpListener::bind(listen).map_err(|it| Error::Listen(listen, it))?;
    tracing::info!(
        "listening for members on {listen}, as member {}",
        charter.name
    );

    let port = Arc::new(Port::new(tls));
    let member = Member::new(charter, Arc::new(disk), Options::default(), port.clone());
    let front = Front::new(member.clone(), port, settings, token);
    let ((elected, mut reigns), (done, outcome)) = (mpsc::channel(1), oneshot::channel());
    let (main, own) = (
        runtime::Handle::current(),
        runtime::Builder::new_current_thread()
            .enable_all()
            .build()?,
    );
    let answering = port::answer(socket, front.clone(), main);
    let taking_part = member.clone();
    thread::Builder::new()
        .name("member".into())
        .spawn(move || {
            _ = done.send(own.block_on(async {
                tokio::select! {
                    outcome = taking_part.run(elected) => outcome.map_err(Error::from),
                    Err(error) = answering => Err(error.into()),
                }
            }));
        })?;

    let listening = listeners.into_iter().map(|(protocol, listener)| {
        let door = front.clone();
        listener.serve(front.clone(), move |it| door.welcome(protocol, it))
    });
    let listening = tokio::spawn(join_all(listening));
    let mut stop = std::pin::pin!(stop);
    let served = loop {
        tokio::select! {
            biased;
            () = &mut stop => break Ok(()),
            reign = reigns.recv() => match reign {
                None => break Ok(()),
                Some(reign) => match reign::serve(reign, &front, (&resources, &allowed_origins), &mut stop).await {
                    Ok(reign::End::Deposed) => {}
                    outcome => break outcome.map(drop),
                },
            },
        }
    };
    listening.abort();
    member.stop();
    drop(reigns);
    let left = outcome.await.expect("the member's thread does not panic");
    left.and(served)
}
