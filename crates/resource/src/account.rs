//! What users and groups have in common.

/// Declares a kind of account: its `name`, the settings that make up its [`Terms`](crate::Terms),
/// and then its own.
///
/// A flattened struct would be plainer, but Serde buffers one, and an error in it loses its line
/// and column.
macro_rules! account {
    (
        $(#[$about:meta])*
        pub struct $account:ident {
            $(#[$about_name:meta])*
            pub name: String,
            ..Terms,
            $($own:tt)*
        }
    ) => {
        $(#[$about])*
        #[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
        #[serde(deny_unknown_fields)]
        pub struct $account {
            $(#[$about_name])*
            #[serde(deserialize_with = "spelling::name")]
            pub name: String,
            /// The VPN that it selects.
            #[serde(default = "spelling::default_vpn", deserialize_with = "spelling::vpn")]
            pub vpn: String,
            /// The ACL profile. Without one, every topic of the VPN may be used.
            #[serde(skip_serializing_if = "Option::is_none")]
            pub acl: Option<String>,
            /// What may be done besides messaging.
            #[serde(default)]
            pub role: Role,
            /// Whether the role holds only within the VPN.
            #[serde(default, skip_serializing_if = "spelling::is_default")]
            pub confined: bool,
            /// What is received without subscribing.
            #[serde(default, skip_serializing_if = "Vec::is_empty")]
            pub subscriptions: Vec<Template>,
            /// Direct subscriptions get only the newest message of each topic, at most this often.
            #[serde(skip_serializing_if = "Option::is_none")]
            pub conflate: Option<Span>,
            $($own)*
        }

        impl $account {
            /// What it is given.
            pub fn terms(&self) -> Terms<'_> {
                Terms {
                    vpn: &self.vpn,
                    acl: self.acl.as_deref(),
                    role: self.role,
                    is_confined: self.confined,
                    subscriptions: &self.subscriptions,
                    conflation: self.conflate.map(|Span(time)| time),
                }
            }
        }
    };
}

pub(crate) use account;
