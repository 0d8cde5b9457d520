//! Reading `traceparent`. Spans and trees are tested through the broker's binary.

use topicmesh_lineage::TraceContext;

const TRACE: &str = "0123456789abcdef0123456789abcdef";
const SPAN: &str = "00000000000000a1";

fn is_sampled(text: &str) -> Option<bool> {
    let text = text.replace("TRACE", TRACE).replace("SPAN", SPAN);
    TraceContext::parse(&text).map(|context| context.is_sampled)
}

#[test]
fn only_the_lowest_flag_means_sampled() {
    assert_eq!(is_sampled("00-TRACE-SPAN-01"), Some(true));
    assert_eq!(is_sampled(" 00-TRACE-SPAN-03\t"), Some(true));
    assert_eq!(is_sampled("00-TRACE-SPAN-02"), Some(false));
}

#[test]
fn a_later_version_may_add_fields() {
    assert_eq!(is_sampled("01-TRACE-SPAN-01-more"), Some(true));
    assert_eq!(is_sampled("00-TRACE-SPAN-01-more"), None);
}

#[test]
fn a_malformed_context_is_none() {
    for text in [
        "",
        "ff-TRACE-SPAN-01",
        "00-TRACE-SPAN",
        "00-TRACE-SPAN-1",
        "00-TRACE-SPAN-é",
        "00-TRACE0-SPAN-01",
        "00-TRACE-00000000000000A1-01",
        "00-TRACE-0000000000000000-01",
        "00-00000000000000000000000000000000-SPAN-01",
    ] {
        assert_eq!(is_sampled(text), None, "{text}");
    }
}
