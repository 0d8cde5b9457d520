use crate::filter::{Filter, Level, Syntax};
use crate::text::{self, Invalid, escape_level};

/// A filter with the prefixes that a client may put before it.
///
/// In order, each optional: `#noexport/`, `#share/NAME/`. MQTT spells them `$noexport/` and
/// `$share/NAME/`, and `$native/` in any place among them switches to native syntax.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Subscription<'a> {
    /// Which topics it attracts.
    pub filter: Filter<'a>,
    /// The group in which one member gets each message.
    pub share: Option<&'a str>,
    /// Whether other nodes may learn of it.
    pub exported: bool,
}

impl<'a> Subscription<'a> {
    /// Takes the prefixes off `text` and checks the rest as a filter.
    pub fn parse(text: &'a str, syntax: Syntax) -> Result<Self, Invalid> {
        let mut cursor = Cursor { text, syntax };
        let exported = !cursor.take("noexport/");
        let share = cursor.take("share/").then(|| cursor.share_name());
        let share = share.transpose()?;
        cursor.take_native();
        Ok(Self {
            filter: Filter::new(cursor.text, cursor.syntax)?,
            share,
            exported,
        })
    }
}

impl Subscription<'_> {
    /// Text that two subscriptions have in common exactly when one would replace the other.
    pub fn key(&self) -> String {
        let mut key = self.share.map_or_else(String::new, |name| {
            format!("#share/{}/", escape_level(name))
        });
        for level in self.filter.levels() {
            key += &match level {
                Level::Literal(text) => escape_level(text) + "/",
                Level::Prefix(text) => escape_level(text) + "*/",
                Level::Any => "*/".into(),
                Level::Rest => "#/".into(),
            };
        }
        key.pop();
        key
    }
}

struct Cursor<'a> {
    text: &'a str,
    syntax: Syntax,
}

impl<'a> Cursor<'a> {
    fn take(&mut self, keyword: &str) -> bool {
        self.take_native();
        let sigil = match self.syntax {
            Syntax::Native => '#',
            Syntax::Mqtt => '$',
        };
        let rest = self.text.strip_prefix(sigil);
        let rest = rest.and_then(|rest| rest.strip_prefix(keyword));
        rest.inspect(|rest| self.text = rest).is_some()
    }

    fn take_native(&mut self) {
        if self.syntax == Syntax::Mqtt
            && let Some(rest) = self.text.strip_prefix("$native/")
        {
            (self.text, self.syntax) = (rest, Syntax::Native);
        }
    }

    fn share_name(&mut self) -> Result<&'a str, Invalid> {
        let (name, rest) = self.text.split_once('/').ok_or(Invalid::ShareName)?;
        let wildcards = match self.syntax {
            Syntax::Native => ['*', '>'],
            Syntax::Mqtt => ['+', '#'],
        };
        if name.is_empty() || name.contains(wildcards) {
            return Err(Invalid::ShareName);
        }
        text::check(name)?;
        self.text = rest;
        Ok(name)
    }
}
