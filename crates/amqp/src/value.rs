//! Encoded values, which are looked into only as far as somebody asks.

use topicmesh_message::Scalar;

use crate::composite::code_of;
use crate::fault::{Result, undecodable};

/// How deeply lists, maps, arrays and descriptors may nest.
pub const MAX_DEPTH: usize = 64;
/// How many more elements than bytes an array may have. Some types take no bytes at all.
const FREE_ELEMENTS: usize = 64;

/// The format codes of section 1.6.
pub(crate) mod code {
    pub const DESCRIBED: u8 = 0x00;
    pub const NULL: u8 = 0x40;
    pub const LIST0: u8 = 0x45;
    pub const TIMESTAMP: u8 = 0x83;
    pub const UUID: u8 = 0x98;
    pub const BINARY: u8 = 0xa0;
    pub const STRING: u8 = 0xa1;
    pub const SYMBOL: u8 = 0xa3;
    pub const LIST: u8 = 0xc0;
    pub const MAP: u8 = 0xc1;
    pub const ARRAY: u8 = 0xe0;
    /// Added to one of the last six, for sizes of four bytes.
    pub const WIDE: u8 = 0x10;
}

/// One value of any type.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Value<'a> {
    /// What describes it, by number. An unknown name is [`u64::MAX`].
    pub descriptor: Option<u64>,
    pub(crate) code: u8,
    /// What follows its constructor and size.
    pub(crate) data: &'a [u8],
    /// All of it, unless it is an element of an array.
    pub encoded: &'a [u8],
}

/// What a list, map or array holds. A map's keys and values alternate.
#[derive(Clone, Debug, Default)]
pub struct Items<'a> {
    rest: &'a [u8],
    left: usize,
    /// The one constructor of an array.
    constructor: Option<(Option<u64>, u8)>,
}

impl Default for Value<'_> {
    fn default() -> Self {
        Self::NULL
    }
}

impl<'a> Value<'a> {
    /// No value.
    pub const NULL: Self = Self {
        descriptor: None,
        code: code::NULL,
        data: &[],
        encoded: &[code::NULL],
    };

    /// Takes the next value off `input`, without looking inside it.
    #[inline]
    pub fn read(input: &mut &'a [u8]) -> Result<Self> {
        let start = *input;
        let (descriptor, code) = read_constructor(input)?;
        let data = read_data(code, input)?;
        Ok(Self {
            descriptor,
            code,
            data,
            encoded: &start[..start.len() - input.len()],
        })
    }

    /// Like [`read`](Self::read), and checks all that is inside, so that no consumer chokes on it.
    #[inline]
    pub fn read_checked(input: &mut &'a [u8]) -> Result<Self> {
        let value = Self::read(input)?;
        value.check(0).map(|()| value)
    }

    /// Whether it is absent.
    #[inline]
    pub fn is_null(&self) -> bool {
        self.code == code::NULL && self.descriptor.is_none()
    }

    /// Its value, if it is null, a boolean, a character or a number that is not decimal.
    #[inline]
    pub fn scalar(&self) -> Option<Scalar> {
        let bits = || {
            self.data
                .iter()
                .fold(0, |sum, &byte| sum << 8 | u64::from(byte))
        };
        Some(match self.code {
            0x40 => Scalar::Null,
            0x41 => Scalar::Bool(true),
            0x42 | 0x56 => Scalar::Bool(bits() != 0),
            0x50 => Scalar::U8(bits() as u8),
            0x60 => Scalar::U16(bits() as u16),
            0x43 | 0x52 | 0x70 => Scalar::U32(bits() as u32),
            0x44 | 0x53 | 0x80 => Scalar::U64(bits()),
            0x51 => Scalar::I8(bits() as i8),
            0x61 => Scalar::I16(bits() as i16),
            0x54 => Scalar::I32((bits() as i8).into()),
            0x71 => Scalar::I32(bits() as i32),
            0x55 => Scalar::I64((bits() as i8).into()),
            0x81 | code::TIMESTAMP => Scalar::I64(bits() as i64),
            0x72 => Scalar::F32(bits() as u32),
            0x82 => Scalar::F64(bits()),
            0x73 => Scalar::Char(char::from_u32(bits() as u32)?),
            _ => return None,
        })
    }

