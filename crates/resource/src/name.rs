//! What a queue may be called.

use topicmesh_topic::{MAX_LEVELS, forbidden_character};

use crate::Invalid;

/// Where dead messages go unless their queue names another place. It always exists.
pub const DEAD_MESSAGE_QUEUE: &str = "#DEAD_MSG_QUEUE";

/// The VPN of a resource that names none.
pub const DEFAULT_VPN: &str = "default";

const MAX_CHARACTERS: usize = 200;

/// Checks a name that a user chose. [`DEAD_MESSAGE_QUEUE`] passes; the broker's other names do not.
pub fn check_queue_name(name: &str) -> Result<(), Invalid> {
    // 200 characters make at most 100 levels, so `#P2P/QUE/NAME` is always a topic.
    const _: () = assert!(MAX_CHARACTERS.div_ceil(2) + 2 <= MAX_LEVELS);

    let why = if name == DEAD_MESSAGE_QUEUE {
        return Ok(());
    } else if !(1..=MAX_CHARACTERS).contains(&name.chars().count()) {
        "a name has 1 to 200 characters"
    } else if is_internal(name) {
        "names that start with `#` are the broker's own"
    } else if name.contains(['*', '?', '\'', '<', '>', '&', ';', '+', '#']) {
        "a name holds none of * ? ' < > & ; + #"
    } else if name.contains("%23") || name.contains("%2B") {
        "MQTT clients write `#` as `%23` and `+` as `%2B`, so they could not refer to it"
    } else if forbidden_character(name).is_some() {
        "a name holds no control characters"
    } else if name.split('/').any(str::is_empty) {
        "each `/` needs some text on both sides"
    } else if matches!(name, "." | "..") {
        "a URL could not refer to it"
    } else {
        return Ok(());
    };
    let name = name.into();
    Err(Invalid::QueueName { name, why })
}

/// Whether the broker made this queue for a client, so that no administrator declares it.
fn is_internal(name: &str) -> bool {
    name.starts_with('#') && name != DEAD_MESSAGE_QUEUE
}
