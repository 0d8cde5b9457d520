//! What traffic says of a catalog: the templates that it has, and where it departs from them.
//!
//! There is no I/O here. Topics go into a [`Survey`] or an [`Audit`], in bounded memory.

mod audit;
mod column;
mod draft;
mod evidence;
mod fields;
mod grouping;
mod list;
mod row;
mod survey;
mod tidying;

pub use audit::{Audit, Outsider, Report, Usage, Violation, Violations};
pub use draft::Draft;
pub use fields::Shape;
pub use list::{BadLine, List, MAX_LINE_BYTES};
pub use survey::{Findings, MAX_SUMMARY_BYTES, Survey};
