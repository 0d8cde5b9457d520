//! `POST /publish`: lines of JSON, published all or not at all.

use axum::Json;
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use bumpalo::Bump;
use serde_json::json;
use topicmesh_broker::{Admin, AdminError};

use super::{Call, publish};
use crate::failure::Failure;

const MAX_BYTES: usize = 16 << 20;
const MAX_MESSAGES: usize = 10_000;

pub async fn publish(mut call: Call<'_>) -> Result<Response, Failure> {
    call.query.finish()?;
    if call.head.headers.contains_key(header::CONTENT_ENCODING) {
        let why = "a batch must come without a `Content-Encoding`".into();
        return Err(Failure::Unreadable(StatusCode::UNSUPPORTED_MEDIA_TYPE, why));
    }
    let content = publish::read(&mut call, MAX_BYTES).await?;
    let (count, storing) = send(&call.admin, &content.bytes)?;
    storing.await.map_err(|error| match error {
        AdminError::Unpublished { position, refusal } => {
            let line = lines(&content.bytes).nth(position).map_or(0, |line| line.0);
            Failure::from(AdminError::Refused(refusal)).on_line(line)
        }
        other => other.into(),
    })?;
    Ok(Json(json!({ "published": count })).into_response())
}

fn send(
    admin: &Admin,
    body: &[u8],
) -> Result<(usize, impl Future<Output = Result<(), AdminError>> + use<>), Failure> {
    let (arena, mut messages) = (Bump::new(), Vec::new());
    for (number, line) in lines(body) {
        if messages.len() == MAX_MESSAGES {
            let why = format!("a batch may have at most {MAX_MESSAGES} messages; send it in parts");
            return Err(Failure::Unreadable(StatusCode::PAYLOAD_TOO_LARGE, why));
        }
        let message = topicmesh_rest::read_json(line, &arena);
        messages.push(message.map_err(|error| Failure::from(error).on_line(number))?);
    }
    Ok((messages.len(), admin.publish(&messages)))
}

/// Those that are not blank, each with its number.
fn lines(body: &[u8]) -> impl Iterator<Item = (usize, &[u8])> {
    let ends = memchr::memchr_iter(b'\n', body).chain([body.len()]);
    let lines = ends.scan(0, |start, end| {
        Some(&body[std::mem::replace(start, end + 1)..end])
    });
    (1..).zip(lines).filter(|it| !it.1.trim_ascii().is_empty())
}
