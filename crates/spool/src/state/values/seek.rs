//! Where, in the order of bytes, a filter's next match can be.

use topicmesh_topic::{Level, is_reserved};

pub enum Verdict {
    /// It matches, and so does every topic that starts with its first so many bytes.
    Match(usize),
    /// The very next topic may match.
    Miss,
    /// Nothing before this can match.
    Seek(Vec<u8>),
    /// Nothing further can match.
    End,
}

pub fn judge(filter: &[Level<'_>], topic: &str) -> Verdict {
    let mut start = 0;
    for (depth, &wanted) in filter.iter().enumerate() {
        let Some(unread) = topic.get(start..) else {
            return if wanted == Level::Rest {
                Verdict::Match(usize::MAX)
            } else {
                Verdict::Miss
            };
        };
        let (parent, level) = (
            &topic[..start],
            unread.split('/').next().unwrap_or_default(),
        );
        let next = |candidates: &[String]| {
            let later = candidates
                .iter()
                .find(|candidate| candidate.as_str() > topic);
            later.map_or_else(
                || after_children(parent),
                |it| Verdict::Seek(it.clone().into()),
            )
        };
        match wanted {
            Level::Rest => return Verdict::Match(start),
            Level::Any if depth == 0 && is_reserved(level) => {
                return Verdict::Seek(vec![topic.as_bytes()[0] + 1]);
            }
            Level::Any if filter.get(depth + 1) == Some(&Level::Rest) => {
                return Verdict::Match(start.max(1));
            }
            // "a-b" lies between "a" and "a/b".
            Level::Literal(text) if level != text => {
                return next(&[[parent, text].concat(), [parent, text, "/"].concat()]);
            }
            Level::Prefix(text) if !level.starts_with(text) => {
                return next(&[[parent, text].concat()]);
            }
            _ => start += level.len() + 1,
        }
    }
    topic
        .get(..start)
        .map_or(Verdict::Match(usize::MAX), after_children)
}

/// `parent` is empty, or ends with a slash.
fn after_children(parent: &str) -> Verdict {
    match parent.strip_suffix('/') {
        Some(parent) => Verdict::Seek([parent.as_bytes(), &[b'/' + 1]].concat()),
        None => Verdict::End,
    }
}
