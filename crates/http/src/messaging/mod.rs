//! Publishing, subscribing and consuming. These routes bypass the router, whose matching, layers
//! and extractors would cost more than a publish does.

mod batch;
mod budget;
mod download;
mod events;
mod leases;
mod publish;
mod pull;
mod query;
mod settle;
mod spelling;
mod upload;

use axum::http::request::Parts;
use axum::http::{HeaderValue, Method, Request, header};
use axum::response::{IntoResponse, Response};
use hyper::body::Incoming;
use topicmesh_broker::Admin;

use crate::failure::Failure;
use crate::{Peer, Port, browser, login};
pub use budget::Budget;
pub use leases::Leases;
use query::Query;
use upload::Upload;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Route {
    Publish,
    Batch,
    Subscribe,
    Pull,
    Settle,
}

/// A request from a caller that has logged in.
struct Call<'a> {
    port: &'a Port,
    peer: &'a Peer,
    admin: Admin,
    head: Parts,
    query: Query,
    upload: Upload,
}

impl Route {
    pub fn at(path: &str) -> Option<Self> {
        Some(match path {
            _ if topicmesh_rest::is_destination(path) => Self::Publish,
            "/publish" => Self::Batch,
            "/subscribe" => Self::Subscribe,
            "/pull" => Self::Pull,
            "/settle" => Self::Settle,
            _ => return None,
        })
    }

    pub async fn serve(self, port: &Port, peer: &Peer, request: Request<Incoming>) -> Response {
        let (head, body) = request.into_parts();
        let upload = Upload::new(body, &head.headers);
        let (method, allowed) = match self {
            Self::Subscribe => (Method::GET, "GET"),
            _ => (Method::POST, "POST"),
        };
        if head.method != method {
            let allow = [(header::ALLOW, HeaderValue::from_static(allowed))];
            return (allow, Failure::Method).into_response();
        }
        let outcome = self.call(port, peer, head, upload).await;
        outcome.unwrap_or_else(Failure::into_response)
    }

    async fn call(
        self,
        port: &Port,
        peer: &Peer,
        head: Parts,
        upload: Upload,
    ) -> Result<Response, Failure> {
        if self == Self::Subscribe {
            browser::refuse_embedding(port, peer, &head.headers)?;
        }
        let admin = login::log_in(port, peer, &head.headers)
            .await
            .inspect_err(|failure| login::report(port, peer, "CONNECT_REFUSED", failure))?;
        let mut query = Query::of(&head.uri)?;
        let call = Call {
            port,
            peer,
            admin: admin.within(query.take("vpn")?),
            head,
            query,
            upload,
        };
        // Boxed, so that their state is not copied about with every publish.
        match self {
            Self::Publish => publish::publish(call).await,
            Self::Batch => Box::pin(batch::publish(call)).await,
            Self::Subscribe => Box::pin(events::subscribe(call)).await,
            Self::Pull => Box::pin(pull::pull(call)).await,
            Self::Settle => Box::pin(settle::settle(call)).await,
        }
    }
}

impl Call<'_> {
    /// The name that the broker shows for a guest. The user is shown beside it.
    fn client_name(&self) -> String {
        format!("http/{}", self.peer.address)
    }
}
