use std::borrow::Cow;
use std::fmt;

use crate::text::{self, Invalid};

/// A valid pattern over topics, in either syntax.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Filter<'a> {
    text: Cow<'a, str>,
    syntax: Syntax,
}

/// Which characters are wildcards. The other syntax's wildcards are plain characters.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Syntax {
    /// `*` is one level, `abc*` a level with that prefix, and a last `>` one or more levels.
    Native,
    /// `+` is one level, and a last `#` zero or more levels.
    Mqtt,
}

/// One step of a filter, the same in both syntaxes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Level<'a> {
    /// Exactly this level.
    Literal(&'a str),
    /// A level that starts with this text, which is never empty.
    Prefix(&'a str),
    /// Any one level. In first place, not one that starts with `$` or `#`.
    Any,
    /// Zero or more levels. Always last, and never first.
    Rest,
}

impl<'a> Filter<'a> {
    /// Checks `text` as a filter in the given syntax.
    pub fn new(text: &'a str, syntax: Syntax) -> Result<Self, Invalid> {
        text::check(text)?;
        if syntax == Syntax::Mqtt && !mqtt_wildcards_are_whole_levels(text.as_bytes()) {
            return Err(Invalid::MisplacedWildcard);
        }
        let text = Cow::Borrowed(text);
        Ok(Self { text, syntax })
    }

    /// Checks a filter in native syntax.
    pub fn native(text: &'a str) -> Result<Self, Invalid> {
        Self::new(text, Syntax::Native)
    }

    /// Checks a filter in MQTT syntax.
    pub fn mqtt(text: &'a str) -> Result<Self, Invalid> {
        Self::new(text, Syntax::Mqtt)
    }

    /// The filter with these [`levels`](Self::levels), in native syntax if that can spell it.
    pub fn of_levels(levels: &[Level<'_>]) -> Option<Filter<'static>> {
        [Syntax::Native, Syntax::Mqtt]
            .into_iter()
            .find_map(|syntax| {
                let text = syntax.spell(levels);
                let filter = Filter::new(&text, syntax).ok()?;
                let is_faithful = filter.levels().eq(levels.iter().copied());
                is_faithful.then(|| filter.into_owned())
            })
    }

    /// Copies the text, so that the filter outlives it.
    pub fn into_owned(self) -> Filter<'static> {
        Filter {
            text: Cow::Owned(self.text.into_owned()),
            syntax: self.syntax,
        }
    }

    /// The text as it was written.
    pub fn as_str(&self) -> &str {
        &self.text
    }

    /// The syntax that it was written in.
    pub fn syntax(&self) -> Syntax {
        self.syntax
    }

    /// Whether it starts with `$` or `#`. No other filter can match a topic that does.
    pub fn is_reserved(&self) -> bool {
        text::is_reserved(&self.text) && self.levels().next() != Some(Level::Any)
    }

    /// Whether it names a catalog's event, and no topics.
    #[inline]
    pub fn is_by_name(&self) -> bool {
        self.text.starts_with(text::EVENT_PREFIX)
    }

    /// The filter in normal form: two filters that match the same topics have the same levels.
    pub fn levels(&self) -> impl Iterator<Item = Level<'_>> {
        let (fixed, tail): (Option<&str>, &[Level<'_>]) = match (self.syntax, self.as_str()) {
            (Syntax::Native, ">") | (Syntax::Mqtt, "#") => (None, &[Level::Any, Level::Rest]),
            // The parent of `/#` would be the empty topic, which does not exist.
            (Syntax::Mqtt, "/#") => (Some(""), &[Level::Any, Level::Rest]),
            (Syntax::Native, text) if let Some(fixed) = text.strip_suffix("/>") => {
                (Some(fixed), &[Level::Any, Level::Rest])
            }
            (Syntax::Mqtt, text) if let Some(fixed) = text.strip_suffix("/#") => {
                (Some(fixed), &[Level::Rest])
            }
            (_, text) => (Some(text), &[]),
        };
        let fixed = fixed.into_iter().flat_map(|fixed| fixed.split('/'));
        fixed
            .enumerate()
            .map(|(depth, level)| self.syntax.read(level, depth))
            .chain(tail.iter().copied())
    }
}

impl Syntax {
    /// Not every filter has a spelling, so this may read back as another.
    fn spell(self, levels: &[Level<'_>]) -> String {
        let (fixed, tail) = match (self, levels) {
            (Self::Native, [fixed @ .., Level::Any, Level::Rest]) => (fixed, Some(">".into())),
            _ => (levels, None),
        };
        let spelled = fixed.iter().map(|&level| match (self, level) {
            (_, Level::Literal(text)) => text.into(),
            (_, Level::Prefix(text)) => format!("{text}*"),
            (Self::Native, Level::Any) => "*".into(),
            (Self::Mqtt, Level::Any) => "+".into(),
            (_, Level::Rest) => "#".into(),
        });
        spelled.chain(tail).collect::<Vec<_>>().join("/")
    }

    fn read(self, level: &str, depth: usize) -> Level<'_> {
        match (self, level) {
            (Self::Native, "*") | (Self::Mqtt, "+") => Level::Any,
            (Self::Native, _) if let Some(prefix) = level.strip_suffix('*') => {
                Level::Prefix(prefix)
            }
            _ if depth == 0 => Level::Literal(text::native_of_alias(level).unwrap_or(level)),
            _ => Level::Literal(level),
        }
    }
}

impl fmt::Display for Filter<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}

/// MQTT 5, section 4.7.1.
fn mqtt_wildcards_are_whole_levels(text: &[u8]) -> bool {
    memchr::memchr2_iter(b'+', b'#', text).all(|at| {
        let starts_level = at == 0 || text[at - 1] == b'/';
        starts_level && matches!(text[at..], [_] | [b'+', b'/', ..])
    })
}
