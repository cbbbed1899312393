#!/usr/bin/env bash
# Puts GitHub's descriptions of its REST and GraphQL APIs in target/tools/octokit.
# They are not in package.json, because @octokit/openapi unpacks to hundreds of megabytes and one file of it is needed.
set -euo pipefail
cd "$(dirname "$0")/../.."
mkdir -p target/tools/octokit
cd target/tools/octokit

extract() {
    local archive
    archive=$(npm pack --silent "$1")
    tar --extract --gzip --to-stdout --file "$archive" "package/$2" >"$(basename "$2")"
    rm "$archive"
}
extract @octokit/openapi@24.0.0 generated/api.github.com.json
extract @octokit/graphql-schema@16.0.0 schema.json
