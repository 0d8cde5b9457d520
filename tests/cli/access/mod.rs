//! Users, profiles and roles, from a file to the commands that they govern.

mod checking;
mod reloading;
mod secrets;

use crate::process::{Outcome, Process};
use crate::site::Site;

const PASSWORD: &str = "correct horse";
const FLEET: &str = r#"
[[vpn]]
name = "fleet"

[[user]]
name = "vin4321"
password_env = "VIN4321_PASSWORD"    # or password_hash, from `topicmesh password`
acl = "vehicle"
role = "client"

[[acl]]
name = "vehicle"
publish = { default = "disallow", exceptions = ["fromVehicle/*/*/v1/*/$client-username/>"] }
subscribe = { default = "disallow", exceptions = ["toVehicle/*/*/v1/*/$client-username/>"] }

[[user]]
name = "ops"
password_env = "VIN4321_PASSWORD"
role = "admin"

[[queue]]
name = "audit"
subscriptions = ["fromVehicle/>", "!fromVehicle/*/*/v1/heartbeat/>"]
"#;
const OWN: &str = "fromVehicle/ca/car/v1/speed/vin4321/now";
const OTHERS: &str = "fromVehicle/ca/car/v1/speed/vin9/now";
const INBOUND: &str = "toVehicle/ca/car/v1/unlock/vin4321/now";

fn serving(file: &str) -> Site {
    let mut site = Site::new();
    site.environment.push(("VIN4321_PASSWORD", PASSWORD));
    site.write("broker.toml", file);
    site.start(&["--config", "broker.toml", "--log-level", "debug"]);
    site
}

impl Site {
    fn spawn_as(&self, user: &str, password: &str, arguments: &[&str]) -> Process {
        let mut command = self.command(arguments);
        Process::spawn(
            command
                .env("TOPICMESH_USER", user)
                .env("TOPICMESH_PASSWORD", password),
        )
    }

    fn run_as(&self, user: &str, arguments: &[&str]) -> Outcome {
        self.spawn_as(user, PASSWORD, arguments).finish()
    }

    fn publish_as(&self, user: &str, topic: &str) -> Outcome {
        self.run_as(user, &["pub", topic, "hello", "--persistent"])
    }

    fn subscribe_as(&self, user: &str, arguments: &[&str]) -> Process {
        let mut process = self.spawn_as(user, PASSWORD, &[&["sub"], arguments].concat());
        process.stderr.wait_for("subscribed to");
        process
    }

    /// Returns the log's verdict.
    fn reload(&mut self, file: &str) -> String {
        self.write("broker.toml", file);
        self.broker().signal("HUP");
        self.broker().stderr.wait_for("broker.toml")
    }
}

#[test]
fn a_vehicle_speaks_and_listens_only_as_itself() {
    let mut site = serving(FLEET);
    site.publish_as("vin4321", OWN).succeeded();
    site.publish_as("vin4321", OTHERS)
        .failed_saying(&["vehicle"]);
    site.broker()
        .stderr
        .wait_for("the publish rule of the ACL profile vehicle");
    site.run_as("vin4321", &["sub", "toVehicle/>"])
        .failed_saying(&["vehicle"]);
    site.run(&["pub", OWN, "hello"])
        .failed_saying(&["anonymous access is off"]);
    let stored = site.run(&["queue", "browse", "audit"]).succeeded();
    assert_eq!(stored, format!("{OWN} hello\n"));
}

#[test]
fn a_hash_from_the_password_command_logs_in() {
    let mut hashing = Process::spawn(&mut crate::process::topicmesh(&["password"]));
    hashing.write(format!("{PASSWORD}\r\n"));
    let hash = hashing.finish().succeeded();
    let site = serving(&format!(
        "user = [{{ name = 'ann', password_hash = '{}' }}]",
        hash.trim()
    ));
    site.publish_as("ann", "a").succeeded();
    site.run(&["password"]).failed_saying(&["empty"]);
}

