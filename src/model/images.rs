//! Keeps out of a request the images that would have it refused. The model is told of each in its place.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use ratchetd_core::conversation::Image;

use super::dialect::Quirk;
use super::request::Request;

/// Returns what to tell the model, if `image` cannot be sent.
pub fn note_in_place_of(image: &Image, request: &Request<'_>) -> Option<String> {
    let why = match dimensions(image) {
        Some(size) if size.width.max(size.height) > Image::MAX_PIXELS => format!(
            "it is {} by {} pixels, and the limit is {} a side",
            size.width,
            size.height,
            Image::MAX_PIXELS
        ),
        _ if request.has(Quirk::RefusedImage) => "the model's server refused the images".to_owned(),
        _ => return None,
    };
    Some(format!(
        "[An image was left out here, because {why}. Say so if your answer needs it.]"
    ))
}

fn dimensions(image: &Image) -> Option<imagesize::ImageSize> {
    let bytes = STANDARD.decode(&image.base64).ok()?;
    imagesize::blob_size(&bytes).ok()
}
