// A real daemon in a folder of its own, with six agents: `docs` edits a repository under a rubric,
// `briefing` only answers, `careful` needs approval to write and to publish, `reader` is its sub-agent,
// `forgetful` has the cases to try a better prompt on, and `outsider` is an engine that speaks ACP.

import { execFile, spawn } from "node:child_process";
import { once } from "node:events";
import { mkdir, mkdtemp, rm, writeFile } from "node:fs/promises";
import { tmpdir } from "node:os";
import { dirname, join, resolve } from "node:path";
import { setTimeout as pause } from "node:timers/promises";
import { promisify } from "node:util";

const run = promisify(execFile);
const BINARY = resolve(process.env.RATCHETD ?? join(import.meta.dirname, "../../target/debug/ratchetd"));
const PATIENCE_MS = 30_000;

/** @param {string} modelUrl */
const files = (modelUrl) => ({
  "ratchetd.toml": `
    listen = "127.0.0.1:0"
    admin_listen = "127.0.0.1:0"
    sandbox = "off"
    worker.drain = "1s"
    [models.main]
    api = "openai-chat"
    name = "scripted-model"
    base_url = "${modelUrl}"
    price = { input = 3.0, output = 15.0 }`,
  "agents/docs/prompt.md": "Keep the documentation true.",
  "agents/docs/agent.toml": `
    model = "main"
    repo = { path = "../../repo" }
    tools = ["read_file", "write_file"]`,
  "agents/docs/rubric.toml": `
    [[criteria]]
    id = "links"
    links = ["**/*.md"]
    [[criteria]]
    id = "mentions-backup"
    command = ["grep", "-i", "back up", "docs/upgrading.md"]`,
  "agents/briefing/prompt.md": "Say what is due.",
  "agents/briefing/agent.toml": `
    model = "main"
    [[on.schedule]]
    name = "new-year"
    cron = "0 8 1 1 *"
    task = "What is due this year?"`,
  "agents/careful/prompt.md": "Ask first.",
  "agents/careful/agent.toml": `
    model = "main"
    repo = { path = "../../repo" }
    tools = ["write_file", "ask_user", "todo"]
    subagents = ["reader"]
    approvals = { tools = ["write_file"], publish = true, approvers = ["github:lead"] }`,
  "agents/reader/prompt.md": "Read, and report.",
  "agents/reader/agent.toml": `
    model = "main"
    repo = { path = "../../repo" }
    tools = ["read_file"]`,
  "agents/forgetful/prompt.md": "Note what changed.\n",
  "agents/forgetful/agent.toml": `
    model = "main"
    max_attempts = 1
    improve = { min_cases = 10, concurrency = 4 }`,
  "agents/forgetful/rubric.toml": `
    [[criteria]]
    id = "cites"
    matches = "TICKET"`,
  ...Object.fromEntries(
    Array.from({ length: 24 }, (_, n) => [`agents/forgetful/cases/c${n}.toml`, `request = "Note change ${n}"`]),
  ),
  "agents/outsider/prompt.md": "Keep the documentation true.",
  "agents/outsider/agent.toml": `
    repo = { path = "../../repo" }
    [engine]
    command = ["python3", "${join(import.meta.dirname, "../support/acp_agent.py")}", "script.json"]
    protocol = "acp"
    model = "main"`,
  "agents/outsider/script.json": JSON.stringify({
    turns: [
      [
        { plan: [["Read the guide", "completed"], ["Check its links", "in_progress"]] },
        { model: "What comes first?" },
        { run: "cat docs/upgrading.md" },
        { run: "cat docs/missing.md" },
        { say: "One page is <b>missing</b>." },
        { update: { sessionUpdate: "tool_call", toolCallId: "links", title: "Check links", status: "in_progress" } },
        { model: "Are the links whole?" },
        { update: { sessionUpdate: "tool_call_update", toolCallId: "links", status: "completed" } },
        { say: "{last}" },
      ],
    ],
  }),
  "repo/docs/upgrading.md": "# Upgrading\n\nInstall the new version.\n",
  "repo/docs/backups.md": "# Backups\n",
});

