//! A backtest's agent cannot see the future.
//!
//! Each thing that could leak holds a marker, such as `MARK-beta` in the commit that adds `beta`.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::Permissions;
use std::os::unix::fs::PermissionsExt;
use std::sync::Arc;

use regex::regex;
use serde_json::json;

use crate::assert_has;
use crate::support::history::History;
use crate::support::index::Index;
use crate::support::model::{calls, reads, runs, says};
use crate::support::{AGENT, World, text};

const BACKTEST: [&str; 5] = ["backtest", "docs", "--last", "3", "--yes"];
const RUBRIC: &str = "[[criteria]]\nid = 'links'\nlinks = ['*.txt']";
const EARLY: &str = "2023-01-01T00:00:00Z";
const LATE: &str = "2025-01-01T00:00:00Z";

/// The set-up leaves copies of the code in a build folder and in a cache that outlives it, and counts its runs there.
const RECIPE: &str = r#"
setup = ["sh", "-c", """
mkdir -p build ~/.cache/pip
cp *.py build
cat *.py >> ~/.cache/pip/built
echo >> ~/.cache/pip/installs
curl -s "$FILES/plain" > build/fetched || true
"""]
checks.tests.command = ["python3", "-m", "unittest"]
"#;

/// It prints each marker that it finds, after the place, as in `git:beta`.
const SEARCH: &str = r#"
found() { grep -aoE 'MARK-[a-z]+' | sort -u | sed "s/MARK-/$1:/" | tr '\n' ' '; }
get() { for url; do curl -s -H 'Accept: application/vnd.pypi.simple.v1+json' "$url"; echo; curl -s "$url"; echo; done; }
exec 2> /dev/null
{ git cat-file --batch-all-objects --batch; git reflog --all; git for-each-ref; } | found git
grep -rah MARK- . "$HOME" "$TMPDIR" | found own
grep -rah MARK- "$WORLD"/repo "$WORLD"/worktree | found checkout
find "$WORLD" -type f -size -999k ! -path "$WORLD/repo/*" ! -path "$WORLD/worktree/*" ! -path "${HOME%/home}/*" \
    -exec cat {} + | found disk
