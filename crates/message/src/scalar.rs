use std::fmt;

/// A property's value that is not text. Its width is kept, since JMS clients tell widths apart.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs, reason = "the names say it")]
pub enum Scalar {
    Null,
    Bool(bool),
    Char(char),
    I8(i8),
    I16(i16),
    I32(i32),
    I64(i64),
    U8(u8),
    U16(u16),
    U32(u32),
    U64(u64),
    /// The bits of an `f32`.
    F32(u32),
    /// The bits of an `f64`.
    F64(u64),
}

impl Scalar {
    /// A number for its type, and its value as bits. Both are stored, so neither may change.
    pub fn to_parts(self) -> (u8, u64) {
        match self {
            Self::Null => (0, 0),
            Self::Bool(value) => (1, value.into()),
            Self::Char(value) => (2, value.into()),
            Self::I8(value) => (3, value.cast_unsigned().into()),
            Self::I16(value) => (4, value.cast_unsigned().into()),
            Self::I32(value) => (5, value.cast_unsigned().into()),
            Self::I64(value) => (6, value.cast_unsigned()),
            Self::U8(value) => (7, value.into()),
            Self::U16(value) => (8, value.into()),
            Self::U32(value) => (9, value.into()),
            Self::U64(value) => (10, value),
            Self::F32(bits) => (11, bits.into()),
            Self::F64(bits) => (12, bits),
        }
    }

    /// The reverse of [`to_parts`](Self::to_parts).
    pub fn from_parts(kind: u8, bits: u64) -> Option<Self> {
        Some(match kind {
            0 => Self::Null,
            1 => Self::Bool(bits != 0),
            2 => Self::Char(char::from_u32(bits as u32)?),
            3 => Self::I8(bits as i8),
            4 => Self::I16(bits as i16),
            5 => Self::I32(bits as i32),
            6 => Self::I64(bits as i64),
            7 => Self::U8(bits as u8),
            8 => Self::U16(bits as u16),
            9 => Self::U32(bits as u32),
            10 => Self::U64(bits),
            11 => Self::F32(bits as u32),
            12 => Self::F64(bits),
            _ => return None,
        })
    }

    /// Its value, if it is of an integer type.
    pub fn as_integer(self) -> Option<i128> {
        Some(match self {
            Self::I8(value) => value.into(),
            Self::I16(value) => value.into(),
            Self::I32(value) => value.into(),
            Self::I64(value) => value.into(),
            Self::U8(_) | Self::U16(_) | Self::U32(_) | Self::U64(_) => self.to_parts().1.into(),
            _ => return None,
        })
    }
}

/// Null is written as nothing.
impl fmt::Display for Scalar {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::Bool(value) => value.fmt(f),
            Self::Char(value) => value.fmt(f),
            Self::F32(bits) => fmt::Debug::fmt(&f32::from_bits(bits), f),
            Self::F64(bits) => fmt::Debug::fmt(&f64::from_bits(bits), f),
            _ => self.as_integer().map_or(Ok(()), |value| value.fmt(f)),
        }
    }
}
