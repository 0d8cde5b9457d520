//! Several addresses, and clients that outlive their broker. A restart stands in for a fail-over.

use std::collections::HashSet;
use std::io;
use std::net::{Shutdown, SocketAddr, TcpListener, TcpStream};
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::Duration;

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::time::timeout;
use topicmesh_client::{Options, Publication, Subscription};

use crate::mock::Mock;
use crate::process::{Broker, PATIENCE, Process, topicmesh};
use crate::site::Site;

const SERVE: [&str; 2] = ["--config", "broker.toml"];

/// A broker behind a relay, which keeps its address across restarts.
struct Relayed {
    site: Site,
    url: String,
    target: Arc<Mutex<Option<String>>>,
}

impl Relayed {
    fn start() -> Self {
        let mut site = Site::new();
        let config = "[[queue]]\nname = 'q'\nsubscriptions = ['t']\n[[replay]]\ntopics = ['log']\n";
        site.write(SERVE[1], config);
        site.start(&SERVE);
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("mqtt://{}", listener.local_addr().unwrap());
        let target = Arc::new(Mutex::new(Some(site.mqtt().to_owned())));
        let current = target.clone();
        thread::spawn(move || {
            for client in listener.incoming().flatten() {
                let target = current.lock().unwrap().clone();
                if let Some(Ok(broker)) = target.map(TcpStream::connect) {
                    relay(client.try_clone().unwrap(), broker.try_clone().unwrap());
                    relay(broker, client);
                }
            }
        });
        Self { site, url, target }
    }

    fn spawn(&self, arguments: &[&str]) -> Process {
        Process::spawn(self.site.command(arguments).args(["--server", &self.url]))
    }

    /// Kills the broker, and lets clients reach the next only after `meanwhile`.
    fn fail_over(&mut self, meanwhile: impl FnOnce(&Site)) {
        *self.target.lock().unwrap() = None;
        self.site.kill();
        self.site.start(&SERVE);
        meanwhile(&self.site);
        *self.target.lock().unwrap() = Some(self.site.mqtt().to_owned());
    }
}

fn relay(mut from: TcpStream, mut to: TcpStream) {
    thread::spawn(move || {
        let _ = io::copy(&mut from, &mut to);
        let _ = to.shutdown(Shutdown::Both);
    });
}

fn run(arguments: &[&str], servers: &[SocketAddr]) -> Process {
    let urls = Vec::from_iter(servers.iter().map(|it| format!("http://{it}")));
    let mut command = topicmesh(arguments);
    command.env("TOPICMESH_TOKEN", "secret");
    Process::spawn(command.env("TOPICMESH_SERVER", urls.join(",")))
}

#[test]
fn subscribers_go_on_and_say_whether_their_session_was_kept() {
    let mut broker = Relayed::start();
    let mut direct = broker.spawn(&["sub", "a", "--count", "1"]);
    let session = ["--persistent", "--client-id", "c", "--session-expiry", "1h"];
    let mut stored = broker.spawn(&[&["sub", "a", "--count", "2"][..], &session].concat());
    direct.stderr.wait_for("subscribed to");
    stored.stderr.wait_for("subscribed to");
    broker.fail_over(|site| site.store("a", &["meanwhile"]));
    direct.stderr.wait_for("; reconnecting");
    direct.stderr.wait_for("with a new session");
    stored.stderr.wait_for("resumed the session");
    broker.site.store("a", &["after"]);
    assert_eq!(direct.finish().succeeded(), "a after\n");
    assert_eq!(stored.finish().succeeded(), "a meanwhile\na after\n");
}

#[test]
fn persistent_lines_all_arrive_in_order_across_kills() {
    let mut broker = Relayed::start();
    let mut publisher = broker.spawn(&["pub", "t", "--persistent", "--lines"]);
    let lines = Vec::from_iter((0..3000).map(|number| format!("{number}\n")));
    for part in lines.chunks(1000) {
        let mut witness = broker.spawn(&["sub", "t"]);
        witness.stderr.wait_for("subscribed to");
        publisher.write(&part[0]);
        witness.stdout.wait_for(&format!("t {}", part[0]));
        broker.site.broker().signal("STOP");
        publisher.write(part[1..].concat());
        broker.fail_over(|_| {});
        publisher.stderr.wait_for("reconnected to");
    }
    publisher.finish().succeeded();
    let stored = broker.site.run(&["queue", "browse", "q", "--payload-only"]);
    let (stored, mut seen) = (stored.succeeded(), HashSet::new());
    let firsts = stored.split_inclusive('\n').filter(|it| seen.insert(*it));
    assert!(firsts.eq(&lines));
}

