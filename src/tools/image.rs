//! Shows an image file to the model.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use ratchetd_core::conversation::Image;

use super::{Context, Output};
use crate::workspace::{Error, WorkspacePath, refuse};

/// Vendors take an image of up to 5 MB, measured after Base64 encoding.
const MAX_BYTES: usize = 3_500_000;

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
    let longest_side = imagesize::blob_size(content).map_or(0, |size| size.width.max(size.height));
    if content.len() > MAX_BYTES || longest_side > Image::MAX_PIXELS {
        return refuse(format!(
            "{path} is an image over the limit of 3.5 MB, or of {} pixels a side",
            Image::MAX_PIXELS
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
