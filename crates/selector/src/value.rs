//! Values, and how they compare and combine.

/// What a name in a selector stands for.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Value<'a> {
    /// No such property. As a condition, it is unknown.
    Null,
    /// True or false.
    Bool(bool),
    /// An exact number.
    Integer(i64),
    /// An approximate number.
    Float(f64),
    /// Text, which is never converted to another type.
    Text(&'a str),
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Comparison {
    Equal,
    NotEqual,
    Less,
    LessOrEqual,
    Greater,
    GreaterOrEqual,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Arithmetic {
    Add,
    Subtract,
    Multiply,
    Divide,
}

impl Value<'_> {
    /// `None` is unknown.
    pub(crate) fn truth(self) -> Option<bool> {
        match self {
            Self::Bool(truth) => Some(truth),
            _ => None,
        }
    }

    /// Java's promotion of a number that meets a float.
    fn promoted(self) -> Option<f64> {
        match self {
            Self::Integer(integer) => Some(integer as f64),
            Self::Float(float) => Some(float),
            _ => None,
        }
    }
}

impl Comparison {
    pub(crate) fn needs_order(self) -> bool {
        !matches!(self, Self::Equal | Self::NotEqual)
    }

    /// Unknown if either side is null, and false, even for `<>`, if their types are unlike.
    pub(crate) fn apply(self, left: Value, right: Value) -> Option<bool> {
        use Value::{Bool, Integer, Null, Text};
        Some(match (left, right) {
            (Null, _) | (_, Null) => return None,
            (Bool(left), Bool(right)) if !self.needs_order() => self.holds(left, right),
            (Text(left), Text(right)) if !self.needs_order() => self.holds(left, right),
            (Integer(left), Integer(right)) => self.holds(left, right),
            _ => (left.promoted().zip(right.promoted()))
                .is_some_and(|(left, right)| self.holds(left, right)),
        })
    }

    fn holds<T: PartialOrd>(self, left: T, right: T) -> bool {
        match self {
            Self::Equal => left == right,
            Self::NotEqual => left != right,
            Self::Less => left < right,
            Self::LessOrEqual => left <= right,
            Self::Greater => left > right,
            Self::GreaterOrEqual => left >= right,
        }
    }
}

impl Arithmetic {
    /// Integers wrap, as in Java. Where Java would throw, the result is null.
    pub(crate) fn apply(self, left: Value, right: Value) -> Value<'static> {
        if let (Value::Integer(left), Value::Integer(right)) = (left, right) {
            return Value::Integer(match self {
                Self::Add => left.wrapping_add(right),
                Self::Subtract => left.wrapping_sub(right),
                Self::Multiply => left.wrapping_mul(right),
                Self::Divide if right == 0 => return Value::Null,
                Self::Divide => left.wrapping_div(right),
            });
        }
        let (Some(left), Some(right)) = (left.promoted(), right.promoted()) else {
            return Value::Null;
        };
        Value::Float(match self {
            Self::Add => left + right,
            Self::Subtract => left - right,
            Self::Multiply => left * right,
            Self::Divide => left / right,
        })
    }
}
