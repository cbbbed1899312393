//! What a command and a set-up can reach, and what the outside learns of them.

use std::sync::Arc;

use serde_json::json;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};

use crate::assert_has;
use crate::support::index::{Index, TOKEN};
use crate::support::{AGENT, World};

const STATUS: &str = "curl -s -o /dev/null -w '%{http_code} '";

async fn with_index() -> (World, Arc<Index>) {
    let mut world = World::new().await;
    let index = Index::start(&mut world).await;
    index.add_npm("tens", "");
    index.add_crate("tens", "");
    index.put(
        "/simple/tens/",
        format!("<a href='{}/files/tens-1.tar.gz'>", index.files_url),
    );
    index.put("/pypi/tens/1/json", "{}");
    index.put("/files/tens-1.tar.gz", "source");
    (world, index)
}

/// The status of a GET of each of `urls`, by the agent.
async fn statuses(world: &World, urls: &[String]) -> (String, serde_json::Value) {
    let get = |url: &String| format!("{STATUS} -A hush -H 'Accept: hush' -b hush=1 '{url}'\n");
    let (results, mut run) = world
        .run_scripts(&[&urls.iter().map(get).collect::<String>()])
        .await;
    let last = run["commands"].as_array_mut().unwrap().pop().unwrap();
    (results[0].lines().nth(2).unwrap().to_owned(), last)
}

#[tokio::test]
async fn the_downloads_of_an_engine_whose_session_is_kept_are_recorded() {
    let (world, index) = with_index().await;
    let download = format!("{STATUS} '{}/simple/tens/'", index.url);
    let turn = json!([{ "run": download }, { "say": "Got {last}." }]);
    world.acp_agent("", json!({ "turns": [turn] }));
    let run = world.run_task().await;
    let last = run["commands"].as_array().unwrap().last();
    let downloads = last.map(|record| &record["downloads"]);
    assert_eq!(downloads, Some(&json!(["pip tens"])), "{run:#}");
}

#[tokio::test]
async fn only_a_packages_name_and_version_reach_the_index() {
    let (world, index) = with_index().await;
    let pages = &index.url;
    let files = &index.files_url;
    let passed = [
        format!("{pages}/simple/Tens/?hush"),
        format!("{pages}/pypi/tens/1/json?hush"),
        format!("{files}/hush/tens-1.tar.gz?hush"),
        format!("{pages}/npm/tens?hush"),
        format!("{files}/files/tens.tgz"),
        format!("{pages}/cargo/te/ns/tens"),
        format!("{files}/files/tens-1.0.0.crate"),
    ];
    let refused = [
        format!("{pages}/hush"),
        format!("{pages}/simple/tens/hush"),
        format!("{pages}/npm/-/v1/search?text=hush"),
        format!("{pages}/npm/tens/hush"),
        format!("{pages}/cargo/hu/sh/tens"),
        format!("{files}/files/tens-1hush.tar.gz"),
        format!("{files}/hush"),
    ];
    let (found, record) = statuses(&world, &[&passed[..], &refused].concat()).await;
    assert_eq!(
        found,
        format!("{}{}", "200 ".repeat(7), "403 ".repeat(7)).trim()
    );
    assert!(
        !index.requests().concat().contains("hush"),
        "{:#?}",
        index.requests()
    );
    let journalled = [
        "cargo tens",
        "cargo tens 1.0.0",
        "npm tens",
        "npm tens 1.0.0",
        "pip tens",
        "pip tens 1",
        "pip tens tens-1.tar.gz",
    ];
    assert_eq!(record["downloads"], json!(journalled));
    assert_has!(
        record["refused"],
        pages.trim_start_matches("https://"),
        "tens-1hush.tar.gz"
    );

    let (results, _) = world
        .run_scripts(&["{ env; cat ~/.npmrc ~/.cargo/config.toml; } | rev"])
        .await;
    let settings: String = results[0].chars().rev().collect();
    assert_has!(
        settings,
        format!("PIP_INDEX_URL={pages}/simple"),
        format!("sparse+{pages}/cargo/")
    );
    assert!(!settings.contains(TOKEN), "{settings}");
}

#[tokio::test]
async fn the_default_branch_can_name_an_index_but_no_private_address() {
    let (mut world, index) = with_index().await;
    let other = format!("{}/other", index.files_url);
    index.put("/other/tens", "{}");
    world.variables.insert(
        "npm_config_registry",
        format!("{}/no-index", world.fakes_url),
    );
    world.commit_files(&[(
        ".npmrc",
        &format!("registry={}/npm\n@acme:registry={other}", index.url),
    )]);
    let urls = [format!("{}/npm/tens", index.url), format!("{other}/tens")];
    let (found, record) = statuses(&world, &urls).await;
    assert_eq!(found.as_str(), "200 502");
    assert_eq!(index.requests().len(), 1);
    assert_has!(record["refused"], "its address is private");
}

#[tokio::test]
async fn setups_hosts_decide_whether_it_reaches_the_machines_index() {
    let (world, index) = with_index().await;
    index.put("/plain/file", "It is no package, and needs no token.");
    let host = index.url.trim_start_matches("https://");
    for (hosts, status) in [(host, "done"), ("other.invalid", "dead")] {
        let command = json!([
            "sh",
            "-c",
            format!(
                "curl -f {0}/npm/tens && curl -f -d a {0}/plain/file?b",
                index.url
            )
        ]);
        world.agent(&format!(
            "{AGENT}setup = {{ command = {command}, hosts = ['{hosts}'] }}"
        ));
        assert_eq!(world.run_scripts(&["true"]).await.1["status"], status);
    }
}

