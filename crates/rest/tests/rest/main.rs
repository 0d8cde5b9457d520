//! Messages to headers and JSON, and back.

mod headers;
mod json;
mod round_trips;
