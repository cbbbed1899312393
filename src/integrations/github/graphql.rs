//! GitHub's GraphQL API, for the few things that its REST API lacks.

use ratchetd_core::event::Repository;
use ratchetd_core::fault::Fault;
use reqwest::Method;
use serde_json::{Value, json};

use super::Client;

impl Client {
    /// Returns the whole answer. A query that fails gets status 200 too, and the answer's `errors` say why.
    pub(super) async fn graphql(
        &self,
        repo: &Repository,
        query: &str,
        variables: Value,
    ) -> Result<Value, Fault> {
        // An Enterprise Server has GraphQL beside `/api/v3`, and not under it.
        let mut url = self.api.join(["graphql"]);
        url.set_path(&url.path().replace("/v3/graphql", "/graphql"));
        let request = json!({ "query": query, "variables": variables });
        self.call(Method::POST, repo, url, Some(&request))
            .await?
            .into_json()
    }
}
