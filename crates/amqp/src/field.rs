//! Between encoded values and Rust's types.

use topicmesh_message::Scalar;

use crate::value::{Value, code};

/// What can be written as a value.
pub trait Encode {
    /// Appends it, in its shortest form.
    fn encode(&self, out: &mut Vec<u8>);
}

/// What a field of a composite type can be read as.
pub trait Decode<'a>: Sized {
    /// `None` if the value has another type.
    fn decode(value: Value<'a>) -> Option<Self>;
}

/// Text of the type `symbol`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Symbol<'a>(pub &'a str);

/// Milliseconds since the Unix epoch.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Timestamp(pub i64);

/// An array of short symbols, as for capabilities.
#[derive(Clone, Copy, Debug)]
pub struct Symbols<'a>(pub &'a [&'a str]);

/// A list or a map that is being appended.
pub struct Compound<'a> {
    out: &'a mut Vec<u8>,
    start: usize,
    count: u32,
    /// The count and the end, without the nulls that a list may leave off.
    kept: (u32, usize),
}

/// Holds a value that has been put together, for a field that takes any.
#[derive(Clone, Debug, Default)]
pub struct Built(Vec<u8>);

impl Built {
    /// Encodes `value`.
    pub fn of(value: &impl Encode) -> Self {
        let mut bytes = Vec::new();
        value.encode(&mut bytes);
        Self(bytes)
    }

    /// A map with the entries that `fill` adds.
    pub fn map(fill: impl FnOnce(&mut Compound<'_>)) -> Self {
        let mut bytes = Vec::new();
        let mut map = Compound::map(&mut bytes);
        fill(&mut map);
        map.finish();
        Self(bytes)
    }

    /// Null if nothing was built.
    pub fn value(&self) -> Value<'_> {
        Value::read(&mut &self.0[..]).unwrap_or_default()
    }
}

impl<'a> Compound<'a> {
    /// Begins a list.
    #[inline]
    pub fn list(out: &'a mut Vec<u8>) -> Self {
        Self::begin(code::LIST, out)
    }

    /// Begins a map.
    #[inline]
    pub fn map(out: &'a mut Vec<u8>) -> Self {
        Self::begin(code::MAP, out)
    }

    /// Adds to a list.
    #[inline]
    pub fn item(&mut self, value: &impl Encode) {
        let at = self.out.len();
        value.encode(self.out);
        self.count += 1;
        if self.out[at] != code::NULL {
            self.kept = (self.count, self.out.len());
        }
    }

    /// Adds to a map.
    #[inline]
    pub fn entry(&mut self, key: &impl Encode, value: &impl Encode) {
        key.encode(self.out);
        value.encode(self.out);
        self.count += 2;
        self.kept = (self.count, self.out.len());
    }

    /// Fills in its size.
    #[inline]
    pub fn finish(self) {
        let Self {
            out,
            start,
            kept: (count, end),
            ..
        } = self;
        out.truncate(end);
        match u8::try_from(end - start - 2) {
            Ok(size) => out[start + 1..start + 3].copy_from_slice(&[size, count as u8]),
            Err(_) => {
                out[start] |= code::WIDE;
                let head = [(end - start + 1) as u32, count].map(u32::to_be_bytes);
                out.splice(start + 1..start + 3, head.into_iter().flatten());
            }
        }
    }

    #[inline]
    fn begin(code: u8, out: &'a mut Vec<u8>) -> Self {
        let start = out.len();
        out.extend([code, 0, 0]);
        Self {
            out,
            start,
            count: 0,
            kept: (0, start + 3),
        }
    }
}

/// Appends what makes the next value a described one.
#[inline]
pub fn describe(descriptor: u64, out: &mut Vec<u8>) {
    out.push(code::DESCRIBED);
    descriptor.encode(out);
}

/// Appends a string, symbol or binary up to its bytes.
#[inline]
pub(crate) fn begin_bytes(code: u8, length: usize, out: &mut Vec<u8>) {
    match u8::try_from(length) {
        Ok(length) => out.extend([code, length]),
        Err(_) => fixed(code | code::WIDE, (length as u32).to_be_bytes(), out),
    }
}

#[inline]
pub(crate) fn fixed<const N: usize>(code: u8, bytes: [u8; N], out: &mut Vec<u8>) {
    out.push(code);
    out.extend(bytes);
}

