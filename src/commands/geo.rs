use miette::IntoDiagnostic;
use serde_json::json;
use topicmesh_geo::{Area, Cover, Edges, Goal, MAX_FILTERS, Template, cover};

use super::printer::print_line;

const DEFAULT_EXCESS: f64 = 0.1;

/// Print the fewest subscriptions that cover a latitude and longitude box. Needs no broker.
#[derive(clap::Args)]
#[command(
    allow_negative_numbers = true,
    after_help = "Examples:
  topicmesh geo 45.3 -75.8 45.4 -75.7 --tile --topic 'deliver/*/enroute/v1/{lat}/{lon}/>'
  topicmesh geo 51.28 -0.51 51.69 0.33 --max-filters 20 --json"
)]
pub struct Geo {
    /// The least latitude, in degrees.
    south: f64,
    /// The longitude of the western edge.
    west: f64,
    /// The greatest latitude.
    north: f64,
    /// The longitude of the eastern edge. If only this one is negative, the box crosses 180.
    east: f64,
    /// The filter, with the levels {lat} and {lon} where the coordinates go.
    #[arg(long, value_name = "TEMPLATE", default_value = "{lat}/{lon}")]
    topic: Template,
    /// How many decimal places publishers write, trailing zeros included.
    #[arg(long, value_name = "PLACES", default_value_t = 6)]
    precision: u8,
    /// The most filters. Alone, it asks for the least excess that so many allow.
    #[arg(long, value_name = "N")]
    max_filters: Option<usize>,
    /// The most to catch outside the box, as a percentage of the box [default: 10]
    #[arg(long, value_name = "PERCENT", value_parser = fraction)]
    max_excess: Option<f64>,
    /// Leave out the edges that are farther from zero, as `45.3*` leaves out 45.4.
    #[arg(long)]
    tile: bool,
    /// Print JSON.
    #[arg(long)]
    json: bool,
}

impl Geo {
    pub fn run(self) -> miette::Result<()> {
        let edges = if self.tile {
            Edges::Tile
        } else {
            Edges::Included
        };
        let area = Area::new(self.south, self.west, self.north, self.east, edges);
        let area = area.into_diagnostic()?;
        let cover = cover(&area, &self.topic, self.precision, self.goal()).into_diagnostic()?;
        if self.json {
            return print_line(json!({
                "filters": cover.filters.iter().map(|it| it.as_str()).collect::<Vec<_>>(),
                "excess_percent": cover.excess() * 100.0,
                "crosses_antimeridian": area.crosses_antimeridian(),
            }));
        }
        cover.filters.iter().try_for_each(print_line)?;
        eprintln!("{}", summary(&cover, &area));
        Ok(())
    }

    fn goal(&self) -> Goal {
        match (self.max_excess, self.max_filters) {
            (None, Some(max_filters)) => Goal::LeastExcess { max_filters },
            (max_excess, max_filters) => Goal::FewestFilters {
                max_excess: max_excess.unwrap_or(DEFAULT_EXCESS),
                max_filters: max_filters.unwrap_or(MAX_FILTERS),
            },
        }
    }
}

fn summary(cover: &Cover, area: &Area) -> String {
    let filters = match cover.filters.len() {
        1 => "1 filter covers".into(),
        count => format!("{count} filters cover"),
    };
    let across = match area.crosses_antimeridian() {
        true => ", across the antimeridian,",
        false => "",
    };
    let extra = match cover.excess() * 100.0 {
        0.0 => "nothing else".into(),
        ..0.01 => "under 0.01% more".into(),
        percent => format!("{percent:.2}% more"),
    };
    format!("{filters} the box{across} and {extra}")
}

fn fraction(text: &str) -> Result<f64, &'static str> {
    match text.strip_suffix('%').unwrap_or(text).parse::<f64>() {
        Ok(percent @ 0.0..) => Ok(percent / 100.0),
        _ => Err("give a percentage of 0 or more, such as 25"),
    }
}
