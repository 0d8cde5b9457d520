//! Builds an expression from tokens, one method for each level of precedence, checking types.

use std::{iter::Peekable, vec};

use crate::error::{Cause, Fault};
use crate::expression::Expression;
use crate::like::Pattern;
use crate::operand::Operand;
use crate::token::{self, Token};
use crate::value::Arithmetic::{self, Add, Divide, Multiply, Subtract};
use crate::value::{Comparison, Value};
use crate::{MAX_BYTES, MAX_DEPTH};

pub(crate) fn parse(text: &str) -> Result<Expression, Fault> {
    if text.len() > MAX_BYTES {
        return Err(Cause::TooLong.at(MAX_BYTES));
    }
    let tokens = token::split(text)?.into_iter().peekable();
    let mut grammar = Grammar {
        tokens,
        end: text.len(),
        depth: 0,
    };
    if grammar.peek().is_none() {
        return Ok(Expression::Constant(Value::Bool(true)));
    }
    let whole = grammar.or()?;
    match grammar.peek() {
        Some(_) => Err(grammar.expected("an operator such as =, AND or OR, or end the selector")),
        None => whole.condition(),
    }
}

struct Grammar {
    tokens: Peekable<vec::IntoIter<(usize, Token)>>,
    end: usize,
    depth: usize,
}

type Rule = fn(&mut Grammar) -> Result<Operand, Fault>;

impl Grammar {
    fn or(&mut self) -> Result<Operand, Fault> {
        self.logic("OR", Self::and, Expression::Or)
    }

    fn and(&mut self) -> Result<Operand, Fault> {
        self.logic("AND", Self::not, Expression::And)
    }

    fn logic(
        &mut self,
        word: &'static str,
        operand: Rule,
        join: fn(Vec<Expression>) -> Expression,
    ) -> Result<Operand, Fault> {
        let first = operand(self)?;
        if self.peek() != Some(&Token::Word(word)) {
            return Ok(first);
        }
        let offset = first.offset;
        let mut conditions = vec![first.condition()?];
        while self.accept(word) {
            conditions.push(operand(self)?.condition()?);
        }
        Ok(join(conditions).at(offset))
    }

    fn not(&mut self) -> Result<Operand, Fault> {
        let offset = self.offset();
        if !self.accept("NOT") {
            return self.predicate();
        }
        let condition = self.nested(offset, Self::not)?.condition()?;
        Ok(negate_if(true, condition).at(offset))
    }

    fn predicate(&mut self) -> Result<Operand, Fault> {
        let subject = self.sum()?;
        let offset = subject.offset;
        let test = if let Some(&Token::Comparison(comparison)) = self.peek() {
            self.tokens.next();
            self.comparison(subject, comparison)?
        } else if self.accept("IS") {
            let negated = self.accept("NOT");
            self.require("NULL", "NULL")?;
            negate_if(negated, Expression::IsNull(subject.property("IS NULL")?))
        } else {
            let negated = self.accept("NOT");
            if self.accept("BETWEEN") {
                self.between(subject, negated)?
            } else if self.accept("IN") {
                negate_if(
                    negated,
                    Expression::In(subject.property("IN")?, self.list()?),
                )
            } else if self.accept("LIKE") {
                negate_if(
                    negated,
                    Expression::Like(subject.property("LIKE")?, self.pattern()?),
                )
            } else if negated {
                return Err(self.expected("BETWEEN, IN or LIKE"));
            } else {
                return Ok(subject);
            }
        };
        Ok(test.at(offset))
    }

    fn comparison(&mut self, left: Operand, comparison: Comparison) -> Result<Expression, Fault> {
        let right = self.sum()?;
        let sides = if comparison.needs_order() {
            [left.number()?, right.number()?]
        } else {
            left.alike(right)?
        };
        Ok(Expression::Compare(comparison, sides.into()))
    }

    fn between(&mut self, subject: Operand, negated: bool) -> Result<Expression, Fault> {
        let (subject, low) = (subject.number()?, self.sum()?.number()?);
        self.require("AND", "AND and the upper bound")?;
        let operands = [subject, low, self.sum()?.number()?].into();
        Ok(if negated {
            Expression::NotBetween(operands)
        } else {
            Expression::Between(operands)
        })
    }

    fn list(&mut self) -> Result<Vec<String>, Fault> {
        self.require("(", "a list such as ('a', 'b')")?;
        let mut choices = vec![self.text()?];
        while self.accept(",") {
            choices.push(self.text()?);
        }
        self.require(")", "a comma or a closing parenthesis")?;
        Ok(choices)
    }

    fn pattern(&mut self) -> Result<Box<Pattern>, Fault> {
        let (offset, pattern) = (self.offset(), self.text()?);
        let escape = self.accept("ESCAPE").then(|| self.escape()).transpose()?;
        Pattern::new(&pattern, escape)
            .map(Box::new)
            .map_err(|cause| cause.at(offset))
    }

