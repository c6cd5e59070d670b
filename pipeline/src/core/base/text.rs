//! Shortens and joins text for messages.

/// Returns the text cut to at most `limit` bytes, ending in an ellipsis if it was longer.
pub(crate) fn truncate(text: &str, limit: usize) -> String {
    if text.len() <= limit {
        text.to_owned()
    } else {
        format!("{}…", &text[..text.floor_char_boundary(limit - '…'.len_utf8())])
    }
}

/// Joins the items with commas.
pub(crate) fn join_with_commas(items: impl IntoIterator<Item = impl ToString>) -> String {
    items.into_iter().map(|item| item.to_string()).collect::<Vec<_>>().join(", ")
}
