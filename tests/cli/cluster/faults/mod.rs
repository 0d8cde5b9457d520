//! A cluster under load that suffers one fault after another.
//!
//! `CLUSTER_FAULTS=120` makes a long run, and `CLUSTER_SEED=7` picks other faults. The seed does not
//! decide timing, so a failure may take several runs to come again.

mod fault;
mod fleet;
mod history;
mod verdicts;
mod worker;

use std::collections::BTreeMap;
use std::env;
use std::time::{Duration, SystemTime};

use fastrand::Rng;

use super::fixture::{Cluster, others};
use fault::DECK;
use fleet::{Fleet, QUEUES};
use history::{History, WORK};

/// The archive is read after this many faults, so that a long run also frees and reuses segments.
const FAULTS_TO_A_READING: usize = 40;

#[test]
fn nothing_acknowledged_is_lost_or_reordered_and_one_consumer_settles_at_a_time() {
    let setting = |name, default| env::var(name).map_or(default, |text| text.parse().unwrap());
    let faults = setting("CLUSTER_FAULTS", DECK.len());
    let seed = setting("CLUSTER_SEED", 1);
    println!("CLUSTER_SEED={seed}");
    let mut random = Rng::with_seed(seed as u64);
    let mut cluster = Cluster::formed(QUEUES);
    let fleet = Fleet::start(cluster.members.each_ref().map(|it| it.mqtt), &mut random);
    fleet.wait_for_service();

    let (mut deck, mut outages) = (DECK, BTreeMap::<_, Vec<_>>::new());
    for count in 0..faults {
        if count % DECK.len() == 0 {
            random.shuffle(&mut deck);
        }
        let (fault, leader) = (deck[count % DECK.len()], cluster.leader());
        let bystander = others(leader)[random.usize(..2)];
        let victim = [bystander, leader, leader, leader][random.usize(..4)];
        println!(
            "{} {count}: {fault:?} {}, while {} leads",
            humantime::format_rfc3339_millis(SystemTime::now()),
            cluster[victim].name,
            cluster[leader].name
        );
        let outage = fault.inflict(victim, &mut cluster, &fleet, &mut random);
        if let Some(outage) = outage.filter(|_| victim == leader) {
            println!("    publishing resumed after {outage:.2?}");
            outages.entry(fault.loss()).or_default().push(outage);
        }
        cluster.start();
        fleet.wait_for_service();
        if (count + 1) % FAULTS_TO_A_READING == 0 {
            fleet.read_archive();
        }
    }

    let history = fleet.finish();
    report(&history, outages);
    history.judge().assert_clean();
    for member in &mut cluster.members {
        member.stop();
        member.site.run(&["store", "check"]).succeeded();
    }
}

fn report(history: &History, outages: BTreeMap<&str, Vec<Duration>>) {
    let flows = history.flows_of(WORK);
    let flows: Vec<_> = flows.filter(|it| !it.deliveries.is_empty()).collect();
    let deliveries = || flows.iter().flat_map(|it| &it.deliveries);
    println!(
        "{} acknowledged; {} deliveries to {} competing connections, {} marked and {} confirmed",
        history.acknowledgements.len(),
        deliveries().count(),
        flows.len(),
        deliveries().filter(|it| it.is_marked).count(),
        deliveries().filter(|it| it.settlement.is_some()).count(),
    );
    println!("From the loss of the leader to the next acknowledged publish:");
    for (loss, mut times) in outages {
        times.sort();
        let (count, median, worst) = (times.len(), times[times.len() / 2], times[times.len() - 1]);
        println!("    {loss}, {count} times: median {median:.2?}, worst {worst:.2?}");
    }
}