    fn escape(&mut self) -> Result<char, Fault> {
        let offset = self.offset();
        self.text()?
            .parse()
            .map_err(|_| Cause::EscapeLength.at(offset))
    }

    fn sum(&mut self) -> Result<Operand, Fault> {
        self.arithmetic([Add, Subtract], Self::product)
    }

    fn product(&mut self) -> Result<Operand, Fault> {
        self.arithmetic([Multiply, Divide], Self::signed)
    }

    fn arithmetic(&mut self, operators: [Arithmetic; 2], operand: Rule) -> Result<Operand, Fault> {
        let first = operand(self)?;
        let mut steps = Vec::new();
        while let Some(operator) = self.operator(operators) {
            steps.push((operator, operand(self)?.number()?));
        }
        if steps.is_empty() {
            return Ok(first);
        }
        let offset = first.offset;
        Ok(Expression::Calculate(first.number()?.into(), steps).at(offset))
    }

    fn signed(&mut self) -> Result<Operand, Fault> {
        let offset = self.offset();
        let sign = self.operator([Add, Subtract]);
        let negative = sign == Some(Subtract);
        if let Some(&Token::Number(number)) = self.peek() {
            self.tokens.next();
            let value = number.signed(negative).map_err(|cause| cause.at(offset))?;
            return Ok(Expression::Constant(value).at(offset));
        }
        if sign.is_none() {
            return self.primary();
        }
        // A sign is a multiplication, which wraps, promotes and meets null as a sign should.
        let factor = Expression::Constant(Value::Integer(if negative { -1 } else { 1 }));
        let number = self.nested(offset, Self::signed)?.number()?;
        Ok(Expression::Calculate(number.into(), vec![(Multiply, factor)]).at(offset))
    }

    fn primary(&mut self) -> Result<Operand, Fault> {
        let offset = self.offset();
        if self.accept("(") {
            let inner = self.nested(offset, Self::or)?;
            self.require(")", "a closing parenthesis")?;
            return Ok(Operand { offset, ..inner });
        }
        let expression = match self.peek() {
            Some(Token::Name(name)) => Expression::Property(name.clone()),
            Some(Token::Text(text)) => Expression::Text(text.clone()),
            Some(Token::Word("TRUE")) => Expression::Constant(Value::Bool(true)),
            Some(Token::Word("FALSE")) => Expression::Constant(Value::Bool(false)),
            Some(Token::Word("NULL")) => return Err(Cause::NullOperand.at(offset)),
            _ => return Err(self.expected("a name or a value")),
        };
        self.tokens.next();
        Ok(expression.at(offset))
    }

    /// Every recursion passes through here, which bounds the stack for evaluation and drop too.
    fn nested(&mut self, offset: usize, rule: Rule) -> Result<Operand, Fault> {
        if self.depth == MAX_DEPTH {
            return Err(Cause::TooDeep.at(offset));
        }
        self.depth += 1;
        let operand = rule(self);
        self.depth -= 1;
        operand
    }

    fn text(&mut self) -> Result<String, Fault> {
        match self
            .tokens
            .next_if(|(_, token)| matches!(token, Token::Text(_)))
        {
            Some((_, Token::Text(text))) => Ok(text),
            _ => Err(self.expected("text in single quotes")),
        }
    }

    fn operator(&mut self, operators: [Arithmetic; 2]) -> Option<Arithmetic> {
        operators
            .into_iter()
            .find(|&operator| self.take(&Token::Arithmetic(operator)))
    }

    fn require(&mut self, word: &'static str, expected: &'static str) -> Result<(), Fault> {
        if self.accept(word) {
            Ok(())
        } else {
            Err(self.expected(expected))
        }
    }

    fn accept(&mut self, word: &'static str) -> bool {
        self.take(&Token::Word(word))
    }

    fn take(&mut self, wanted: &Token) -> bool {
        self.tokens.next_if(|(_, token)| token == wanted).is_some()
    }

    fn peek(&mut self) -> Option<&Token> {
        self.tokens.peek().map(|(_, token)| token)
    }

    fn offset(&mut self) -> usize {
        self.tokens.peek().map_or(self.end, |&(offset, _)| offset)
    }

    fn expected(&mut self, expected: &'static str) -> Fault {
        let cause = match self.peek().map(Token::description) {
            Some(found) => Cause::Unexpected { found, expected },
            None => Cause::Incomplete(expected),
        };
        cause.at(self.offset())
    }
}

fn negate_if(negated: bool, condition: Expression) -> Expression {
    if negated {
        Expression::Not(condition.into())
    } else {
        condition
    }
}
