//! `serve` as a process: starting, stopping, logging and running short.

use std::net::TcpListener;

use tempfile::TempDir;
use topicmesh_mqtt::Reason;

use crate::client::{Client, hello};
use crate::config::serve;
use crate::process::{Broker, Process, topicmesh};

const CLOSED: &str = "[node]\nallow_anonymous = false";

fn connect(broker: &Broker) -> Client {
    Client::open(broker.mqtt).connected(hello(""))
}

#[test]
fn sigterm_and_sigint_tell_clients_and_exit_cleanly() {
    for signal in ["TERM", "INT"] {
        let mut broker = Broker::start();
        let mut client = connect(&broker);
        broker.process.signal(signal);
        client.ends_with(Reason::SERVER_SHUTTING_DOWN, "stopping");
        drop(client);
        let outcome = broker.process.wait();
        assert!(outcome.stderr.ends_with("stopped\n"), "{outcome:#?}");
        assert_eq!(outcome.succeeded(), "");
    }
}

#[test]
fn sighup_does_not_stop_it() {
    let mut broker = Broker::start();
    broker.process.signal("HUP");
    assert_eq!(connect(&broker).settle(), []);
    broker.process.signal("TERM");
    broker.process.wait().succeeded();
}

#[test]
fn a_taken_port_gives_one_message_with_the_fix() {
    let (holder, data) = (
        TcpListener::bind("127.0.0.1:0").unwrap(),
        TempDir::new().unwrap(),
    );
    let taken = holder.local_addr().unwrap().to_string();
    let listeners = ["--mqtt", "--amqp", "--http"];
    for clashing in listeners {
        let mut command = topicmesh(&["serve"]);
        for listener in listeners {
            command.args([
                listener,
                if listener == clashing {
                    &taken
                } else {
                    "127.0.0.1:0"
                },
            ]);
        }
        let outcome = Process::spawn(command.arg("--data-dir").arg(data.path())).finish();
        assert!(outcome.stderr.trim().lines().count() <= 2, "{outcome:#?}");
        outcome.failed_saying(&[&taken, "in use", clashing]);
    }
}

#[test]
fn a_closed_broker_says_how_to_get_in_and_the_flag_opens_it() {
    let mut closed = serve(CLOSED, &[]);
    let mut client = Client::open(closed.mqtt);
    let connack = client.greet(hello(""));
    assert_eq!(connack.reason, Reason::NOT_AUTHORIZED);
    assert!(
        connack
            .properties
            .reason_string()
            .unwrap()
            .contains("--allow-anonymous")
    );
    assert!(
        closed
            .process
            .stderr
            .wait_for("CONNECT_REFUSED")
            .contains("--allow-anonymous")
    );
    assert_eq!(connect(&serve(CLOSED, &["--allow-anonymous"])).settle(), []);
}

#[test]
fn a_malformed_packet_is_logged_with_its_client_and_cause() {
    let mut broker = Broker::start();
    let mut client = Client::open(broker.mqtt).connected(hello("van-7"));
    client.send_bytes(&[0, 0]);
    let line = broker.process.stderr.wait_for("PROTOCOL_VIOLATION");
    let address = client.stream.local_addr().unwrap().to_string();
    for words in ["van-7", &address, "reserved packet type"] {
        assert!(line.contains(words), "no {words:?} in {line}");
    }
}

/// These read what the broker uses from `/proc`.
#[cfg(target_os = "linux")]
mod resources {
    use std::fs;
    use std::time::Instant;

    use rlimit::Resource;
    use topicmesh_mqtt::{Packet, QoS};

    use super::*;

    /// Connections that say nothing stay for the whole test.
    const CROWDED: &str = "[node]\nshards = 2\n[limits]\nconnect_timeout = '10m'";

    /// A field of `/proc/PID/stat`, numbered as in proc(5).
    fn stat(broker: &Broker, field: usize) -> u64 {
        let text = fs::read_to_string(format!("/proc/{}/stat", broker.process.id())).unwrap();
        let after_name = text.rsplit_once(") ").unwrap().1;
        after_name
            .split(' ')
            .nth(field - 3)
            .unwrap()
            .parse()
            .unwrap()
    }