#[test]
fn a_consumer_with_a_count_takes_no_more_after_reconnecting() {
    let mut broker = Relayed::start();
    let mut consumer = broker.spawn(&["queue", "consume", "q", "--count", "3"]);
    broker.site.store("t", &["1"]);
    consumer.stdout.wait_for("t 1");
    broker.fail_over(|site| {
        site.run(&["queue", "purge", "q"]).succeeded();
        site.store("t", &["2", "3", "4"]);
    });
    assert_eq!(consumer.finish().succeeded(), "t 1\nt 2\nt 3\n");
    let left = &broker.site.json(&["queue", "consume", "q", "--count", "1"])[0];
    assert!(
        left["payload"] == "4" && left["redelivered"].is_null(),
        "{left}"
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn a_replay_neither_repeats_nor_skips_and_ends_once_it_is_live() {
    let mut broker = Relayed::start();
    let payloads = Vec::from_iter((0..400).map(|number| format!("{number:060000}")));
    broker.site.store("log", &payloads);
    let (client, mut messages) = Options::new().connect(&broker.url).await.unwrap();
    let replay = Subscription::native("log").replay("start");
    client.subscribe(replay).await.unwrap();
    for (number, payload) in payloads.iter().enumerate() {
        let message = timeout(PATIENCE, messages.recv()).await.unwrap();
        assert!(
            message.unwrap().unwrap().payload() == payload.as_bytes(),
            "{number}"
        );
        if number == 0 {
            broker.fail_over(|_| {});
        }
    }
    drop((client, messages));

    let mut follower = broker.spawn(&["replay", "log", "--json"]);
    follower.stdout.wait_for("0399\"");
    // One that is stored just before the replay catches up still comes from the log.
    loop {
        broker.site.store("log", &["live"]);
        if !follower.stdout.wait_for("live").contains("position") {
            break;
        }
    }
    broker.fail_over(|_| {});
    follower.finish().failed_saying(&["no position", "--since"]);
}

#[tokio::test(flavor = "multi_thread")]
async fn an_inbox_and_a_temporary_queue_are_there_after_reconnecting() {
    let mut broker = Relayed::start();
    for expiry in [Duration::ZERO, PATIENCE] {
        let options = Options::new().session_expiry(expiry);
        let (client, mut messages) = options.connect(&broker.url).await.unwrap();
        let queue = Subscription::temporary_queue("asked");
        client.subscribe(queue).await.unwrap();
        for _ in 0..2 {
            let question = Publication::to_queue("asked", "?");
            let (reply, ()) = tokio::join!(client.request(&question, PATIENCE), async {
                let request = timeout(PATIENCE, messages.recv()).await.unwrap();
                client.reply(&request.unwrap().unwrap(), "!").await.unwrap();
            });
            assert_eq!(reply.unwrap().payload(), b"!");
            client.flush().await.unwrap();
            broker.fail_over(|_| {});
            client.flush().await.unwrap();
            assert_eq!(client.session_present(), !expiry.is_zero());
        }
        client.disconnect().await.unwrap();
    }
}

#[test]
fn commands_leave_a_paused_member_for_the_next() {
    let (first, second) = (Broker::start(), Broker::start());
    let urls = format!("http://{},http://{}", first.http, second.http);
    let (mut before, mut after) = (first.subscribe(&["a"]), second.subscribe(&["a"]));
    let mut publisher = first.spawn(&["pub", "a", "--lines", "--persistent", "--server", &urls]);
    publisher.write("1\n");
    before.stdout.wait_for("a 1");
    first.process.signal("STOP");
    publisher.write("2\n");
    publisher.stderr.wait_for("answered nothing");
    after.stdout.wait_for("a 2");
    publisher.finish().succeeded();

    first.run(&["pub", "a", "3", "--server", &urls]).succeeded();
    after.stdout.wait_for("a 3");
    first
        .run(&["queue", "create", "made", "--server", &urls])
        .succeeded();
    second.run(&["queue", "show", "made"]).succeeded();
}

#[test]
fn a_direct_publisher_fails_at_the_end_if_lines_may_be_lost() {
    let (first, second) = (Broker::start(), Broker::start());
    let urls = format!("mqtt://{},mqtt://{}", first.mqtt, second.mqtt);
    let mut witness = first.subscribe(&["a"]);
    let mut publisher = first.spawn(&["pub", "a", "--lines", "--server", &urls]);
    publisher.write("1\n");
    witness.stdout.wait_for("a 1");
    first.process.signal("STOP");
    publisher.write("2\n");
    publisher.stderr.wait_for("reconnected to");
    publisher
        .finish()
        .failed_saying(&["may not have arrived", "--persistent"]);
}

/// Answers one request with `answer`, which is all that follows the version, and returns its head.
async fn serve(member: &tokio::net::TcpListener, answer: Option<&str>) -> String {
    let (mut stream, _) = timeout(PATIENCE, member.accept()).await.unwrap().unwrap();
    let mut head = Vec::new();
    while !head.ends_with(b"\r\n\r\n") {
        head.push(timeout(PATIENCE, stream.read_u8()).await.unwrap().unwrap());
    }
    if let Some(answer) = answer {
        let answer = format!("HTTP/1.0 {answer}");
        stream.write_all(answer.as_bytes()).await.unwrap();
    }
    String::from_utf8(head).unwrap()
}

#[tokio::test]
async fn an_administrative_request_moves_on_only_while_it_cannot_have_acted() {
    let bind = async || tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let (absent, first, second) = (Mock::down(), bind().await, bind().await);
    let members = [
        absent.address,
        first.local_addr().unwrap(),
        second.local_addr().unwrap(),
    ];
    let delete = || run(&["queue", "delete", "q"], &members);
    let answer = async |member, answer: Option<&str>| {
        let probe = serve(member, Some("200 X\r\n\r\n")).await;
        assert!(probe.starts_with("GET /healthz") && !probe.contains("secret"));
        let request = serve(member, answer).await;
        assert!(request.starts_with("DELETE /api/v1/queues/q"), "{request}");
        assert!(request.contains("Bearer secret"), "{request}");
    };
    let command = delete();
    answer(
        &first,
        Some("503 X\r\nRetry-After: 1\r\n\r\n{\"error\": \"no leader\"}"),
    )
    .await;
    answer(&second, Some("401 X\r\n\r\n{\"error\": \"not my token\"}")).await;
    answer(&first, Some("204 X\r\n\r\n")).await;
    command.finish().succeeded();

    let command = delete();
    answer(&first, Some("503 X\r\n\r\n{\"error\": \"stopping\"}")).await;
    command.finish().failed_saying(&["stopping"]);
    let command = delete();
    answer(&first, None).await;
    command.finish().failed_saying(&["whether it acted"]);

    // Reading changes nothing, so it is repeated.
    let command = run(&["queue", "show", "q"], &members);
    for (member, answer) in [(&first, None), (&second, Some("404 X\r\n\r\n"))] {
        serve(member, Some("200 X\r\n\r\n")).await;
        serve(member, answer).await;
    }
    command.finish().failed_saying(&["answered 404"]);
}

#[test]
fn administration_names_each_address_and_waits_for_no_lone_one() {
    let (first, second) = (Mock::down(), Mock::down());
    let names = [&first, &second].map(|it| it.address.to_string());
    run(
        &["queue", "list", "--connect-timeout", "500ms"],
        &[first.address, second.address],
    )
    .finish()
    .failed_saying(&[&names[0], &names[1], "refused"]);
    run(
        &["queue", "list", "--connect-timeout", "1h"],
        &[first.address],
    )
    .finish()
    .failed_saying(&[&names[0], "topicmesh serve"]);
}
