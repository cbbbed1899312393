//! Tests of detection, on repositories that are lists of files.

use super::*;

/// Each file's path and text.
type FileList<'a> = &'a [(&'a str, &'a str)];

fn recipe(wanted: &str, files: FileList) -> Recipe {
    let paths: BTreeSet<String> = files.iter().map(|(path, _)| path.to_string()).collect();
    let read = files_to_read(&paths);
    let contents = files.iter().filter(|(path, _)| read.contains(path));
    let contents = contents.map(|(path, text)| (path.to_string(), text.to_string().into()));
    let files = Files {
        contents: contents.collect(),
        paths,
        has_program: |name| name != "poetry",
    };
    let none = RepoSettings::default;
    Recipe::of(&files, none(), none(), &[wanted.to_owned()].into())
}

fn checks(recipe: &Recipe, name: &str, changed: &[&str]) -> Vec<String> {
    let found = recipe.checks_for(name, changed).into_iter();
    found
        .map(|found| describe(&found.check.command.argv.0, &found.check.cwd.0))
        .collect()
}

/// Lists each step of the set-up, and then each check.
fn detected(wanted: &str, files: FileList) -> String {
    let recipe = recipe(wanted, files);
    let step = |step: &Step| match step.purpose {
        Purpose::Tool => format!("tool: {}", step.argv[2].rsplit("; ").next().unwrap()),
        Purpose::Install | Purpose::WarmUp => describe(&step.argv, &step.folder),
    };
    let mut lines: Vec<String> = recipe.steps.iter().map(step).collect();
    lines.extend(
        checks(&recipe, wanted, &[])
            .iter()
            .map(|check| format!("check: {check}")),
    );
    lines.join("\n")
}

const PYTEST: (&str, &str) = ("tests/test_a.py", "def test_a(): pass");
const UNITTEST: (&str, &str) = ("tests/test_a.py", "import unittest");
const JEST: &str = r#"{ "scripts": { "test": "jest" } }"#;

