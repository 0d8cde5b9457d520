//! From CONNECT to CONNACK.

use std::sync::Arc;

use topicmesh_access::Proof;
use topicmesh_message::VpnId;
use topicmesh_mqtt::{
    ConnAck, Connect, Inbound, Outbound, Packet, Property, PropertyList, Version,
};

use super::reasons;
use super::session::Session;
use super::will::Will;
use crate::clearance::Clearance;
use crate::client::{Client, Dialect, Egress, InboxId, SpoolTies, admit_name};
use crate::encoder::Encoder;
use crate::ending::Ending;
use crate::events::Subject;
use crate::guaranteed::Request;
use crate::login::{Attempt, Credentials, expiry_of};
use crate::outlet::Outlet;
use crate::refusal::Refusal;
use crate::settings::Settings;
use crate::turn::Turn;
use crate::window::Window;

/// A CONNECT that involves a stored session, for the spool to answer.
pub struct Opening {
    pub clean_start: bool,
    /// For how many seconds the session is to outlast the connection.
    pub expiry: u32,
    /// Its will, if the session is to outlast the connection.
    pub will: Option<Box<Will>>,
    is_mqtt_3_1: bool,
    capabilities: PropertyList,
}

impl Opening {
    /// Makes the CONNACK the first thing that is written to `client`.
    pub fn welcome(&self, client: &Client, session_present: bool) {
        self.connack(session_present)
            .encode(client.version(), &mut client.egress.lock().welcome);
    }

    /// Appends the CONNACK that turns `client` away after all.
    pub fn refuse(&self, client: &Client, refusal: &Refusal, out: &mut Vec<u8>) {
        let connack = Packet::ConnAck(ConnAck {
            reason: reasons::of(refusal),
            ..ConnAck::default()
        });
        client
            .egress
            .lock()
            .encoder
            .mqtt()
            .encode_explained(connack, &refusal.to_string(), out);
    }

    fn connack(&self, session_present: bool) -> Packet<'_> {
        Packet::ConnAck(ConnAck {
            session_present: session_present && !self.is_mqtt_3_1,
            properties: self.capabilities.as_properties(),
            ..ConnAck::default()
        })
    }
}

/// Who the client is, or `None` while that is being checked. The end of the check nudges this
/// connection, which then presents the same CONNECT again.
pub fn prove(
    connect: &Connect<'_>,
    attempt: &mut Option<Attempt>,
    outlet: &Outlet,
    turn: &Turn<'_>,
) -> Result<Option<Proof>, Ending> {
    if let Some(ending) = outlet.ending() {
        return Err(ending);
    }
    if connect.properties.authentication_method().is_some() {
        return Err(Refusal::AuthenticationMethod.into());
    }
    if let Some(attempt) = attempt {
        return Ok(attempt.outcome().transpose()?);
    }
    let credentials = Credentials {
        user: connect
            .user_name
            .filter(|it| !it.is_empty())
            .map(Into::into),
        secret: connect.password.filter(|it| !it.is_empty()).map(Into::into),
        certificate: outlet.certificate().map(Into::into),
    };
    let proof = turn.node.logins.prove_at_once(&credentials);
    if proof.is_none() {
        *attempt = Some(
            turn.node
                .attempt(credentials, outlet.peer, outlet.socket().home),
        );
    }
    Ok(proof)
}

