#!/usr/bin/env bash
# Gives each fuzz target to libFuzzer. Usage: tests/fuzz.sh [SECONDS [PART OF A TARGET'S NAME]]
# Needs Debian's libclang-rt-dev and g++. Inputs and findings are kept under target/fuzz.
set -euo pipefail
cd "$(dirname "$0")/.."
seconds=${1:-60}

runtime=$(find /usr/lib -name "libclang_rt.fuzzer_no_main-$(uname -m).a" -print -quit)
: "${runtime:?libFuzzer is missing; install libclang-rt-dev}"

# Prints the path of a package's unit tests. Only that package is instrumented, so its dependencies are not built again.
build() {
    cargo rustc --package "$1" --lib --profile test --features ratchetd-fuzzing/libfuzzer \
        --message-format json-render-diagnostics -- \
        -C passes=sancov-module -C llvm-args=-sanitizer-coverage-level=3 \
        -C llvm-args=-sanitizer-coverage-inline-8bit-counters -C llvm-args=-sanitizer-coverage-pc-table \
        -C llvm-args=-sanitizer-coverage-trace-compares -C link-arg="$runtime" -l stdc++ |
        sed -n 's/.*"executable":"\([^"]*\)".*/\1/p'
}

status=0
for package in ratchetd-core ratchetd; do
    binary=$(build "$package")
    for name in $("$binary" --list fuzz:: | sed -n 's/: test$//p' | grep -F -- "${2:-}"); do
        folder=target/fuzz/${name##*::}
        mkdir -p "$folder/corpus"
        if FUZZ_CORPUS=$folder/corpus \
            FUZZ_OPTIONS="-max_total_time=$seconds -timeout=10 -rss_limit_mb=1024 -artifact_prefix=$folder/" \
            "$binary" --exact "$name" --nocapture >"$folder/log" 2>&1; then
            echo "$name: $(grep '^Done' "$folder/log")"
        else
            echo "$name: FAILED; see $folder/log"
            status=1
        fi
    done
done
exit "$status"
