//! The standard's composite types, with its names for their fields. Trailing fields that nothing
//! here uses are left off.
#![allow(missing_docs, reason = "the standard documents them")]

use crate::fault::{Fault, Result, undecodable};
use crate::field::{Compound, Decode, Encode, Symbol, Timestamp, describe};
use crate::value::{Value, code};

macro_rules! composites {
    ($($name:ident $(<$a:lifetime>)? = $code:literal $symbol:literal { $($field:ident: $type:ty,)* })*) => {
        $(
            #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
            pub struct $name$(<$a>)? {
                $(pub $field: $type,)*
            }

            impl<'a> $name$(<$a>)? {
                pub const CODE: u64 = $code;

                #[inline]
                pub fn read(value: Value<'a>) -> std::result::Result<Self, Fault> {
                    #[allow(unused, reason = "some have no fields")]
                    let mut fields = fields_of(&value, $code, $symbol)?;
                    Ok(Self {
                        $($field: Decode::decode(fields.field()?)
                            .ok_or_else(|| mistyped($symbol, stringify!($field)))?,)*
                    })
                }
            }

            impl<'a> Decode<'a> for $name$(<$a>)? {
                #[inline]
                fn decode(value: Value<'a>) -> Option<Self> {
                    Self::read(value).ok()
                }
            }

            impl$(<$a>)? Encode for $name$(<$a>)? {
                #[inline]
                fn encode(&self, out: &mut Vec<u8>) {
                    describe($code, out);
                    #[allow(unused_mut, reason = "some have no fields")]
                    let mut list = Compound::list(out);
                    $(list.item(&self.$field);)*
                    list.finish();
                }
            }
        )*

        /// The number of a descriptor that is given by name.
        pub(crate) fn code_of(name: &str) -> Option<u64> {
            match name {
                $($symbol => Some($code),)*
                _ => OTHER_NAMES.iter().find(|it| it.0 == name).map(|it| it.1),
            }
        }
    };
}

pub const DELIVERY_ANNOTATIONS: u64 = 0x71;
pub const MESSAGE_ANNOTATIONS: u64 = 0x72;
pub const APPLICATION_PROPERTIES: u64 = 0x74;
pub const DATA: u64 = 0x75;
pub const SEQUENCE: u64 = 0x76;
pub const VALUE: u64 = 0x77;
pub const FOOTER: u64 = 0x78;
pub const NO_LOCAL_FILTER: u64 = 0x468c_0000_0003;
pub const SELECTOR_FILTER: u64 = 0x468c_0000_0004;

const OTHER_NAMES: [(&str, u64); 9] = [
    ("amqp:delivery-annotations:map", DELIVERY_ANNOTATIONS),
    ("amqp:message-annotations:map", MESSAGE_ANNOTATIONS),
    ("amqp:application-properties:map", APPLICATION_PROPERTIES),
    ("amqp:data:binary", DATA),
    ("amqp:amqp-sequence:list", SEQUENCE),
    ("amqp:amqp-value:*", VALUE),
    ("amqp:footer:map", FOOTER),
    ("apache.org:no-local-filter:list", NO_LOCAL_FILTER),
    ("apache.org:selector-filter:string", SELECTOR_FILTER),
];

