//! Recognizes why a command failed, from the words that shells, compilers and runners use.

use regex::regex;

use crate::run::CommandRecord;
use crate::text::excerpt;

/// A test may call a program of the project's own that the change has yet to write.
pub fn lacks_own_program(record: &CommandRecord, text: &str) -> bool {
    let complaint =
        regex!(r"(?m)^\S+\.(?:ba)?sh: (?:line )?\d+: (\./\S+): (?:not found|No such file)");
    let mut missing = complaint.captures_iter(text);
    missing.any(|found| !record.command.iter().any(|word| word.contains(&found[1])))
}

/// Returns the complaint of a shell or a runner that found nothing to start.
pub fn why_not_started(record: &CommandRecord, text: &str) -> Option<String> {
    let complaints = regex!(
        r"(?mx)
        ^g?make(?:\[\d+\])?:\ \*\*\*\ (?:No\ rule\ to\ make\ target\ [^,\n]*$|No\ targets\ specified.*|.*Error\ 12[67]$)
        | ^.*(?:Missing\ script|ERR_PNPM_NO_SCRIPT|ERR_PNPM_NO_IMPORTER_MANIFEST|Could\ not\ read\ package\.json).*
        | ^\S*python[\d.]*:\ (?:No\ module\ named|can't\ open\ file).*
        | ^(?:sh|dash):\ 0:\ (?:cannot|Can't)\ open.*
        | ^error:\ (?:could\ not\ find\ `Cargo\.toml`|no\ such\ command).*
        | ^.*(?:cannot\ find|does\ not\ contain)\ main\ module.*"
    );
    match record.exit_code {
        Some(0) => None,
        Some(_) if lacks_own_program(record, text) => None,
        Some(126 | 127) => Some(record.failure_summary()),
        Some(_) => complaints
            .find(text)
            .map(|found| excerpt(found.as_str(), 300)),
        None => record
            .error
            .clone()
            .filter(|why| why.contains("could not be started")),
    }
}

pub fn has_load_error(text: &str) -> bool {
    regex!(
        r"(?mx)
        ^error:\ could\ not\ compile | ImportError | ModuleNotFoundError | SyntaxError
        | Cannot\ find\ module | does\ not\ provide\ an\ export | \berror\ TS\d+
        | undefined\ reference\ to | ^\S+:\d+(?::\d+)?:\ (?:fatal\ )?error: | COMPILATION\ ERROR"
    )
    .is_match(text)
}

/// A package manager prints the script that it runs, so its options are looked for there too.
pub fn stops_at_first_failure(command: &str, text: &str) -> bool {
    let option = regex!(r"\s(?:--bail|--fail-?fast|-failfast)\b");
    let mut scripts = text.lines().filter(|line| line.starts_with(['>', '$']));
    option.is_match(command)
        || scripts.any(|line| option.is_match(line))
        || regex!(
            r"(?m)^!+ (?:stopping after \d+ failure|Interrupted|\w*[.\w]*Exit|KeyboardInterrupt)"
        )
        .is_match(text)
}

/// Whether tests failed because a name that they use is missing, and no assertion failed.
pub fn only_lacks_names(text: &str) -> bool {
    let missing_name = regex!(
        r"ImportError|ModuleNotFoundError|NameError|module '[\w.]+' has no attribute|is not a function"
    );
    missing_name.is_match(text) && !text.contains("AssertionError")
}

pub fn lacks_coverage(text: &str) -> bool {
    regex!(r"(?i)coverage.*(?:threshold|not reached|less than|fail.under)|threshold.*not met")
        .is_match(text)
}