/**
 * Asks until the answer is truthy.
 * @template T
 * @param {string} what @param {() => Promise<T>} probe @returns {Promise<NonNullable<T>>}
 */
export async function until(what, probe) {
  for (const deadline = Date.now() + PATIENCE_MS; Date.now() < deadline; await pause(50)) {
    const found = await probe();
    if (found) return found;
  }
  throw new Error(`gave up waiting for ${what}`);
}

/** @param {string} folder @param {Record<string, string>} contents */
async function writeFiles(folder, contents) {
  for (const [name, content] of Object.entries(contents)) {
    await mkdir(dirname(join(folder, name)), { recursive: true });
    await writeFile(join(folder, name), content);
  }
}

/** Commits `contents`, and whatever else has changed. @param {string} repo @param {string} message */
async function commitTo(repo, message, contents = {}) {
  await writeFiles(repo, contents);
  const env = { PATH: process.env.PATH, GIT_CONFIG_GLOBAL: "/dev/null" };
  const git = (/** @type {string[]} */ ...args) => run("git", args, { cwd: repo, env });
  await git("init", "--initial-branch=main");
  await git("add", ".");
  await git("-c", "user.name=test", "-c", "user.email=test@example.com", "commit", `--message=${message}`);
}

/** @param {string} modelUrl */
async function makeFolder(modelUrl) {
  const folder = await mkdtemp(join(tmpdir(), "ratchetd-browser-"));
  await writeFiles(folder, files(modelUrl));
  await commitTo(join(folder, "repo"), "Start");
  return folder;
}

/** @param {string} modelUrl */
export async function startDaemon(modelUrl) {
  await run(BINARY, ["--version"]).catch((cause) => {
    throw new Error(`${BINARY} does not run; use \`cargo build\`, or set RATCHETD`, { cause });
  });
  const folder = await makeFolder(modelUrl);
  const config = ["--config", join(folder, "ratchetd.toml")];
  const child = spawn(BINARY, ["serve", ...config], { stdio: ["ignore", "ignore", "pipe"] });
  const exited = once(child, "exit");
  let log = "";
  child.stderr.on("data", (chunk) => (log += chunk));

  const stop = async () => {
    child.kill();
    await exited;
    await rm(folder, { recursive: true, force: true, maxRetries: 5 });
  };
  const link = await until("a sign-in link", async () => {
    if (child.exitCode !== null) throw new Error("the daemon exited");
    // A command that came before the daemon would start a store of its own.
    if (!log.includes("listening")) return undefined;
    const printed = await run(BINARY, ["dashboard", ...config]).catch(() => null);
    return printed?.stdout.match(/http:\/\/127\.0\.0\.1:[1-9]\S+/)?.[0];
  }).catch(async (cause) => {
    await stop();
    throw new Error(`the daemon did not start:\n${log}`, { cause });
  });
  const { origin, searchParams } = new URL(link);
  const token = searchParams.get("token") ?? "";

  /** @param {string} path @param {object} [body] Makes it a POST. @returns {Promise<any>} */
  async function api(path, body) {
    const headers = { authorization: `Bearer ${token}`, "content-type": "application/json" };
    const response = await fetch(`${origin}/api/${path}`, {
      headers,
      method: body ? "POST" : "GET",
      body: JSON.stringify(body),
    });
    if (!response.ok) throw new Error(`${path} answered ${response.status}: ${await response.text()}`);
    return response.json();
  }

  /** @param {string} agent @param {string} task @returns {Promise<string>} */
  const submit = async (agent, task) => (await api("runs", { agent, task })).id;

  /** Submits a task, and waits for its run to end. @param {string} agent @param {string} task */
  async function finish(agent, task) {
    const id = await submit(agent, task);
    await until(`run ${id} to end`, async () => (await api(`runs/${id}`)).stop);
    return id;
  }

  const cli = (/** @type {string[]} */ ...args) => run(BINARY, [...args, ...config]);

  /** @param {string} message @param {Record<string, string>} contents */
  const commit = (message, contents) => commitTo(join(folder, "repo"), message, contents);

  return { folder, link, origin, token, api, cli, commit, submit, finish, stop };
}
