//! The line on which something stands in a TOML file.

use toml::de::{DeTable, DeValue};

use super::report::Place;

pub struct Lines<'a> {
    document: DeTable<'a>,
    breaks: Vec<usize>,
}

impl<'a> Lines<'a> {
    pub fn new(toml: &'a str) -> Self {
        Self {
            document: DeTable::parse_recoverable(toml).0.into_inner(),
            breaks: toml.match_indices('\n').map(|it| it.0).collect(),
        }
    }

    /// For a key that was left out, that of the nearest thing around it.
    pub fn of(&self, place: &Place) -> usize {
        let offset = self.offset(place).unwrap_or(0);
        self.breaks.partition_point(|&it| it < offset) + 1
    }

    fn offset(&self, place: &Place) -> Option<usize> {
        let tables = self.document.get(&*place.kind.to_string())?;
        let mut value = tables.get_ref().get(place.table?)?;
        let mut offset = value.span().start;
        for key in &place.keys {
            let DeValue::Table(table) = value.get_ref() else {
                break;
            };
            let inline = || {
                table
                    .get_key_value("schema_content")
                    .filter(|_| key == "schema")
            };
            let Some((key, inner)) = table.get_key_value(&**key).or_else(inline) else {
                return Some(offset);
            };
            (offset, value) = (key.span().start, inner);
        }
        let item = place.item.and_then(|at| value.get_ref().get(at));
        Some(item.map_or(offset, |it| it.span().start))
    }
}
