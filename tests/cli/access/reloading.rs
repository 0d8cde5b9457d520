//! SIGHUP, restarts, and applying an export.

use super::{FLEET, INBOUND, OTHERS, OWN, serving};

#[test]
fn an_unchanged_file_or_an_applied_export_disconnects_nobody() {
    let mut site = serving(FLEET);
    let vehicle = site.subscribe_as("vin4321", &[INBOUND, "--count", "1"]);
    assert!(site.reload(FLEET).contains("reloaded"));
    site.write("export.toml", site.run(&["export"]).succeeded());
    assert_eq!(
        site.run(&["apply", "export.toml", "--prune"]).succeeded(),
        ""
    );
    site.publish_as("ops", INBOUND).succeeded();
    assert_eq!(vehicle.finish().succeeded(), format!("{INBOUND} hello\n"));
    site.restart(&[]);
    site.publish_as("vin4321", OWN).succeeded();
}

#[test]
fn an_empty_file_admits_nobody_even_after_a_restart_without_it() {
    for nothing in ["", "# [[user]]\n# name = \"vin4321\"\n"] {
        let mut site = serving(FLEET);
        let vehicle = site.subscribe_as("vin4321", &[INBOUND]);
        assert!(site.reload(nothing).contains("reloaded"));
        vehicle.finish().failed_saying(&["removed"]);
        for _ in 0..2 {
            site.publish_as("vin4321", OWN).failed_saying(&["password"]);
            site.run(&["pub", OWN, "hello"])
                .failed_saying(&["anonymous access is off"]);
            assert_eq!(site.run(&["export"]).succeeded().trim(), "");
            site.restart(&[]);
        }
    }
}

#[test]
fn a_file_that_is_cut_short_leaves_the_old_policy_in_force() {
    let mut site = serving(FLEET);
    for (end, words) in [
        ("acl = \"vehicle\"", "would lose its `acl`"),
        ("[[acl]]", "refers to the acl"),
        ("fromVehicle/*/*/v1/*", "line 13"),
    ] {
        let verdict = site.reload(FLEET.split_once(end).unwrap().0);
        assert!(
            verdict.contains("nothing has changed") && verdict.contains(words),
            "{verdict}"
        );
        site.publish_as("vin4321", OWN).succeeded();
        site.publish_as("vin4321", OTHERS)
            .failed_saying(&["vehicle"]);
    }
    // A profile without rules is valid, and allows nothing.
    assert!(
        site.reload(FLEET.split_once("publish =").unwrap().0)
            .contains("reloaded")
    );
    site.publish_as("vin4321", OWN).failed_saying(&["vehicle"]);
}
