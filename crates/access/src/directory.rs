//! From what a client has proved to what it may do.

use std::net::IpAddr;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use hashbrown::HashMap;
use topicmesh_catalog::{Catalog, Declarations};
use topicmesh_credential::{PasswordHash, Subject, Token};
use topicmesh_message::VpnId;
use topicmesh_resource::{
    self as resource, DEFAULT_VPN, Definitions, Group, Issuer, Login, Role, Terms, User,
};

use crate::membership::{attests, certifies, claim, name_in};
use crate::profile::Profile;
use crate::rights::{Account, Barred, Rights};
use crate::vpn::Vpn;

/// A broker's VPNs, users, groups and profiles at one moment.
pub struct Directory {
    definitions: Arc<Definitions>,
    /// By number.
    vpns: Vec<Option<Arc<Vpn>>>,
    /// By VPN and name.
    profiles: HashMap<(String, String), Arc<Profile>>,
    /// Each one's position in the definitions, and its account.
    users: HashMap<Arc<str>, (usize, Arc<Account>)>,
    /// In the order of the definitions.
    groups: Vec<Arc<Account>>,
    anonymous: Anonymous,
    anonymous_account: Arc<Account>,
    token_account: Arc<Account>,
}

/// What a client that has not logged in may do, from least to most.
#[derive(
    Clone,
    Copy,
    Debug,
    Default,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    serde::Serialize,
    serde::Deserialize,
)]
pub enum Anonymous {
    /// Not even connect.
    Nothing,
    /// Publishing and subscribing.
    Messaging,
    /// Messaging, monitoring and administration.
    #[default]
    Everything,
}

/// How one process treats clients that have not logged in.
#[derive(Clone, Debug, Default)]
pub struct Openness {
    /// What they may do while there has never been a way to log in.
    pub at_first: Anonymous,
    /// Whether they may still publish and subscribe after that.
    pub lasts: bool,
    /// Their ACL profile in the default VPN. While that does not exist, they cannot connect.
    pub acl: Option<String>,
}

/// What a client has shown to be true. It is kept, to be judged again when definitions change.
#[derive(Clone)]
pub enum Proof {
    /// Nothing.
    Anonymous,
    /// That it knows the password behind this user's hash.
    Password(Arc<(String, PasswordHash)>),
    /// That the client CA vouches for it.
    Certificate(Arc<Subject>),
    /// That an issuer, as it was defined then, vouches for it.
    Token(Arc<(Token, Issuer)>),
    /// That it has the admin token or is the broker itself, and which VPN it means to use.
    Administrator(VpnId),
}

