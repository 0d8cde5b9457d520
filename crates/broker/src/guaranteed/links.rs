//! Attaching links to queues, giving them credit, and detaching them.

use std::io;
use std::sync::Arc;

use topicmesh_amqp::{LinkId, Recalled};
use topicmesh_resource::Permission;
use topicmesh_spool::{FlowId, Look, MessageId, Outcome, QueueId};

use super::browsers::Browser;
use super::engine::{Engine, ROUND_BUDGET, Round};
use super::presence::Role;
use crate::client::Client;
use crate::ending::Ending;
use crate::link::{Binding, LinkRequest, Notice, Wanted};
use crate::refusal::Refusal;
use crate::window::Source;

pub(super) struct Link {
    pub reading: Reading,
    /// What it is judged by again when rights change.
    subject: Subject,
    /// The topic endpoint that it keeps in being, or may end.
    endpoint: Option<QueueId>,
    /// How many messages it may have in all.
    pub limit: u64,
    is_draining: bool,
    /// Whether the client is to be told where its credit stands.
    is_asked: bool,
}

pub(super) enum Reading {
    Nothing,
    Flow(FlowId),
    Browser(Browser),
}

enum Subject {
    Nothing,
    /// A named queue, and what the link needs to be allowed there.
    Queue(String, Permission),
    /// The link's topic endpoint.
    Subscription,
}

impl Link {
    pub fn flow(&self) -> Option<FlowId> {
        match self.reading {
            Reading::Flow(flow) => Some(flow),
            _ => None,
        }
    }
}

impl Engine {
    pub(super) fn take_link_request(
        &mut self,
        client: &Arc<Client>,
        request: &LinkRequest,
        round: &mut Round<'_>,
    ) -> io::Result<()> {
        let notice = match *request {
            LinkRequest::Attach(ref binding) => match self.attach_link(client, binding, round)? {
                Ok(recalled) => Notice::Attached(binding.link, binding.creates.clone(), recalled),
                Err(refusal) => Notice::Detached(binding.link, Some(refusal.into())),
            },
            LinkRequest::Flow {
                link,
                limit,
                drains,
                echoes,
            } => {
                if self.set_limit(client, link, limit, drains, echoes) || !drains {
                    return Ok(());
                }
                Notice::Spent(link, limit)
            }
            LinkRequest::Detach {
                link,
                closes,
                releases,
            } => {
                if let Some(flow) = self.flow_of(client, link).filter(|_| releases) {
                    self.leader
                        .settle_all(flow, Outcome::Released, &mut self.store)?;
                }
                self.detach_link(client, link, closes, round)?;
                round.must_commit = true;
                Notice::Detached(link, None)
            }
            LinkRequest::Commit(ref work, receipt) => {
                if let Err((_, refusal)) = self.carry_out(work, Some(client), round)? {
                    round.turn.refuse(client, receipt, refusal);
                    work.verdicts
                        .iter()
                        .try_for_each(|&(source, _)| self.settle(source, Outcome::Failed))?;
                }
                return Ok(());
            }
            LinkRequest::Echo(ref notice) => {
                round.must_commit |= matches!(notice, Notice::Settled(_));
                notice.clone()
            }
        };
        round.turn.notify(client, notice);
        Ok(())
    }

    /// For a durable subscription that is asked for as it is, returns what it was made with.
    pub(crate) fn attach_link(
        &mut self,
        client: &Arc<Client>,
        binding: &Binding,
        round: &mut Round<'_>,
    ) -> io::Result<Result<Option<Box<Recalled>>, Refusal>> {
        let mut link = Link {
            reading: Reading::Nothing,
            subject: Subject::Nothing,
            endpoint: None,
            limit: 0,
            is_draining: false,
            is_asked: false,
        };
        let outcome = self.bind_link(client, binding, &mut link, round);
        self.presences.of(client).links.insert(binding.link, link);
        if outcome.is_err() {
            self.detach_link(client, binding.link, false, round)?;
        }
        Ok(outcome.map_err(|refusal| self.refuse_subscription(client, refusal)))
    }

