//! Reads the tests out of a file's source. It goes by indentation, which serves for formatted code in any language.

use std::collections::BTreeMap;

use regex::{Regex, regex};

use crate::project::name_of;

/// One test, as it is written.
#[derive(Clone, Debug)]
pub struct TestDefinition {
    pub path: String,
    pub name: String,
    /// The tokens of the test and its decorators, without its name.
    pub tokens: Vec<String>,
    pub is_skipped: bool,
    /// Whether the test may change something that other tests use, as by replacing a module's function.
    pub may_affect_other_tests: bool,
}

/// One version of a file, divided into its tests and the rest.
#[derive(Default)]
pub struct Outline {
    pub tests: Vec<TestDefinition>,
    /// The tokens outside the tests, except on lines that only import, group or comment.
    pub support: Vec<String>,
    /// How often those other lines skip tests, as `describe.skip` does.
    pub skips: usize,
    /// Each statement that imports something, on one line.
    pub imports: Vec<String>,
}

impl Outline {
    pub fn read(path: &str, text: &str) -> Self {
        let mut outline = Self::default();
        let Some(test_start) = test_start_pattern(path) else {
            outline.support = tokens(text);
            return outline;
        };
        let lines: Vec<&str> = text.lines().collect();
        // The index of the first line that is not in the outline yet.
        let mut unread = 0;
        for (index, line) in lines.iter().enumerate() {
            if index < unread {
                continue;
            }
            let Some(found) = test_start.captures(line) else {
                continue;
            };
            let Some(name) = found.iter().skip(1).flatten().next() else {
                continue;
            };
            let start = attributes_start(&lines, index, unread);
            let attributes = lines[start..index].join("\n");
            if name.as_str() == "TestMain" || lacks_test_attribute(path, &attributes) {
                continue;
            }
            outline.add_support(&lines[unread..start]);
            unread = test_end(&lines, index);
            let signature = [&line[..name.start()], &line[name.end()..]].concat();
            // A test that has moved into a class is the same test.
            let signature = signature.replacen("(self", "(", 1);
            let source = [attributes, signature, lines[index + 1..unread].join("\n")].join("\n");
            outline.tests.push(TestDefinition {
                path: path.to_owned(),
                name: name.as_str().to_owned(),
                tokens: tokens(&source),
                is_skipped: count_skips(&source) > 0,
                may_affect_other_tests: may_change_shared_state(&source),
            });
        }
        outline.add_support(&lines[unread..]);
        outline.skips += count_only_marks(text);
        outline
    }

    fn add_support(&mut self, lines: &[&str]) {
        let mut is_in_import = false;
        for line in lines {
            let opens_import = regex!(r"^\s*(?:import|from|use)\s.*[({]\s*$").is_match(line);
            if is_in_import && let Some(import) = self.imports.last_mut() {
                *import += line;
            } else if regex!(r"^\s*(?:import|from|use)\s|\brequire\(").is_match(line) {
                self.imports.push((*line).to_owned());
            }
            if !is_in_import && !is_neutral(line) {
                self.support.extend(tokens(line));
                self.skips += count_skips(line);
            }
            is_in_import = opens_import || (is_in_import && !line.contains([')', '}']));
        }
    }
}

impl TestDefinition {
    pub fn label(&self) -> String {
        format!("{}: {}", self.path, self.name)
    }

    /// Returns the names of the cases in `by_function` that belong to this test, if its function is called `name`.
    pub fn cases<'a>(
        &self,
        name: &str,
        by_function: &BTreeMap<&str, Vec<&'a String>>,
    ) -> Vec<&'a String> {
        let mut cases = by_function.get(name).cloned().unwrap_or_default();
        // Other files can have a test of the same name.
        let stem = file_stem(&self.path);
        if cases.iter().any(|case| case.contains(stem)) {
            cases.retain(|case| case.contains(stem));
        }
        cases
    }
}

/// Returns the name of the file up to its first dot.
pub fn file_stem(path: &str) -> &str {
    name_of(path).split('.').next().unwrap_or_default()
}

/// In these languages, only an attribute tells a test from any other function.
fn lacks_test_attribute(path: &str, attributes: &str) -> bool {
    let test_attribute = regex!(r"(?i)(?:^|[@:\[])(?:rs|parameterized)?(?:test|fact|theory)");
    regex!(r"\.(?:rs|java|kt|cs)$").is_match(path) && !test_attribute.is_match(attributes)
}