/// Why a proof lets nobody in.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[allow(missing_docs, reason = "the messages say it")]
pub enum Unwelcome {
    #[error(
        "anonymous access is off; log in, or start the broker with --allow-anonymous or with \
         `allow_anonymous = true` under [node]"
    )]
    Anonymous,
    #[error("the user has been removed, or its password, VPN or issuer has changed")]
    Revoked,
    #[error("the {0} holds no usable name")]
    Nameless(&'static str),
    #[error("no [[user]] or [[group]] takes the {0} of {1:?}")]
    Stranger(&'static str, String),
    #[error(transparent)]
    Address(#[from] Barred),
}

impl Directory {
    /// Whatever has not changed since the `earlier` directory is shared with it.
    pub fn new(definitions: Arc<Definitions>, openness: &Openness, earlier: Option<&Self>) -> Self {
        let (vpns, mut profiles) = (number_vpns(&definitions, earlier), HashMap::new());
        for (acl, _) in &definitions.acls {
            let key = (acl.vpn.clone(), acl.name.clone());
            let same = earlier
                .and_then(|it| it.profiles.get(&key))
                .filter(|it| it.acl == *acl);
            profiles.insert(
                key,
                same.cloned()
                    .unwrap_or_else(|| Profile::new(acl.clone()).into()),
            );
        }
        let by_name = vpns
            .iter()
            .flatten()
            .map(|it| (it.settings.name.clone(), it.clone()));
        let by_name: HashMap<_, _> = by_name.collect();
        let account = |terms: Terms<'_>| {
            let profile = |name: &str| {
                let found = profiles
                    .get(&(terms.vpn.to_owned(), name.to_owned()))
                    .cloned();
                found.unwrap_or_else(|| {
                    Profile::closed(&format!("{name}, which does not exist,")).into()
                })
            };
            Arc::new(Account {
                vpn: by_name[terms.vpn].clone(),
                profile: terms.acl.map(profile),
                role: terms.role,
                is_confined: terms.is_confined,
                subscriptions: terms.subscriptions.into(),
                conflation: terms.conflation,
            })
        };
        let anonymous = openness.now(definitions.is_secured);
        let administrator = Terms {
            vpn: DEFAULT_VPN,
            acl: None,
            role: Role::Admin,
            is_confined: false,
            subscriptions: &[],
            conflation: None,
        };
        let users = definitions.users.iter().enumerate();
        let users =
            users.map(|(at, (user, _))| (user.name.as_str().into(), (at, account(user.terms()))));
        Self {
            users: users.collect(),
            groups: definitions
                .groups
                .iter()
                .map(|(group, _)| account(group.terms()))
                .collect(),
            anonymous_account: account(Terms {
                acl: openness.acl.as_deref(),
                role: if anonymous == Anonymous::Everything {
                    Role::Admin
                } else {
                    Role::Client
                },
                ..administrator
            }),
            token_account: account(administrator),
            anonymous,
            profiles,
            vpns,
            definitions,
        }
    }

    /// What it was made from.
    pub fn definitions(&self) -> &Arc<Definitions> {
        &self.definitions
    }

    /// What a client that has not logged in may do now.
    pub fn anonymous(&self) -> Anonymous {
        self.anonymous
    }

    /// The VPN with this number, if it still exists.
    pub fn vpn(&self, id: VpnId) -> Option<&Arc<Vpn>> {
        self.vpns.get(id.0 as usize)?.as_ref()
    }

    /// Every VPN that exists.
    pub fn vpns(&self) -> impl Iterator<Item = &Arc<Vpn>> {
        self.vpns.iter().flatten()
    }

    /// The VPN with this name.
    pub fn vpn_named(&self, name: &str) -> Option<&Arc<Vpn>> {
        self.vpn(self.definitions.vpn_id(name)?)
    }

    /// The `[[user]]` with this name.
    pub fn user(&self, name: &str) -> Option<&User> {
        self.account_of(name).map(|(user, _)| user)
    }

    /// The rights of a client that connects from `address` with `proof`.
    pub fn identify(
        &self,
        proof: &Proof,
        address: IpAddr,
        client_id: Option<Arc<str>>,
    ) -> Result<Rights, Unwelcome> {
        let (account, login) = match proof {
            Proof::Anonymous => self.anonymous_account().ok_or(Unwelcome::Anonymous)?,
            Proof::Administrator(id) => {
                let vpn = self.vpn(*id).ok_or(Unwelcome::Revoked)?.clone();
                let account = Account {
                    vpn,
                    ..Account::clone(&self.token_account)
                };
                return Ok(Rights::new(account.into(), None, client_id));
            }
            Proof::Password(proved) => {
                let found = self.account_of(&proved.0);
                let found =
                    found.filter(|(user, _)| user.password_hash.as_ref() == Some(&proved.1));
                (
                    found.ok_or(Unwelcome::Revoked)?.1,
                    Some(login(&proved.0, None)),
                )
            }
            Proof::Certificate(subject) => {
                let fits = |group: &Group| {
                    group
                        .certificate
                        .as_ref()
                        .is_some_and(|it| certifies(it, subject))
                };
                let found = self.find(
                    "certificate",
                    name_in(subject),
                    |user| user.certificate,
                    fits,
                );
                found.or_else(|unwelcome| self.anonymous_account().ok_or(unwelcome))?
            }
            Proof::Token(proved) => {
                let (token, issuer) = &**proved;
                if !self
                    .definitions
                    .issuers
                    .iter()
                    .any(|known| known.0 == *issuer)
                {
                    return Err(Unwelcome::Revoked);
                }
                let name = claim(token, &issuer.username_claim).and_then(|it| it.as_str());
                let trusts = |user: &User| user.issuer.as_ref() == Some(&issuer.name);
                self.find("token", name, trusts, |group| attests(group, token))?
            }
        };
        let rights = Rights::new(account.clone(), login, client_id);
        rights.admit_address(address)?;
        Ok(rights)
    }

    /// The rights of somebody who logged in earlier, or did not, and is not here to be asked. If
    /// the account has gone, there are none. `None` means that the VPN has gone.
    pub fn recall(
        &self,
        vpn: VpnId,
        login: Option<&Login>,
        client_id: Option<Arc<str>>,
    ) -> Option<Rights> {
        let account = match login {
            None => self.anonymous_account().map(|(account, _)| account),
            Some(Login { user, group: None }) => self.account_of(user).map(|(_, account)| account),
            Some(Login {
                group: Some(name), ..
            }) => {
                let mut groups = self.groups();
                let found =
                    groups.find(|(group, account)| group.name == **name && account.vpn.id == vpn);
                found.map(|(_, account)| account)
            }
        };
        let account = match account.filter(|account| account.vpn.id == vpn) {
            Some(account) => account.clone(),
            None => Account::closed(self.vpn(vpn)?.clone()),
        };
        Some(Rights::new(account, login.cloned(), client_id))
    }

    /// The rights of the admin token.
    pub fn administrator(&self) -> Rights {
        Rights::new(self.token_account.clone(), None, None)
    }

    fn anonymous_account(&self) -> Option<(&Arc<Account>, Option<Login>)> {
        (self.anonymous != Anonymous::Nothing).then_some((&self.anonymous_account, None))
    }

    fn account_of(&self, name: &str) -> Option<(&User, &Arc<Account>)> {
        let (at, account) = self.users.get(name)?;
        Some((&self.definitions.users[*at].0, account))
    }

    fn groups(&self) -> impl Iterator<Item = (&Group, &Arc<Account>)> {
        self.definitions
            .groups
            .iter()
            .map(|(group, _)| group)
            .zip(&self.groups)
    }

    /// The user that takes this kind of credential, or else the first group that does. A group
    /// never lends the name of a user of its VPN, whose sessions and queues would go with it.
    fn find(
        &self,
        credential: &'static str,
        name: Option<&str>,
        user_takes_it: impl Fn(&User) -> bool,
        group_takes_it: impl Fn(&Group) -> bool,
    ) -> Result<(&Arc<Account>, Option<Login>), Unwelcome> {
        let name = name.filter(|name| Login::is_name(name));
        let name = name.ok_or(Unwelcome::Nameless(credential))?;
        let namesake = self.account_of(name);
        if let Some((_, account)) = namesake.filter(|(user, _)| user_takes_it(user)) {
            return Ok((account, Some(login(name, None))));
        }
        let found = self.groups().find(|(group, _)| group_takes_it(group));
        found
            .filter(|(group, _)| namesake.is_none_or(|(user, _)| user.vpn != group.vpn))
            .map(|(group, account)| (account, Some(login(name, Some(&group.name)))))
            .ok_or_else(|| Unwelcome::Stranger(credential, name.into()))
    }
}

impl Proof {
    /// How much longer it holds, if it expires.
    pub fn time_left(&self) -> Option<Duration> {
        let Self::Token(proved) = self else {
            return None;
        };
        Some(
            proved
                .0
                .expires_at
                .duration_since(SystemTime::now())
                .unwrap_or_default(),
        )
    }
}

impl Openness {
    /// What anonymous clients may do, given whether there has ever been a way to log in.
    pub fn now(&self, is_secured: bool) -> Anonymous {
        match (is_secured, self.lasts) {
            (false, _) => self.at_first,
            (true, true) => Anonymous::Messaging,
            (true, false) => Anonymous::Nothing,
        }
    }
}

fn login(user: &str, group: Option<&str>) -> Login {
    Login {
        user: user.into(),
        group: group.map(Into::into),
    }
}

fn number_vpns(definitions: &Definitions, earlier: Option<&Directory>) -> Vec<Option<Arc<Vpn>>> {
    let default = resource::Vpn {
        name: DEFAULT_VPN.into(),
        ..resource::Vpn::default()
    };
    let declared = [&default]
        .into_iter()
        .chain(definitions.vpns.iter().map(|(vpn, _)| vpn));
    let by_name: HashMap<_, _> = declared.map(|vpn| (&*vpn.name, vpn)).collect();
    let mut catalogs = Declarations::in_broker(definitions);
    let numbered = definitions
        .vpn_names()
        .zip((0..).map(VpnId))
        .map(|(name, id)| {
            let settings = *by_name.get(name)?;
            let earlier = earlier.and_then(|it| it.vpn(id));
            let catalog = catalogs.remove(name).map(|declared| {
                let same = earlier
                    .and_then(|it| it.catalog.clone())
                    .filter(|it| it.is_of(&declared));
                same.unwrap_or_else(|| Catalog::new(declared, &definitions.layouts).0.into())
            });
            let same = earlier.filter(|it| {
                it.settings == *settings
                    && it.catalog.as_ref().map(Arc::as_ptr) == catalog.as_ref().map(Arc::as_ptr)
            });
            Some(
                same.cloned()
                    .unwrap_or_else(|| Vpn::new(id, settings.clone(), catalog).into()),
            )
        });
    numbered.collect()
}
