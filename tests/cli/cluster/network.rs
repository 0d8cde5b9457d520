//! A loopback address for one test, and a proxy for each direction between its members.

use std::collections::BTreeMap;
use std::io;
use std::net::{Ipv4Addr, SocketAddr};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use socket2::SockRef;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::runtime::{Builder, Runtime};
use tokio::sync::watch;

/// Ports are counted from here. The kernel hands out none this low.
const FIRST_PORT: u16 = 21_000;

/// An address that no other test uses, so a member finds its ports free when it restarts.
pub struct Host(std::net::TcpListener);

/// What becomes of the connections that one member makes to another.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Cut {
    /// They are reset, and so are new ones.
    Reset,
    /// Nothing arrives, not even a close. As with TCP, it all comes late once the link is mended.
    BlackHole,
    /// The same, but only for the answers.
    Unanswered,
}

pub struct Network {
    pub host: Host,
    proxies: BTreeMap<(usize, usize), Proxy>,
    runtime: Runtime,
    tap: Tap,
}

struct Proxy {
    address: SocketAddr,
    cut: watch::Sender<Option<Cut>>,
}

/// All that has crossed the network since somebody began to listen.
type Tap = Arc<Mutex<Option<Vec<u8>>>>;

impl Host {
    /// Whoever holds an address's first port has the address.
    pub fn claim() -> Self {
        let mut claims = (0..100).map(|_| {
            let [x, y, z] = [(); 3].map(|()| fastrand::u8(1..255));
            std::net::TcpListener::bind((Ipv4Addr::new(127, x, y, z), FIRST_PORT))
        });
        Self(claims.find_map(Result::ok).expect("127/8 is loopback"))
    }

    pub fn port(&self, number: usize) -> SocketAddr {
        let mut address = self.0.local_addr().unwrap();
        address.set_port(FIRST_PORT + 1 + number as u16);
        address
    }
}

impl Network {
    pub fn new() -> Self {
        let mut runtime = Builder::new_multi_thread();
        Self {
            host: Host::claim(),
            proxies: BTreeMap::new(),
            runtime: runtime.worker_threads(1).enable_io().build().unwrap(),
            tap: Tap::default(),
        }
    }

    /// Makes the way from one member to another, which listens at `target`.
    pub fn join(&mut self, from: usize, to: usize, target: SocketAddr) {
        let listener = self.runtime.block_on(TcpListener::bind((target.ip(), 0)));
        let (listener, tap) = (listener.unwrap(), self.tap.clone());
        let (address, (cut, state)) = (listener.local_addr().unwrap(), watch::channel(None));
        self.runtime.spawn(async move {
            loop {
                let (caller, _) = listener.accept().await.unwrap();
                tokio::spawn(carry(caller, target, state.clone(), tap.clone()));
            }
        });
        self.proxies.insert((from, to), Proxy { address, cut });
    }

    pub fn address(&self, from: usize, to: usize) -> SocketAddr {
        self.proxies[&(from, to)].address
    }

    /// Cuts the ways that `is_cut` picks by their two ends. Nothing sent after this gets through.
    pub fn cut(&self, how: Cut, is_cut: impl Fn(usize, usize) -> bool) {
        for (&(from, to), proxy) in &self.proxies {
            if is_cut(from, to) {
                proxy.cut.send_replace(Some(how));
            }
        }
    }

    pub fn isolate(&self, member: usize, how: Cut) {
        self.cut(how, |from, to| from == member || to == member);
    }

    pub fn mend(&self) {
        for proxy in self.proxies.values() {
            proxy.cut.send_replace(None);
        }
    }

    /// All that members send each other while `deed` runs.
    pub fn overhear(&self, deed: impl FnOnce()) -> Vec<u8> {
        *self.tap.lock().unwrap() = Some(Vec::new());
        deed();
        self.tap.lock().unwrap().take().unwrap()
    }
}

async fn carry(
    mut caller: TcpStream,
    target: SocketAddr,
    cut: watch::Receiver<Option<Cut>>,
    tap: Tap,
) -> io::Result<()> {
    let (mut resets, mut called) = (cut.clone(), None);
    let carrying = async {
        let passes = |cut: &Option<Cut>| matches!(cut, None | Some(Cut::Unanswered));
        let _ = cut.clone().wait_for(passes).await;
        let called = called.insert(TcpStream::connect(target).await?);
        caller.set_nodelay(true)?;
        called.set_nodelay(true)?;
        let ((requests, to_caller), (answers, to_called)) = (caller.split(), called.split());
        tokio::try_join!(
            pump(requests, to_called, cut.clone(), passes, &tap),
            pump(answers, to_caller, cut.clone(), Option::is_none, &tap),
        )
    };
    let is_orderly = tokio::select! {
        outcome = carrying => outcome.is_ok(),
        _ = resets.wait_for(|cut| *cut == Some(Cut::Reset)) => false,
    };
    if !is_orderly {
        for socket in [caller].iter().chain(&called) {
            SockRef::from(socket).set_linger(Some(Duration::ZERO))?;
        }
    }
    Ok(())
}

async fn pump(
    mut from: impl AsyncRead + Unpin,
    mut to: impl AsyncWrite + Unpin,
    mut cut: watch::Receiver<Option<Cut>>,
    passes: fn(&Option<Cut>) -> bool,
    tap: &Tap,
) -> io::Result<()> {
    let mut buffer = vec![0; 64 << 10];
    loop {
        let read = from.read(&mut buffer).await;
        // Looking after the read is what keeps back all that was sent after a cut.
        let _ = cut.wait_for(passes).await;
        let bytes = &buffer[..read?];
        if bytes.is_empty() {
            return to.shutdown().await;
        }
        if let Some(heard) = &mut *tap.lock().unwrap() {
            heard.extend_from_slice(bytes);
        }
        to.write_all(bytes).await?;
    }
}
