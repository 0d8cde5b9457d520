use serde::{Deserialize, Deserializer, Serialize};
use utoipa::ToSchema;

use crate::{Policy, Queue, spelling};

/// What the `[[...]]` tables of a file declare.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Resources {
    /// The queues.
    #[serde(rename = "queue", deserialize_with = "Resources::read_queues")]
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub queues: Vec<Queue>,
    /// The policies.
    #[serde(rename = "policy", deserialize_with = "Resources::read_policies")]
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub policies: Vec<Policy>,
}

impl Resources {
    /// Reads and checks `[[queue]]` tables, for a file that holds more than resources.
    pub fn read_queues<'de, D: Deserializer<'de>>(from: D) -> Result<Vec<Queue>, D::Error> {
        spelling::checked(from)
    }

    /// Reads and checks `[[policy]]` tables, for a file that holds more than resources.
    pub fn read_policies<'de, D: Deserializer<'de>>(from: D) -> Result<Vec<Policy>, D::Error> {
        spelling::checked(from)
    }
}
