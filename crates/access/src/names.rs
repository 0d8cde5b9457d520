//! Putting a client's names into templates. A name is one literal level, never syntax.

use topicmesh_resource::{Template, Variable};
use topicmesh_topic::{Filter, Level, is_reserved};

/// The names of a client that can be one level.
#[derive(Clone, Copy, Default)]
pub struct Names<'a> {
    pub user: Option<&'a str>,
    pub client_id: Option<&'a str>,
}

pub fn is_one_level(name: &str) -> bool {
    !name.is_empty() && !name.contains('/')
}

impl<'a> Names<'a> {
    /// What a variable stands for. In first place, a name must not lead into reserved topics.
    #[inline]
    pub fn get(self, variable: Variable, depth: usize) -> Option<&'a str> {
        let name = match variable {
            Variable::User => self.user,
            Variable::ClientId => self.client_id,
        };
        name.filter(|name| depth > 0 || !is_reserved(name))
    }

    /// A template's levels, with `None` for a variable that stands for nothing.
    fn fill(self, template: &'a Template) -> impl Iterator<Item = Option<Level<'a>>> {
        let levels = template.filter().levels().enumerate();
        levels.map(move |(depth, level)| match level {
            Level::Literal(text) if let Some(variable) = Variable::named(text) => {
                self.get(variable, depth).map(Level::Literal)
            }
            _ => Some(level),
        })
    }

    /// The filter that a template stands for, if there is one.
    pub fn filter(self, template: &'a Template) -> Option<Filter<'static>> {
        Filter::of_levels(&self.fill(template).collect::<Option<Vec<_>>>()?)
    }
}
