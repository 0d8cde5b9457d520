//! The index's memory follows its live subscriptions.

use topicmesh_topic::{Filter, Index};

const MANY: u32 = 20_000;
/// Tables of up to 64 slots are never shrunk.
const SMALL: usize = 16 << 10;

fn filter(number: u32) -> Filter<'static> {
    let text = format!("fleet/{number}/*/v{}*/>", number % 100);
    Filter::native(&text).unwrap().into_owned()
}

fn index_of(numbers: impl Iterator<Item = u32>, holder: fn(u32) -> u32) -> Index<u32, ()> {
    let mut index = Index::default();
    for number in numbers {
        index.insert(&filter(number), holder(number), ());
    }
    index
}

#[test]
fn memory_returns_when_every_holder_leaves() {
    let mut index = index_of(0..MANY, |number| number);
    assert!(index.table_bytes() > 100 * SMALL);
    for number in 0..MANY {
        index.remove(&filter(number), number);
    }
    assert!(index.table_bytes() < SMALL, "{}", index.table_bytes());
}

#[test]
fn memory_returns_when_one_large_holder_leaves_in_steps() {
    let mut index = index_of(0..MANY, |_| 0);
    let mut steps = 1;
    while index.remove_some(0, 1000) {
        steps += 1;
    }
    assert_eq!(steps, MANY / 1000);
    assert!(index.table_bytes() < SMALL, "{}", index.table_bytes());
}

#[test]
fn scattered_survivors_do_not_pin_memory() {
    let survives = |number: &u32| number.is_multiple_of(100);
    for holder in [|number| number, |_| 0] {
        let mut index = index_of(0..MANY, holder);
        for number in (0..MANY).filter(|number| !survives(number)) {
            index.remove(&filter(number), holder(number));
        }
        let fresh = index_of((0..MANY).filter(survives), holder).table_bytes();
        let kept = index.table_bytes();
        assert!(kept <= 5 * fresh, "{kept} bytes kept, {fresh} needed");
    }
}

#[test]
fn memory_stays_flat_while_filters_come_and_go() {
    const LIVE: u32 = 500;
    let mut index = index_of(0..LIVE, |number| number);
    let at_first = index.table_bytes();
    for number in 0..MANY {
        index.remove(&filter(number), number);
        index.insert(&filter(number + LIVE), number + LIVE, ());
    }
    let at_last = index.table_bytes();
    assert!(at_last <= 2 * at_first, "{at_first} grew to {at_last}");
}

#[test]
fn looking_for_an_absent_filter_stores_nothing() {
    let mut index = index_of(0..10, |_| 0);
    let before = index.table_bytes();
    for number in 10..1000 {
        assert!(!index.contains(&filter(number), number));
        assert_eq!(index.remove(&filter(number), number), None);
        assert!(!index.remove_some(number, 1));
    }
    assert_eq!(index.table_bytes(), before);
}
