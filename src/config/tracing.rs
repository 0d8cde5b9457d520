//! The `[tracing]` table.

use std::path::{Path, PathBuf};

use miette::{IntoDiagnostic, WrapErr, miette};
use serde::Deserialize;
use topicmesh_broker as broker;
use topicmesh_lineage::{Collector, Endpoint};
use topicmesh_resource::filters;
use topicmesh_tls::ClientFiles;
use topicmesh_topic::Filter;

use super::values;

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Tracing {
    #[serde(deserialize_with = "values::parse")]
    endpoint: Endpoint,
    headers_env: Option<String>,
    ca: Option<PathBuf>,
    topics: Topics,
    #[serde(default)]
    sample_ratio: Ratio,
}

#[derive(Debug)]
struct Topics(Vec<Filter<'static>>);

#[derive(Debug, Deserialize)]
#[serde(try_from = "f64")]
struct Ratio(f64);

impl Tracing {
    /// Makes its paths relative to `directory`.
    pub fn anchor(&mut self, directory: &Path) {
        self.ca = self.ca.as_ref().map(|path| directory.join(path));
    }

    /// `variable` stands for the environment.
    pub fn load(
        &self,
        variable: impl Fn(&str) -> Option<String>,
    ) -> miette::Result<broker::Tracing> {
        let headers = self.headers_env.as_deref().map(|name| {
            variable(name).ok_or_else(|| {
                miette!(
                    help = "set it to `name=value,name=value`, or remove `headers_env`",
                    "[tracing] takes its headers from the variable {name}, which is not set"
                )
            })
        });
        let headers = headers.transpose()?.unwrap_or_default();
        let files = ClientFiles {
            ca: self.ca.clone(),
            identity: None,
        };
        Ok(broker::Tracing {
            collector: Collector::new(self.endpoint.clone(), &headers, &files)
                .into_diagnostic()
                .wrap_err("[tracing] cannot be used")?,
            topics: self.topics.0.clone(),
            sample_ratio: self.sample_ratio.0,
        })
    }
}

impl<'de> Deserialize<'de> for Topics {
    fn deserialize<D: serde::Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        let topics = filters::deserialize(from)?;
        match filters::fault(None, &topics) {
            Some(fault) => Err(serde::de::Error::custom(fault)),
            None => Ok(Self(topics)),
        }
    }
}

impl Default for Ratio {
    fn default() -> Self {
        Self(0.01)
    }
}

impl TryFrom<f64> for Ratio {
    type Error = &'static str;

    fn try_from(ratio: f64) -> Result<Self, Self::Error> {
        match ratio {
            0.0..=1.0 => Ok(Self(ratio)),
            _ => Err("a ratio is from 0 to 1, such as 0.01"),
        }
    }
}
