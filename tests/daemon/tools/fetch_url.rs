//! The tool that reads web pages.

use serde_json::json;

use crate::assert_has;
use crate::support::World;
use crate::support::oversized::{DEEP, nested};
use crate::support::site::Site;

#[tokio::test]
async fn a_page_is_fetched_only_from_a_listed_host() {
    let world = World::new().await;
    let site = Site::start().await;
    let unlisted = Site::start().await;
    world.agent(&format!("model = 'main'\nfetch_hosts = ['{}']", site.host));
    let fetch = async |url: String| world.call_tool("fetch_url", json!({ "url": url })).await.0;
    let page = site.set_page(
        "/status",
        "text/html",
        format!(
            "<script>x</script>{}All <b>well</b>",
            "<div>".repeat(100_000)
        ),
    );
    assert_eq!(
        fetch(site.redirect("/", &page)).await["pages"][0]["text"],
        "All well"
    );
    assert_has!(
        fetch(site.set_page("/long", "text/plain", "a".repeat(50_000))).await["problems"],
        "go on with offset 40000"
    );
    let private = unlisted.set_page("/", "text/plain", "private");
    assert_has!(
        fetch(private.clone()).await,
        "Error: give an http or https URL on"
    );
    assert_has!(
        fetch(site.redirect("/away", &private)).await["problems"],
        "is not a listed host"
    );
}

#[tokio::test]
async fn pages_that_are_too_deep_or_too_large() {
    let mut world = World::new().await;
    let site = Site::start().await;
    world.agent(&format!("model = 'main'\nfetch_hosts = ['{}']", site.host));
    world.start_capped().await;
    let hops: Vec<_> = (0..6)
        .map(|hop| site.redirect(&format!("/{hop}"), &format!("/{}", hop + 1)))
        .collect();
    site.set_page(
        "/6",
        "text/html",
        nested("<table><a href=a>", "", "", DEEP / 10) + "Arrived.",
    );
    let large = site.set_page("/large", "text/plain", "x ".repeat(3 << 20));
    world
        .expect_results_capped(&[
            (
                "fetch_url",
                json!({ "url": hops[0] }),
                "redirects too often",
            ),
            ("fetch_url", json!({ "url": hops[1] }), "Arrived."),
            (
                "fetch_url",
                json!({ "url": large, "offset": 6 << 20 }),
                "only the first 4 MiB",
            ),
        ])
        .await;
    world.finish().await;
}