    /// Each message that the link has not settled counts as a failed delivery.
    pub(super) fn detach_link(
        &mut self,
        client: &Arc<Client>,
        id: LinkId,
        closes: bool,
        round: &mut Round<'_>,
    ) -> io::Result<()> {
        let presence = self.presences.clients.get_mut(&client.session);
        let Some(link) = presence.and_then(|it| it.links.remove(&id)) else {
            return Ok(());
        };
        if let Reading::Browser(browser) = &link.reading
            && let Some(browsers) = self.browsers.get_mut(&browser.look.queue)
        {
            browsers.remove(&(client.session, id));
        }
        if let Some(flow) = link.flow() {
            self.node.routes.write().attend(flow.queue, client, false);
            self.unbind(flow)?;
            // Another of the client's links may read the same share.
            if self
                .presences
                .of(client)
                .flows()
                .any(|it| it.queue == flow.queue)
            {
                self.node.routes.write().attend(flow.queue, client, true);
            }
        }
        if let Some(endpoint) = link.endpoint {
            self.leave_endpoint(endpoint, closes, round);
        }
        Ok(())
    }

    /// Tells a client that the queue behind a link has gone.
    pub(super) fn cut_link(
        &mut self,
        client: &Arc<Client>,
        id: LinkId,
        ending: &Ending,
        round: &mut Round<'_>,
    ) {
        if let Some(Link {
            reading: Reading::Flow(flow),
            ..
        }) = self.presences.of(client).links.remove(&id)
        {
            self.node.routes.write().attend(flow.queue, client, false);
        }
        round
            .turn
            .notify(client, Notice::Detached(id, Some(ending.clone())));
    }

    /// Says how many of the messages were still the link's.
    pub(crate) fn settle_on_link(
        &mut self,
        client: &Arc<Client>,
        link: LinkId,
        verdicts: impl Iterator<Item = (MessageId, Outcome)>,
    ) -> io::Result<usize> {
        let (flow, mut held) = (self.flow_of(client, link), 0);
        for (id, outcome) in verdicts {
            if let Some(flow) = flow.filter(|&flow| self.leader.holds(flow, id)) {
                self.settle(Source { flow, id }, outcome)?;
                held += 1;
            }
        }
        Ok(held)
    }

    /// Browses, and answers the links that have drained or asked, after this round's offers.
    pub(super) fn serve_links(&mut self, round: &mut Round<'_>) -> io::Result<()> {
        let mut budget = ROUND_BUDGET;
        for (session, id) in std::mem::take(&mut self.busy_links) {
            let Some(presence) = self.presences.clients.get_mut(&session) else {
                continue;
            };
            let Some(link) = presence.links.get_mut(&id) else {
                continue;
            };
            let (client, limit) = (&presence.client, link.limit);
            let (left, has_more) = match &mut link.reading {
                Reading::Nothing => (0, false),
                Reading::Flow(flow) => {
                    (self.leader.credit(*flow), self.leader.is_awake(flow.queue))
                }
                Reading::Browser(browser)
                    if self.leader.state.queue(browser.look.queue).is_none() =>
                {
                    let client = client.clone();
                    self.cut_link(&client, id, &Ending::QueueDeleted, round);
                    continue;
                }
                Reading::Browser(browser) => {
                    if browser.is_held_up(client) {
                        continue;
                    }
                    let has_more = browser.send(
                        (client, id),
                        limit,
                        (&self.leader, &mut self.store),
                        &mut budget,
                        &mut round.turn,
                    )?;
                    (limit - browser.given, has_more)
                }
            };
            if has_more && left > 0 {
                self.busy_links.insert((session, id));
                continue;
            }
            let spent = if link.is_draining {
                limit
            } else {
                limit - left
            };
            match &mut link.reading {
                Reading::Nothing => {}
                Reading::Flow(flow) if link.is_draining => self.leader.set_credit(*flow, 0),
                Reading::Flow(_) => {}
                Reading::Browser(browser) => browser.given = spent,
            }
            if std::mem::take(&mut link.is_draining) | std::mem::take(&mut link.is_asked) {
                round.turn.notify(client, Notice::Spent(id, spent));
            }
        }
        Ok(())
    }

    /// Checks again what a client's links read, after a change of rights.
    pub(super) fn check_links(&mut self, client: &Arc<Client>) -> Result<(), Refusal> {
        let links = std::mem::take(&mut self.presences.of(client).links);
        let outcome = links.values().try_for_each(|link| {
            match (&link.subject, link.endpoint.zip(link.flow())) {
                (Subject::Queue(name, needed), _) => {
                    match self.admit_reader(client, name, *needed, false) {
                        Ok(_) | Err(Refusal::UnknownQueue(_)) => Ok(()),
                        Err(refusal) => Err(refusal),
                    }
                }
                (Subject::Subscription, Some((endpoint, flow))) => {
                    self.check_endpoint(client, endpoint, flow)
                }
                _ => Ok(()),
            }
        });
        self.presences.of(client).links = links;
        outcome
    }