    /// Its value, if it is an integer or a timestamp that fits.
    #[inline]
    pub fn integer<T: TryFrom<i128>>(&self) -> Option<T> {
        self.scalar()?.as_integer()?.try_into().ok()
    }

    /// Its text, if it is a string or a symbol.
    #[inline]
    pub fn text(&self) -> Option<&'a str> {
        self.is_text().then(|| str::from_utf8(self.data).ok())?
    }

    /// Its bytes, if it is binary.
    #[inline]
    pub fn binary(&self) -> Option<&'a [u8]> {
        self.is(code::BINARY).then_some(self.data)
    }

    /// What it holds. Null holds nothing.
    #[inline]
    pub fn items(&self) -> Result<Items<'a>> {
        if matches!(self.code, code::NULL | code::LIST0) {
            return Ok(Items::default());
        } else if self.code < code::LIST {
            return Err(undecodable("a list or a map is expected"));
        }
        let mut rest = self.data;
        let left = read_size(self.code, &mut rest)?;
        let constructor = self
            .is(code::ARRAY)
            .then(|| read_constructor(&mut rest))
            .transpose()?;
        if left > rest.len() + constructor.map_or(0, |_| FREE_ELEMENTS) {
            return Err(undecodable(format_args!(
                "{left} items are declared in {} bytes",
                rest.len()
            )));
        }
        Ok(Items {
            rest,
            left,
            constructor,
        })
    }

    /// A map's keys and values.
    #[inline]
    pub fn entries(&self) -> Result<impl Iterator<Item = Result<(Self, Self)>> + use<'a>> {
        if !self.is(code::MAP) && self.code != code::NULL {
            return Err(undecodable("a map is expected"));
        }
        let mut items = self.items()?;
        Ok(std::iter::from_fn(move || {
            Some(items.next()?.and_then(|key| Ok((key, items.field()?))))
        }))
    }

    /// What a map has under a string or symbol.
    pub fn get(&self, key: &str) -> Option<Self> {
        let mut entries = self.entries().ok()?.map_while(Result::ok);
        entries
            .find(|entry| entry.0.text() == Some(key))
            .map(|entry| entry.1)
    }

    /// Whether a field that may have one symbol or many has this one.
    pub fn includes(&self, symbol: &str) -> bool {
        let many = self.items().into_iter().flatten().map_while(Result::ok);
        many.chain([*self]).any(|it| it.text() == Some(symbol))
    }

    /// The value that its outermost descriptor describes, which may be a described one itself.
    pub(crate) fn undescribed(&self) -> Result<Self> {
        let [code::DESCRIBED, ref rest @ ..] = *self.encoded else {
            return Ok(*self);
        };
        let mut rest = rest;
        Self::read(&mut rest).and_then(|_| Self::read(&mut rest))
    }

    /// Whether it has this type, with a size of either width.
    #[inline]
    pub(crate) fn is(&self, narrow: u8) -> bool {
        self.code & !code::WIDE == narrow
    }

    #[inline]
    pub(crate) fn is_text(&self) -> bool {
        self.is(code::STRING) || self.is(code::SYMBOL)
    }

    #[inline]
    fn check(&self, depth: usize) -> Result<()> {
        if self.code >= code::LIST {
            self.check_items(depth)
        } else if self.is_text() && self.text().is_none() {
            Err(undecodable("a string is not UTF-8"))
        } else if self.code == 0x73 && self.scalar().is_none() {
            Err(undecodable("a character is not Unicode"))
        } else {
            Ok(())
        }
    }

    fn check_items(&self, depth: usize) -> Result<()> {
        let mut items = self.items()?;
        if depth == MAX_DEPTH {
            return Err(undecodable(format_args!(
                "values are nested more than {MAX_DEPTH} deep"
            )));
        } else if self.is(code::MAP) && items.left % 2 == 1 {
            return Err(undecodable("a map has a key without a value"));
        }
        items.try_for_each(|item| item?.check(depth + 1))?;
        match items.rest {
            [] => Ok(()),
            _ => Err(undecodable("a list, map or array is longer than its items")),
        }
    }
}

