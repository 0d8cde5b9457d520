//! Whole members on a simulated network, clock and disks, under faults that follow from a seed.
//!
//! `SIMULATION_SEEDS=1000` runs more, and `SIMULATION_SEED=7` only that one.

mod history;
mod host;
mod world;

use std::time::Duration;

use fastrand::Rng;
use topicmesh_log::Disk;
use topicmesh_log::simulation::Failure;

use host::Order;
use world::{NAMES, World};

fn setting(name: &str) -> Option<u64> {
    std::env::var(name).ok().map(|text| text.parse().unwrap())
}

#[test]
fn nothing_committed_is_lost_whatever_befalls_the_members() {
    let (first, mut reigns) = (setting("SIMULATION_SEED"), 0);
    let count = setting("SIMULATION_SEEDS").unwrap_or(if first.is_some() { 1 } else { 4 });
    let seeds = first.unwrap_or(0)..first.unwrap_or(0) + count;
    for seed in seeds {
        println!("SIMULATION_SEED={seed}");
        let (mut world, mut dice) = (World::new(seed), Rng::with_seed(seed));
        world.settle();
        (0..25).for_each(|_| strike(&mut world, &mut dice));
        world.settle();
        reigns += world.history.borrow().reigns;
        world.verify_every_disk();
    }
    assert!(reigns > 3 * count, "the faults are too mild");
}

/// One fault, and some time for it to tell. Faults pile up until one of the mending ones comes.
fn strike(world: &mut World, dice: &mut Rng) {
    let leader = world.history.borrow().leader;
    let [anyone, other] = [(); 2].map(|()| dice.choice(NAMES).unwrap());
    let victim = if dice.bool() { leader } else { anyone };
    let fault = dice.u8(..13);
    println!(
        "{:?}: fault {fault} on {victim}, {other}",
        world.sim.elapsed()
    );
    match fault {
        0 | 1 => world.cut_power(victim),
        2 => world.disk(victim).fail_after(
            dice.u64(..30),
            dice.choice([Failure::Halt, Failure::Sync]).unwrap(),
        ),
        3 => NAMES
            .iter()
            .filter(|it| **it != victim)
            .for_each(|it| world.sim.partition(victim, *it)),
        4 if victim != other => world.sim.partition_oneway(victim, other),
        5 => NAMES
            .iter()
            .filter(|it| **it != victim)
            .for_each(|it| world.sim.hold(victim, *it)),
        6 => NAMES.iter().for_each(|it| world.cut_power(it)),
        // Losing two stores at once may lose the majority for good, as it should.
        7 => {
            world.settle();
            world.wipe(victim);
        }
        8 => {
            world.settle();
            world.damage(victim);
        }
        9 => {
            let members = world.settle();
            let outsider = NAMES
                .into_iter()
                .find(|it| !members.iter().any(|name| name == it));
            world.history.borrow_mut().order =
                Some(outsider.map_or(Order::Remove(victim), Order::Add));
        }
        _ => world.mend(),
    }
    world.pass(Duration::from_millis(dice.u64(..2500)));
}

#[test]
fn a_member_that_lost_its_store_gives_no_majority() {
    let mut world = World::new(1);
    world.settle();
    let leader = world.history.borrow().leader;
    let [witness, laggard] = world.followers_of(leader);
    world.sim.partition(leader, laggard);
    world.pass(Duration::from_secs(1));

    // The only other copy of the last second's entries is with the leader.
    world.wipe(witness);
    world.cut_power(leader);
    world.sim.bounce(witness);
    let reigns = world.history.borrow().reigns;
    world.pass(Duration::from_secs(10));
    assert_eq!(world.history.borrow().reigns, reigns);

    world.settle();
    world.verify_every_disk();
}

#[test]
fn a_snapshot_that_is_broken_off_goes_on_where_it_was() {
    let mut world = World::new(2);
    world.history.borrow_mut().backlog = 8000;
    world.until("a backlog", |it| {
        it.history.borrow().acknowledged.len() >= 7000
    });
    world.history.borrow_mut().is_idle = true;
    world.settle();
    let [newcomer, _] = world.followers_of(world.history.borrow().leader);
    let whole = world.log_bytes(newcomer);

    world.wipe(newcomer);
    world.sim.bounce(newcomer);
    world.until("half a snapshot", |it| it.log_bytes(newcomer) > whole / 2);
    world.cut_power(newcomer);
    world.sim.bounce(newcomer);
    let mut most = 0;
    world.until("the rest", |it| {
        most = most.max(it.log_bytes(newcomer));
        it.history.borrow().is_healthy_since(it.disturbed_at)
    });

    assert!(
        most < whole + whole / 4,
        "{most} bytes for a store of {whole}"
    );
    world.verify_every_disk();
}

#[test]
fn a_follower_with_a_full_disk_stops_new_messages_until_some_are_taken() {
    let mut world = World::new(3);
    world.settle();
    let [cramped, _] = world.followers_of(world.history.borrow().leader);
    let disk = world.disk(cramped);
    disk.set_capacity(disk.used() + (300 << 10));
    world.history.borrow_mut().backlog = 1000;
    world.until("a full disk", |it| {
        it.problem_of(cramped).as_deref() == Some("has a full disk")
    });
    world.pass(Duration::from_secs(2));
    let (held, reigns) = (
        world.history.borrow().acknowledged.len(),
        world.history.borrow().reigns,
    );
    world.pass(Duration::from_secs(2));
    assert!(held == world.history.borrow().acknowledged.len() && held < 1000);

    world.history.borrow_mut().backlog = 100;
    world.until("room", |it| it.problem_of(cramped).is_none());
    assert_eq!(world.history.borrow().reigns, reigns);
    world.verify_every_disk();
}

#[test]
fn a_newcomer_whose_disk_is_too_small_holds_nobody_up() {
    let mut world = World::new(4);
    world.history.borrow_mut().backlog = 1000;
    world.until("a backlog", |it| {
        it.history.borrow().acknowledged.len() == 1000
    });
    world.pass(Duration::from_secs(10));
    let [cramped, _] = world.followers_of(world.history.borrow().leader);
    world.wipe(cramped);
    world.disk(cramped).set_capacity(200 << 10);
    world.sim.bounce(cramped);
    world.until("a full disk", |it| {
        it.problem_of(cramped).as_deref() == Some("has a full disk")
    });
    world.pass(Duration::from_secs(3));
    let newest = |it: &World| it.history.borrow().acknowledged.keys().last().copied();
    let before = newest(&world);
    world.pass(Duration::from_secs(1));
    assert!(newest(&world) > before);

    world.disk(cramped).set_capacity(1 << 30);
    world.verify_every_disk();
}

#[test]
fn a_member_whose_checkpoints_are_gone_is_repaired() {
    let mut world = World::new(5);
    world.settle();
    world.pass(Duration::from_secs(10));
    let [member, _] = world.followers_of(world.history.borrow().leader);
    world.history.borrow_mut().is_idle = true;
    world.wipe(member);
    world.settle();

    world.cut_power(member);
    let disk = world.disk(member);
    let names = || disk.list().unwrap().into_iter();
    names()
        .filter(|it| it.starts_with("checkpoint"))
        .for_each(|it| disk.remove(&it).unwrap());
    disk.sync().unwrap();
    world.settle();
    assert!(names().any(|it| it.ends_with(".damaged")));
    world.verify_every_disk();
}