composites! {
    Open<'a> = 0x10 "amqp:open:list" {
        container_id: &'a str,
        hostname: Option<&'a str>,
        max_frame_size: Option<u32>,
        channel_max: Option<u16>,
        idle_time_out: Option<u32>,
        outgoing_locales: Value<'a>,
        incoming_locales: Value<'a>,
        offered_capabilities: Value<'a>,
        desired_capabilities: Value<'a>,
        properties: Value<'a>,
    }
    Begin = 0x11 "amqp:begin:list" {
        remote_channel: Option<u16>,
        next_outgoing_id: u32,
        incoming_window: u32,
        outgoing_window: u32,
        handle_max: Option<u32>,
    }
    Attach<'a> = 0x12 "amqp:attach:list" {
        name: &'a str,
        handle: u32,
        is_receiver: bool,
        snd_settle_mode: Option<u8>,
        rcv_settle_mode: Option<u8>,
        source: Option<Source<'a>>,
        target: Value<'a>,
        unsettled: Value<'a>,
        incomplete_unsettled: Option<bool>,
        initial_delivery_count: Option<u32>,
        max_message_size: Option<u64>,
        offered_capabilities: Value<'a>,
        desired_capabilities: Value<'a>,
    }
    Flow<'a> = 0x13 "amqp:flow:list" {
        next_incoming_id: Option<u32>,
        incoming_window: u32,
        next_outgoing_id: u32,
        outgoing_window: u32,
        handle: Option<u32>,
        delivery_count: Option<u32>,
        link_credit: Option<u32>,
        available: Option<u32>,
        drain: Option<bool>,
        echo: Option<bool>,
        properties: Value<'a>,
    }
    Transfer<'a> = 0x14 "amqp:transfer:list" {
        handle: u32,
        delivery_id: Option<u32>,
        delivery_tag: Option<&'a [u8]>,
        message_format: Option<u32>,
        settled: Option<bool>,
        more: Option<bool>,
        rcv_settle_mode: Option<u8>,
        state: Value<'a>,
        resume: Option<bool>,
        aborted: Option<bool>,
    }
    Disposition<'a> = 0x15 "amqp:disposition:list" {
        is_receiver: bool,
        first: u32,
        last: Option<u32>,
        settled: Option<bool>,
        state: Value<'a>,
    }
    Detach<'a> = 0x16 "amqp:detach:list" {
        handle: u32,
        closed: Option<bool>,
        error: Option<Error<'a>>,
    }
    End<'a> = 0x17 "amqp:end:list" {
        error: Option<Error<'a>>,
    }
    Close<'a> = 0x18 "amqp:close:list" {
        error: Option<Error<'a>>,
    }
    Error<'a> = 0x1d "amqp:error:list" {
        condition: Symbol<'a>,
        description: Option<&'a str>,
        info: Value<'a>,
    }

    Accepted = 0x24 "amqp:accepted:list" {}
    Rejected<'a> = 0x25 "amqp:rejected:list" {
        error: Option<Error<'a>>,
    }
    Released = 0x26 "amqp:released:list" {}
    Modified = 0x27 "amqp:modified:list" {
        delivery_failed: Option<bool>,
        undeliverable_here: Option<bool>,
    }
    Source<'a> = 0x28 "amqp:source:list" {
        address: Option<&'a str>,
        durable: Option<u32>,
        expiry_policy: Option<Symbol<'a>>,
        timeout: Option<u32>,
        dynamic: Option<bool>,
        dynamic_node_properties: Value<'a>,
        distribution_mode: Option<Symbol<'a>>,
        filter: Value<'a>,
        default_outcome: Value<'a>,
        outcomes: Value<'a>,
        capabilities: Value<'a>,
    }
    Target<'a> = 0x29 "amqp:target:list" {
        address: Option<&'a str>,
        durable: Option<u32>,
        expiry_policy: Option<Symbol<'a>>,
        timeout: Option<u32>,
        dynamic: Option<bool>,
        dynamic_node_properties: Value<'a>,
        capabilities: Value<'a>,
    }
    Header = 0x70 "amqp:header:list" {
        durable: Option<bool>,
        priority: Option<u8>,
        ttl: Option<u32>,
        first_acquirer: Option<bool>,
        delivery_count: Option<u32>,
    }
    Properties<'a> = 0x73 "amqp:properties:list" {
        message_id: Value<'a>,
        user_id: Option<&'a [u8]>,
        to: Option<&'a str>,
        subject: Option<&'a str>,
        reply_to: Option<&'a str>,
        correlation_id: Value<'a>,
        content_type: Option<Symbol<'a>>,
        content_encoding: Option<Symbol<'a>>,
        absolute_expiry_time: Option<Timestamp>,
        creation_time: Option<Timestamp>,
        group_id: Option<&'a str>,
        group_sequence: Value<'a>,
        reply_to_group_id: Value<'a>,
    }

    Coordinator<'a> = 0x30 "amqp:coordinator:list" {
        capabilities: Value<'a>,
    }
    Declare<'a> = 0x31 "amqp:declare:list" {
        global_id: Value<'a>,
    }
    Discharge<'a> = 0x32 "amqp:discharge:list" {
        txn_id: &'a [u8],
        fail: Option<bool>,
    }
    Declared<'a> = 0x33 "amqp:declared:list" {
        txn_id: &'a [u8],
    }
    TransactionalState<'a> = 0x34 "amqp:transactional-state:list" {
        txn_id: &'a [u8],
        outcome: Value<'a>,
    }

    SaslMechanisms<'a> = 0x40 "amqp:sasl-mechanisms:list" {
        mechanisms: Value<'a>,
    }
    SaslInit<'a> = 0x41 "amqp:sasl-init:list" {
        mechanism: Symbol<'a>,
        initial_response: Option<&'a [u8]>,
    }
    SaslChallenge<'a> = 0x42 "amqp:sasl-challenge:list" {
        challenge: &'a [u8],
    }
    SaslResponse<'a> = 0x43 "amqp:sasl-response:list" {
        response: &'a [u8],
    }
    SaslOutcome = 0x44 "amqp:sasl-outcome:list" {
        code: u8,
    }
}

impl<'a> From<&'a Fault> for Error<'a> {
    fn from(fault: &'a Fault) -> Self {
        Self {
            condition: Symbol(fault.condition),
            description: Some(&fault.description),
            info: Value::NULL,
        }
    }
}

#[inline]
fn fields_of<'a>(value: &Value<'a>, descriptor: u64, name: &str) -> Result<crate::Items<'a>> {
    match value.descriptor == Some(descriptor)
        && (value.is(code::LIST) || value.code == code::LIST0)
    {
        true => value.items(),
        false => Err(undecodable(format_args!("{name} is expected"))),
    }
}

#[cold]
fn mistyped(name: &str, field: &str) -> Fault {
    undecodable(format_args!(
        "the field {field} of {name} is missing or has the wrong type"
    ))
}
