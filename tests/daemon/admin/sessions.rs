//! The dashboard's sessions: signing out, expiry and restores.

use serde_json::json;

use crate::support::admin::{Admin, browser};
use crate::support::nats::Server;
use crate::support::{Daemon, Signal, World, eventually, text};

async fn sign_out(admin: &Admin, cookie: &str) {
    let request = browser().post(format!("{}/logout", admin.url));
    let response = request.header("cookie", cookie).send().await.unwrap();
    assert_eq!(response.status(), 303);
}

/// The statuses that the front page and the API give to a browser with this cookie.
async fn statuses(url: &str, cookie: &str) -> [u16; 2] {
    let status = async |path: &str| {
        let request = browser().get(format!("{url}{path}"));
        let response = request.header("cookie", cookie).send().await.unwrap();
        response.status().as_u16()
    };
    [status("/").await, status("/api/audit").await]
}

const SIGNED_IN: [u16; 2] = [200, 200];
const SIGNED_OUT: [u16; 2] = [401, 401];

#[tokio::test]
async fn signing_out_ends_that_session_on_every_daemon_and_after_a_restart() {
    let mut world = World::new().await;
    world.shorten_lease();
    let _server = Server::start_for(&mut world).await;
    world.write("token", "a-token-for-both-daemons");
    world.configure("admin_token = { file = 'token' }");
    let admin = Admin::start(&mut world).await;
    let leaving = admin.sign_in().await;
    let staying = admin.sign_in().await;

    let _second = Daemon::start(world.another_daemon("second", &[])).await;
    let urls = eventually("both daemons", async || {
        let status = admin.get("/api/status").await;
        let daemons = status["daemons"].as_array().unwrap().iter();
        let urls = Vec::from_iter(
            daemons.map(|daemon| format!("http://{}", text(&daemon["admin_listen"]))),
        );
        (urls.len() == 2).then_some(urls)
    })
    .await;
    for url in &urls {
        assert_eq!(statuses(url, &leaving).await, SIGNED_IN);
    }
    sign_out(&admin, &leaving).await;
    for url in &urls {
        assert_eq!(statuses(url, &leaving).await, SIGNED_OUT);
        assert_eq!(statuses(url, &staying).await, SIGNED_IN);
    }

    world.stop(Signal::KILL).await;
    world.start().await;
    let address = eventually("the restarted daemon", async || {
        let status = world.json(&["status"]).await.remove(0);
        let mut daemons = status["daemons"].as_array().unwrap().iter();
        let restarted = daemons.find(|daemon| daemon["pid"] == world.daemon().pid())?;
        Some(text(&restarted["admin_listen"]))
    });
    let url = format!("http://{}", address.await);
    assert_eq!(statuses(&url, &leaving).await, SIGNED_OUT);
    assert_eq!(statuses(&url, &staying).await, SIGNED_IN);

    world.write("token", "another-token-altogether");
    world.cli(&["reload"]).await;
    assert_eq!(statuses(&url, &staying).await, SIGNED_OUT);
    world.finish().await;
}

#[tokio::test]
async fn a_restore_brings_no_session_back() {
    let mut world = World::new().await;
    let admin = Admin::start(&mut world).await;
    let cookie = admin.sign_in().await;
    let file = world.path("backup").display().to_string();
    world.cli(&["backup", &file]).await;
    sign_out(&admin, &cookie).await;
    world.stop(Signal::TERM).await;
    let restored = world.cli(&["restore", "--replace", &file]).await;
    assert_eq!(restored.code, Some(0), "{restored:?}");
    let admin = Admin::start(&mut world).await;
    assert_eq!(statuses(&admin.url, &cookie).await, SIGNED_OUT);
    world.finish().await;
}

#[tokio::test]
async fn sessions_expire_and_only_the_newest_are_kept() {
    let mut world = World::new().await;
    let server = Server::start_for(&mut world).await;
    let admin = Admin::start(&mut world).await;
    let stored = async || {
        let mut messages = server.messages("STATE").await;
        messages.retain(|(subject, _)| subject == "state.sessions");
        messages.pop().unwrap().1
    };
    let expiring = admin.sign_in().await;
    let mut sessions = stored().await;
    assert!(
        !sessions
            .to_string()
            .contains(expiring.split_once('=').unwrap().1)
    );
    sessions["data"][0]["expires_at"] = json!("2020-01-01T00:00:00Z");
    server.publish("state.sessions", &sessions).await;
    assert_eq!(statuses(&admin.url, &expiring).await, SIGNED_OUT);

    let oldest = admin.sign_in().await;
    assert_eq!(stored().await["data"].as_array().unwrap().len(), 1);
    for _ in 0..199 {
        admin.sign_in().await;
    }
    assert_eq!(statuses(&admin.url, &oldest).await, SIGNED_IN);
    admin.sign_in().await;
    assert_eq!(statuses(&admin.url, &oldest).await, SIGNED_OUT);
    assert_eq!(stored().await["data"].as_array().unwrap().len(), 200);
    world.finish().await;
}
