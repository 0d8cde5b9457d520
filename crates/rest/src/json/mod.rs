//! A message as one line of JSON, with the fields that a listing of last values has, and more.

mod properties;
mod reading;
mod writing;

pub use reading::read_json;
pub use writing::write_json;
