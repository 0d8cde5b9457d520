//! Where in a topic the coordinates are.

use std::str::FromStr;

use topicmesh_topic::{Filter, Invalid};

use crate::Error;

/// A native filter with the levels `{lat}` and `{lon}`. Any other `{name}` stands for `*`.
#[derive(Clone, Debug)]
pub struct Template {
    levels: Vec<String>,
    latitude: usize,
    longitude: usize,
}

impl FromStr for Template {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        Filter::native(text)?;
        let place = |names: [&str; 2]| {
            let levels = text.split('/').enumerate();
            let mut found = levels.filter(|(_, level)| names.iter().any(|it| level.contains(it)));
            match (found.next(), found.next()) {
                (Some((place, level)), None) if names.contains(&level) => Ok(place),
                _ => Err(Error::Placeholders),
            }
        };
        let levels = text.split('/').map(|level| {
            let is_variable = level.starts_with('{') && level.ends_with('}');
            if is_variable { "*" } else { level }.to_owned()
        });
        Ok(Self {
            levels: levels.collect(),
            latitude: place(["{lat}", "{latitude}"])?,
            longitude: place(["{lon}", "{longitude}"])?,
        })
    }
}

impl Template {
    pub(crate) fn fill(&self, latitude: &str, longitude: &str) -> Result<Filter<'static>, Invalid> {
        let mut levels: Vec<_> = self.levels.iter().map(String::as_str).collect();
        (levels[self.latitude], levels[self.longitude]) = (latitude, longitude);
        Filter::native(&levels.join("/")).map(Filter::into_owned)
    }
}