impl<'a> Items<'a> {
    /// The next field of a composite type, which is null if the list has ended.
    #[inline]
    pub fn field(&mut self) -> Result<Value<'a>> {
        self.next().unwrap_or(Ok(Value::NULL))
    }
}

impl<'a> Iterator for Items<'a> {
    type Item = Result<Value<'a>>;

    #[inline]
    fn next(&mut self) -> Option<Self::Item> {
        self.left = self.left.checked_sub(1)?;
        Some(match self.constructor {
            None => Value::read(&mut self.rest),
            Some((descriptor, code)) => read_data(code, &mut self.rest).map(|data| Value {
                descriptor,
                code,
                data,
                encoded: &[],
            }),
        })
    }
}

/// Of several descriptors, the outermost counts.
#[inline]
fn read_constructor(input: &mut &[u8]) -> Result<(Option<u64>, u8)> {
    match **input {
        [
            code::DESCRIBED,
            0x53,
            number,
            code @ 1..=u8::MAX,
            ref rest @ ..,
        ] => {
            *input = rest;
            Ok((Some(number.into()), code))
        }
        [code @ 1..=u8::MAX, ref rest @ ..] => {
            *input = rest;
            Ok((None, code))
        }
        _ => read_long_constructor(input),
    }
}

#[cold]
fn read_long_constructor(input: &mut &[u8]) -> Result<(Option<u64>, u8)> {
    let mut descriptor = None;
    for _ in 0..=4 {
        match take(input, 1)?[0] {
            code::DESCRIBED => {}
            code => return Ok((descriptor, code)),
        }
        let code = take(input, 1)?[0];
        if code == code::DESCRIBED || code >= code::LIST {
            break;
        }
        let name = Value {
            code,
            data: read_data(code, input)?,
            ..Value::NULL
        };
        descriptor = descriptor
            .or(name.integer())
            .or(name.text().and_then(code_of))
            .or(Some(u64::MAX));
    }
    Err(undecodable("descriptors are nested too deeply"))
}

#[inline]
fn read_data<'a>(code: u8, input: &mut &'a [u8]) -> Result<&'a [u8]> {
    let length = match code {
        0x40..=0x45 => 0,
        0x50..=0x56 => 1,
        0x60 | 0x61 => 2,
        0x70..=0x74 => 4,
        0x80..=0x84 => 8,
        0x94 | 0x98 => 16,
        0xa0 | 0xa1 | 0xa3 | 0xc0 | 0xc1 | 0xe0 | 0xb0 | 0xb1 | 0xb3 | 0xd0 | 0xd1 | 0xf0 => {
            read_size(code, input)?
        }
        _ => return Err(undecodable(format_args!("{code:#04x} is not an AMQP type"))),
    };
    take(input, length)
}

#[inline]
fn read_size(code: u8, input: &mut &[u8]) -> Result<usize> {
    Ok(
        match *take(input, if code & code::WIDE == 0 { 1 } else { 4 })? {
            [a, b, c, d] => u32::from_be_bytes([a, b, c, d]) as usize,
            ref narrow => narrow[0].into(),
        },
    )
}

#[inline]
fn take<'a>(input: &mut &'a [u8], count: usize) -> Result<&'a [u8]> {
    let left = input.len();
    input.split_off(..count).ok_or_else(|| {
        undecodable(format_args!(
            "a value needs {count} bytes, and {left} are left"
        ))
    })
}
