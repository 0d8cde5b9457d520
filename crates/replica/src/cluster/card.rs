//! What two members tell each other first.

use super::Member;
use super::office::has_majority;
use crate::field::Field;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Card {
    pub name: String,
    pub standing: Standing,
    /// Whether a majority follows it.
    pub leads: bool,
    /// Whom it takes for the members, in order.
    pub roster: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Standing {
    /// It is reading its disk.
    Starting,
    /// It has no data.
    Blank,
    /// It has the data of a single node.
    Single,
    /// It waits to be repaired by its cluster, if it still knows which that is.
    Damaged(Option<u64>),
    Member {
        cluster: u64,
        id: u64,
    },
}

impl Standing {
    pub fn cluster(self) -> Option<u64> {
        match self {
            Self::Damaged(cluster) => cluster,
            Self::Member { cluster, .. } => Some(cluster),
            _ => None,
        }
    }

    /// As the end of a sentence about a member.
    pub fn describe(self) -> &'static str {
        match self {
            Self::Starting => "is reading its data directory",
            Self::Blank => "has no data",
            Self::Single => "has the data of a single node",
            Self::Damaged(_) => "has a damaged store",
            Self::Member { .. } => "answers",
        }
    }
}

impl Member {
    pub(super) fn card(&self) -> Card {
        let standing = self.0.standing.lock().0;
        let metrics = self.metrics();
        Card {
            name: self.name().to_string(),
            standing,
            leads: metrics.as_ref().is_some_and(has_majority),
            roster: Vec::from_iter(self.roster(metrics.as_ref()).into_iter().map(|it| it.name)),
        }
    }
}

impl Field for Card {
    fn put(&self, output: &mut Vec<u8>) {
        (
            (self.name.clone(), self.standing),
            (self.leads, self.roster.clone()),
        )
            .put(output);
    }

    fn take(input: &mut &[u8]) -> Option<Self> {
        let ((name, standing), (leads, roster)) = Field::take(input)?;
        Some(Self {
            name,
            standing,
            leads,
            roster,
        })
    }
}

impl Field for Standing {
    fn put(&self, output: &mut Vec<u8>) {
        match *self {
            Self::Starting => 0_u8.put(output),
            Self::Blank => 1_u8.put(output),
            Self::Single => 2_u8.put(output),
            Self::Damaged(cluster) => (3_u8, cluster).put(output),
            Self::Member { cluster, id } => (4_u8, (cluster, id)).put(output),
        }
    }

    fn take(input: &mut &[u8]) -> Option<Self> {
        match u8::take(input)? {
            0 => Some(Self::Starting),
            1 => Some(Self::Blank),
            2 => Some(Self::Single),
            3 => Field::take(input).map(Self::Damaged),
            4 => Field::take(input).map(|(cluster, id)| Self::Member { cluster, id }),
            _ => None,
        }
    }
}
