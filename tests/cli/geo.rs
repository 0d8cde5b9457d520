//! `topicmesh geo`.

use serde_json::{Value, json};

use crate::process::{Broker, Outcome, Process, topicmesh};

fn geo(arguments: &str) -> Outcome {
    Process::spawn(topicmesh(&["geo"]).args(arguments.split(' '))).finish()
}

#[test]
fn the_filters_attract_what_is_in_the_box() {
    let outcome = geo("51.4 -0.2 51.6 0.1 --topic bus/{lat}/{lon}/> --max-excess 0");
    assert!(outcome.stderr.contains("nothing else"), "{outcome:?}");
    let (filters, broker) = (outcome.succeeded(), Broker::start());
    let arguments: Vec<_> = filters.lines().chain(["--count", "2"]).collect();
    let subscriber = broker.subscribe(&arguments);
    let (outside, inside) = (
        ["bus/51.500000/0.150000/a", "bus/-51.500000/0.050000/b"],
        ["bus/51.500000/-0.150000/c", "bus/51.600000/0.100000/d"],
    );
    for topic in outside.iter().chain(&inside) {
        broker.run(&["pub", topic, "x", "--persistent"]).succeeded();
    }
    let expected = inside.map(|topic| format!("{topic} x\n")).concat();
    assert_eq!(subscriber.finish().succeeded(), expected);
}

#[test]
fn json_states_the_excess() {
    let printed = geo("-50 -21 -40 -20 --tile --max-filters 1 --json").succeeded();
    assert_eq!(
        serde_json::from_str::<Value>(&printed).unwrap(),
        json!({"filters": ["-4*/-20*"], "excess_percent": 10.0, "crosses_antimeridian": false})
    );
}

#[test]
fn mistakes_are_explained() {
    geo("45.3 -75.7 45.4 -75.8").failed_saying(&["west (-75.7)", "swap"]);
    geo("1 1 2 2 --topic a/{lat}").failed_saying(&["{lon}"]);
    geo("1 1 2 2 --max-excess -5").failed_saying(&["percentage"]);
    geo("1 1 2.5 2.5 --max-excess 1 --max-filters 2").failed_saying(&["least excess"]);
}
