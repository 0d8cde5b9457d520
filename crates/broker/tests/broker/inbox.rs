//! Each client's private inbox.

use topicmesh_mqtt::Property::{RequestResponseInformation, ResponseTopic};
use topicmesh_mqtt::{Connect, Reason, Version};

use crate::client::{Client, hello, list};
use crate::node::Node;

/// A client that listens on its inbox, and the inbox topic.
fn listening(node: &Node, client_id: &str) -> (Client, String) {
    let (mut client, asking) = (node.open(), list(&[RequestResponseInformation(true)]));
    let connack = client.greet(Connect {
        properties: asking.as_properties(),
        ..hello(client_id)
    });
    let inbox = connack
        .properties
        .response_information()
        .unwrap()
        .to_owned();
    client.subscribe(&format!("{inbox}/#"));
    (client, inbox)
}

#[test]
fn an_answer_reaches_the_inbox_that_the_request_named() {
    let node = Node::start_with(|settings| settings.node_name = "ottawa".into());
    let ((mut asker, inbox), mut service) = (listening(&node, "asker"), node.subscriber("time"));
    assert!(inbox.starts_with("$P2P/v:ottawa/"), "{inbox}");
    asker.publish_with("time", "", &[ResponseTopic(&format!("{inbox}/1"))]);
    let request = service.message();
    service.publish(
        request.properties.as_properties().response_topic().unwrap(),
        "noon",
    );
    let answer = asker.message();
    assert_eq!(
        (answer.text(), &answer.topic),
        ("noon", &format!("{inbox}/1"))
    );
}

#[test]
fn reply_to_tells_a_client_its_own_inbox_and_nobody_else() {
    let node = Node::start();
    let (mut other, other_inbox) = listening(&node, "other");
    other.subscribe("$SYS/#");
    other.subscribe("$SYS/client/reply-to");
    assert_eq!(other.message().text(), other_inbox);

    let mut old = node.speaking(Version::V3);
    old.subscribe("$SYS/client/reply-to");
    let told = old.message();
    assert_eq!(told.topic, "$SYS/client/reply-to");
    old.subscribe(told.text());
    node.publish(&[told.text()]);
    assert_eq!(old.topics(), [told.text()]);
    assert_eq!(other.settle(), []);
}

#[test]
fn no_filter_reaches_another_clients_inbox() {
    let node = Node::start();
    let ((mut owner, inbox), (mut other, own)) =
        (listening(&node, "owner"), listening(&node, "other"));
    let (id, own_id) = (
        inbox.rsplit('/').next().unwrap(),
        own.rsplit('/').next().unwrap(),
    );
    let refused = [
        inbox.clone(),
        format!("{inbox}/#"),
        format!("{inbox}/+"),
        format!("$P2P/+/{id}/x"),
        format!("$P2P/+/{own_id}/#"),
        format!("$native/{inbox}/>"),
        format!("$native/#P2P/v:local/{id}/>"),
        format!("$native/#P2P/v:local/{}*/>", &own_id[..1]),
        "$P2P/#".into(),
        "$P2P/v:local/+/#".into(),
        "$native/#P2P/>".into(),
        "$native/#P2P/*/*/*".into(),
        "$native/#P2P*/>".into(),
        "$native/#P*/>".into(),
        "$native/#*/>".into(),
    ];
    let harmless = [
        "#",
        "+/#",
        "+/+/+/x",
        "$native/>",
        "$native/*/>",
        "$native/$*/>",
        "$native/$P2P*/>",
        "%23P2P/#",
    ];
    for prefix in ["", "$share/g/", "$noexport/", "$noexport/$share/g/"] {
        for filter in &refused {
            let filter = format!("{prefix}{filter}");
            assert_eq!(
                other.try_subscribe(&filter),
                Reason::NOT_AUTHORIZED,
                "{filter}"
            );
        }
        for filter in harmless {
            other.subscribe(&format!("{prefix}{filter}"));
        }
    }
    let topics = [inbox.as_str(), &format!("{inbox}/x")];
    node.publish(&topics);
    assert_eq!(owner.topics(), topics);
    assert_eq!(other.settle(), []);
    assert_eq!(
        node.broker.tally("SUBSCRIBE_DENIED"),
        4 * refused.len() as u64
    );
}

#[test]
fn taking_over_a_client_id_does_not_take_its_inbox() {
    let node = Node::start();
    let ((_first, earlier), (mut second, later)) =
        (listening(&node, "same"), listening(&node, "same"));
    assert_ne!(earlier, later);
    assert_eq!(second.try_subscribe(&earlier), Reason::NOT_AUTHORIZED);
}
