//! A message's sections, checked and in their order.

use crate::composite::{
    APPLICATION_PROPERTIES, DATA, DELIVERY_ANNOTATIONS, Declare, Discharge, FOOTER, Header,
    MESSAGE_ANNOTATIONS, Properties, SEQUENCE, VALUE,
};
use crate::fault::{Fault, NOT_IMPLEMENTED, Result, undecodable};
use crate::value::Value;

/// A message as it was sent. A section that is missing is null or empty.
#[derive(Clone, Copy, Debug, Default)]
pub struct Sections<'a> {
    /// How it is to be delivered.
    pub header: Header,
    /// A map.
    pub annotations: Value<'a>,
    /// The standard properties.
    pub properties: Properties<'a>,
    /// A map.
    pub application_properties: Value<'a>,
    /// The first section of the body.
    pub first_body: Value<'a>,
    /// All sections of the body.
    pub body: &'a [u8],
    /// The encoded footer.
    pub footer: &'a [u8],
    /// All that is passed on: from the annotations to the end.
    pub lasting: &'a [u8],
}

/// What a message to the coordinator asks for (section 4.2).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Control<'a> {
    /// A new transaction.
    Declare,
    /// The end of one.
    Discharge {
        /// Its id.
        transaction: &'a [u8],
        /// Whether it is rolled back.
        fails: bool,
    },
}

impl<'a> Sections<'a> {
    /// Checks all that is in `bytes`.
    #[inline]
    pub fn read(mut bytes: &'a [u8]) -> Result<Self> {
        let (mut sections, mut last) = (
            Self {
                lasting: bytes,
                ..Self::default()
            },
            0,
        );
        let mut from_body = &[][..];
        while !bytes.is_empty() {
            let (from_here, section) = (bytes, Value::read_checked(&mut bytes)?);
            let kind = section.descriptor.unwrap_or(0);
            let continues_body = kind == last && matches!(kind, DATA | SEQUENCE);
            if !continues_body && (kind <= last || !from_body.is_empty() && kind != FOOTER) {
                return Err(undecodable(
                    "a message's sections are out of order, or are not sections",
                ));
            }
            match kind {
                Header::CODE => {
                    (sections.header, sections.lasting) = (Header::read(section)?, bytes)
                }
                DELIVERY_ANNOTATIONS => sections.lasting = bytes,
                MESSAGE_ANNOTATIONS => sections.annotations = section,
                Properties::CODE => sections.properties = Properties::read(section)?,
                APPLICATION_PROPERTIES => sections.application_properties = section,
                DATA if section.binary().is_none() => {
                    return Err(undecodable("a data section is not binary"));
                }
                SEQUENCE if section.items().is_err() => {
                    return Err(undecodable("a sequence section is not a list"));
                }
                DATA | SEQUENCE | VALUE => {
                    if !continues_body {
                        (sections.first_body, from_body) = (section, from_here);
                    }
                    sections.body = &from_body[..from_body.len() - bytes.len()];
                }
                FOOTER => sections.footer = section.entries().map(|_| section.encoded)?,
                _ => return Err(undecodable("a message has an unknown section")),
            }
            last = kind;
        }
        Ok(sections)
    }

    /// Each section of the body.
    pub(crate) fn body_sections(&self) -> impl Iterator<Item = Value<'a>> + use<'a> {
        let mut rest = self.body;
        std::iter::from_fn(move || (!rest.is_empty()).then(|| Value::read(&mut rest).ok())?)
    }

    /// Reads it as a message to the coordinator.
    pub fn control(&self) -> Result<Control<'a>> {
        let value = self.first_body.undescribed()?;
        match value.descriptor {
            Some(Declare::CODE) if Declare::read(value)?.global_id.is_null() => {
                Ok(Control::Declare)
            }
            Some(Declare::CODE) => Err(Fault::new(
                NOT_IMPLEMENTED,
                "transactions are local, and have no global id",
            )),
            _ => Discharge::read(value).map(|it| Control::Discharge {
                transaction: it.txn_id,
                fails: it.fail == Some(true),
            }),
        }
    }
}
