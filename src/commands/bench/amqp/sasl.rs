//! From the first byte to the start of the AMQP layer (section 5.3).

use miette::{IntoDiagnostic, Result, ensure};
use topicmesh_amqp::composite::{SaslInit, SaslMechanisms, SaslOutcome};
use topicmesh_amqp::field::Symbol;
use topicmesh_amqp::frame::{self, AMQP_HEADER, Layer, SASL_HEADER, Split};
use topicmesh_amqp::{Fault, MAX_FRAME_BYTES, SaslCode, Value};

use super::wire::Wire;
use crate::commands::bench::protocol::{LOG_IN, password};
use crate::commands::server::Location;

pub struct Login {
    mechanism: &'static str,
    response: String,
}

impl Login {
    pub fn new(location: &Location) -> Self {
        let user = location.user.as_deref();
        let (mechanism, response) = match password() {
            None if location.tls.files().identity.is_some() => ("EXTERNAL", String::new()),
            None if user.is_none() => ("ANONYMOUS", String::new()),
            password => {
                let (user, password) = (user.unwrap_or_default(), password.unwrap_or_default());
                ("PLAIN", format!("\0{user}\0{password}"))
            }
        };
        Self {
            mechanism,
            response,
        }
    }

    pub async fn perform(&self, wire: &mut Wire) -> Result<()> {
        let mechanism = self.mechanism;
        swap_headers(wire, SASL_HEADER).await?;
        let is_offered = next(wire, |body| {
            SaslMechanisms::read(body).map(|it| it.mechanisms.includes(mechanism))
        });
        ensure!(
            is_offered.await?,
            help = LOG_IN,
            "the broker does not offer SASL {mechanism}"
        );
        let init = SaslInit {
            mechanism: Symbol(mechanism),
            initial_response: Some(self.response.as_bytes()),
        };
        frame::write_head(Layer::Sasl, 0, &init, 0, &mut wire.output);
        let code = next(wire, |body| SaslOutcome::read(body).map(|it| it.code)).await?;
        ensure!(
            code == SaslCode::Ok as u8,
            help = LOG_IN,
            "the broker refused the login, with SASL code {code}"
        );
        swap_headers(wire, AMQP_HEADER).await
    }
}

async fn swap_headers(wire: &mut Wire, header: &[u8]) -> Result<()> {
    wire.output.extend(header);
    while wire.input.len() < header.len() {
        wire.exchange().await?;
    }
    ensure!(
        wire.input.drain(..header.len()).as_slice() == header,
        help = "give the broker's AMQP port with --server, as amqps:// if it has TLS",
        "the server does not speak AMQP 1.0 with SASL"
    );
    Ok(())
}

async fn next<T>(wire: &mut Wire, read: impl Fn(Value<'_>) -> Result<T, Fault>) -> Result<T> {
    loop {
        let mut rest = &wire.input[..];
        let split = frame::split(&mut rest, Layer::Sasl, MAX_FRAME_BYTES).into_diagnostic()?;
        if let Split::Whole(frame) = split {
            let (body, used) = (read(frame.performative), wire.input.len() - rest.len());
            wire.input.drain(..used);
            return body.into_diagnostic();
        }
        wire.exchange().await?;
    }
}
