//! What is kept of a command's request for a package, and the ways in which serving it can fail.

use url::Url;

/// The only parts of a command's request that an ecosystem gets to see.
pub struct PackageRequest {
    /// Whether the method is a safe one, such as GET.
    pub is_read: bool,
    pub url: Url,
    /// The `Accept` header. It only selects one of the ecosystem's formats, and is never passed on.
    pub accept: String,
}

/// A name that is valid in its ecosystem.
#[derive(Clone, Debug, PartialEq)]
pub struct Package {
    pub name: String,
    /// A version or, for Python, the name of a release's file.
    pub version: Option<String>,
}

/// The texts complete the sentence "the sandbox refused …".
pub enum Failure {
    /// The ecosystem does not recognise the request, so the next one is tried.
    NotAPackage,
    Refused(String),
    /// The index has no such package.
    NotFound,
    Unreachable(String),
}

impl Package {
    pub fn named(name: &str) -> Self {
        Self {
            name: name.to_owned(),
            version: None,
        }
    }

    pub fn at(name: &str, version: &str) -> Self {
        Self {
            name: name.to_owned(),
            version: Some(version.to_owned()),
        }
    }
}
