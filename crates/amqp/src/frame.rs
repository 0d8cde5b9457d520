//! Frames, and the headers that come before them (sections 2.2 and 2.3).

use crate::fault::{FRAMING_ERROR, Fault};
use crate::field::Encode;
use crate::value::Value;

/// What begins the AMQP layer.
pub const AMQP_HEADER: &[u8; 8] = b"AMQP\x00\x01\x00\x00";
/// What begins the SASL layer.
pub const SASL_HEADER: &[u8; 8] = b"AMQP\x03\x01\x00\x00";
/// A frame that only shows that its sender is alive.
pub const HEARTBEAT: &[u8; 8] = &[0, 0, 0, 8, 2, 0, 0, 0];

const HEADER_BYTES: usize = 8;

/// The layer that a frame belongs to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs, reason = "the names say it")]
pub enum Layer {
    Amqp = 0,
    Sasl = 1,
}

/// A whole frame.
#[derive(Clone, Copy, Debug)]
pub struct Frame<'a> {
    /// Which session it is for.
    pub channel: u16,
    /// Null for a heartbeat.
    pub performative: Value<'a>,
    /// What follows that.
    pub payload: &'a [u8],
}

/// What is at the start of some bytes.
#[derive(Clone, Copy, Debug)]
pub enum Split<'a> {
    /// A frame, which has been taken off them.
    Whole(Frame<'a>),
    /// Part of something that has this many bytes.
    Needs(usize),
}

/// Takes a frame off `input`. One over `limit` is refused by its declared size.
#[inline]
pub fn split<'a>(input: &mut &'a [u8], layer: Layer, limit: usize) -> Result<Split<'a>, Fault> {
    let Some(&[a, b, c, d, offset, kind, high, low]) = input.first_chunk() else {
        return Ok(Split::Needs(HEADER_BYTES));
    };
    let (size, offset) = (
        u32::from_be_bytes([a, b, c, d]) as usize,
        usize::from(offset) * 4,
    );
    if size > limit {
        return Err(Fault::new(
            FRAMING_ERROR,
            format_args!("a frame of {size} bytes is over the limit of {limit}"),
        ));
    } else if offset < HEADER_BYTES || offset > size || kind != layer as u8 {
        return Err(Fault::new(
            FRAMING_ERROR,
            "a frame has an impossible size, offset or type",
        ));
    }
    let Some(frame) = input.split_off(..size) else {
        return Ok(Split::Needs(size));
    };
    let mut payload = &frame[offset..];
    let performative = match payload {
        [] => Value::NULL,
        _ => Value::read_checked(&mut payload)?,
    };
    Ok(Split::Whole(Frame {
        channel: u16::from_be_bytes([high, low]),
        performative,
        payload,
    }))
}

/// Appends a frame up to its payload of `payload_bytes`, which the caller must send next.
#[inline]
pub fn write_head(
    layer: Layer,
    channel: u16,
    performative: &impl Encode,
    payload_bytes: usize,
    out: &mut Vec<u8>,
) {
    let (start, [high, low]) = (out.len(), channel.to_be_bytes());
    out.extend([0, 0, 0, 0, 2, layer as u8, high, low]);
    performative.encode(out);
    let size = (out.len() - start + payload_bytes) as u32;
    out[start..start + 4].copy_from_slice(&size.to_be_bytes());
}

/// Appends an AMQP frame without a payload.
#[inline]
pub fn write(channel: u16, performative: &impl Encode, out: &mut Vec<u8>) {
    write_head(Layer::Amqp, channel, performative, 0, out);
}
