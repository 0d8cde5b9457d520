use fastrand::Rng;
use topicmesh_survey::{BadLine, Draft, List, MAX_LINE_BYTES, Survey};

use crate::traffic::{catalog, discover, discover_with, templates, topic};

fn repeated(topics: &[&str], times: usize) -> Vec<String> {
    topics.repeat(times).into_iter().map(String::from).collect()
}

#[test]
fn a_few_ids_are_no_enumeration_however_often_they_recur() {
    let topics = ["fleet/moved/v1/vin4321/17", "fleet/moved/v1/vin8765/4"];
    for times in [1, 500] {
        let found = discover(&repeated(&topics, times));
        assert_eq!(templates(&found), ["fleet/moved/v1/{vin-id}/{id}"]);
        assert!(found.identify(topic("fleet/moved/v1/vin1/99")).is_some());
        assert!(found.identify(topic("fleet/moved/v1/vin1/x")).is_none());
    }
}

#[test]
fn words_are_an_enumeration_only_once_they_recur() {
    let topics = ["users/alice/login", "users/bob/login", "users/carol/login"];
    let takes_another = |times| {
        let found = discover(&repeated(&topics, times));
        assert_eq!(found.events().len(), 1);
        found.identify(topic("users/dave/login")).is_some()
    };
    assert!(takes_another(1) && !takes_another(20));
}

#[test]
fn versions_and_different_shapes_stay_apart_even_in_a_short_list() {
    let found = discover(&[
        "shop/order/placed/v1/12",
        "shop/order/shipped/v1/13",
        "shop/order/placed/v2/14",
        "shop/user/created/v1/15",
        "shop/user/moved/v1/45.42/-75.69",
    ]);
    assert_eq!(
        templates(&found),
        [
            "shop/order/placed/v2/{id}",
            "shop/order/{action}/v1/{id}",
            "shop/user/created/v1/{id}",
            "shop/user/moved/v1/{latitude}/{longitude}",
        ]
    );
}

#[test]
fn any_topics_give_a_valid_catalog_that_covers_them() {
    const LEVELS: [&str; 24] = [
        "", "a", "b", "A", "v1", "v2", "v300", "*", ">", "+", "a*", "{x}", "}", " a", "a ", "\"",
        "\\", "!a", "é", "12", "-0.5", "id77", "a@b", "x$client",
    ];
    for seed in 0..300 {
        let rng = &mut Rng::with_seed(seed);
        let levels = rng.choose_multiple(LEVELS, 5);
        let mut topics = Vec::from_iter((0..rng.usize(1..60)).map(|_| {
            Vec::from_iter((0..rng.usize(2..5)).map(|_| *rng.choice(&levels).unwrap())).join("/")
        }));
        topics.extend_from_within(..rng.usize(..topics.len()));
        discover(&topics);
    }
}

#[test]
fn memory_is_bounded_however_many_words_there_are() {
    let (rng, limit) = (&mut Rng::with_seed(1), 256 << 10);
    let mut word = || String::from_iter((0..8).map(|_| rng.lowercase()));
    let topics = Vec::from_iter((0..10_000).map(|_| format!("chat/{}/said/{}", word(), word())));
    let mut survey = Survey::with_limit(limit);
    for text in &topics {
        survey.add(topic(text));
        assert!(survey.bytes() < limit);
    }
    let found = discover_with(Survey::with_limit(limit), &topics);
    assert_eq!(templates(&found), ["chat/{chat-id}/said/{said-id}"]);
}

#[test]
fn what_does_not_fit_is_counted_as_not_covered() {
    let rng = &mut Rng::with_seed(1);
    let topics = Vec::from_iter(
        (0..500).map(|_| String::from_iter((0..20).map(|_| if rng.bool() { "a/" } else { "/" }))),
    );
    let mut survey = Survey::with_limit(200 << 10);
    topics.iter().for_each(|it| survey.add(topic(it)));
    survey.add(topic("#LOG/INFO"));
    assert!(survey.bytes() < 210 << 10);
    let findings = survey.finish();
    let text = Draft::new(&findings, "other").to_string();
    let found = catalog(&text);
    let missed = topics
        .iter()
        .filter(|it| found.identify(topic(it)).is_none())
        .count()
        + 1;
    assert!(
        missed > 400 && text.contains(&format!("Not covered: {missed}.")),
        "{text}"
    );
}

#[test]
fn a_list_is_read_as_people_save_it() {
    let mut list = List::default();
    assert_eq!(list.read(b"\xef\xbb\xbfa/b\r\n"), Ok(Some(topic("a/b"))));
    assert_eq!(list.read(b" \r\n"), Ok(None));
    assert_eq!(list.read(b"\xff\xfea\0"), Err(BadLine::Encoding(3)));
    assert_eq!(list.read(&[b'a'; MAX_LINE_BYTES]), Err(BadLine::TooLong(4)));
    assert!(matches!(list.read(b"a\tb"), Err(BadLine::Invalid(5, _))));
}

#[test]
fn each_first_level_is_a_domain_even_beside_an_open_one() {
    let found = discover(&["spBv1.0/NDATA", "home/door", "1234/status", "/hfp/7"]);
    let prefixes = Vec::from_iter(found.domains().iter().map(|it| it.prefix.to_string()));
    assert_eq!(prefixes, ["*", "/*", "home", "spBv1.0"]);
}
