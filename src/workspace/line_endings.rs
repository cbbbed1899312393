//! Converts a text's line endings and its byte-order mark.

const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();

pub fn to_lf(content: &[u8]) -> Vec<u8> {
    with_line_ending(content, b"\n")
}

pub fn to_crlf(content: &[u8]) -> Vec<u8> {
    with_line_ending(content, b"\r\n")
}

/// Gives `content` the line endings and the byte-order mark of `original`. Mixed line endings are not imitated.
pub fn in_style_of(original: &[u8], mut content: Vec<u8>) -> Vec<u8> {
    if is_all_crlf(original) {
        content = to_crlf(&content);
    } else if original.contains(&b'\n') && !original.contains(&b'\r') && is_all_crlf(&content) {
        content = to_lf(&content);
    }
    if original.starts_with(BYTE_ORDER_MARK) && !content.starts_with(BYTE_ORDER_MARK) {
        content = [BYTE_ORDER_MARK, &content].concat();
    }
    content
}

/// Whether two texts differ in more than their line endings and their byte-order marks.
pub fn differ_beyond_style(before: &[u8], after: &[u8]) -> bool {
    let without_style = |text: &[u8]| to_lf(text.strip_prefix(BYTE_ORDER_MARK).unwrap_or(text));
    without_style(before) != without_style(after)
}

fn is_all_crlf(content: &[u8]) -> bool {
    content.contains(&b'\n') && to_crlf(content) == content
}

fn with_line_ending(content: &[u8], ending: &[u8]) -> Vec<u8> {
    let mut result = Vec::with_capacity(content.len());
    for line in content.split_inclusive(|byte| *byte == b'\n') {
        match line.strip_suffix(b"\n") {
            Some(text) => {
                result.extend(text.strip_suffix(b"\r").unwrap_or(text));
                result.extend(ending);
            }
            None => result.extend(line),
        }
    }
    result
}
