//! Named tokens: who they say acted, what a read-only one is refused, and how long their sessions last.

use reqwest::Method;
use serde_json::json;

use crate::assert_has;
use crate::support::admin::{Admin, answer, browser};
use crate::support::model::says;
use crate::support::{World, text, wait_until};

const ALICE: &str = "alices-own-token-0123";
const VIEWER: &str = "the-viewers-token-0123";

fn declare(world: &mut World, name: &str, token: &str, is_read_only: bool) {
    world.configure(&format!(
        "admin_tokens.{name} = {{ token = '{token}', read_only = {is_read_only} }}"
    ));
}

async fn start() -> (World, Admin) {
    let mut world = World::new().await;
    declare(&mut world, "alice", ALICE, false);
    declare(&mut world, "viewer", VIEWER, true);
    let admin = Admin::start(&mut world).await;
    (world, admin)
}

/// Signs in from a browser that has `cookies`, and returns the new cookie.
async fn sign_in(admin: &Admin, token: &str, cookies: &str) -> String {
    let request = browser().get(format!("{}/?token={token}", admin.url));
    let response = request.header("cookie", cookies).send().await.unwrap();
    let cookie = response.headers()["set-cookie"].to_str().unwrap();
    cookie.split(';').next().unwrap().to_owned()
}

/// The statuses that a browser with this cookie gets for a read and for a change.
async fn rights(admin: &Admin, cookie: &str) -> [u16; 2] {
    let status = async |method: Method, path: &str| {
        let request = browser().request(method, format!("{}/api/{path}", admin.url));
        answer(request.header("cookie", cookie)).await.0
    };
    [
        status(Method::GET, "audit").await,
        status(Method::POST, "agents/docs/resume").await,
    ]
}

const FULL: [u16; 2] = [200, 200];
const READ_ONLY: [u16; 2] = [200, 403];
const NONE: [u16; 2] = [401, 401];

#[tokio::test]
async fn a_read_only_token_reads_every_route_and_changes_nothing() {
    let (world, admin) = start().await;
    let cookie = sign_in(&admin, VIEWER, "").await;
    let description = admin.get("/api/openapi.json").await;
    let mut refused = 0;
    for (path, methods) in description["paths"].as_object().unwrap() {
        let url = format!("{}{}", admin.url, path.replace(['{', '}'], ""));
        for name in methods.as_object().unwrap().keys() {
            let method: Method = name.to_uppercase().parse().unwrap();
            let request = || browser().request(method.clone(), &url);
            for request in [
                request().bearer_auth(VIEWER),
                request().header("cookie", &cookie),
            ] {
                let (status, body) = answer(request).await;
                if method == Method::GET {
                    assert!(![401, 403].contains(&status), "{path}: {body}");
                } else {
                    assert_eq!(status, 403, "{path}: {body}");
                    assert_has!(body, "read-only");
                    refused += 1;
                }
            }
        }
    }
    assert!(refused >= 20, "{refused}");
    assert!(admin.audit().await.is_empty());

    let metrics = browser().get(format!("{}/metrics", admin.url));
    let metrics = metrics.bearer_auth(VIEWER).send().await.unwrap();
    assert_eq!(metrics.status(), 200);
    assert_eq!(metrics.headers()["ratchetd-access"], "read-only");
    assert_eq!(metrics.headers()["ratchetd-token-name"], "viewer");
    world.finish().await;
}

