//! How to reach the private server. It is kept in the server's folder, in a file that only its owner can read.

use std::path::Path;

use serde::{Deserialize, Serialize};

pub const ENDPOINT_FILE: &str = "endpoint.json";

#[derive(Clone, Serialize, Deserialize)]
pub struct Endpoint {
    pub url: String,
    pub token: String,
}

impl Endpoint {
    /// Returns the endpoint of the last server that ran in `folder`, which may have stopped since.
    pub fn read(folder: &Path) -> Option<Self> {
        let json = std::fs::read(folder.join(ENDPOINT_FILE)).ok()?;
        serde_json::from_slice(&json).ok()
    }

    pub fn port(&self) -> Option<u16> {
        self.url.rsplit(':').next()?.parse().ok()
    }
}
