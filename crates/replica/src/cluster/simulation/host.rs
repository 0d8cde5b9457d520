//! One simulated process: a member, and a spool that works while it leads.

use std::cell::RefCell;
use std::io;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::BoxFuture;
use tokio::sync::mpsc;
use tokio::time::sleep;
use topicmesh_log::simulation::SimulatedDisk;
use topicmesh_message::VpnId;
use topicmesh_resource::{self as resource, NewMember, QueueKind, Source};
use topicmesh_spool::{Command, Header, MessageId, QueueId, State, Stored};
use turmoil::net::{TcpListener, TcpStream};

use super::history::{self, Contents, History};
use super::world::NAMES;
use crate::raft::Runtime;
use crate::{Charter, Duplex, Member, Network, Options, Reign, Store, StoreError};

const PORT: u16 = 7001;
const QUEUE: QueueId = QueueId(0);

#[derive(Clone, Copy)]
pub enum Order {
    Add(&'static str),
    Remove(&'static str),
}

struct Simulated;

impl Network for Simulated {
    fn dial<'a>(
        &'a self,
        _: &'a str,
        address: &'a str,
    ) -> BoxFuture<'a, io::Result<Box<dyn Duplex>>> {
        Box::pin(async move { Ok(Box::new(TcpStream::connect(address).await?) as _) })
    }
}

fn new_member(name: &str) -> NewMember {
    NewMember {
        name: name.parse().unwrap(),
        address: format!("{name}:{PORT}").parse().unwrap(),
    }
}

/// Returns if the disk fails.
pub async fn run(
    name: &'static str,
    disk: SimulatedDisk,
    history: Rc<RefCell<History>>,
) -> turmoil::Result {
    let members = NAMES[..3].iter().chain([&name]).map(|it| new_member(it));
    let charter = Charter {
        name: name.parse()?,
        members: members.map(|it| (it.name, it.address)).collect(),
    };
    // Segments fill quickly, and nothing is left to a thread.
    let options = Options {
        segment_bytes: 128 * history.borrow().backlog as u64,
        headroom_bytes: 4 << 10,
        background_threads: false,
        ..Options::default()
    };
    let member = Member::new(
        charter,
        Arc::new(disk.clone()),
        options,
        Arc::new(Simulated),
    );
    let (listener, (elected, mut reigns)) = (
        TcpListener::bind(("0.0.0.0", PORT)).await?,
        mpsc::channel(1),
    );
    let answering = async {
        while let Ok((stream, _)) = listener.accept().await {
            let member = member.clone();
            tokio::spawn(async move { member.answer(Box::new(stream), |_| true).await });
        }
    };
    let leading = async {
        while let Some(reign) = reigns.recv().await {
            _ = lead(name, reign, &history).await;
        }
    };
    tokio::select! {
        biased;
        outcome = Runtime::scope(fastrand::u64(..), member.run(elected)) => assert!(disk.has_failed(), "{name}: {outcome:?}"),
        () = answering => {}
        () = leading => {}
    }
    Ok(())
}

async fn lead(
    name: &'static str,
    reign: Reign,
    history: &RefCell<History>,
) -> Result<(), StoreError> {
    let Reign {
        mut store,
        mut state,
        tenure,
        member,
    } = reign;
    let mut contents = history::read(&state, &mut store);
    let number = history.borrow_mut().begin_reign(name, contents.clone());
    loop {
        if tenure.holds() {
            let history = &mut *history.borrow_mut();
            assert_eq!(
                history.reigns, number,
                "{name} takes itself for the leader after another"
            );
            history.status = turmoil::sim_elapsed().zip(member.status());
            match history.order.take() {
                Some(Order::Add(name)) => {
                    change(
                        &member,
                        move |it| async move { it.add(new_member(name)).await },
                    )
                }
                Some(Order::Remove(name)) => {
                    change(&member, move |it| async move { it.remove(name).await })
                }
                None => {}
            }
            if !history.is_idle {
                decide(&mut state, &mut store, &mut contents, history.backlog);
                history.proposed = Some(contents.clone());
            }
        }
        if !state.pending().is_empty() {
            store.replicate(&mut state).await?;
            history.borrow_mut().acknowledge(number, &contents);
        }
        while store.tend(&mut state).await? == Some(Duration::ZERO) {}
        sleep(Duration::from_millis(fastrand::u64(..100))).await;
    }
}

fn change<F: Future<Output: Send> + Send + 'static>(
    member: &Member,
    change: impl FnOnce(Member) -> F,
) {
    tokio::spawn(change(member.clone()));
}

/// Adds some messages and takes others at random, which leaves segments sparse.
fn decide(state: &mut State, store: &mut Store, contents: &mut Contents, backlog: usize) {
    if state.queue(QUEUE).is_none() {
        let (kind, settings) = (
            QueueKind::Administered,
            Arc::new(resource::Queue::named("q")),
        );
        state.execute(Command::PutQueue {
            queue: QUEUE,
            vpn: VpnId::DEFAULT,
            kind,
            source: Source::Api,
            settings,
        });
    }
    for _ in 0..fastrand::usize(1..8 + backlog / 100) {
        let (id, n, mut body) = (state.next_message_id(), fastrand::u64(..), Vec::new());
        let header = Header {
            stored_at: 0,
            priority: 4,
            expires_at: None,
            not_before: None,
            dead: None,
        };
        Stored {
            header,
            content: &history::content(n),
        }
        .encode(&mut body);
        if !store.has_room(state.pending().len() + body.len()) {
            break;
        }
        state.execute(Command::Enqueue {
            id,
            targets: vec![QUEUE].into(),
            key: 0,
            body: &body,
        });
        contents.insert(id, n);
    }
    while contents.len() > backlog {
        let newest = contents.last_key_value().unwrap().0.0;
        let from = MessageId(newest.saturating_sub(fastrand::u64(..8 * backlog as u64)));
        let id = *contents.range(from..).next().unwrap().0;
        let entry = state.queue(QUEUE).unwrap().find(id).unwrap();
        state.execute(Command::Remove {
            queue: QUEUE,
            entry,
        });
        contents.remove(&id);
    }
}
