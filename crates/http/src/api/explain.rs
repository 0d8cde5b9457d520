//! What would become of a message.

use axum::extract::Query;
use axum::extract::rejection::QueryRejection;
use axum::{Extension, Json};
use serde::Deserialize;
use topicmesh_broker::{Admin, Publisher};
use topicmesh_resource::Explanation;
use topicmesh_topic::Topic;
use utoipa::IntoParams;

use super::Failure;

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct Question {
    /// In native spelling.
    topic: String,
    /// Who would publish, if not the caller. A user selects its VPN.
    user: Option<String>,
    /// The group that `user` is a member of, if it is not a `[[user]]`.
    group: Option<String>,
    /// The publisher's client id.
    client_id: Option<String>,
    /// The VPN, if not the caller's own.
    vpn: Option<String>,
}

/// Find out whether a publish would be allowed, and who would receive it.
#[utoipa::path(
    get, path = "/explain", tag = "access", params(Question),
    responses((status = OK, description = "The explanation", body = Explanation), Failure),
)]
pub async fn explain(
    Extension(admin): Extension<Admin>,
    question: Result<Query<Question>, QueryRejection>,
) -> Result<Json<Explanation>, Failure> {
    let Question {
        topic,
        user,
        group,
        client_id,
        vpn,
    } = question?.0;
    let (admin, publisher) = (
        admin.within(vpn),
        Publisher {
            user,
            group,
            client_id,
        },
    );
    Ok(Json(admin.explain(Topic::new(&topic)?, publisher).await?))
}
