//! Shared subscriptions above QoS 0, whose backlog belongs to the group.

use topicmesh_mqtt::QoS::{AtLeastOnce, ExactlyOnce};
use topicmesh_mqtt::{Property, Reason};

use crate::client::{Client, Delivery, at, texts};
use crate::exactly_once::Interruption;
use crate::node::{Node, eventually};
use crate::sessions::leave_with_expiry;

const SHARE: &str = "$share/workers/jobs";
const JOBS: [&str; 6] = ["1", "2", "3", "4", "5", "6"];

fn member(node: &Node, name: &str) -> Client {
    let mut client = node.durable(name);
    client.subscribe_at(SHARE, AtLeastOnce);
    client
}

fn publish_jobs(node: &Node) {
    let mut publisher = node.client();
    JOBS.iter().for_each(|job| publisher.persist("jobs", job));
}

#[track_caller]
fn assert_each_job_once(messages: &[Delivery]) {
    let mut jobs = texts(messages);
    jobs.sort_unstable();
    assert_eq!(jobs, JOBS);
}

#[test]
fn what_a_departing_member_held_goes_to_those_who_stay() {
    let node = Node::start();
    let [mut leaver, mut b, mut c] = ["a", "b", "c"].map(|name| member(&node, name));
    publish_jobs(&node);
    assert_eq!(leaver.settle_queues().len(), 2);
    drop(leaver);
    assert_each_job_once(
        &[b.take(3), c.take(3)]
            .into_iter()
            .flatten()
            .collect::<Vec<_>>(),
    );
    assert_eq!(node.durable("a").settle_queues(), []);
}

#[test]
fn after_all_have_left_the_first_to_return_gets_everything() {
    for interruption in Interruption::ALL {
        let node = Node::start();
        let members = ["a", "b", "c"].map(|name| member(&node, name));
        publish_jobs(&node);
        let node = interruption.strike(node, members);
        node.client().persist("jobs", "7");
        let mut taken = node.durable("b").take(7);
        taken.retain(|job| job.text() != "7");
        assert_each_job_once(&taken);
    }
}

#[test]
fn a_member_without_credit_is_passed_over() {
    let node = Node::start();
    let mut busy = node.client_with(&[Property::ReceiveMaximum(1)]);
    busy.subscribe_at(SHARE, AtLeastOnce);
    let mut free = member(&node, "free");
    publish_jobs(&node);
    assert_eq!(
        (busy.settle_queues().len(), free.settle_queues().len()),
        (1, 5)
    );
}

#[test]
fn a_member_at_qos_0_takes_turns_with_the_others_and_gets_all_while_they_are_away() {
    let node = Node::start();
    let (mut direct, mut stored) = (node.subscriber(SHARE), member(&node, "a"));
    publish_jobs(&node);
    assert_each_job_once(
        &[direct.take(3), stored.take(3)]
            .into_iter()
            .flatten()
            .collect::<Vec<_>>(),
    );
    stored.disconnect(Reason::SUCCESS);
    eventually(|| node.queue("#share/workers/jobs").unwrap().consumers == 0);
    publish_jobs(&node);
    assert_eq!(texts(&direct.settle_queues()), JOBS);
}

#[test]
fn the_backlog_lasts_until_the_last_member_has_gone() {
    let node = Node::start();
    let [mut ended, mut last] = ["a", "b"].map(|name| member(&node, name));
    publish_jobs(&node);
    ended.settle_queues();
    leave_with_expiry(&mut ended, 0);
    assert_each_job_once(&[(); 6].map(|()| last.message()));
    assert_eq!(last.unsubscribe(SHARE), Reason::SUCCESS);
    assert_eq!(node.queue("#share/workers/jobs"), None);
    assert_eq!(member(&node, "c").settle_queues(), []);
}

#[test]
fn subscribing_again_keeps_the_backlog_and_qos_2_is_granted_as_1() {
    let node = Node::start();
    let mut client = node.client_with(&[Property::ReceiveMaximum(1)]);
    client.subscribe_at(SHARE, AtLeastOnce);
    publish_jobs(&node);
    let first = client.message();
    assert_eq!(
        client.subscribe_with(SHARE, at(ExactlyOnce), &[]),
        Reason::GRANTED_QOS_1
    );
    client.accept(&first);
    assert_eq!(texts(&client.take(5)), JOBS[1..]);
}