#[tokio::test]
async fn actions_bear_the_tokens_name_and_every_token_is_masked() {
    let (world, admin) = start().await;
    world.model.script([says(format!("{ALICE} and {VIEWER}"))]);
    let submit = browser().post(format!("{}/api/runs", admin.url));
    let submit = submit.json(&json!({ "agent": "docs", "task": "Tell." }));
    let (_, run) = answer(submit.bearer_auth(ALICE)).await;
    let path = format!("/api/runs/{}", text(&run["id"]));
    wait_until("the run", async || {
        admin.get(&path).await["status"] == "done"
    })
    .await;
    let shown = admin.get(&path).await.to_string();
    assert!(!shown.contains(ALICE) && !shown.contains(VIEWER), "{shown}");

    rights(&admin, &sign_in(&admin, ALICE, "").await).await;
    admin.post("/api/agents/docs/resume").await;
    let names = Vec::from_iter(admin.audit().await.iter().map(|entry| text(&entry["by"])));
    assert_eq!(names, ["the API", "alice (dashboard)", "alice (API)"]);

    let link = world.cli(&["dashboard", "--name", "viewer"]).await.stdout;
    assert_eq!(link.trim(), format!("{}/?token={VIEWER}", admin.url));
    let unknown = world.cli(&["dashboard", "--name", "alise"]).await;
    assert_has!(unknown.stderr, "no [admin_tokens.alise]", "`alice`");
    world.finish().await;
}

#[tokio::test]
async fn a_session_follows_its_token() {
    let (mut world, admin) = start().await;
    let main = admin.sign_in().await;
    let alice = sign_in(&admin, ALICE, "").await;
    let viewer = sign_in(&admin, VIEWER, "").await;

    declare(&mut world, "alice", ALICE, true);
    declare(&mut world, "viewer", VIEWER, false);
    world.cli(&["reload"]).await;
    assert_eq!(rights(&admin, &alice).await, READ_ONLY);
    assert_eq!(rights(&admin, &viewer).await, FULL);

    declare(&mut world, "alice", "alices-second-token-0123", false);
    world.unset("admin_tokens", "viewer");
    world.cli(&["reload"]).await;
    assert_eq!(rights(&admin, &alice).await, NONE);
    assert_eq!(rights(&admin, &viewer).await, NONE);

    // Putting the tokens back brings no session back.
    declare(&mut world, "alice", ALICE, false);
    declare(&mut world, "viewer", VIEWER, true);
    world.cli(&["reload"]).await;
    assert_eq!(rights(&admin, &alice).await, NONE);
    assert_eq!(rights(&admin, &viewer).await, NONE);
    assert_eq!(rights(&admin, &main).await, FULL);

    // A browser that signs in with another token keeps none of its former rights.
    let viewer = sign_in(&admin, VIEWER, &main).await;
    let both = format!("{main}; {viewer}");
    assert_eq!(rights(&admin, &both).await, READ_ONLY);

    // A session's secret is no good under the name of another token's cookie.
    let (alices_name, _) = alice.split_once('=').unwrap();
    let (_, viewers_secret) = viewer.split_once('=').unwrap();
    let renamed = format!("{alices_name}={viewers_secret}");
    assert_eq!(rights(&admin, &renamed).await, NONE);
    world.finish().await;
}

#[tokio::test]
async fn one_tokens_sign_ins_end_no_other_tokens_session() {
    let (world, admin) = start().await;
    let alice = sign_in(&admin, ALICE, "").await;
    let first = sign_in(&admin, VIEWER, "").await;
    for _ in 0..199 {
        sign_in(&admin, VIEWER, "").await;
    }
    assert_eq!(rights(&admin, &first).await, NONE);
    assert_eq!(rights(&admin, &alice).await, FULL);
    world.finish().await;
}

#[tokio::test]
async fn tokens_that_are_short_or_share_a_value_are_refused() {
    let (mut world, admin) = start().await;
    declare(&mut world, "bob", ALICE, true);
    declare(&mut world, "copy", &admin.token, true);
    declare(&mut world, "weak", "short", true);
    for command in ["check", "reload"] {
        let output = world.cli(&[command]).await;
        let said = format!("{}{}", output.stdout, output.stderr);
        assert_ne!(output.code, Some(0), "{said}");
        assert_has!(
            said,
            "same value as `admin_tokens.alice.token`",
            "same value as the token in `data_dir`",
            "admin_tokens.weak.token",
            "16 characters"
        );
        assert!(!said.contains(ALICE) && !said.contains(&admin.token));
    }
    let alice = sign_in(&admin, ALICE, "").await;
    assert_eq!(rights(&admin, &alice).await, FULL);
    world.finish().await;
}
