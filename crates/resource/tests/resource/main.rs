//! Resources as users write them, and the plans that they lead to.

mod access;
mod planning;
mod reading;
mod stores;
mod views;
mod webhooks;

use topicmesh_resource::Resources;

#[track_caller]
fn resources(text: &str) -> Resources {
    toml::from_str(text).unwrap()
}
