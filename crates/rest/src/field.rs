//! What a value means, whether a header or a field of JSON holds it. `place` is its name there.

use std::time::Duration;

use bumpalo::Bump;
use topicmesh_message::{MAX_PRIORITY, Message, Mode, Origin, Property, Retention, VpnId};
use topicmesh_topic::{QUEUE_PREFIX, Topic};

use crate::error::Error;

const DIRECT: &str = "direct";
const NON_PERSISTENT: &str = "non-persistent";
const PERSISTENT: &str = "persistent";

/// The broker sets the VPN when it admits the message.
pub fn message<'a>(
    topic: Topic<'a>,
    payload: &'a [u8],
    properties: &'a [Property<'a>],
    mode: Mode,
    retain: bool,
) -> Message<'a> {
    Message {
        topic,
        payload,
        properties,
        mode,
        retention: match retain {
            true => Retention::Asked,
            false => Retention::None,
        },
        vpn: VpnId::DEFAULT,
        origin: Origin::Http,
    }
}

pub fn queue_topic<'a>(
    name: &str,
    place: &'static str,
    arena: &'a Bump,
) -> Result<Topic<'a>, Error> {
    if name.is_empty() {
        return Err(Error::value(place, "the name of a queue"));
    }
    let topic = bumpalo::format!(in arena, "{}{}", QUEUE_PREFIX, name).into_bump_str();
    Topic::new(topic).map_err(|why| Error::Topic(place, why))
}

/// The mode, and the property that goes with it.
pub fn mode(text: &[u8], place: &str) -> Result<(Mode, Option<Property<'static>>), Error> {
    let is = |name: &str| text.eq_ignore_ascii_case(name.as_bytes());
    if is(DIRECT) {
        Ok((Mode::Direct, None))
    } else if is(PERSISTENT) {
        Ok((Mode::Persistent, None))
    } else if is(NON_PERSISTENT) {
        Ok((Mode::Persistent, Some(Property::NonPersistent)))
    } else {
        Err(Error::value(place, "direct, non-persistent or persistent"))
    }
}

pub fn mode_name(message: &Message<'_>) -> &'static str {
    match message.mode {
        Mode::Direct => DIRECT,
        _ if message.properties.contains(&Property::NonPersistent) => NON_PERSISTENT,
        _ => PERSISTENT,
    }
}

/// As in JMS, 0 means for ever.
pub fn time_to_live(millis: u64) -> Option<Property<'static>> {
    (millis > 0).then(|| Property::TimeToLive(Duration::from_millis(millis)))
}

/// Never 0, or a message that is about to expire would seem to last for ever.
pub fn millis_to_live(time: Duration) -> u64 {
    millis(time).max(1)
}

pub fn millis(time: Duration) -> u64 {
    time.as_millis().try_into().unwrap_or(u64::MAX)
}

pub fn priority(number: Option<u64>, place: &str) -> Result<Property<'static>, Error> {
    let priority = number.and_then(|number| u8::try_from(number).ok());
    priority
        .filter(|&priority| priority <= MAX_PRIORITY)
        .map(Property::Priority)
        .ok_or_else(|| Error::value(place, "from 0 to 9"))
}

pub fn idempotency_key<'a>(key: &'a str, place: &str) -> Result<Property<'a>, Error> {
    match key {
        "" => Err(Error::value(place, "left out, if it is empty")),
        _ => Ok(Property::MessageId(key)),
    }
}
