//! The address of an HTTP service.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use url::Url;

/// The root of an HTTP API. It holds no credential, so it is safe to store and to show.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(try_from = "String")]
pub struct BaseUrl(#[schemars(with = "String")] Url);

impl BaseUrl {
    /// Wraps a URL that is written in the code.
    ///
    /// # Panics
    ///
    /// Panics if it is not valid.
    pub fn known(url: &'static str) -> Self {
        Self(Url::parse(url).expect("the URL is valid"))
    }

    pub fn url(&self) -> &Url {
        &self.0
    }

    /// Appends `segments` to the base's own path, and escapes each of them.
    pub fn join<'a>(&self, segments: impl IntoIterator<Item = &'a str>) -> Url {
        let mut url = self.0.clone();
        if let Ok(mut path) = url.path_segments_mut() {
            path.pop_if_empty().extend(segments);
        }
        url
    }
}

impl TryFrom<String> for BaseUrl {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        match Url::parse(text.trim().trim_end_matches('/')) {
            Ok(url) if url.password().is_some() || !url.username().is_empty() => {
                Err("must not hold a user or a password; the key has a setting of its own")
            }
            Ok(url) if matches!(url.scheme(), "http" | "https") => Ok(Self(url)),
            _ => Err("not a URL; it starts with http:// or https://"),
        }
    }
}

impl fmt::Display for BaseUrl {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn joining_keeps_the_base_path_and_escapes_segments() {
        let base = BaseUrl::try_from("https://git.example.com/api/v3/".to_owned()).unwrap();
        assert_eq!(
            base.join(["users", "a/b?c"]).as_str(),
            "https://git.example.com/api/v3/users/a%2Fb%3Fc"
        );
    }
}
