//! WebSocket framing (RFC 6455, section 5) as a stream of bytes.
//!
//! MQTT packets need not line up with frames, so payloads are unmasked in place as they arrive
//! and no frame is ever gathered whole.

use std::io::Cursor;

use arrayvec::ArrayVec;
use tungstenite::protocol::frame::FrameHeader;
use tungstenite::protocol::frame::coding::{Control, Data, OpCode};

use crate::ending::Ending;

const MAX_HEADER_BYTES: usize = 14;
const MAX_CONTROL_BYTES: usize = 125;

type Header = ArrayVec<u8, MAX_HEADER_BYTES>;

pub struct Deframer {
    early_bytes: Vec<u8>,
    /// The part of the next header that has arrived.
    header: Header,
    frame: Option<Frame>,
    control_payload: ArrayVec<u8, MAX_CONTROL_BYTES>,
    within_message: bool,
}

struct Frame {
    control: Option<Control>,
    remaining: u64,
    /// Rotated so that its first byte masks the next byte of payload.
    mask: [u8; 4],
}

impl Deframer {
    pub fn new(early_bytes: Vec<u8>) -> Self {
        Self {
            early_bytes,
            header: Header::new(),
            frame: None,
            control_payload: ArrayVec::new(),
            within_message: false,
        }
    }

    /// Moves bytes that came with the handshake into `buffer`, if any are left.
    pub fn take_early_bytes(&mut self, buffer: &mut [u8]) -> Option<usize> {
        let count = self.early_bytes.len().min(buffer.len());
        (count > 0).then(|| {
            buffer[..count].copy_from_slice(&self.early_bytes[..count]);
            self.early_bytes = self.early_bytes.split_off(count);
            count
        })
    }

    /// Moves the data in `wire` to its start and returns its length, with the reason if the
    /// stream ends there. Pings are answered through `send`.
    pub fn strip(
        &mut self,
        wire: &mut [u8],
        mut send: impl FnMut(&[u8]),
    ) -> (usize, Option<Ending>) {
        let (mut from, mut to) = (0, 0);
        loop {
            let Some(frame) = &mut self.frame else {
                match self.read_header(&wire[from..]) {
                    Ok(Some(used)) => from += used,
                    Ok(None) => return (to, None),
                    Err(fault) => return (to, Some(Ending::WebSocket(fault))),
                }
                continue;
            };
            let count = frame.remaining.min((wire.len() - from) as u64) as usize;
            frame.unmask(&mut wire[from..from + count]);
            if frame.control.is_some() {
                self.control_payload
                    .extend(wire[from..from + count].iter().copied());
            } else {
                wire.copy_within(from..from + count, to);
                to += count;
            }
            from += count;
            match frame.control {
                _ if frame.remaining > 0 => return (to, None),
                Some(Control::Close) => return (to, Some(Ending::Left)),
                Some(Control::Ping) => send(&whole_frame(
                    OpCode::Control(Control::Pong),
                    &self.control_payload,
                )),
                _ => {}
            }
            self.control_payload.clear();
            self.frame = None;
        }
    }

    /// Starts the next frame and returns how much of `input` that took, or keeps it all.
    fn read_header(&mut self, input: &[u8]) -> Result<Option<usize>, &'static str> {
        let known = self.header.len();
        self.header
            .extend(input.iter().copied().take(MAX_HEADER_BYTES - known));
        let mut cursor = Cursor::new(&self.header);
        let parsed = FrameHeader::parse(&mut cursor).map_err(|_| "an unknown opcode")?;
        let Some((header, remaining)) = parsed else {
            return Ok(None);
        };
        let used = cursor.position() as usize - known;
        self.header.clear();
        if header.rsv1 || header.rsv2 || header.rsv3 {
            return Err("a reserved bit is set");
        }
        let control = match (header.opcode, self.within_message) {
            (OpCode::Control(control), _)
                if header.is_final && remaining <= MAX_CONTROL_BYTES as u64 =>
            {
                Some(control)
            }
            (OpCode::Control(_), _) => return Err("a control frame is fragmented or too long"),
            (OpCode::Data(Data::Binary), false) | (OpCode::Data(Data::Continue), true) => {
                self.within_message = !header.is_final;
                None
            }
            (OpCode::Data(Data::Text), _) => return Err("MQTT must be sent in binary frames"),
            (OpCode::Data(_), _) => return Err("the fragments of a message are out of order"),
        };
        let mask = header.mask.ok_or("a frame is not masked")?;
        self.frame = Some(Frame {
            control,
            remaining,
            mask,
        });
        Ok(Some(used))
    }
}

impl Frame {
    fn unmask(&mut self, payload: &mut [u8]) {
        let (words, tail) = payload.as_chunks_mut();
        for word in words {
            *word = (u32::from_ne_bytes(*word) ^ u32::from_ne_bytes(self.mask)).to_ne_bytes();
        }
        tail.iter_mut()
            .zip(self.mask)
            .for_each(|(byte, mask)| *byte ^= mask);
        self.mask.rotate_left(tail.len());
        self.remaining -= payload.len() as u64;
    }
}

/// The header of a frame that carries `length` bytes of MQTT.
pub fn binary_header(length: usize) -> Header {
    header(OpCode::Data(Data::Binary), length)
}

/// Frames a connection's last MQTT bytes, and adds the closing handshake.
pub fn farewell(mqtt: &[u8], ending: &Ending) -> Vec<u8> {
    let status: u16 = match ending {
        Ending::WebSocket(_) => 1002,
        Ending::Stopping => 1001,
        _ => 1000,
    };
    let data = (!mqtt.is_empty()).then(|| whole_frame(OpCode::Data(Data::Binary), mqtt));
    let close = whole_frame(OpCode::Control(Control::Close), &status.to_be_bytes());
    [data.unwrap_or_default(), close].concat()
}

fn whole_frame(opcode: OpCode, payload: &[u8]) -> Vec<u8> {
    [&header(opcode, payload.len()), payload].concat()
}

fn header(opcode: OpCode, length: usize) -> Header {
    let (header, mut bytes) = (
        FrameHeader {
            opcode,
            ..FrameHeader::default()
        },
        Header::new(),
    );
    header
        .format(length as u64, &mut bytes)
        .expect("any header fits");
    bytes
}
