//! The codec against an independent one, and the connection against a scripted client.

mod connection;
mod messages;
mod values;