/// Begins a session, or returns `None` while an earlier connection still has the client id.
///
/// That one is heard out and publishes its will first, so the two never overlap. Its leaving
/// nudges this connection, which then presents the same CONNECT again.
pub fn accept<'t>(
    connect: &Connect<'t>,
    is_mqtt_3_1: bool,
    proof: Proof,
    selected: &mut Option<VpnId>,
    outlet: &Arc<Outlet>,
    turn: &mut Turn<'t>,
) -> Result<Option<Session>, Ending> {
    let (node, settings) = (turn.node, &turn.node.settings);
    let name = admit_name(connect.client_id)?;
    let (new_inbox, aliases) = (InboxId::random(), settings.limits.max_topic_aliases);
    let expiry = match connect.version {
        Version::V3 if !connect.clean_start => u32::MAX,
        _ => connect.properties.session_expiry_interval().unwrap_or(0),
    };

    let mut routes = node.routes.write();
    // Under this lock, so that a change of definitions either applies here or finds the client.
    let rights = node
        .logins
        .directory()
        .identify(&proof, outlet.peer.ip(), Some(name.clone()));
    let rights = rights.map_err(Refusal::from)?;
    *selected = Some(rights.vpn().id);
    let will = connect
        .will
        .map(|will| Will::admit(&will, &rights, turn))
        .transpose()?;
    let (vpn, user) = (rights.vpn().id, rights.user().cloned());
    let owner = (vpn, user.clone(), name.clone());
    if let Some(earlier) = routes.await_owner(&owner, outlet.socket().home) {
        drop(routes);
        earlier.outlet.request_end(node, Ending::TakenOver);
        return Ok(None);
    }
    routes.admit_connection(rights.vpn())?;
    let stored_inbox = routes.stored_inbox(&owner);
    let inbox = stored_inbox
        .filter(|_| !connect.clean_start)
        .unwrap_or(new_inbox);
    let capabilities = capabilities(connect, &name, inbox, settings);
    let (opening, encoder) = (
        Opening {
            clean_start: connect.clean_start,
            expiry,
            will: will.as_ref().filter(|_| expiry > 0).cloned(),
            is_mqtt_3_1,
            capabilities,
        },
        Outbound::new(connect, aliases),
    );
    encoder
        .encode(opening.connack(false), &mut Vec::new())
        .map_err(|_| Refusal::TinyPacketLimit)?;
    let window = Window::new(connect.properties.receive_maximum());
    let expires_at = expiry_of(&proof);
    let client = routes.add_client(|slot, session| Client {
        slot,
        session,
        vpn,
        name,
        dialect: Dialect::Mqtt(connect.version),
        user,
        clearance: Clearance::new(proof, rights),
        inbox,
        outlet: outlet.clone(),
        egress: Egress::new(Encoder::Mqtt(encoder), window),
        spool: SpoolTies::default(),
    });
    drop(routes);

    node.announce(
        "CLIENT_CONNECTED",
        Subject::Client(&client),
        &"the client connected",
    );
    let mut session = Session {
        inbound: Inbound::new(vpn, client.session, aliases),
        rights: client.clearance.rights(),
        client,
        expires_at,
        keep_alive: imposed_keep_alive(connect, settings).unwrap_or(connect.keep_alive),
        expiry,
        will,
        awaits_spool: false,
        has_new_credit: false,
    };
    let is_managed = session.rights.managed_subscriptions().next().is_some();
    if expiry > 0 || stored_inbox.is_some() || is_managed {
        session.ask_spool(Request::Open(Box::new(opening)), turn);
    } else {
        opening.welcome(&session.client, false);
        turn.answer(&session.client, |_| {});
        node.begin_managing(&session.client);
    }
    Ok(Some(session))
}

/// MQTT 3.1.1 cannot tell a client to use another interval, so there its own stands.
fn imposed_keep_alive(connect: &Connect<'_>, settings: &Settings) -> Option<u16> {
    let longest = settings.limits.max_keep_alive?.get();
    (connect.version == Version::V5 && !(1..=longest).contains(&connect.keep_alive))
        .then_some(longest)
}

fn capabilities(
    connect: &Connect<'_>,
    name: &str,
    inbox: InboxId,
    settings: &Settings,
) -> PropertyList {
    let mut properties = PropertyList::from_iter([
        Property::TopicAliasMaximum(settings.limits.max_topic_aliases),
        Property::MaximumPacketSize(settings.limits.max_packet_size() as u32),
    ]);
    if let Some(seconds) = imposed_keep_alive(connect, settings) {
        properties.push(Property::ServerKeepAlive(seconds));
    }
    if connect.client_id.is_empty() {
        properties.push(Property::AssignedClientIdentifier(name));
    }
    if connect.properties.request_response_information() == Some(true) {
        properties.push(Property::ResponseInformation(
            &inbox.topic(&settings.node_name),
        ));
    }
    properties
}
