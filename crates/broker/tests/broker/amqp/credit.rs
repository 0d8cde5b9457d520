//! Link credit in both directions, session windows, and messages of many frames.

use serde_json::json;
use topicmesh_amqp::composite::{Flow, Header, Transfer};

use super::peer::Standing;
use super::terms::encoded;
use super::{Hello, NOTHING, Terms, text};
use crate::node::{Node, eventually};

fn echo(link: u32) -> Flow<'static> {
    Flow {
        handle: Some(link),
        echo: Some(true),
        ..Flow::default()
    }
}

#[test]
fn a_link_gets_no_more_than_its_credit_and_hears_where_that_stands() {
    let node = Node::with_queue(json!({}));
    node.store("t", &["a", "b", "c"]);
    let (mut peer, link) = node.receiving("q");
    for (granted, count, credit, arrived) in
        [(0, 0, 0, 0), (2, 2, 0, 2), (5, 3, 4, 1), (0, 3, 0, 0)]
    {
        peer.flow(Flow {
            link_credit: Some(granted),
            ..echo(link)
        });
        assert_eq!(peer.standing(link), Ok(Standing { count, credit }));
        assert_eq!(peer.arrived(link).len(), arrived);
    }
    node.store("t", &["after the credit was taken back"]);
    assert_eq!(node.status("q").unacknowledged, 3);
}

#[test]
fn a_drain_uses_up_the_credit_and_new_credit_resumes_delivery() {
    for terms in [
        "q".into(),
        "topic://t".into(),
        "topic://#share/g/t".into(),
        Terms::browsing("q"),
    ] {
        let node = Node::with_queue(json!({}));
        let (mut peer, link) = node.receiving(terms);
        assert_eq!(peer.texts(link), NOTHING);
        node.store("t", &["a", "b", "c"]);
        assert_eq!(peer.drain(link, 0), Ok(vec![]));
        assert_eq!(peer.next(link).text(), "a");
        assert_eq!(peer.texts(link), ["b", "c"]);
    }
}

#[test]
fn a_drain_is_answered_for_a_consumer_on_standby_and_a_queue_that_is_shut() {
    let node = Node::with_queue(json!({"access": "exclusive"}));
    node.store("t", &["a"]);
    let ((mut first, active), (mut second, standby)) = (node.receiving("q"), node.receiving("q"));
    assert_eq!(second.texts(standby), NOTHING);
    node.set_queue(json!({"egress": false}));
    assert_eq!(first.texts(active), NOTHING);
}

#[test]
fn a_senders_credit_is_renewed_only_for_what_is_stored() {
    let node = Node::with_queue(json!({}));
    let mut peer = node.peer();
    let link = peer.sender("q").unwrap();
    peer.flow(echo(link));
    let first = peer.standing(link).unwrap().credit;
    let message = [
        encoded(&Header {
            durable: Some(true),
            ..Header::default()
        }),
        text("a"),
    ]
    .concat();
    (0..first).for_each(|_| peer.post_settled(link, &message));
    let Standing { count, credit } = peer.standing(link).unwrap();
    let (renewed, stored) = (
        count + credit - first,
        node.after_crash().status("q").messages,
    );
    assert!(
        renewed > 0 && stored >= renewed.into(),
        "{renewed} for {stored}"
    );
}

#[test]
fn a_message_goes_in_and_out_in_many_frames_and_an_aborted_one_nowhere() {
    let node = Node::with_queue(json!({}));
    let mut peer = node.peer_with(Hello {
        max_frame_size: Some(512),
        ..Hello::default()
    });
    let (handle, body) = (peer.sender("q").unwrap(), "0123456789".repeat(1000));
    let (message, part) = (
        text(&body),
        Transfer {
            handle,
            more: Some(true),
            ..Transfer::default()
        },
    );
    peer.post(part, &message[..100]);
    peer.transfer(
        Transfer {
            aborted: Some(true),
            ..part
        },
        &[],
    );
    let id = peer.post(part, &message[..1]);
    peer.transfer(part, &message[1..5000]);
    peer.transfer(Transfer { more: None, ..part }, &message[5000..]);
    peer.outcome(id).unwrap();

    let link = peer.receiver("q").unwrap();
    let letters = peer.drain(link, 9).unwrap();
    assert_eq!((letters.len(), letters[0].text()), (1, &*body));
    assert!(letters[0].frames > body.len() / 512);
}

#[test]
fn a_closed_session_window_holds_messages_back_until_it_opens() {
    for terms in ["q".into(), Terms::browsing("q")] {
        let (node, long) = (Node::with_queue(json!({})), "x".repeat(2000));
        node.store("t", &[&long]);
        let mut peer = node.peer_with(Hello {
            max_frame_size: Some(512),
            window: 2,
            ..Hello::default()
        });
        let link = peer.receiver(terms).unwrap();
        peer.credit(link, 9);
        peer.window = 0;
        // A flow that crossed the frames would close the window before they left.
        peer.sender("q").unwrap();
        peer.sender("q").unwrap();
        peer.ping();
        assert_eq!((peer.frames_in, peer.arrived(link)), (2, vec![]));
        node.store("t", &["b"]);
        assert!(node.status("q").unacknowledged <= 1);

        peer.window = 100;
        peer.flow(Flow::default());
        assert_eq!(peer.letter(link).text(), long);
        if terms.browses {
            peer.credit(link, 1);
        }
        assert_eq!(peer.letter(link).text(), "b");
    }
}

#[test]
fn a_message_over_a_links_size_limit_ends_the_link_and_stays_in_the_queue() {
    for is_presettled in [false, true] {
        let (node, long) = (Node::with_queue(json!({})), "x".repeat(2000));
        node.store("t", &[&long, "small"]);
        let (mut peer, link) = node.receiving(Terms {
            max_message_size: Some(500),
            is_presettled,
            .."q".into()
        });
        peer.credit(link, 9);
        peer.link_failure(link)
            .is("amqp:link:message-size-exceeded", "max-message-size");
        eventually(|| node.status("q").consumers == 0);
        // At most once is what a pre-settled link asks for.
        assert_eq!(node.contents("q").len(), if is_presettled { 0 } else { 2 });
    }
}

#[test]
fn what_a_closed_window_holds_up_counts_as_backlog() {
    let node = Node::limited(|it| it.max_subscriber_backlog = 10_000);
    node.set_queue(json!({}));
    node.store("t", &[&*"x".repeat(2000); 9]);
    let mut peer = node.peer_with(Hello {
        window: 0,
        ..Hello::default()
    });
    let link = peer.receiver("q").unwrap();
    peer.credit(link, 9);
    peer.failure().is("amqp:resource-limit-exceeded", "");
    let (mut peer, link) = node.receiving("q");
    assert_eq!(
        (peer.next(link).failures(), node.status("q").messages),
        (1, 9)
    );
}
