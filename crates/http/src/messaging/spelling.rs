//! The case of user properties' names, which selectors need and header names lose.
//!
//! Hyper records the original spellings in an extension that it keeps private. Its one documented
//! use is to spell a response's headers, so hyper is made to write such a response into memory.

use std::convert::Infallible;
use std::future::ready;
use std::io::Cursor;

use axum::body::Body;
use axum::http::request::Parts;
use axum::http::{HeaderMap, HeaderValue};
use axum::response::Response;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use topicmesh_rest::header::{PROPERTY_NAMES, USER_PROPERTY};

/// Whether a request has user properties, and does not list their names itself.
#[inline]
pub fn is_needed(headers: &HeaderMap) -> bool {
    let mut names = headers.keys();
    names.any(|name| name.as_str().starts_with(USER_PROPERTY))
        && !headers.contains_key(PROPERTY_NAMES)
}

/// Adds the list of names, as the client spelled them.
pub async fn restore(head: &mut Parts) {
    let respond = service_fn(|_| {
        let mut response = Response::new(Body::empty());
        *response.extensions_mut() = head.extensions.clone();
        let headers = head.headers.iter();
        let properties = headers.filter(|it| it.0.as_str().starts_with(USER_PROPERTY));
        let blanks = properties.map(|it| (it.0.clone(), HeaderValue::from_static("")));
        response.headers_mut().extend(blanks);
        ready(Ok::<_, Infallible>(response))
    });
    let mut written = Vec::new();
    let wire = tokio::io::join(Cursor::new("GET / HTTP/1.0\r\n\r\n"), &mut written);
    let exchange = http1::Builder::new()
        .half_close(true)
        .auto_date_header(false)
        .serve_connection(TokioIo::new(wire), respond);
    exchange.await.expect("memory does not fail");

    let spellings = written.split(|&byte| byte == b'\n').filter_map(|line| {
        let header = line.split(|&byte| byte == b':').next()?;
        let (prefix, name) = header.split_at_checked(USER_PROPERTY.len())?;
        let is_property = prefix.eq_ignore_ascii_case(USER_PROPERTY.as_bytes());
        is_property.then_some(name)
    });
    let list = HeaderValue::from_bytes(&Vec::from_iter(spellings).join(&b','));
    let list = list.expect("a header's name is fit for a value");
    head.headers.insert(PROPERTY_NAMES, list);
}
