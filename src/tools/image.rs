//! Shows an image file to the model.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use ratchetd_core::conversation::Image;

use super::{Context, Output};
use crate::workspace::{Error, WorkspacePath, refuse};

/// Vendors take an image of up to 5 MB, measured after Base64 encoding.
const MAX_BYTES: usize = 3_500_000;
/// Vendors refuse a longer side, which a screenshot of a whole page can have.
const MAX_PIXELS: u32 = 8_000;

/// Returns `None` unless `content` starts as an image that all three APIs take.
pub(super) fn media_type(content: &[u8]) -> Option<&'static str> {
    match content {
        [0x89, b'P', b'N', b'G', b'\r', b'\n', ..] => Some("image/png"),
        [0xff, 0xd8, 0xff, ..] => Some("image/jpeg"),
        [b'G', b'I', b'F', b'8', b'7' | b'9', b'a', ..] => Some("image/gif"),
        [
            b'R',
            b'I',
            b'F',
            b'F',
            _,
            _,
            _,
            _,
            b'W',
            b'E',
            b'B',
            b'P',
            ..,
        ] => Some("image/webp"),
        _ => None,
    }
}

pub(super) fn show(
    path: &WorkspacePath,
    media_type: &str,
    content: &[u8],
    context: &Context<'_>,
) -> Result<Output, Error> {
    if !context
        .run
        .model(context.harness)
        .is_some_and(|model| model.images)
    {
        return refuse(format!(
            "{path} is an image, and this model is not given images"
        ));
    }
    if content.len() > MAX_BYTES || longest_side_of_png(content) > Some(MAX_PIXELS) {
        return refuse(format!(
            "{path} is an image over the limit of 3.5 MB, or of {MAX_PIXELS} pixels a side"
        ));
    }
    if !context
        .redactor
        .masked_ranges(&String::from_utf8_lossy(content))
        .is_empty()
    {
        return refuse(format!("{path} is an image that holds a secret"));
    }
    let image = Image {
        media_type: media_type.to_owned(),
        base64: STANDARD.encode(content),
    };
    Ok(Output {
        image: Some(image),
        ..format!("[the image {path}]").into()
    })
}

fn longest_side_of_png(content: &[u8]) -> Option<u32> {
    let header = content.get(12..)?.strip_prefix(b"IHDR")?;
    let (width, rest) = header.split_first_chunk()?;
    let height = rest.first_chunk()?;
    Some(u32::from_be_bytes(*width).max(u32::from_be_bytes(*height)))
}
