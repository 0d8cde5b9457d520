//! Once its buffers have grown, a shard allocates nothing for a message.
#![allow(unsafe_code, reason = "an allocator cannot be written without it")]

#[allow(dead_code, reason = "shared with the other broker tests")]
#[path = "broker/client.rs"]
mod client;
#[allow(dead_code, reason = "shared with the other broker tests")]
#[path = "broker/node.rs"]
mod node;

use std::alloc::{GlobalAlloc, Layout, System};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::thread;

use parking_lot::Mutex;
use topicmesh_mqtt::{Packet, Property, Publish, SubscribeOptions, Version};

use client::{Client, list, publication};
use node::Node;

/// The most bytes in flight, which any socket takes without the subscriber falling behind.
const WINDOW_BYTES: usize = 16 << 10;
const WINDOWS_IN_A_ROUND: usize = 50;
/// Buffers grow with the largest batch so far, so an early round may still allocate.
const ROUNDS: usize = 10;

static SHARD_ALLOCATIONS: AtomicUsize = AtomicUsize::new(0);
/// The count covers the whole process, so only one broker may run at a time.
static ALONE: Mutex<()> = Mutex::new(());

struct Counting;

#[global_allocator]
static ALLOCATOR: Counting = Counting;

// SAFETY: every request goes unchanged to the system allocator. The provided `realloc` and
// `alloc_zeroed` call `alloc`, so they are counted too.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        if thread::current()
            .name()
            .is_some_and(|name| name.starts_with("shard-"))
        {
            SHARD_ALLOCATIONS.fetch_add(1, Relaxed);
        }
        // SAFETY: the caller's promises are the ones that `System` needs.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        // SAFETY: `pointer` came from `System` with this layout.
        unsafe { System.dealloc(pointer, layout) }
    }
}

/// Asserts that a whole round of messages passes without one allocation on any shard.
///
/// `subscribers` get every message, and `write` appends the one with the given number.
#[track_caller]
fn assert_steady(
    version: Version,
    subscribers: impl FnOnce(&Node) -> Vec<Client>,
    write: impl Fn(usize, &mut Vec<u8>),
) {
    let _alone = ALONE.lock();
    let at_start = SHARD_ALLOCATIONS.load(Relaxed);
    let node = Node::start();
    let (mut subscribers, mut publisher) = (subscribers(&node), node.speaking(version));
    assert!(
        SHARD_ALLOCATIONS.load(Relaxed) > at_start,
        "shards are not being counted"
    );

    let (mut sent, mut counts) = (0, Vec::new());
    while counts.last() != Some(&0) {
        assert!(
            counts.len() < ROUNDS,
            "allocations in each round of {sent} messages in all: {counts:?}"
        );
        let before = SHARD_ALLOCATIONS.load(Relaxed);
        for _ in 0..WINDOWS_IN_A_ROUND {
            let (first, mut window) = (sent, Vec::new());
            while window.len() < WINDOW_BYTES {
                write(sent, &mut window);
                sent += 1;
            }
            // The broker reads the start of the last packet, and holds it until the rest comes.
            let (start, rest) = window.split_at(window.len() - 1);
            for (bytes, messages) in [(start, sent - first - 1), (rest, 1)] {
                publisher.send_bytes(bytes);
                for subscriber in &mut subscribers {
                    (0..messages).for_each(|_| drop(subscriber.message()));
                }
            }
        }
        counts.push(SHARD_ALLOCATIONS.load(Relaxed) - before);
    }
}

fn distinct_topics(version: Version, size: usize) -> impl Fn(usize, &mut Vec<u8>) {
    move |number, out| {
        let topic = format!("orders/{number:09}/placed");
        Packet::Publish(publication(&topic, &vec![0; size])).encode(version, out);
    }
}

#[test]
fn mqtt_3_on_topics_that_never_repeat() {
    let subscriber = |node: &Node| {
        let mut client = node.speaking(Version::V3);
        client.subscribe("orders/+/placed");
        vec![client]
    };
    assert_steady(Version::V3, subscriber, distinct_topics(Version::V3, 64));
}

#[test]
fn mqtt_5_with_properties_identifiers_and_aliases_both_ways() {
    let subscriber = |node: &Node| {
        let mut client = node.client_with(&[Property::TopicAliasMaximum(16)]);
        for (filter, id) in [("orders/#", 1), ("$native/orders/0*", 2)] {
            client.subscribe_with(
                filter,
                SubscribeOptions::default(),
                &[Property::SubscriptionIdentifier(id)],
            );
        }
        vec![client]
    };
    assert_steady(Version::V5, subscriber, |number, out| {
        let properties = list(&[
            Property::TopicAlias((number / 2 % 8 + 1) as u16),
            Property::ContentType("text/plain"),
            Property::ResponseTopic("$P2P/v:local/someone"),
            Property::CorrelationData(b"7"),
            Property::MessageExpiryInterval(60),
            Property::User(("k", "v")),
        ]);
        let topic = format!("orders/{number:09}");
        let topic = if number % 2 == 0 { &topic } else { "" };
        let publish = Publish {
            properties: properties.as_properties(),
            ..publication(topic, b"x")
        };
        Packet::Publish(publish).encode(Version::V5, out);
    });
}

#[test]
fn fan_out_of_small_and_large_payloads_to_subscribers_and_shares() {
    let subscribers = |node: &Node| {
        let filters = [
            "#",
            "orders/#",
            "$native/orders/>",
            "$share/g/#",
            "$share/h/orders/+/placed",
        ];
        filters
            .iter()
            .map(|filter| node.subscriber(filter))
            .collect()
    };
    for size in [100, 4000] {
        assert_steady(Version::V5, subscribers, distinct_topics(Version::V5, size));
    }
}
