//! The `links` criterion.

use axum::response::Redirect;
use axum::routing::get;

use crate::support::model::{Answer, runs, says, writes};
use crate::support::{AGENT, World, text};

/// Has the agent make one change, and returns the broken links that are held against it.
async fn broken_links(world: &World, settings: &str, change: Answer) -> Vec<String> {
    world.agent(&format!("{AGENT}max_attempts = 1"));
    world.rubric(&format!(
        "[[criteria]]\nid = 'links'\nlinks = ['**/*.md', '**/*.mdx']\n{settings}"
    ));
    world.model.script([change, says("Done.")]);
    let run = world.run_task().await;
    let broken: Vec<String> = text(&run["attempts"][0]["grades"][0]["reason"])
        .lines()
        .skip(1)
        .map(str::to_owned)
        .collect();
    assert_eq!(run["errors"][0], broken.len() as f64);
    broken
}

#[tokio::test]
async fn each_kind_of_link_is_followed() {
    let world = World::new().await;
    for file in [
        "docs/a b.png",
        "docs/guide/index.mdx",
        "src/lib.rs",
        "site/static/logo.svg",
    ] {
        world.write(&format!("repo/{file}"), "## Set-up {#setup}\n");
    }
    world.commit("repo");
    let good = "install.md install install.html ./install.md?raw=1#INSTALL ../README.md#widget a%20b.png guide/ guide#setup ../src ../src/lib.rs#L3 \
        /docs/install /install # #top #here mailto:a@example.invalid https://example.invalid/x generated/api.md";
    let bad = [
        "Install.md",
        "install.md#nowhere",
        "guide#set-up",
        "#gone",
        "/logo.svg",
        "../../README.md",
    ];
    let page: String = bad
        .into_iter()
        .chain(good.split_whitespace())
        .map(|target| format!("[a]({target})\n"))
        .collect();
    let broken = broken_links(
        &world,
        "ignore = ['^generated/']",
        writes("docs/new.md", &(page + "\n# Here")),
    )
    .await;
    assert_eq!(
        broken
            .iter()
            .map(|fault| fault.split(' ').nth(1).unwrap())
            .collect::<Vec<_>>(),
        bad
    );
    assert_eq!(
        broken[1],
        "docs/new.md:2: install.md#nowhere leads to no heading in docs/install.md"
    );
    assert!(
        broken_links(
            &world,
            "site_roots = ['site/static']",
            writes("docs/new.md", "![a](/logo.svg)")
        )
        .await
        .is_empty()
    );
}

#[tokio::test]
async fn only_what_the_change_broke_counts() {
    let world = World::new().await;
    world.write(
        "repo/docs/faq.md",
        "[a](install.md#install) [b](long-gone.md)",
    );
    world.commit("repo");
    assert!(
        broken_links(
            &world,
            "",
            runs("echo More. >> README.md; mv docs/faq.md docs/questions.md")
        )
        .await
        .is_empty()
    );
    assert_eq!(
        broken_links(&world, "", writes("docs/install.md", "# Set up")).await,
        ["docs/faq.md:1: install.md#install leads to no heading in docs/install.md"]
    );
    assert_eq!(
        broken_links(&world, "", runs("rm docs/install.md")).await,
        ["docs/faq.md:1: install.md#install leads to no file"]
    );
    assert_eq!(
        broken_links(
            &world,
            "",
            runs("echo '[again](docs/instal.md)' >> README.md")
        )
        .await
        .len(),
        1
    );
}

#[tokio::test]
async fn outside_links_go_through_the_guard_at_each_redirect() {
    let world = World::new().await;
    let unlisted = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let site = listener.local_addr().unwrap();
    let away = format!("http://{}/", unlisted.local_addr().unwrap());
    let routes = axum::Router::new()
        .route("/ok", get(""))
        .route("/moved", get(Redirect::to("/ok")))
        .route("/away", get(Redirect::to(&away)));
    tokio::spawn(axum::serve(listener, routes).into_future());
    let page = writes(
        "a.md",
        &["ok", "moved", "away", "gone"]
            .map(|path| format!("<http://{site}/{path}>"))
            .join(" "),
    );

    assert!(broken_links(&world, "", page.clone()).await.is_empty());
    assert_eq!(
        broken_links(&world, "external = true", page.clone())
            .await
            .len(),
        4
    );
    let expected = [
        format!("a.md:1: http://{site}/away: 127.0.0.1 is not a public address, and is not listed"),
        format!("a.md:1: http://{site}/gone: it answers 404 Not Found"),
    ];
    assert_eq!(
        broken_links(
            &world,
            &format!("external = true\nhosts = ['{site}']"),
            page
        )
        .await,
        expected
    );
    unlisted.set_nonblocking(true).unwrap();
    assert!(unlisted.accept().is_err());
}
