use std::net::IpAddr;

use topicmesh_resource::{Acl, Network, Rule, Stance};

use crate::rule::TopicRule;

/// An `[[acl]]`, compiled once for all who have it.
pub struct Profile {
    pub acl: Acl,
    pub publish: TopicRule,
    pub subscribe: TopicRule,
    pub share: TopicRule,
}

impl Profile {
    pub fn new(acl: Acl) -> Self {
        Self {
            publish: TopicRule::new(&acl.publish),
            subscribe: TopicRule::new(&acl.subscribe),
            share: TopicRule::new(&acl.share),
            acl,
        }
    }

    /// Stands in for a profile, or an account, that does not exist.
    pub fn closed(name: &str) -> Self {
        Self::new(Acl {
            name: name.into(),
            vpn: String::new(),
            connect: Rule::default(),
            publish: Rule::default(),
            subscribe: Rule::default(),
            share: Rule::default(),
        })
    }

    /// The error is the exception that bars `address`, unless the default does.
    pub fn admit_address(&self, address: IpAddr) -> Result<(), Option<&Network>> {
        let Rule {
            default,
            exceptions,
        } = &self.acl.connect;
        let exception = exceptions.iter().find(|network| network.contains(address));
        match exception.is_some() == (*default == Stance::Allow) {
            true => Err(exception),
            false => Ok(()),
        }
    }
}
