//! Java's numeric literals (Java Language Specification, sections 3.10.1 and 3.10.2).

use winnow::combinator::{alt, opt, peek, preceded};
use winnow::error::EmptyError;
use winnow::prelude::*;
use winnow::token::{one_of, take_while};

use crate::{Cause, Value};

/// A literal without its sign, which is a token of its own.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Number {
    Decimal(u64),
    /// Hexadecimal, octal or binary, which may set the sign bit.
    Bits(u64),
    Float(f64),
}

impl Number {
    /// Reads a literal, or refuses it.
    pub(crate) fn read(input: &mut &str) -> Result<Self, Cause> {
        let literal = literal(input).map_err(|_| Cause::MalformedNumber)?;
        if input.starts_with(|next: char| next.is_alphanumeric() || "_.$".contains(next)) {
            return Err(Cause::MalformedNumber);
        }
        literal
    }

    /// The sign matters to the range: 2^63 exists only after a minus.
    pub(crate) fn signed(self, negative: bool) -> Result<Value<'static>, Cause> {
        let sign: i8 = if negative { -1 } else { 1 };
        Ok(match self {
            Self::Decimal(magnitude) => {
                let integer = i128::from(magnitude) * i128::from(sign);
                Value::Integer(integer.try_into().map_err(|_| Cause::IntegerRange)?)
            }
            Self::Bits(bits) => Value::Integer(bits.cast_signed().wrapping_mul(sign.into())),
            Self::Float(magnitude) => Value::Float(magnitude * f64::from(sign)),
        })
    }
}

/// The outer result says whether this has the shape of a number, the inner whether it has a value.
type Literal = Result<Result<Number, Cause>, EmptyError>;

fn literal(input: &mut &str) -> Literal {
    let prefix = |letters| ('0', one_of(letters));
    alt((
        preceded(prefix(['x', 'X']), alt((hexadecimal_float, bits(16)))),
        preceded(prefix(['b', 'B']), bits(2)),
        decimal_float,
        preceded(peek('0'), bits(8)),
        integer(10).map(|magnitude| magnitude.map(Number::Decimal)),
    ))
    .parse_next(input)
}

fn bits<'t>(radix: u32) -> impl Parser<&'t str, Result<Number, Cause>, EmptyError> {
    integer(radix).map(|bits| bits.map(Number::Bits))
}

fn integer<'t>(radix: u32) -> impl Parser<&'t str, Result<u64, Cause>, EmptyError> {
    (digits(radix), opt(one_of(['l', 'L']))).map(move |(digits, _)| {
        u64::from_str_radix(&digits, radix).map_err(|_| Cause::IntegerRange)
    })
}

fn decimal_float(input: &mut &str) -> Literal {
    let ((whole, fraction), exponent, suffix) =
        (significand(10), opt(exponent(['e', 'E'])), float_suffix)
            .verify(|((_, fraction), exponent, suffix)| {
                fraction.is_some() || exponent.is_some() || suffix.is_some()
            })
            .parse_next(input)?;
    let significand = format!("{whole}.{}", fraction.unwrap_or_default());
    let text = format!("{significand}e{}", exponent.as_deref().unwrap_or("0"));
    let value = match suffix {
        Some(Precision::Single) => text.parse::<f32>().map(f64::from),
        _ => text.parse(),
    };
    Ok(float(value.map_err(|_| EmptyError)?, &significand))
}

fn hexadecimal_float(input: &mut &str) -> Literal {
    let ((whole, fraction), exponent, suffix) =
        (significand(16), exponent(['p', 'P']), float_suffix).parse_next(input)?;
    let fraction = fraction.unwrap_or_default();
    let digits = whole + &fraction;
    let significand = u128::from_str_radix(&digits, 16).map_err(|_| EmptyError)?;
    let Ok(exponent) = exponent.parse::<i16>() else {
        return Ok(Err(Cause::FloatRange));
    };
    let power = i32::from(exponent) - 4 * fraction.len() as i32;
    // In two halves, since the whole power of two can be out of range when the product is not.
    let scale = |value: f64| value * 2_f64.powi(power / 2) * 2_f64.powi(power - power / 2);
    let value = match suffix {
        Some(Precision::Single) => f64::from(scale(significand as f64) as f32),
        _ => scale(significand as f64),
    };
    Ok(float(value, &digits))
}

/// Java refuses a literal that rounds to infinity, or to zero when it is not zero.
fn float(value: f64, significand: &str) -> Result<Number, Cause> {
    let written_as_zero = significand.chars().all(|digit| "0.".contains(digit));
    if value.is_finite() && (value != 0.0 || written_as_zero) {
        Ok(Number::Float(value))
    } else {
        Err(Cause::FloatRange)
    }
}

/// The digits before the point and, if there is a point, those after it.
fn significand<'t>(radix: u32) -> impl Parser<&'t str, (String, Option<String>), EmptyError> {
    let run = || opt(digits(radix)).map(Option::unwrap_or_default);
    (run(), opt(preceded('.', run()))).verify(|(whole, fraction)| {
        !whole.is_empty() || fraction.as_ref().is_some_and(|digits| !digits.is_empty())
    })
}

fn exponent<'t>(letters: [char; 2]) -> impl Parser<&'t str, String, EmptyError> {
    preceded(one_of(letters), (opt(one_of(['+', '-'])), digits(10)))
        .map(|(sign, digits)| format!("{}{digits}", sign.unwrap_or('+')))
}

#[derive(Clone, Copy)]
enum Precision {
    Single,
    Double,
}

fn float_suffix(input: &mut &str) -> Result<Option<Precision>, EmptyError> {
    opt(alt((
        one_of(['f', 'F']).value(Precision::Single),
        one_of(['d', 'D']).value(Precision::Double),
    )))
    .parse_next(input)
}

/// Digits, without the underscores that may stand between them.
fn digits<'t>(radix: u32) -> impl Parser<&'t str, String, EmptyError> {
    take_while(1.., move |digit: char| {
        digit.is_digit(radix) || digit == '_'
    })
    .verify(|run: &str| !run.starts_with('_') && !run.ends_with('_'))
    .map(|run: &str| run.replace('_', ""))
}