    fn processor_milliseconds(broker: &Broker) -> u128 {
        u128::from(stat(broker, 14) + stat(broker, 15)) * 10
    }

    /// Counts what is reserved, even if it has never been touched.
    fn address_space(broker: &Broker) -> u64 {
        stat(broker, 23)
    }

    /// Has clients of both ports take all the descriptors they can, and stay.
    fn exhaust_descriptors(broker: &mut Broker) -> Vec<Client> {
        const LIMIT: u64 = 100;
        let process = broker.process.id().try_into().unwrap();
        rlimit::prlimit(process, Resource::NOFILE, Some((LIMIT, LIMIT)), None).unwrap();
        let mut crowd = Vec::new();
        for _ in 0..LIMIT {
            crowd.extend([broker.mqtt, broker.http].map(Client::open));
        }
        let complaint = broker.process.stderr.wait_for("ACCEPT_FAILED");
        assert!(complaint.contains("ulimit -n"), "{complaint}");
        crowd
    }

    #[test]
    fn running_out_of_descriptors_leaves_storage_enough() {
        const MESSAGES: u8 = 80;
        let mut broker = serve(&format!("{CROWDED}\n[[queue]]\nname = 'q'"), &[]);
        let mut early = connect(&broker);
        let _crowd = exhaust_descriptors(&mut broker);

        let payload = |n| vec![n; 1 << 20];
        (0..MESSAGES).for_each(|n| early.persist("$queue/q", payload(n)));
        early.subscribe_at("$queue/q", QoS::AtLeastOnce);
        for n in 0..MESSAGES {
            assert!(early.take(1)[0].payload == payload(n));
        }
        broker.process.signal("TERM");
        drop(early);
        broker.process.wait().succeeded();
        let files = fs::read_dir(&broker.data).unwrap();
        let names: Vec<_> = files.map(|file| file.unwrap().file_name()).collect();
        for prefix in ["0000000002-", "checkpoint-"] {
            let mut names = names.iter().map(|name| name.to_string_lossy());
            assert!(names.any(|name| name.starts_with(prefix)), "no {prefix}");
        }
    }

    #[test]
    fn running_out_of_descriptors_neither_spins_nor_stops_it() {
        let mut broker = serve(CROWDED, &[]);
        let mut early = connect(&broker);
        let crowd = exhaust_descriptors(&mut broker);
        let mut late = Client::open(broker.mqtt);
        late.send(Packet::Connect(hello("late")));

        let (began, used) = (Instant::now(), processor_milliseconds(&broker));
        for _ in 0..4 {
            broker.process.stderr.wait_for("ACCEPT_FAILED");
        }
        assert!(processor_milliseconds(&broker) - used < began.elapsed().as_millis() / 4);
        assert_eq!(early.settle(), []);
        drop(crowd);
        assert_eq!(late.connack().reason, Reason::SUCCESS);
    }

    #[test]
    fn a_declared_length_reserves_no_memory() {
        /// A PINGREQ, then the start of a PUBLISH of 30 MiB.
        const OPENING: &[u8] = b"\xc0\0\x30\x80\x80\x80\x0f\0\x01a";
        let broker = serve("[node]\nshards = 2", &[]);
        let mut clients: Vec<_> = (0..100).map(|_| connect(&broker)).collect();
        let before = address_space(&broker);
        for client in &mut clients {
            client.send_bytes(OPENING);
            assert_eq!(client.receive(), Some(Packet::PingResp));
            client.send_bytes(b"\0and a little more");
        }
        for _shard in 0..2 {
            connect(&broker).settle();
        }
        let growth = address_space(&broker).saturating_sub(before);
        assert!(
            growth < 300 << 20,
            "3,000 MiB were declared, and {growth} bytes reserved"
        );
    }
}
