//! Telling text from other payloads, for protocols that have only a media type to go by.

use crate::Property;

/// Whether a payload is UTF-8 text, and its media type and encoding say so.
pub fn is_text(properties: &[Property<'_>], payload: &[u8]) -> bool {
    let mut is_declared = false;
    for property in properties {
        match property {
            Property::ContentType(media_type) => is_declared = is_text_type(media_type),
            // Solace's own publishers put a character set here.
            Property::ContentEncoding(name) if !is_any_of(name, &["identity", "utf-8"]) => {
                return false;
            }
            _ => {}
        }
    }
    is_declared && str::from_utf8(payload).is_ok()
}

fn is_text_type(media_type: &str) -> bool {
    let mut parts = media_type.split(';');
    let Some((kind, subtype)) = parts.next().and_then(|essence| essence.split_once('/')) else {
        return false;
    };
    let syntax = subtype.rsplit('+').next().unwrap_or(subtype);
    let mut parameters = parts.filter_map(|parameter| parameter.split_once('='));
    (is_any_of(kind, &["text"]) || is_any_of(syntax, &["json", "xml", "xml-dtd", "javascript"]))
        && parameters.all(|(name, value)| {
            !is_any_of(name, &["charset"]) || is_any_of(value, &["utf-8", "us-ascii"])
        })
}

fn is_any_of(word: &str, names: &[&str]) -> bool {
    let word = word.trim_matches([' ', '\t', '"']);
    names.iter().any(|name| word.eq_ignore_ascii_case(name))
}
