//! Looking at a cluster, and changing its members.

use topicmesh_message::VpnId;
use topicmesh_replica::Member;
use topicmesh_resource::{Applied, ClusterStatus, Definitions, NewMember, Resources, Role, Source};

use super::{Admin, AdminError, Result};
use crate::events::Subject;

impl Admin {
    /// How each member stands.
    pub fn cluster_status(&self) -> Result<ClusterStatus> {
        let status = self.member(Role::Monitor)?.status();
        status
            .filter(|_| self.node.may_speak())
            .ok_or(AdminError::Stopped)
    }

    /// Takes in a member, which gets its vote once it has caught up.
    pub async fn add_member(&self, new: NewMember) -> Result<ClusterStatus> {
        let deed = format!("add member {} at {}", new.name, new.address);
        self.member(Role::Admin)?.add(new).await?;
        self.changed(&deed)
    }

    /// Takes a member out. If it leads, it hands over.
    pub async fn remove_member(&self, name: &str) -> Result<ClusterStatus> {
        self.member(Role::Admin)?.remove(name).await?;
        self.changed(&format!("remove member {name}"))
    }

    /// Applies a file's resources, and notes that no later leader's file is to be.
    pub async fn seed(&self, resources: Resources) -> Result<Applied> {
        let applied = self.apply(resources, Source::Api, false, false).await?;
        self.run(|admin, engine, _| {
            let formed_as = Some(admin.node.settings.node_name.clone());
            let known = Definitions::clone(engine.leader.state.definitions());
            engine
                .leader
                .define(Definitions { formed_as, ..known }.into());
            Ok(Ok(applied))
        })
        .await
    }

    fn member(&self, role: Role) -> Result<&Member> {
        self.require_everywhere(role)?;
        Ok(&self
            .node
            .office
            .as_ref()
            .ok_or(AdminError::NoCluster)?
            .member)
    }

    fn changed(&self, deed: &str) -> Result<ClusterStatus> {
        let subject = Subject::Administrator(VpnId::DEFAULT, &self.name, self.address);
        self.node.audit(subject, &deed);
        self.cluster_status()
    }
}