#[test]
fn each_kind_of_project_is_detected() {
    let cases: &[(&str, &str, FileList)] = &[
        (
            "uv",
            TESTS,
            &[
                (
                    "pyproject.toml",
                    "[project]\n[dependency-groups]\ndev = []\ntests = []",
                ),
                ("uv.lock", ""),
                PYTEST,
            ],
        ),
        (
            "Poetry",
            TESTS,
            &[
                (
                    "pyproject.toml",
                    "[tool.poetry.group.test]\noptional = true",
                ),
                PYTEST,
            ],
        ),
        (
            "pip with an extra",
            TESTS,
            &[
                (
                    "pyproject.toml",
                    "\u{feff}[project]\r\noptional-dependencies = { dev = [], testing = [] }\r\n",
                ),
                PYTEST,
            ],
        ),
        (
            "pip with a group",
            TESTS,
            &[
                ("pyproject.toml", "[project]\n[dependency-groups]\ndev = []"),
                PYTEST,
            ],
        ),
        (
            "pip with files",
            TESTS,
            &[
                ("requirements.txt", ""),
                ("requirements-dev.txt", ""),
                ("requirements/docs.txt", ""),
                PYTEST,
            ],
        ),
        (
            "setup.py",
            TESTS,
            &[
                ("setup.py", "extras_require={'tests': []}"),
                ("tests.py", "def test_a(): pass"),
            ],
        ),
        (
            "tox",
            TESTS,
            &[
                ("setup.py", ""),
                (
                    "tox.ini",
                    "[testenv]\ndeps =\n  mock>=2 # why\n  py27: six\n  -rx.txt\ncommands = a",
                ),
                PYTEST,
            ],
        ),
        (
            "tests.py beside others, and a project within",
            TESTS,
            &[
                ("setup.py", ""),
                PYTEST,
                ("app/tests.py", "assert"),
                ("svc/requirements.txt", ""),
                ("svc/test_b.py", ""),
            ],
        ),
        (
            "Django",
            TESTS,
            &[
                ("requirements.txt", "django"),
                ("manage.py", ""),
                ("app/tests.py", ""),
            ],
        ),
        (
            "a workspace whose members need building",
            TESTS,
            &[
                ("package.json", r#"{ "workspaces": ["p/*"] }"#),
                (
                    "p/core/package.json",
                    r#"{ "name": "core", "exports": { ".": { "import": "./dist/a.js" } }, "scripts": { "build": "tsc" } }"#,
                ),
                (
                    "p/templates/package.json",
                    r#"{ "dependencies": { "core": "*" }, "scripts": { "test": "ava" } }"#,
                ),
            ],
        ),
        ("unittest", TESTS, &[UNITTEST]),
        (
            "unittest in a package",
            TESTS,
            &[UNITTEST, ("tests/__init__.py", "")],
        ),
        (
            "tests that unittest would miss",
            TESTS,
            &[UNITTEST, ("tests/more/test_b.py", "import unittest")],
        ),
        (
            "npm",
            TESTS,
            &[
                ("package.json", JEST),
                ("package-lock.json", ""),
                ("examples/a/package.json", JEST),
            ],
        ),
        (
            "npm with a build",
            TESTS,
            &[(
                "package.json",
                r#"{ "main": "./dist", "scripts": { "test": "ava", "build": "tsc" } }"#,
            )],
        ),
        (
            "npm with no tests",
            TESTS,
            &[(
                "package.json",
                r#"{ "scripts": { "test": "echo no test specified" } }"#,
            )],
        ),
        (
            "pnpm",
            TESTS,
            &[(
                "package.json",
                r#"{ "packageManager": "pnpm@9.1.0+sha1.0", "scripts": { "test": "a" } }"#,
            )],
        ),
        ("Yarn", TESTS, &[("package.json", JEST), ("yarn.lock", "")]),
        (
            "Yarn with a version that is a command",
            TESTS,
            &[(
                "package.json",
                r#"{ "packageManager": "yarn@4;id", "scripts": { "test": "a" } }"#,
            )],
        ),
        (
            "Cargo",
            TESTS,
            &[
                ("Cargo.toml", "workspace.exclude = ['b']"),
                ("a/Cargo.toml", ""),
                ("b/Cargo.toml", ""),
                ("fuzz/Cargo.toml", "[workspace]"),
            ],
        ),
        (
            "Go",
            TESTS,
            &[("go.mod", ""), ("a/a_test.go", ""), ("Makefile", "test:")],
        ),
        (
            "vendored Go",
            TESTS,
            &[
                ("go.mod", ""),
                ("a_test.go", ""),
                ("vendor/modules.txt", ""),
            ],
        ),
        (
            "make",
            TESTS,
            &[("Makefile", "test := no\n.PHONY: test\nlint check: all\n")],
        ),
        (
            "MkDocs",
            DOCS,
            &[
                ("mkdocs.yml", "theme:\n  name: material\n# - minify"),
                ("Cargo.toml", ""),
            ],
        ),
        (
            "Sphinx",
            DOCS,
            &[
                ("docs/conf.py", "html_theme = 'furo'"),
                ("docs/index.rst", ""),
                ("docs/requirements.txt", ""),
                ("setup.py", ""),
            ],
        ),
        (
            "Docusaurus",
            DOCS,
            &[(
                "web/package.json",
                r#"{ "dependencies": { "@docusaurus/core": "3" }, "scripts": { "make": "docusaurus build" } }"#,
            )],
        ),
        (
            "VitePress",
            DOCS,
            &[
                (
                    "package.json",
                    r#"{ "devDependencies": { "vitepress": "1" } }"#,
                ),
                ("docs/.vitepress/config.mts", ""),
            ],
        ),
        ("mdBook", DOCS, &[("guide/book.toml", "")]),
        ("pages with a Makefile", DOCS, &[("Makefile", "check:")]),
        (
            "code with no site",
            DOCS,
            &[("Makefile", "check:"), ("Cargo.toml", "")],
        ),
    ];
    let described = cases
        .iter()
        .map(|(name, wanted, files)| format!("# {name}\n{}\n", detected(wanted, files)));
    insta::assert_snapshot!(described.collect::<Vec<_>>().join("\n"));
}

#[test]
fn a_monorepo_checks_the_projects_that_a_change_touches_and_their_users() {
    let member = |name: &str, uses: &str| {
        format!(
            r#"{{ "name": "{name}", "scripts": {{ "test": "jest" }}, "dependencies": {{ "{uses}": "*" }} }}"#
        )
    };
    let recipe = recipe(
        TESTS,
        &[
            (
                "js/package.json",
                r#"{ "workspaces": ["p/*"], "scripts": { "test": "npm test --workspaces" } }"#,
            ),
            ("js/p/core/package.json", &member("core", "left-pad")),
            ("js/p/ui/package.json", &member("ui", "core")),
            ("js/p/app/package.json", &member("app", "ui")),
            ("api/go.mod", "replace shared => ../shared"),
            ("api/a_test.go", ""),
            ("shared/go.mod", ""),
        ],
    );
    let folders = |changed: &[&str]| {
        let found = recipe.checks_for(TESTS, changed).into_iter();
        found
            .map(|found| found.check.cwd.0.as_str())
            .collect::<Vec<_>>()
            .join(" ")
    };
    let all = "js/p/app js/p/core js/p/ui api";
    assert_eq!(folders(&["js/p/app/a.js", "README.md"]), "js/p/app");
    assert_eq!(folders(&["js/p/core/a.js"]), "js/p/app js/p/core js/p/ui");
    assert_eq!(folders(&["shared/a.go"]), "api");
    assert_eq!(folders(&["api/a.go", "js/package-lock.json"]), all);
    assert_eq!(folders(&["api2/a.go"]), all);
}

#[test]
fn every_way_of_using_another_project_has_its_user_checked() {
    let uv = "[project]\nname = 'app'\ndependencies = ['My_Core>=1']";
    let cases: [(FileList, &str); 4] = [
        (
            &[
                ("app/pyproject.toml", uv),
                ("app/test_a.py", ""),
                ("core/pyproject.toml", "project.name = 'my-core'"),
                ("core/test_a.py", ""),
            ],
            "core/a.py",
        ),
        (
            &[
                ("go.mod", "module root"),
                ("a_test.go", ""),
                ("app/go.mod", "replace x => ../\n"),
                ("app/a_test.go", ""),
            ],
            "a.go",
        ),
        (
            &[
                ("go.work", ""),
                ("core/go.mod", "module core"),
                ("core/a_test.go", ""),
                ("app/go.mod", "module app"),
                ("app/a_test.go", ""),
            ],
            "core/a.go",
        ),
        (
            &[
                ("app/Cargo.toml", "b.path = '../b'"),
                ("b/Cargo.toml", "c.path = '../c'\nd.path = '../app'"),
                ("c/Cargo.toml", ""),
            ],
            "c/a.rs",
        ),
    ];
    for (files, changed) in cases {
        let found = checks(&recipe(TESTS, files), TESTS, &[changed]);
        assert!(
            found.iter().any(|check| check.ends_with(" in app")),
            "{changed}: {found:?}"
        );
    }
}
