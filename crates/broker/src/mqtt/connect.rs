//! From CONNECT to CONNACK.

use std::sync::Arc;

use parking_lot::Mutex;
use topicmesh_message::VpnId;
use topicmesh_mqtt::{ConnAck, Connect, Inbound, Outbound, Packet, Property, PropertyList};

use super::session::Session;
use super::will::Will;
use crate::admission::{Refusal, admit_anonymous};
use crate::client::{Client, InboxId, MAX_NAME_BYTES, assigned_name};
use crate::ending::Ending;
use crate::events::Subject;
use crate::outlet::Outlet;
use crate::settings::Settings;
use crate::turn::Turn;

/// Begins a session, or returns `None` while an earlier connection still has the client id.
///
/// That one is heard out and publishes its will first, so the two never overlap. Its leaving
/// nudges this connection, which then presents the same CONNECT again.
pub fn accept<'t>(
    connect: &Connect<'t>,
    outlet: &Arc<Outlet>,
    turn: &mut Turn<'t>,
) -> Result<Option<Session>, Ending> {
    let (node, settings) = (turn.node, &turn.node.settings);
    if let Some(ending) = outlet.ending() {
        return Err(ending);
    }
    if connect.properties.authentication_method().is_some() {
        return Err(Refusal::AuthenticationMethod.into());
    }
    let (may_monitor, vpn) = (admit_anonymous(settings)?, VpnId::DEFAULT);
    let name: Arc<str> = match connect.client_id.len() {
        0 => assigned_name().into(),
        1..=MAX_NAME_BYTES => connect.client_id.into(),
        _ => return Err(Refusal::LongClientId.into()),
    };
    let will = connect
        .will
        .map(|will| Will::admit(&will, vpn, turn))
        .transpose()?;
    let (inbox, aliases) = (InboxId::random(), settings.limits.max_topic_aliases);

    let (outbound, mut welcome) = (Outbound::new(connect, aliases), Vec::new());
    let properties = capabilities(connect, &name, inbox, settings);
    let connack = ConnAck {
        properties: properties.as_properties(),
        ..ConnAck::default()
    };
    let fits = outbound.encode(Packet::ConnAck(connack), &mut welcome);
    fits.map_err(|_| Refusal::TinyPacketLimit)?;

    let mut routes = node.routes.write();
    if let Some(earlier) = routes.await_name(vpn, &name, outlet.home) {
        drop(routes);
        earlier.outlet.request_end(node, Ending::TakenOver);
        return Ok(None);
    }
    let client = routes.add_client(|slot, session| Client {
        slot,
        session,
        vpn,
        name,
        may_monitor,
        inbox,
        outlet: outlet.clone(),
        outbound: Mutex::new(outbound),
    });
    drop(routes);

    turn.answer(&client, |out| out.extend_from_slice(&welcome));
    // A client may subscribe without waiting, and then another shard could write to it first.
    turn.flush();
    node.announce(
        "CLIENT_CONNECTED",
        Subject::Client(&client),
        &"the client connected",
    );
    let inbound = Inbound::new(vpn, client.session, aliases);
    Ok(Some(Session::new(client, connect, inbound, will)))
}

fn capabilities(
    connect: &Connect<'_>,
    name: &str,
    inbox: InboxId,
    settings: &Settings,
) -> PropertyList {
    let (asked, limits) = (connect.properties, &settings.limits);
    let mut properties = PropertyList::from_iter([
        Property::TopicAliasMaximum(limits.max_topic_aliases),
        Property::MaximumPacketSize(limits.max_packet_size() as u32),
        Property::MaximumQoS(0),
        Property::RetainAvailable(false),
    ]);
    if asked
        .session_expiry_interval()
        .is_some_and(|seconds| seconds > 0)
    {
        properties.push(Property::SessionExpiryInterval(0));
    }
    if connect.client_id.is_empty() {
        properties.push(Property::AssignedClientIdentifier(name));
    }
    if asked.request_response_information() == Some(true) {
        properties.push(Property::ResponseInformation(
            &inbox.topic(&settings.node_name),
        ));
    }
    properties
}