#[test]
fn anonymous_clients_obey_the_anonymous_acl() {
    let site = serving(&format!(
        "[node]\nallow_anonymous = true\nanonymous_acl = 'guest'\n{FLEET}\n\
         [[acl]]\nname = 'guest'\npublish = {{ exceptions = ['lobby/>'] }}"
    ));
    site.store("lobby/door", &["knock"]);
    site.run(&["pub", OWN, "hello", "--persistent"])
        .failed_saying(&["guest"]);
    site.run(&["sub", "lobby/>"]).failed_saying(&["guest"]);
}

#[test]
fn explain_names_the_rule_and_the_receivers() {
    let site = serving(FLEET);
    let explain = |topic| site.run(&["explain", topic, "--as", "vin4321"]).succeeded();
    let _watcher = site.subscribe_as("ops", &["*/ca/>", "--client-id", "watcher"]);
    assert_eq!(
        explain(OWN),
        format!(
            "allowed in VPN default: the publish rule of the ACL profile vehicle allows {OWN} by \
             the exception fromVehicle/*/*/v1/*/$client-username/>\nit matches:\n  \
             queue \"audit\", through fromVehicle/>\n  \
             client \"watcher\" of user \"ops\", through */ca/>\n"
        )
    );
    assert!(explain(OTHERS).starts_with("refused"));
    assert!(explain("fromVehicle/ca/car/v1/heartbeat/vin4321/now").contains("withheld"));
    assert_eq!(explain("$queue/audit"), explain("#P2P/QUE/audit"));
    site.run(&["explain", "a", "--as", "nobody"])
        .failed_saying(&["no user named nobody"]);
}

#[test]
fn queue_commands_act_in_the_vpn_that_they_name() {
    let site = serving(&format!(
        "{FLEET}[[user]]\nname = 'driver'\nvpn = 'fleet'\npassword_env = 'VIN4321_PASSWORD'"
    ));
    let in_fleet =
        |arguments: &[&str]| site.run(&[&["queue"], arguments, &["--vpn", "fleet"]].concat());
    in_fleet(&["create", "audit", "--owner", "driver"]).succeeded();
    site.run_as("driver", &["queue", "subscribe", "audit", "trips/>"])
        .succeeded();
    site.publish_as("ops", "trips/elsewhere").succeeded();
    site.publish_as("driver", "trips/1").succeeded();
    in_fleet(&["unsubscribe", "audit", "trips/>"]).succeeded();
    site.publish_as("driver", "trips/2").succeeded();
    assert_eq!(
        in_fleet(&["browse", "audit"]).succeeded(),
        "trips/1 hello\n"
    );
    assert_eq!(site.run(&["queue", "browse", "audit"]).succeeded(), "");
    site.run(&["queue", "list", "--vpn", "bank"])
        .failed_saying(&["no VPN named bank"]);
}

#[test]
fn every_change_is_audited_with_its_author_and_nothing_else_is() {
    let mut site = serving(FLEET);
    let mut events = site.subscribe_as("ops", &["#LOG/INFO/SYSTEM/*/AUDIT"]);
    site.write("more.toml", "acl = [{ name = 'closed' }]");
    for (arguments, deed) in [
        ("apply more.toml --dry-run", None),
        ("apply more.toml", Some("create acl")),
        ("apply more.toml", None),
        ("queue create jobs", Some("create queue")),
        ("queue subscribe jobs a", Some("add the subscription a")),
        ("queue subscribe jobs a", None),
        (
            "queue unsubscribe jobs a",
            Some("remove the subscription a"),
        ),
        ("queue purge jobs", Some("purge queue")),
        ("queue redrive jobs", Some("redrive queue")),
        ("queue delete jobs", Some("delete queue")),
        ("backup b.tar", Some("take a backup")),
    ] {
        site.run_as("ops", &arguments.split(' ').collect::<Vec<_>>())
            .succeeded();
        if let Some(deed) = deed {
            assert!(
                site.broker()
                    .stderr
                    .wait_for(deed)
                    .contains(r#"user="ops""#)
            );
            let event = events.stdout.wait_for("AUDIT");
            assert!(
                event.contains(deed) && event.contains(r#""user":"ops""#),
                "{event}"
            );
        }
    }
}
