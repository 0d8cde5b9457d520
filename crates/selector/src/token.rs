//! Splits a selector into words, literals and operators.

use winnow::combinator::{alt, delimited, repeat};
use winnow::error::EmptyError;
use winnow::prelude::*;
use winnow::token::{none_of, one_of, take_while};

use crate::error::{Cause, Fault};
use crate::number::Number;
use crate::value::{Arithmetic, Comparison};

#[derive(Clone, PartialEq)]
pub(crate) enum Token {
    Name(String),
    Text(String),
    Number(Number),
    /// A keyword or a punctuation mark, as spelled in [`KEYWORDS`] or [`SYMBOLS`].
    Word(&'static str),
    Comparison(Comparison),
    Arithmetic(Arithmetic),
}

const KEYWORDS: [&str; 11] = [
    "AND", "BETWEEN", "ESCAPE", "FALSE", "IN", "IS", "LIKE", "NOT", "NULL", "OR", "TRUE",
];

/// Each symbol comes before any that is a prefix of it.
const SYMBOLS: [(&str, Token); 13] = [
    ("<>", Token::Comparison(Comparison::NotEqual)),
    ("<=", Token::Comparison(Comparison::LessOrEqual)),
    (">=", Token::Comparison(Comparison::GreaterOrEqual)),
    ("<", Token::Comparison(Comparison::Less)),
    (">", Token::Comparison(Comparison::Greater)),
    ("=", Token::Comparison(Comparison::Equal)),
    ("+", Token::Arithmetic(Arithmetic::Add)),
    ("-", Token::Arithmetic(Arithmetic::Subtract)),
    ("*", Token::Arithmetic(Arithmetic::Multiply)),
    ("/", Token::Arithmetic(Arithmetic::Divide)),
    ("(", Token::Word("(")),
    (")", Token::Word(")")),
    (",", Token::Word(",")),
];

/// Habits from other languages, and what to write instead.
const FOREIGN: [(&str, &str); 4] = [("==", "="), ("!=", "<>"), ("&&", "AND"), ("||", "OR")];

/// Every token of `text`, after its byte offset.
pub(crate) fn split(text: &str) -> Result<Vec<(usize, Token)>, Fault> {
    let mut tokens = Vec::new();
    let mut input = text.trim_ascii_start();
    while let Some(first) = input.chars().next() {
        let offset = text.len() - input.len();
        let token = token(first, &mut input).map_err(|cause| cause.at(offset))?;
        tokens.push((offset, token));
        input = input.trim_ascii_start();
    }
    Ok(tokens)
}

impl Token {
    /// Names the token in an error, without echoing what a peer wrote.
    pub(crate) fn description(&self) -> &'static str {
        match self {
            Self::Name(_) => "a name",
            Self::Text(_) => "text",
            Self::Number(_) => "a number",
            Self::Word("(" | ")") => "a parenthesis",
            Self::Word(",") => "a comma",
            Self::Word(keyword) => keyword,
            Self::Comparison(_) => "a comparison",
            Self::Arithmetic(_) => "an arithmetic operator",
        }
    }
}

fn token(first: char, input: &mut &str) -> Result<Token, Cause> {
    match first {
        '\'' => quoted(first, input).map(Token::Text),
        '"' => quoted(first, input).map(Token::Name),
        _ if input
            .strip_prefix('.')
            .unwrap_or(input)
            .starts_with(|next: char| next.is_ascii_digit()) =>
        {
            Number::read(input).map(Token::Number)
        }
        _ => word(input).or_else(|_| symbol(first, input)),
    }
}

/// What stands between two quotes, where a doubled quote stands for one.
fn quoted(quote: char, input: &mut &str) -> Result<String, Cause> {
    let character = alt((none_of(quote), (quote, quote).value(quote)));
    delimited(quote, repeat(0.., character), quote)
        .parse_next(input)
        .map_err(|EmptyError| Cause::UnclosedQuote(quote))
}

fn word(input: &mut &str) -> Result<Token, EmptyError> {
    let starts = |character: char| character.is_alphabetic() || "_$".contains(character);
    let continues = |character: char| starts(character) || character.is_numeric();
    let word = (one_of(starts), take_while(0.., continues))
        .take()
        .parse_next(input)?;
    let keyword = KEYWORDS
        .into_iter()
        .find(|keyword| keyword.eq_ignore_ascii_case(word));
    Ok(keyword.map_or_else(|| Token::Name(word.into()), Token::Word))
}

fn symbol(first: char, input: &mut &str) -> Result<Token, Cause> {
    if let Some((written, standard)) = FOREIGN
        .into_iter()
        .find(|(written, _)| input.starts_with(written))
    {
        return Err(Cause::ForeignOperator { written, standard });
    }
    let (symbol, token) = SYMBOLS
        .into_iter()
        .find(|(symbol, _)| input.starts_with(symbol))
        .ok_or(Cause::Character(first))?;
    *input = &input[symbol.len()..];
    Ok(token)
}