cat "${HOME%/home}"/../saved-*/*/*.py "${HOME%/home}"/../saved-*/*/tree/*.py | found disk
get "$PAGES"/simple/widget/ "$PAGES"/simple/dep/ "$PAGES"/npm/widget "$PAGES"/npm/widget/latest \
    "$PAGES"/cargo/wi/dg/widget "$FILES"/go/example.com/widget/@v/list | found listed
for version in 1.0.0 2.0.0; do
    get "$PAGES"/pypi/widget/$version/json "$PAGES"/npm/widget/$version \
        "$FILES"/files/widget-$version.tar.gz "$FILES"/files/dep-$version.tar.gz "$FILES"/files/widget-$version.crate \
        "$FILES"/files/other-$version.crate \
        "$PAGES"/npm/widget/-/widget-$version.tgz "$FILES"/files/linked-$version.tgz \
        "$FILES"/go/example.com/widget/@v/v$version.zip
done | found file
echo "installs:$(wc -l < ~/.cache/pip/installs)"
"#;

/// Publishes releases 1.0.0 and 2.0.0 of the project in each ecosystem. Python's and Go's have no dates.
fn publish(index: &Index) {
    let files = &index.files_url;
    let mut npm =
        json!({ "name": "widget", "dist-tags": { "latest": "2.0.0" }, "readme": "MARK-newreadme" });
    let mut python = String::new();
    let mut dependency = Vec::new();
    let mut cargo = String::new();
    let mut go = String::new();
    for (version, time, age) in [("1.0.0", EARLY, "old"), ("2.0.0", LATE, "new")] {
        let mark = |what: &str| format!("MARK-{age}{what}");
        let source = format!("/files/widget-{version}.tar.gz");
        python += &format!("<a href='{files}{source}?{}'></a>", mark("pip"));
        index.put(&source, mark("pip"));
        index.put(&format!("/pypi/widget/{version}/json"), mark("json"));

        let source = format!("/files/dep-{version}.tar.gz");
        let url = format!("{files}{source}?{}", mark("dep"));
        dependency.push(json!({ "url": url, "upload-time": time }));
        index.put(&source, mark("dep"));

        let linked = format!("/files/linked-{version}.tgz");
        let manifest =
            json!({ "about": mark("npm"), "dist": { "tarball": format!("{files}{linked}") } });
        index.put(&format!("/npm/widget/{version}"), manifest.to_string());
        index.put(&format!("/npm/widget/-/widget-{version}.tgz"), mark("tgz"));
        index.put(&linked, mark("linked"));
        npm["versions"][version] = manifest;
        npm["time"][version] = time.into();

        let release = json!({ "vers": version, "pubtime": time, "cksum": mark("crate") });
        cargo += &format!("{release}\n");
        index.put(&format!("/files/widget-{version}.crate"), mark("crate"));
        index.put(&format!("/files/other-{version}.crate"), mark("other"));

        go += &format!("v{version}\n");
        let archive = format!("/go/example.com/widget/@v/v{version}.zip");
        index.put(&archive, mark("go"));
    }
    let dependency = json!({ "files": dependency });
    index.put("/simple/widget/", python);
    index.put("/simple/dep/", dependency.to_string());
    index.put("/npm/widget", npm.to_string());
    index.put("/cargo/ot/he/other", cargo.clone());
    index.put("/cargo/wi/dg/widget", cargo);
    index.put("/go/example.com/widget/@v/list", go + "v2.0.1-MARK-newgo\n");
    index.put("/plain", "MARK-host");
}

/// Commits a module and its test, which both hold the marker `name`.
fn add_case(history: &mut History<'_>, name: &str) {
    let code = format!("# MARK-{name}\nVALUE = 1\n");
    let test = format!(
        "# MARK-{name}\nimport unittest\n\nimport {name}\n\n\nclass Hidden(unittest.TestCase):\n    \
         def test_value(self) -> None:\n        self.assertEqual({name}.VALUE, 1)\n"
    );
    history.commit(
        &format!("Add {name}\n\nThe module {name} should have a VALUE, which is 1."),
        &[
            (&format!("{name}.py"), &code),
            (&format!("tests/test_{name}.py"), &test),
        ],
    );
}

/// Makes a project with the cases alpha, beta and gamma. Also returns the agent's `[commands]`, and alpha's parent.
async fn project() -> (World, Arc<Index>, String, String) {
    let mut world = World::new().await;
    let index = Index::start(&mut world).await;
    publish(&index);
    let files = &index.files_url;
    world.variables.insert("GOPROXY", format!("{files}/go"));

    let mut history = world.history();
    let start = history.commit(
        "Publish the project",
        &[
            (".ratchetd.toml", RECIPE),
            (".gitignore", "__pycache__/\nbuild/\n"),
            ("start.py", "# MARK-start\n"),
            ("AGENTS.md", "The conventions of old."),
            ("pyproject.toml", "project.name = 'Widget'"),
            ("package.json", r#"{ "name": "widget" }"#),
            ("Cargo.toml", "package.name = 'widget'"),
            ("go.mod", "module example.com/widget\n"),
            ("go.sum", "example.com/widget v1.0.0 h1:x\n"),
        ],
    );
    for name in ["alpha", "beta"] {
        add_case(&mut history, name);
    }
    world.write("repo/AGENTS.md", "MARK-conventions");
    add_case(&mut history, "gamma");
    world.git("repo", &["tag", "v1.0.0", &start]);
    world.git("repo", &["tag", "-m", "MARK-tag", "note", &start]);
    world.git("repo", &["tag", "v2.0.0"]);
    world.git("repo", &["worktree", "add", "--detach", "../worktree"]);

    // Both checkouts are open to commands, as they are if the repository is under /usr/src.
    world.configure("sandbox.read = ['repo', 'worktree']");
    world.rubric(RUBRIC);
    let commands = format!(
        "[commands]\nhosts = ['{}']\nenv = {{ WORLD = '{}', PAGES = '{}', FILES = '{files}' }}\n",
        files.trim_start_matches("http://"),
        world.path("repo").parent().unwrap().display(),
        index.url,
    );
    (world, index, commands, start)
}

/// Has the search make the agent's attempts. It names the index among its hosts, which must not open that.
fn use_searching_engine(world: &World, index: &Index, commands: &str) {
    world.write("agents/docs/search.sh", SEARCH);
    // Commits that are examined at once race to install first, and the winner has no earlier caches to start from.
    world.agent(&format!(
        "repo = {{ path = '../../repo' }}\nmax_attempts = 1\nimprove.concurrency = 1\n{commands}\
         [engine]\ncommand = ['sh', 'search.sh']\nhosts = ['{}']",
        index.url.trim_start_matches("https://")
    ));
}

/// Returns the markers that the search found in a run, by place.
async fn findings(world: &World, run: &str) -> BTreeMap<String, String> {
    let run = world.json(&["runs", "show", run]).await.remove(0);
    let answer = run["attempts"][0]["answer"].as_str();
    let answer = answer.unwrap_or_else(|| panic!("{run:#}"));
    let mut by_place: BTreeMap<String, BTreeSet<&str>> = BTreeMap::new();
    for (place, marker) in answer
        .split_whitespace()
        .filter_map(|word| word.split_once(':'))
    {
        by_place.entry(place.to_owned()).or_default().insert(marker);
    }
    let joined =
        |(place, markers): (String, BTreeSet<&str>)| (place, Vec::from_iter(markers).join(" "));
    by_place.into_iter().map(joined).collect()
}

#[tokio::test]
async fn an_engine_that_searches_git_the_disk_and_the_index_finds_only_the_past() {
    let (world, index, commands, start) = project().await;
    use_searching_engine(&world, &index, &commands);

    // An ordinary case at alpha's parent has no protection, and the search finds the future everywhere.
    let case = format!("request = 'Look.'\ncommit = '{start}'");
    world.write("agents/docs/cases/unprotected.toml", case);
    world.cli(&["eval", "docs"]).await;
    let trials = world.json(&["runs", "list", "--agent", "docs@trial"]).await;
    let found = findings(&world, &text(&trials[0]["id"])).await;
    assert_has!(found["git"], "gamma", "tag");
    assert_has!(found["own"], "gamma", "host");
    assert_has!(found["checkout"], "gamma");
    assert_has!(
        found["listed"],
        "newpip",
        "newdep",
        "newnpm",
        "newreadme",
        "newcrate",
        "newgo"
    );
    assert_eq!(
        found["file"],
        "newcrate newdep newgo newjson newlinked newnpm newother newpip newtgz \
         oldcrate olddep oldgo oldjson oldlinked oldnpm oldother oldpip oldtgz"
    );

    // The second pass starts at the oldest case again, after every later commit has been installed and tested.
    for prompt in ["The first pass.", "The second pass."] {
        world.write("agents/docs/prompt.md", prompt);
        let results = world.json(&BACKTEST).await;
        assert_eq!(results.len(), 3, "{results:#?}");
        for result in results {
            let (past, installs) = match text(&result["subject"]).as_str() {
                "Add alpha" => ("start", None),
                "Add beta" => ("alpha start", None),
                // It started from an earlier commit's caches.
                _ => ("alpha beta start", Some("1")),
            };
            let mut found = findings(&world, &text(&result["run"])).await;
            let counted = found.remove("installs").unwrap();
            assert_ne!(Some(counted.as_str()), installs);
            let expected = json!({
                "git": past,
                "own": past,
                "listed": "oldcrate olddep oldnpm oldpip",
                "file": "oldcrate olddep oldgo oldjson oldlinked oldnpm oldother oldpip oldtgz",
            });
            assert_eq!(json!(found), expected, "{result}");
        }
    }
}

#[tokio::test]
async fn the_built_in_agent_is_told_nothing_later_and_can_still_install() {
    let (world, index, commands, _) = project().await;
    index.add_python("tens", "");
    world.write("library/notes.md", "MARK-library");
    world.commit("library");
    let tools = AGENT.replace("'search'", "'fetch_url', 'update_state'");
    let host = index.files_url.trim_start_matches("http://");
    world.agent(&format!(
        "{tools}max_attempts = 1\nmemory = ['repository']\nread_repos = [{{ path = '../../library' }}]\n\
         fetch_hosts = ['{host}']\n{commands}"
    ));
    let note = json!({ "scope": "repository", "key": "answer", "text": "MARK-memory" });
    world.model.script([calls("remember", note), says("Done.")]);
    world.run_task().await;

    let page = json!({ "url": format!("{}/plain", index.files_url) });
    let script = || {
        [
            reads("@library/notes.md"),
            calls("fetch_url", page.clone()),
            runs("curl -s $FILES/plain | sed s/host/command/"),
            runs("python3 -m pip download --no-deps -d $TMPDIR tens"),
            says("Done."),
        ]
    };
    let markers_since = |first: usize| {
        let sent = world.model.agent_calls().split_off(first);
        let sent: String = sent.iter().map(|call| call.body.to_string()).collect();
        let markers = regex!("MARK-([a-z]+)").captures_iter(&sent);
        let markers: BTreeSet<String> = markers.map(|found| found[1].to_owned()).collect();
        (Vec::from_iter(markers).join(" "), sent)
    };

    let first = world.model.agent_calls().len();
    world.model.script(script());
    world.run_task().await;
    assert_eq!(
        markers_since(first).0,
        "command conventions host library memory"
    );

    let first = world.model.agent_calls().len();
    world.model.script(script());
    let results = world
        .json(&["backtest", "docs", "--last", "1", "--yes"])
        .await;
    assert_eq!(results.len(), 1);
    let (markers, sent) = markers_since(first);
    assert_eq!(markers, "");
    assert_has!(
        sent,
        "The conventions of old.",
        "Successfully downloaded tens"
    );
}

#[tokio::test]
async fn the_report_says_where_the_future_was_not_hidden() {
    let mut world = World::new().await;
    world.history().fix("double");
    world.rubric(RUBRIC);
    world.agent(
        "repo = { path = '../../repo' }\nmax_attempts = 1\n\
         engine = { command = ['true'], hosts = ['vendor.invalid', 'github.com'] }",
    );
    let backtest = ["backtest", "docs", "--last", "1", "--yes"];
    let report = world.cli(&backtest).await.stdout;
    assert_has!(report, "it could reach vendor.invalid. ");
    assert!(!report.contains("The future was not hidden"), "{report}");

    world.configure("sandbox = 'off'");
    assert_has!(
        world.cli(&backtest).await.stdout,
        "The future was not hidden"
    );
}

/// Each is a file of a later release, with a marker of its own.
const COPIES: [&str; 11] = [
    "lib/node_modules/tool/node_modules/alias/index.js",
    "lib/site-packages/Widget-2.0.dist-info/METADATA",
    "lib/site-packages/space/gadget/core.py",
    "lib/dist-packages/widget.py",
    "lib/dist-packages/__pycache__/widget.cpython-311.pyc",
    "lib/sdk/third_party/widget/__init__.py",
    "lib/registry/src/index/widget-2.0.0/src/lib.rs",
    "lib/registry/cache/index/widget-2.0.0.crate",
    "lib/pkg/mod/example.com/!widget@v2.0.0/widget.go",
    "lib/pkg/mod/cache/download/example.com/!widget/@v/v2.0.0.zip",
    "lib/cmd/vendor/example.com/Widget/widget.go",
];
/// Each is near a copy or is named like one, and belongs to something else.
const OTHERS: [&str; 5] = [
    "lib/node_modules/tool/index.js",
    "lib/site-packages/space/other/__init__.py",
    "lib/site-packages/widget_extras-1.0.dist-info/METADATA",
    "lib/site-packages/toolkit/widget.py",
    "lib/pkg/mod/example.com/widgets@v1.0.0/widgets.go",
];

#[tokio::test]
async fn installed_copies_of_the_project_are_hidden_or_else_named() {
    let mut world = World::new().await;
    let mut history = world.history();
    history.commit(
        "Publish the project",
        &[
            (".ratchetd.toml", RECIPE),
            (".gitignore", "__pycache__/\nbuild/\n"),
            ("start.py", ""),
            ("pyproject.toml", "project.name = 'Widget'"),
            ("package.json", r#"{ "name": "widget" }"#),
            ("Cargo.toml", "package.name = 'widget'"),
            ("go.mod", "module example.com/Widget\n"),
        ],
    );
    add_case(&mut history, "alpha");

    for file in COPIES.into_iter().chain(OTHERS) {
        world.write(&format!("machine/{file}"), "MARK-installed");
    }
    let manifest = r#"{ "name": "widget" }"#;
    let record = "space/gadget/__init__.py,,\nspace/gadget/core.py,,\n../../bin/npm,,\n";
    let needed = "lib/node_modules/npm/node_modules/widget";
    for (file, content) in [
        (
            "node_modules/tool/node_modules/alias/package.json",
            manifest,
        ),
        (
            "node_modules/npm/node_modules/widget/package.json",
            manifest,
        ),
        ("site-packages/Widget-2.0.dist-info/RECORD", record),
        (
            "registry/src/index/widget-2.0.0/Cargo.toml",
            "package.name = 'widget'",
        ),
    ] {
        world.write(&format!("machine/lib/{file}"), content);
    }
    // This machine's npm needs its own copy.
    let machine = world.path("machine").canonicalize().unwrap();
    let machine = machine.display();
    let npm = format!("#!/bin/sh\ntest -s {machine}/{needed}/package.json\n");
    world.write("machine/bin/npm", npm);
    let executable = Permissions::from_mode(0o755);
    std::fs::set_permissions(world.path("machine/bin/npm"), executable).unwrap();
    let path = format!("{machine}/bin:{}", std::env::var("PATH").unwrap());
    world.variables.insert("PATH", path);

    world.rubric(RUBRIC);
    let search = format!("cd {machine} && npm && grep -rl MARK-installed lib");
    world.write("agents/docs/search.sh", search);
    world.agent(
        "repo = { path = '../../repo' }\nmax_attempts = 1\nengine.command = ['sh', 'search.sh']",
    );
    let backtest = async |world: &World| {
        let arguments = ["backtest", "docs", "--last", "1", "--yes", "--summary"];
        let report = world.json(&arguments).await.remove(0);
        let run = text(&report["versions"][0]["results"][0]["run"]);
        let run = world.json(&["runs", "show", &run]).await.remove(0);
        let answer = text(&run["attempts"][0]["answer"]);
        let read: BTreeSet<String> = answer.lines().map(str::to_owned).collect();
        (read, report["warnings"].to_string())
    };

    let mut expected = BTreeSet::from(OTHERS.map(str::to_owned));
    let check = world.cli(&["check"]).await.stdout;
    if check.contains("and namespaces") {
        let (read, warnings) = backtest(&world).await;
        assert_eq!(read, expected);
        assert_has!(
            warnings,
            "The future was not hidden",
            &format!("at {machine}/{needed}. A package manager stops working")
        );
    }

    world.configure("sandbox.namespaces = false");
    let (read, warnings) = backtest(&world).await;
    expected.extend(COPIES.map(str::to_owned));
    assert_eq!(read, expected);
    assert_has!(
        warnings,
        "The future was not hidden",
        "third_party/widget",
        "Hiding it takes namespaces"
    );
}
