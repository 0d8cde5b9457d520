//! The faults. Each is mended before the next begins.

use std::fs::{self, File};
use std::os::unix::fs::FileExt;
use std::thread;
use std::time::{Duration, Instant};

use fastrand::Rng;

use super::fleet::Fleet;
use crate::cluster::fixture::{ALL, Cluster, others};
use crate::cluster::member::Member;
use crate::cluster::network::Cut;

#[derive(Clone, Copy, Debug)]
pub enum Fault {
    Kill,
    /// With SIGTERM.
    Stop,
    Pause,
    /// A pause that may end before, while or after the others elect.
    Stall,
    Isolate(Cut),
    /// Only the connections that the victim makes, or only those that it takes, or those of one peer.
    CutPartly,
    /// A pause, during which the leader of the other two is killed.
    PauseAndKillNext,
    KillAll,
    Wipe,
    Damage,
}

/// Faults are dealt from this, so that even a short run has every kind.
pub const DECK: [Fault; 12] = [
    Fault::Kill,
    Fault::Kill,
    Fault::Stop,
    Fault::Pause,
    Fault::Stall,
    Fault::Isolate(Cut::BlackHole),
    Fault::Isolate(Cut::Reset),
    Fault::CutPartly,
    Fault::PauseAndKillNext,
    Fault::KillAll,
    Fault::Wipe,
    Fault::Damage,
];

impl Fault {
    /// How the other members lose the victim.
    pub fn loss(self) -> &'static str {
        match self {
            Self::Kill | Self::KillAll | Self::Wipe | Self::Damage => "killed",
            Self::Stop => "stopped",
            Self::Pause | Self::Stall | Self::PauseAndKillNext => "paused",
            Self::Isolate(_) | Self::CutPartly => "cut off",
        }
    }

    /// If the other two members must serve meanwhile, returns how long publishing took to resume.
    pub fn inflict(
        self,
        victim: usize,
        cluster: &mut Cluster,
        fleet: &Fleet,
        random: &mut Rng,
    ) -> Option<Duration> {
        let begun = Instant::now();
        // The length of a fault is an input, and nothing waits on it.
        let length = Duration::from_millis(random.u64(..2500));
        let outage = || {
            let resumed = fleet.next_acknowledgement(Instant::now());
            thread::sleep(length.saturating_sub(begun.elapsed()));
            Some(resumed - begun)
        };
        match self {
            Self::Kill | Self::Wipe | Self::Damage => {
                cluster[victim].kill();
                let outage = outage();
                match self {
                    Self::Wipe => cluster[victim].wipe(),
                    Self::Damage => damage(&cluster[victim], random),
                    _ => {}
                }
                outage
            }
            // A member that is stopping may still acknowledge, so this counts until it has gone.
            Self::Stop => {
                cluster[victim].stop();
                outage()
            }
            Self::Pause | Self::PauseAndKillNext => {
                cluster[victim].signal("STOP");
                let outage = outage();
                if let Self::PauseAndKillNext = self {
                    let next = cluster.leader_of(&others(victim));
                    cluster[next].kill();
                }
                cluster[victim].signal("CONT");
                fleet.next_acknowledgement(Instant::now());
                outage
            }
            Self::Stall => {
                cluster[victim].signal("STOP");
                thread::sleep(length);
                cluster[victim].signal("CONT");
                None
            }
            Self::Isolate(how) => {
                cluster.network.isolate(victim, how);
                let (cut, outage) = (Instant::now(), outage());
                let isolation = (victim, cut..Instant::now());
                fleet.history().isolations.push(isolation);
                cluster.network.mend();
                outage
            }
            Self::CutPartly => {
                let how = [Cut::BlackHole, Cut::Reset, Cut::Unanswered][random.usize(..3)];
                let (shape, peer) = (random.usize(..3), others(victim)[random.usize(..2)]);
                println!("    {how:?} {}", ["out", "in", "with one peer"][shape]);
                cluster.network.cut(how, |from, to| match shape {
                    0 => from == victim,
                    1 => to == victim,
                    _ => [(victim, peer), (peer, victim)].contains(&(from, to)),
                });
                // Long enough for a member that hears no leader to disturb the others.
                thread::sleep(Duration::from_secs(1) + length);
                outage();
                cluster.network.mend();
                None
            }
            Self::KillAll => {
                ALL.into_iter().for_each(|member| cluster[member].kill());
                None
            }
        }
    }
}

/// Flips a bit in the newest checkpoint or segment, or cuts the file short.
fn damage(member: &Member, random: &mut Rng) {
    let newest = |text| {
        let mut files = member.files(text).into_iter();
        files.rfind(|it| it.extension().is_none_or(|it| it != "damaged"))
    };
    let checkpoint = newest("checkpoint-").filter(|_| random.u8(..3) == 0);
    let path = checkpoint.or_else(|| newest(".log")).unwrap();
    let bytes = fs::read(&path).unwrap();
    let blank = bytes.chunks(4096).position(|it| it == [0; 4096]);
    let written = blank.map_or(bytes.len(), |pages| pages * 4096);
    let at = random.usize(..written.max(1));
    let file = File::options().write(true).open(&path).unwrap();
    let name = path.file_name().unwrap().display();
    if random.bool() {
        println!("    {name} is cut short at {at}");
        file.set_len(at as u64).unwrap();
    } else {
        println!("    {name} has a bit flipped at {at}");
        file.write_all_at(&[bytes[at] ^ 1], at as u64).unwrap();
    }
}