#[tokio::test]
async fn made_up_names_soon_end_a_runs_downloads() {
    let (world, index) = with_index().await;
    let spell = format!("curl -s '{}/npm/word-[1-150]' | tail -n 1", index.url);
    let (results, _) = world
        .run_scripts(&[&spell, &format!("{STATUS} {}/npm/tens", index.url)])
        .await;
    assert_eq!(index.requests().len(), 100);
    assert_has!(results[0], "100 requests for packages that do not exist");
    assert_has!(results[1], "403");
}

#[tokio::test]
async fn a_new_go_module_needs_a_grant() {
    let (mut world, index) = with_index().await;
    let proxy = format!("{}/go", index.files_url);
    world.variables.insert("GOPROXY", proxy.clone());
    world.commit_files(&[(
        "go.mod",
        "module a\n\nrequire (\n\tcode.test/Old v1.0.0\n)\n",
    )]);
    let paths = [
        "code.test/!old/@v/v1.1.0.zip",
        "new.test/lib/@v/list",
        "code.test/!old/@v/hush.info",
    ];
    for path in paths {
        index.put(&format!("/go/{path}"), "");
    }
    let urls = paths.map(|path| format!("{proxy}/{path}"));
    world.agent(&format!("{AGENT}setup = ['true']"));
    let (found, record) = statuses(&world, &urls).await;
    assert_eq!(found.as_str(), "200 404 403");
    assert_eq!(index.requests().len(), 1);
    assert_has!(record["refused"], "the new Go module new.test/lib");
    world.agent(&format!(
        "{AGENT}setup = ['true']\ncommands.hosts = ['new.test']"
    ));
    assert_eq!(statuses(&world, &urls).await.0, "200 200 403");
}

/// Starts a stand-in for the machine's proxy. It answers every tunnel itself, and so no name is ever connected to.
async fn machine_proxy(world: &mut World) {
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!(
        "http://me:proxy-password@{}",
        listener.local_addr().unwrap()
    );
    world
        .variables
        .extend([("http_proxy", url.clone()), ("HTTP_PROXY", url)]);
    tokio::spawn(async move {
        while let Ok((client, _)) = listener.accept().await {
            let mut client = BufReader::new(client);
            let mut request_head = String::new();
            for answer in [
                "HTTP/1.1 200 OK\r\n\r\n",
                "HTTP/1.0 200 OK\r\n\r\ndownloaded",
            ] {
                request_head.clear();
                while !request_head.ends_with("\r\n\r\n") {
                    client.read_line(&mut request_head).await.unwrap();
                }
                assert_eq!(
                    request_head.starts_with("CONNECT"),
                    request_head.contains("Proxy-Authorization: Basic")
                );
                client.write_all(answer.as_bytes()).await.unwrap();
            }
        }
    });
}

#[tokio::test]
async fn only_the_default_branchs_setup_reaches_public_hosts() {
    let mut world = World::new().await;
    machine_proxy(&mut world).await;
    let private = format!("{}/logs", world.fakes_url);
    for index in world
        .variables
        .values_mut()
        .filter(|url| url.contains("/no-"))
    {
        *index = "http://index.invalid".to_owned();
    }
    let script = format!(
        "curl -fsS http://tools.invalid/x > got && ! curl -fs {private} && echo $http_proxy >> got"
    );
    world.commit_files(&[("install.sh", &script)]);
    let set_up_with = |more: &str| {
        world.agent(&format!(
            "{AGENT}max_attempts = 1\nsetup = {{ command = ['sh', 'install.sh']{more} }}"
        ))
    };
    world.rubric("[[criteria]]\nid = 'tests'\ncommand = ['grep', 'downloaded', 'got']");

    set_up_with("");
    let (results, run) = world
        .run_scripts(&[
            "cat got; echo new > docs/install.md",
            "curl -f http://tools.invalid/x",
        ])
        .await;
    assert_has!(results[0], "downloadedhttp://127.0.0.1");
    assert_has!(results[1], "the sandbox refused tools.invalid");
    assert_eq!(run["status"], "passed");

    let (_, run) = world.run_scripts(&["echo >> install.sh"]).await;
    assert_eq!(run["status"], "ungraded");
    assert_has!(
        run["reply"],
        "the checks are unverified",
        "refused tools.invalid"
    );

    set_up_with(", hosts = ['other.invalid']");
    let (_, run) = world.run_scripts(&["true"]).await;
    assert_has!(
        run["stop_reason"],
        "The sandbox refused tools.invalid, which is not among"
    );
}

#[tokio::test]
#[ignore = "needs Python"]
async fn a_test_reaches_its_own_server_and_none_of_the_machines() {
    let own = "import http.server as h, threading, urllib.request as u\n\
        s = h.HTTPServer(('', 0), h.SimpleHTTPRequestHandler)\n\
        threading.Thread(target=s.serve_forever, daemon=True).start()\n\
        for o in u.build_opener(), u.build_opener(u.ProxyHandler({})): print(o.open(f'http://localhost:{s.server_port}/README.md').status)";
    for sandbox in ["", "sandbox.namespaces = false"] {
        let (mut world, _index) = with_index().await;
        world.configure(sandbox);
        world.commit_files(&[("own.py", own)]);
        let machines = format!("{}/logs", world.fakes_url);
        let others = format!("{STATUS} {machines}; {STATUS} --noproxy '*' {machines}");
        let (results, _) = world.run_scripts(&["python3 own.py", &others]).await;
        assert_has!(results[0], "exit code 0", "200\n200");
        assert_has!(results[1], "403 000");
    }
}