#[inline]
fn variable(code: u8, bytes: &[u8], out: &mut Vec<u8>) {
    begin_bytes(code, bytes.len(), out);
    out.extend_from_slice(bytes);
}

impl Encode for Scalar {
    #[inline]
    fn encode(&self, out: &mut Vec<u8>) {
        match *self {
            Self::Null => out.push(code::NULL),
            Self::Bool(value) => out.push(if value { 0x41 } else { 0x42 }),
            Self::Char(value) => fixed(0x73, u32::from(value).to_be_bytes(), out),
            Self::I8(value) => fixed(0x51, value.to_be_bytes(), out),
            Self::I16(value) => fixed(0x61, value.to_be_bytes(), out),
            Self::I32(value) => fixed(0x71, value.to_be_bytes(), out),
            Self::I64(value) => fixed(0x81, value.to_be_bytes(), out),
            Self::U8(value) => fixed(0x50, [value], out),
            Self::U16(value) => fixed(0x60, value.to_be_bytes(), out),
            Self::U32(0) => out.push(0x43),
            Self::U32(value @ ..=255) => fixed(0x52, [value as u8], out),
            Self::U32(value) => fixed(0x70, value.to_be_bytes(), out),
            Self::U64(value @ ..=255) => fixed(0x53, [value as u8], out),
            Self::U64(value) => fixed(0x80, value.to_be_bytes(), out),
            Self::F32(bits) => fixed(0x72, bits.to_be_bytes(), out),
            Self::F64(bits) => fixed(0x82, bits.to_be_bytes(), out),
        }
    }
}

macro_rules! fields {
    ($($type:ty: |$it:pat_param, $out:ident| $encode:expr, |$value:ident| $decode:expr;)*) => {$(
        #[allow(clippy::extra_unused_lifetimes, reason = "some of the types borrow")]
        impl<'a> Encode for $type {
            #[inline]
            fn encode(&self, $out: &mut Vec<u8>) {
                let $it = *self;
                $encode
            }
        }

        impl<'a> Decode<'a> for $type {
            #[inline]
            fn decode($value: Value<'a>) -> Option<Self> {
                $decode
            }
        }
    )*};
}

fields! {
    bool: |it, out| Scalar::Bool(it).encode(out),
        |value| if let Scalar::Bool(it) = value.scalar()? { Some(it) } else { None };
    u8: |it, out| Scalar::U8(it).encode(out), |value| value.integer();
    u16: |it, out| Scalar::U16(it).encode(out), |value| value.integer();
    u32: |it, out| Scalar::U32(it).encode(out), |value| value.integer();
    u64: |it, out| Scalar::U64(it).encode(out), |value| value.integer();
    Timestamp: |Timestamp(it), out| fixed(code::TIMESTAMP, it.to_be_bytes(), out),
        |value| value.integer().map(Self);
    &'a str: |it, out| variable(code::STRING, it.as_bytes(), out), |value| value.text();
    Symbol<'a>: |Symbol(it), out| variable(code::SYMBOL, it.as_bytes(), out),
        |value| value.text().map(Self);
    &'a [u8]: |it, out| variable(code::BINARY, it, out), |value| value.binary();
    Value<'a>: |it, out| out.extend_from_slice(it.encoded), |value| Some(value);
}

impl<T: Encode> Encode for Option<T> {
    #[inline]
    fn encode(&self, out: &mut Vec<u8>) {
        match self {
            Some(value) => value.encode(out),
            None => out.push(code::NULL),
        }
    }
}

impl<'a, T: Decode<'a>> Decode<'a> for Option<T> {
    #[inline]
    fn decode(value: Value<'a>) -> Option<Self> {
        match value.is_null() {
            true => Some(None),
            false => T::decode(value).map(Some),
        }
    }
}

impl Encode for Symbols<'_> {
    fn encode(&self, out: &mut Vec<u8>) {
        let mut array = Compound::begin(code::ARRAY, out);
        array.out.push(code::SYMBOL);
        for symbol in self.0 {
            array.out.push(symbol.len() as u8);
            array.out.extend_from_slice(symbol.as_bytes());
        }
        array.kept = (self.0.len() as u32, array.out.len());
        array.finish();
    }
}