/// Splits source into tokens that no formatter changes: white space, commas and the kind of quotes count only inside a string.
pub fn tokens(text: &str) -> Vec<String> {
    let token = regex!(r#""((?:\\.|[^"\\\n])*)"|'((?:\\.|[^'\\\n])*)'|\w+|[^\s,;]"#);
    let mut tokens = Vec::new();
    for found in token.captures_iter(text) {
        match found.get(1).or(found.get(2)) {
            // A title, or a path to patch, can hold a name from the code.
            Some(string) => {
                let parts = regex!(r"\w+|\W+").find_iter(string.as_str());
                tokens.push("\"");
                tokens.extend(parts.map(|part| part.as_str()));
                tokens.push("\"");
            }
            None => tokens.push(found.get_match().as_str()),
        }
    }
    tokens.into_iter().map(str::to_owned).collect()
}

/// Returns the pattern of a line that starts a test. The group that matches is the test's name.
fn test_start_pattern(path: &str) -> Option<&'static Regex> {
    Some(match path.rsplit('.').next()? {
        "py" => regex!(r"^\s*(?:async\s+)?def\s+(test\w*)"),
        "go" => regex!(r"^func\s+(?:\([^)]*\)\s*)?((?:Test|Example|Fuzz)\w*)"),
        "rs" | "java" | "kt" | "cs" => regex!(r"\b(?:fn|void|fun|Task)\s+(\w+)\s*\("),
        "js" | "mjs" | "cjs" | "jsx" | "ts" | "mts" | "cts" | "tsx" | "rb" => {
            regex!(
                r#"^\s*x?(?:it|test|specify)(?:\.\w+)*[( ]\s*(?:'(.+?)'|"(.+?)"|`(.+?)`)\s*(?:[,)]|do\b)"#
            )
        }
        "sh" | "bash" | "bats" => regex!(r#"^(?:function\s+)?(test\w+)\s*\(\)|^@test\s+"(.+)""#),
        "c" | "cc" | "cpp" => {
            regex!(r"^(?:static\s+)?(?:int|void)\s+(test\w*)\(|^TEST\w*\(\w+,\s*(\w+)\)")
        }
        _ => return None,
    })
}

fn count_skips(text: &str) -> usize {
    let mark = regex!(
        r"(?mx)
        ^\s*@[\w.]*(?:skip|xfail|expectedFailure|Disabled|Ignore) | \#\[ignore | \bpytest\.(?:mark\.)?(?:skip|xfail)
        | \b(?:it|test|describe|context)\.(?:skip|todo|fails|failing)\b | \bx(?:it|test|describe)\(
        | \b(?:t\.Skip|self\.skipTest|this\.skip\()"
    );
    mark.find_iter(text).count()
}

/// Counts marks such as `it.only`, each of which skips all the other tests of its file.
fn count_only_marks(text: &str) -> usize {
    regex!(r"\b(?:it|test|describe|context)\.only\b")
        .find_iter(text)
        .count()
}

fn may_change_shared_state(text: &str) -> bool {
    let assignment = regex!(r"(?m)^\s*(\w+)(?:\.\w+|\[.*\])+ *[-+|]?= ");
    regex!(r"\bsetattr\(|\bglobal |\.start\(\)|sys\.modules|environ|[sS]etenv|set_var")
        .is_match(text)
        || assignment
            .captures_iter(text)
            .any(|found| &found[1] != "self")
}

fn indent(line: &str) -> usize {
    line.len() - line.trim_start().len()
}

/// Returns the index of the first line of the decorators or attributes above `start`.
fn attributes_start(lines: &[&str], start: usize, earliest: usize) -> usize {
    let mut first = start;
    for index in (earliest..start).rev() {
        let line = lines[index];
        let is_level = indent(line) == indent(lines[start]);
        let is_continuation =
            indent(line) > indent(lines[start]) || line.trim().starts_with([')', ']']);
        if is_level && regex!(r"^\s*(?:@|#\[|\[\w)").is_match(line) {
            first = index;
        } else if line.trim().is_empty() || !is_continuation {
            break;
        }
    }
    first
}

/// Returns the index after the last line of the test that begins at `start`.
fn test_end(lines: &[&str], start: usize) -> usize {
    let mut end = start + 1;
    for (index, line) in lines.iter().enumerate().skip(end) {
        if line.trim().is_empty() {
            continue;
        }
        let is_body = indent(line) > indent(lines[start]);
        let is_closing =
            indent(line) == indent(lines[start]) && regex!(r"^\s*(?:[)\]{}]|end\b)").is_match(line);
        if !is_body && !is_closing {
            break;
        }
        end = index + 1;
    }
    end
}

/// Whether a line outside any test can do nothing to other files' tests.
fn is_neutral(line: &str) -> bool {
    regex!(
        r#"(?x)^\s*(?:
        $ | //(?:[^/!g\ ]|\ [^+]|$) | \#(?:\ |$) | /?\*.* | """.*"""\s*$
        | (?:import|from|use|package)\s[^;]*;?\s*$ | (?:const|let|var)\ [\w\s{},:]+=\ require\([^)]*\)[\w.]*;?\s*$
        | (?:[\w.]+\ )?"[\w./-]+"\s*$ | ['"]use\ strict['"] | (?:pub\ )?mod\ \w+\ ?[{;]\s*$ | \#\[cfg\(test\)\]\s*$
        | class\ \w+(?:\([\w.,\ ]*\))?:\s*$ | (?:describe|context|suite)\(.*\{\s*$
        | if\ __name__\ ==.*:\s*$ | unittest\.main\(\)\s*$ | [)\]};,\s]+$
        )"#
    )
    .is_match(line)
}
