use topicmesh_geo::{Area, Edges, Error, Goal, MAX_FILTERS, Template, cover};

const EXACT: Goal = Goal::FewestFilters {
    max_excess: 0.0,
    max_filters: MAX_FILTERS,
};

fn filters(box_: [f64; 4], edges: Edges, precision: u8, goal: Goal) -> Result<String, Error> {
    let [south, west, north, east] = box_;
    let area = Area::new(south, west, north, east, edges)?;
    let cover = cover(&area, &"{lat}/{lon}".parse()?, precision, goal)?;
    let filters: Vec<_> = cover.filters.iter().map(|it| it.as_str()).collect();
    Ok(filters.join(" "))
}

fn tile(box_: [f64; 4]) -> String {
    filters(box_, Edges::Tile, 6, EXACT).unwrap()
}

#[test]
fn a_negative_prefix_runs_away_from_zero() {
    assert_eq!(tile([45.3, -75.8, 45.4, -75.7]), "45.3*/-75.7*");
    assert_eq!(tile([-46.0, -76.0, -45.0, -75.0]), "-45*/-75*");
}

#[test]
fn the_far_edges_need_filters_of_their_own() {
    assert_eq!(
        filters([45.3, -75.8, 45.4, -75.7], Edges::Included, 3, EXACT).unwrap(),
        "45.3*/-75.7* 45.3*/-75.800* 45.400*/-75.7* 45.400*/-75.800*"
    );
}

#[test]
fn four_is_kept_apart_from_the_forties() {
    assert_eq!(tile([4.0, 12.0, 5.0, 13.0]), "4.*/12.*");
    let whole_degrees = filters([4.0, 12.0, 4.0, 12.0], Edges::Included, 0, EXACT);
    assert_eq!(whole_degrees.unwrap(), "4/12");
}

#[test]
fn one_filter_for_the_forties_owns_up_to_catching_four() {
    let area = Area::new(40.0, 20.0, 50.0, 21.0, Edges::Tile).unwrap();
    let goal = Goal::LeastExcess { max_filters: 1 };
    let cover = cover(&area, &"{lat}/{lon}".parse().unwrap(), 6, goal).unwrap();
    assert_eq!(cover.filters[0].as_str(), "4*/20*");
    assert_eq!(cover.excess(), 0.1);
}

#[test]
fn zero_and_the_antimeridian_can_be_crossed() {
    assert_eq!(tile([51.0, -0.1, 52.0, 0.1]), "51*/-0.0* 51*/0.0*");
    assert_eq!(
        tile([-17.0, 179.0, -16.0, -179.0]),
        "-16*/-179* -16*/-180* -16*/179* -16*/180*"
    );
}

#[test]
fn the_whole_globe_is_one_filter() {
    assert_eq!(tile([-90.0, -180.0, 90.0, 180.0]), "*/*");
}

#[test]
fn a_template_places_the_coordinates_and_blanks_its_other_variables() {
    let area = Area::new(45.0, -76.0, 46.0, -75.0, Edges::Tile).unwrap();
    let template = "deliver/{type}/{longitude}/{latitude}/van4*/>"
        .parse()
        .unwrap();
    let cover = cover(&area, &template, 6, EXACT).unwrap();
    assert_eq!(cover.filters[0].as_str(), "deliver/*/-75*/45*/van4*/>");
    for wrong in [
        "a/{lat}",
        "{lat},{lon}",
        "{lat}/{lon}/{lat}",
        "x{lat}/{lon}",
    ] {
        assert_eq!(wrong.parse::<Template>().unwrap_err(), Error::Placeholders);
    }
}

#[test]
fn impossible_requests_are_explained() {
    let why = |box_, precision, goal| {
        let refusal = filters(box_, Edges::Tile, precision, goal);
        refusal.unwrap_err().to_string()
    };
    let (fine, at_most) = ([1.11, 1.11, 2.22, 2.22], |max_filters| {
        Goal::FewestFilters {
            max_excess: 0.0,
            max_filters,
        }
    });
    assert!(why([91.0, 0.0, 92.0, 1.0], 6, EXACT).contains("south is 91"));
    assert!(why([0.0, f64::NAN, 1.0, 1.0], 6, EXACT).contains("west is NaN"));
    assert!(why([2.0, 0.0, 1.0, 1.0], 6, EXACT).contains("swap"));
    assert!(why([45.3, -75.7, 45.4, -75.8], 6, EXACT).contains("swap"));
    assert!(why([1.0, 1.0, 1.0, 2.0], 6, EXACT).contains("no height"));
    assert!(why(fine, 10, EXACT).contains("precision is 10"));
    assert!(why(fine, 6, at_most(0)).contains("from 1 to"));
    assert!(why(fine, 6, at_most(4)).contains("least excess"));
}
