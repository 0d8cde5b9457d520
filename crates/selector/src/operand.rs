//! The type checks that can be made before any property has a value.

use crate::Value;
use crate::error::{Cause, Fault};
use crate::expression::Expression;

/// An expression, with the byte offset at which it starts.
pub(crate) struct Operand {
    pub(crate) expression: Expression,
    pub(crate) offset: usize,
}

#[derive(Clone, Copy, PartialEq)]
enum Type {
    Condition,
    Number,
    Text,
}

impl Expression {
    pub(crate) fn at(self, offset: usize) -> Operand {
        Operand {
            expression: self,
            offset,
        }
    }
}

impl Operand {
    pub(crate) fn condition(self) -> Result<Expression, Fault> {
        self.of_type(Type::Condition, Cause::NotCondition)
    }

    pub(crate) fn number(self) -> Result<Expression, Fault> {
        self.of_type(Type::Number, Cause::NotNumber)
    }

    /// The two sides of `=` or `<>`.
    pub(crate) fn alike(self, right: Self) -> Result<[Expression; 2], Fault> {
        match (self.known_type(), right.known_type()) {
            (Some(one), Some(other)) if one != other => {
                Err(Cause::UnlikeTypes(one.description(), other.description()).at(right.offset))
            }
            _ => Ok([self.expression, right.expression]),
        }
    }

    /// The name to the left of an operator that the standard allows only after a name.
    pub(crate) fn property(self, operator: &'static str) -> Result<String, Fault> {
        match self.expression {
            Expression::Property(name) => Ok(name),
            _ => Err(Cause::NotProperty(operator).at(self.offset)),
        }
    }

    fn of_type(self, wanted: Type, cause: fn(&'static str) -> Cause) -> Result<Expression, Fault> {
        match self.known_type() {
            Some(found) if found != wanted => Err(cause(found.description()).at(self.offset)),
            _ => Ok(self.expression),
        }
    }

    fn known_type(&self) -> Option<Type> {
        Some(match self.expression {
            Expression::Property(_) => return None,
            Expression::Text(_) => Type::Text,
            Expression::Constant(Value::Integer(_) | Value::Float(_))
            | Expression::Calculate(..) => Type::Number,
            _ => Type::Condition,
        })
    }
}

impl Type {
    fn description(self) -> &'static str {
        match self {
            Self::Condition => "a condition",
            Self::Number => "a number",
            Self::Text => "text",
        }
    }
}
