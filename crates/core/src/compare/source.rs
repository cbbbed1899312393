//! Reads the tests out of a file's source. It goes by indentation, which serves for formatted code in any language.

use std::collections::BTreeMap;

use regex::{Regex, regex};

use crate::project::name_of;

/// One test, as it is written.
#[derive(Clone, Debug)]
pub struct Definition {
    pub path: String,
    pub name: String,
    /// With its decorators, and without its name.
    pub tokens: Vec<String>,
    pub is_skipped: bool,
    /// It may change something that other tests use, as by replacing a module's function.
    pub may_leak: bool,
}

#[derive(Default)]
pub struct Outline {
    pub tests: Vec<Definition>,
    /// The tokens outside the tests, but for those of lines that only import, group or comment.
    pub support: Vec<String>,
    /// How often those other lines skip tests, as `describe.skip` does.
    pub skips: usize,
    /// Each statement that imports something, on one line.
    pub imports: Vec<String>,
}

/// A formatter changes none of them: white space, commas and the kind of quotes count only inside a string.
pub fn tokens(text: &str) -> Vec<String> {
    let token = regex!(r#""((?:\\.|[^"\\\n])*)"|'((?:\\.|[^'\\\n])*)'|\w+|[^\s,;]"#);
    let mut tokens = Vec::new();
    for found in token.captures_iter(text) {
        match found.get(1).or(found.get(2)) {
            // A title, or a path to patch, can hold a name from the code.
            Some(string) => {
                let parts = regex!(r"\w+|\W+").find_iter(string.as_str());
                tokens.push("\"");
                tokens.extend(parts.map(|it| it.as_str()));
                tokens.push("\"");
            }
            None => tokens.push(found.get_match().as_str()),
        }
    }
    tokens.into_iter().map(str::to_owned).collect()
}

/// The line that starts a test. Its one group is the test's name.
fn start_of_test(path: &str) -> Option<&'static Regex> {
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

fn skips(text: &str) -> usize {
    let mark = regex!(
        r"(?mx)
        ^\s*@[\w.]*(?:skip|xfail|expectedFailure|Disabled|Ignore) | \#\[ignore | \bpytest\.(?:mark\.)?(?:skip|xfail)
        | \b(?:it|test|describe|context)\.(?:skip|todo|fails|failing)\b | \bx(?:it|test|describe)\(
        | \b(?:t\.Skip|self\.skipTest|this\.skip\()"
    );
    mark.find_iter(text).count()
}

/// Each of these skips all the other tests of its file.
fn onlys(text: &str) -> usize {
    regex!(r"\b(?:it|test|describe|context)\.only\b")
        .find_iter(text)
        .count()
}

fn may_leak(text: &str) -> bool {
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

/// The index of the first line of the decorators or attributes above `start`.
fn first_line(lines: &[&str], start: usize, earliest: usize) -> usize {
    let mut first = start;
    for index in (earliest..start).rev() {
        let line = lines[index];
        let is_level = indent(line) == indent(lines[start]);
        if is_level && regex!(r"^\s*(?:@|#\[|\[\w)").is_match(line) {
            first = index;
        } else if line.trim().is_empty()
            || !(indent(line) > indent(lines[start]) || line.trim().starts_with([')', ']']))
        {
            break;
        }
    }
    first
}

/// The index after the last line of the test that begins at `start`.
fn end(lines: &[&str], start: usize) -> usize {
    let mut end = start + 1;
    for (index, line) in lines.iter().enumerate().skip(end) {
        let closes = regex!(r"^\s*(?:[)\]{}]|end\b)").is_match(line);
        if line.trim().is_empty() {
            continue;
        } else if indent(line) > indent(lines[start])
            || (closes && indent(line) == indent(lines[start]))
        {
            end = index + 1;
        } else {
            break;
        }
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

impl Outline {
    pub fn of(path: &str, text: &str) -> Self {
        let mut outline = Self::default();
        let Some(start_of_test) = start_of_test(path) else {
            outline.support = tokens(text);
            return outline;
        };
        let lines: Vec<&str> = text.lines().collect();
        let mut next = 0;
        for (index, line) in lines.iter().enumerate() {
            let found = start_of_test.captures(line).filter(|_| index >= next);
            let Some(name) = found.and_then(|it| it.iter().skip(1).flatten().next()) else {
                continue;
            };
            let first = first_line(&lines, index, next);
            let header = lines[first..index].join("\n");
            let needs_attribute = regex!(r"\.(?:rs|java|kt|cs)$").is_match(path);
            let has_attribute =
                regex!(r"(?i)(?:^|[@:\[])(?:rs|parameterized)?(?:test|fact|theory)")
                    .is_match(&header);
            if name.as_str() == "TestMain" || (needs_attribute && !has_attribute) {
                continue;
            }
            outline.add_support(&lines[next..first]);
            next = end(&lines, index);
            let unnamed = [&line[..name.start()], &line[name.end()..]].concat();
            // A test that has moved into a class is the same test.
            let unnamed = unnamed.replacen("(self", "(", 1);
            let text = [header, unnamed, lines[index + 1..next].join("\n")].join("\n");
            outline.tests.push(Definition {
                path: path.to_owned(),
                name: name.as_str().to_owned(),
                tokens: tokens(&text),
                is_skipped: skips(&text) > 0,
                may_leak: may_leak(&text),
            });
        }
        outline.add_support(&lines[next..]);
        outline.skips += onlys(text);
        outline
    }

    fn add_support(&mut self, lines: &[&str]) {
        let mut is_in_import = false;
        for line in lines {
            let opens_import = regex!(r"^\s*(?:import|from|use)\s.*[({]\s*$").is_match(line);
            if let Some(import) = self.imports.last_mut().filter(|_| is_in_import) {
                *import += line;
            } else if regex!(r"^\s*(?:import|from|use)\s|\brequire\(").is_match(line) {
                self.imports.push((*line).to_owned());
            }
            if !is_in_import && !is_neutral(line) {
                self.support.extend(tokens(line));
                self.skips += skips(line);
            }
            is_in_import = opens_import || (is_in_import && !line.contains([')', '}']));
        }
    }
}

impl Definition {
    pub fn label(&self) -> String {
        format!("{}: {}", self.path, self.name)
    }

    /// Of a run's cases by function, those that are this test when it is called `name`.
    pub fn cases<'a>(
        &self,
        name: &str,
        by_function: &BTreeMap<&str, Vec<&'a String>>,
    ) -> Vec<&'a String> {
        let mut cases = by_function.get(name).cloned().unwrap_or_default();
        // Other files can have a test of the same name.
        let stem = stem_of(&self.path);
        if cases.iter().any(|case| case.contains(stem)) {
            cases.retain(|case| case.contains(stem));
        }
        cases
    }
}

pub fn stem_of(path: &str) -> &str {
    name_of(path).split('.').next().unwrap_or_default()
}
