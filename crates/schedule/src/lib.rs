//! The Topic Schedule: a catalog as a document, for those who must comply with it.
//!
//! There is no I/O here. Whatever a catalog says is written as text, never as markup or a formula.

mod diagram;
mod document;
mod html;
mod markdown;
mod postings;
mod schedule;
mod sheet;
mod svg;

pub use html::html;
pub use markdown::markdown;
pub use schedule::Schedule;
pub use sheet::csv;
