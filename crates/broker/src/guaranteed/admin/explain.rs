//! What would become of a message, found by the functions that would decide on it.

use topicmesh_access::Rights;
use topicmesh_message::{Message, Mode, Origin, Retention, VpnId};
use topicmesh_resource::{Explanation, Login, QueueKind, Receiver, ReceiverKind, Role};
use topicmesh_spool::QueueId;
use topicmesh_topic::Topic;

use super::{Admin, AdminError, Result};
use crate::admission::admit;
use crate::guaranteed::engine::Engine;
use crate::refusal::Refusal;
use crate::routing::Holder;

const MOST_RECEIVERS: usize = 1000;

/// Whose publish to explain.
#[derive(Clone, Debug, Default)]
pub struct Publisher {
    /// A `[[user]]`, or with `group` any name. Without one, the caller.
    pub user: Option<String>,
    /// The group that `user` is a member of.
    pub group: Option<String>,
    /// What `$client-id` stands for.
    pub client_id: Option<String>,
}

impl Admin {
    /// Whether a publish would be let in, and who would get it.
    pub async fn explain(&self, topic: Topic<'_>, publisher: Publisher) -> Result<Explanation> {
        self.require(Role::Monitor)?;
        let (vpn, vpn_name, rights) = self.impersonate(publisher)?;
        // An alias such as `$queue/NAME` becomes native before any rule sees it.
        let mut spelled = String::new();
        let spelled = &mut spelled;
        let native = Topic::from_mqtt(topic.as_str(), move |parts| {
            *spelled = parts.concat();
            spelled
        });
        let topic = native.unwrap_or(topic).to_string();
        self.run(move |_, engine, round| {
            let topic = Topic::new(&topic).expect("it was a topic");
            let (payload, properties, mode, origin) =
                (&[][..], &[][..], Mode::Persistent, Origin::Spool);
            let mut message = Message {
                topic,
                payload,
                properties,
                mode,
                retention: Retention::None,
                vpn,
                origin,
            };
            let admitted = match admit(
                &mut message,
                &rights,
                &engine.node.settings,
                round.turn.arena,
            ) {
                // There is no payload to judge.
                Err(Refusal::OffSchema(_)) => Ok(()),
                admitted => admitted.map(drop),
            };
            let lead =
                (message.topic != topic).then(|| format!("it stands for {}, and ", message.topic));
            let topic = message.topic;
            let addressed = topic
                .queue_name()
                .map(|name| engine.named_queue(vpn, name))
                .transpose();
            let mut receivers = match &addressed {
                Ok(Some(queue)) => engine
                    .queue_receiver(*queue, &message, topic.to_string())
                    .into_iter()
                    .collect(),
                Ok(None) => engine.receivers(&message),
                Err(_) => Vec::new(),
            };
            receivers.sort_unstable();
            let omitted = receivers.len().saturating_sub(MOST_RECEIVERS) as u64;
            receivers.truncate(MOST_RECEIVERS);
            let refusal = admitted.and(addressed).err();
            Ok(Ok(Explanation {
                vpn: vpn_name,
                allowed: refusal.is_none(),
                rule: lead.unwrap_or_default()
                    + &refusal.map_or_else(|| rights.publish_rule(topic), |it| it.to_string()),
                receivers,
                omitted,
            }))
        })
        .await
    }

    fn impersonate(
        &self,
        Publisher {
            user,
            group,
            client_id,
        }: Publisher,
    ) -> Result<(VpnId, String, Rights)> {
        let (directory, mut vpn) = (self.node.logins.directory(), self.vpn()?);
        let Some(user) = user else {
            return Ok((vpn.id, vpn.settings.name.clone(), self.rights.clone()));
        };
        if let Some(name) = &group {
            let mut groups = directory.definitions().groups.iter();
            let found = groups.find(|(it, _)| it.name == *name && it.vpn == vpn.settings.name);
            found.ok_or_else(|| AdminError::NotFound("group", name.clone()))?;
        } else {
            let home = directory
                .user(&user)
                .map(|it| self.clone().within(Some(it.vpn.clone())).vpn());
            vpn = home
                .and_then(Result::ok)
                .ok_or_else(|| AdminError::NotFound("user", user.clone()))?;
        }
        let login = Login {
            user: user.into(),
            group: group.map(Into::into),
        };
        let rights = directory.recall(vpn.id, Some(&login), client_id.map(Into::into));
        let rights =
            rights.ok_or_else(|| AdminError::NotFound("VPN", vpn.settings.name.clone()))?;
        Ok((vpn.id, vpn.settings.name.clone(), rights))
    }
}

impl Engine {
    fn receivers(&self, message: &Message<'_>) -> Vec<Receiver> {
        let (found, topic) = (self.node.routes.read().explain(message), message.topic);
        let exceptions = found.iter().filter_map(|(filter, holder, _)| match holder {
            Holder::Exception(queue) => {
                Some((*queue, format!("the queue has the exception !{filter}")))
            }
            _ => None,
        });
        let exceptions: hashbrown::HashMap<_, _> = exceptions.collect();
        let receivers = found.iter().filter_map(|(filter, holder, managed)| {
            let (subscription, managed) = (filter.to_string(), *managed);
            let (kind, name, user, withheld) = match holder {
                Holder::Exception(_) => return None,
                Holder::Share(name) => (ReceiverKind::Share, name.clone(), None, None),
                Holder::Client(it) => {
                    let withheld = it.clearance.rights().withholding_rule(topic);
                    (
                        ReceiverKind::Client,
                        it.name.to_string(),
                        it.user.as_deref().map(Into::into),
                        withheld,
                    )
                }
                Holder::Queue(queue) => {
                    let receiver = self.queue_receiver(*queue, message, subscription)?;
                    let withheld = exceptions.get(queue).cloned().or(receiver.withheld);
                    return Some(Receiver {
                        managed,
                        withheld,
                        ..receiver
                    });
                }
            };
            Some(Receiver {
                kind,
                name,
                user,
                subscription,
                managed,
                withheld,
            })
        });
        receivers.collect()
    }

    fn queue_receiver(
        &self,
        id: QueueId,
        message: &Message<'_>,
        subscription: String,
    ) -> Option<Receiver> {
        let (queue, topic) = (self.leader.state.queue(id)?, message.topic);
        let (kind, name, rights) = match queue.kind {
            QueueKind::Session => (ReceiverKind::Session, queue.client_id(), self.rights_of(id)),
            _ => (ReceiverKind::Queue, &*queue.name, None),
        };
        let barred = topic.queue_name().is_none() && !self.may_hold(id, message);
        let withheld = (rights
            .as_ref()
            .and_then(|rights| rights.withholding_rule(topic)))
        .or(barred.then(|| "whoever added the subscription may not receive this topic".into()))
        .or((!queue.settings.ingress).then(|| "the queue is shut: its ingress is off".into()));
        Some(Receiver {
            kind,
            name: name.into(),
            user: rights.and_then(|rights| Some(rights.user()?.to_string())),
            subscription,
            managed: false,
            withheld,
        })
    }
}