    /// The client may have gone, since a delivery can ask for a detach too.
    fn flow_of(&self, client: &Client, link: LinkId) -> Option<FlowId> {
        self.presences
            .clients
            .get(&client.session)?
            .links
            .get(&link)?
            .flow()
    }

    fn bind_link(
        &mut self,
        client: &Arc<Client>,
        binding: &Binding,
        link: &mut Link,
        round: &mut Round<'_>,
    ) -> Result<Option<Box<Recalled>>, Refusal> {
        if let Some(inbox) = &binding.creates {
            link.endpoint = Some(self.create_inbox_queue(client, inbox)?);
        }
        let (mut selector, mut terms) = (binding.selector.clone(), None);
        let queue = match &binding.wanted {
            Wanted::Target(name) => {
                return name
                    .iter()
                    .try_for_each(|it| self.named_queue(client.vpn, it).map(drop))
                    .map(|()| None);
            }
            Wanted::Queue { name, browses } => {
                let needed = if *browses {
                    Permission::Browse
                } else {
                    Permission::Consume
                };
                let queue = match self.inbox_queue(client, name) {
                    Some(queue) => queue,
                    None => {
                        link.subject = Subject::Queue(name.clone(), needed);
                        self.admit_reader(client, name, needed, selector.is_some())?
                    }
                };
                if *browses {
                    let look = Look {
                        queue,
                        from: MessageId(0),
                        selector,
                    };
                    self.browsers
                        .entry(queue)
                        .or_default()
                        .insert((client.session, binding.link));
                    link.reading = Reading::Browser(Browser::new(look, client, binding));
                    return Ok(None);
                }
                queue
            }
            Wanted::Topics {
                subscription,
                no_local,
                name,
            } => {
                let (endpoint, queue) = self.open_endpoint(
                    client,
                    binding.link,
                    (subscription, *no_local, &mut selector),
                    name.as_ref(),
                    round,
                )?;
                (link.endpoint, link.subject) = (Some(endpoint), Subject::Subscription);
                queue
            }
            Wanted::Existing(name) => {
                let (endpoint, found) = self.find_endpoint(client, name)?;
                (link.endpoint, link.subject, terms) =
                    (Some(endpoint), Subject::Subscription, Some(Box::new(found)));
                endpoint
            }
        };
        let flow = self.leader.bind(queue, selector);
        self.leader.set_credit(flow, 0);
        self.node.routes.write().attend(queue, client, true);
        let is_endpoint = matches!(link.subject, Subject::Subscription);
        let role = Role::Link {
            id: binding.link,
            is_presettled: binding.is_presettled,
            is_endpoint,
            is_blocked: binding.is_blocked.clone(),
        };
        self.presences.add_flow(client, flow, role);
        link.reading = Reading::Flow(flow);
        if let Some(endpoint) = link.endpoint.filter(|_| is_endpoint && terms.is_none()) {
            self.check_endpoint(client, endpoint, flow)?;
        }
        Ok(terms)
    }

    /// Says whether there is such a link. What has been given already cannot be taken back.
    fn set_limit(
        &mut self,
        client: &Arc<Client>,
        id: LinkId,
        limit: u64,
        drains: bool,
        echoes: bool,
    ) -> bool {
        let presence = self.presences.clients.get_mut(&client.session);
        let Some(link) = presence.and_then(|it| it.links.get_mut(&id)) else {
            return false;
        };
        let given = match &link.reading {
            Reading::Nothing => limit,
            Reading::Flow(flow) => link.limit - self.leader.credit(*flow),
            Reading::Browser(browser) => browser.given,
        };
        (link.limit, link.is_draining, link.is_asked) =
            (limit.max(given), drains, link.is_asked || echoes);
        if let Some(flow) = link.flow() {
            self.leader.set_credit(flow, link.limit - given);
        }
        if drains || echoes || link.flow().is_none() {
            self.busy_links.insert((client.session, id));
        }
        true
    }
}
