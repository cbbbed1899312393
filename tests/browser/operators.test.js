// Approvals, the audit log, "Why did nothing happen?" and named tokens, in a real browser.

import assert from "node:assert/strict";
import { createHmac } from "node:crypto";
import { mkdir, readFile, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { after, before, describe, it } from "node:test";

import { launch, openPage } from "./browser.js";
import { startDaemon, until } from "./daemon.js";
import { startModel } from "./model.js";

/** @import { TestContext } from "node:test" */
/** @import { Page } from "playwright-core" */

const ALICE = "alices-own-token-0123";
const VIEWER = "the-viewers-token-0123";
const HOOK_SECRET = "the-webhooks-secret";

const GATED_AGENT = `
  model = "main"
  max_attempts = 2
  approvals = { publish = true, on_timeout = "approve" }`;
const HOOKED_AGENT = `
  model = "main"
  on.webhook = [{ name = "alerts", task = "Look into it.", id = "/id" }]`;

/** @param {Page} page @param {string} run */
const cardOf = (page, run) => page.getByRole("article").filter({ hasText: run.slice(0, 8) });
/** @param {Page} page @param {string} text */
const rowWith = (page, text) => page.getByRole("row").filter({ hasText: text });
/** Has it poll now, as it does on coming back into view. @param {Page} page */
const hurry = (page) => page.evaluate(() => document.dispatchEvent(new Event("visibilitychange")));

/** Presses a button that the page may have moved, and so guards. @param {Page} page @param {string} name */
async function press(page, name) {
  await page.mouse.move(0, 0);
  await page.getByRole("button", { name, exact: true }).click();
}

/** Checks that the page fits a phone. With RATCHETD_SCREENSHOTS, it is also saved. @param {Page} page @param {string} name */
async function fits(page, name) {
  for (const width of [360, 1280]) {
    await page.setViewportSize({ width, height: 800 });
    assert.ok((await page.evaluate(() => document.documentElement.scrollWidth)) <= width, `${name} at ${width}`);
    const folder = process.env.RATCHETD_SCREENSHOTS;
    if (folder) await page.screenshot({ path: join(folder, `${name}-${width}.png`), fullPage: true });
  }
}

describe("what operators decide and look up", () => {
  /** @type {Awaited<ReturnType<typeof startModel>>} */
  let model;
  /** @type {Awaited<ReturnType<typeof startDaemon>>} */
  let daemon;
  /** @type {Awaited<ReturnType<typeof launch>>} */
  let browser;
  let baseSettings = "";

  /** Reloads the daemon with these named tokens. @param {Record<string, [value: string, isReadOnly: boolean]>} tokens */
  async function setTokens(tokens) {
    const tables = Object.entries(tokens).map(
      ([name, [value, isReadOnly]]) => `[admin_tokens.${name}]\ntoken = "${value}"\nread_only = ${isReadOnly}`,
    );
    const hook = `[webhooks.alerts]\nheader = "X-Signature"\nsecret = "${HOOK_SECRET}"`;
    await writeFile(join(daemon.folder, "ratchetd.toml"), [baseSettings, hook, ...tables].join("\n"));
    await daemon.cli("reload");
  }

  before(async () => {
    model = await startModel();
    daemon = await startDaemon(model.url);
    baseSettings = await readFile(join(daemon.folder, "ratchetd.toml"), "utf8");
    for (const [name, settings] of Object.entries({ gated: GATED_AGENT, hooked: HOOKED_AGENT })) {
      await mkdir(join(daemon.folder, "agents", name));
      await writeFile(join(daemon.folder, "agents", name, "agent.toml"), settings);
      await writeFile(join(daemon.folder, "agents", name, "prompt.md"), "Answer.");
    }
    await setTokens({ alice: [ALICE, false], viewer: [VIEWER, true] });
    browser = await launch();
  });

  after(async () => {
    await browser?.close();
    model?.stop();
    await daemon?.stop();
  });

  /**
   * Signs in on a page that fails its test if it logs an error, other than one that is `expected`.
   * @param {TestContext} t @param {string} route @param {{token?: string, expected?: RegExp}} [options]
   */
  async function visit(t, route, { token = daemon.token, expected } = {}) {
    const { page, errors } = await openPage(browser);
    t.after(async () => {
      await page.close();
      assert.deepEqual(
        errors.filter((error) => !expected?.test(error)),
        [],
      );
    });
    await page.goto(`${daemon.origin}/?token=${token}#/${route}`);
    return page;
  }

  /** Starts a run that waits to publish. @param {string} task */
  async function waitingRun(task) {
    const run = await daemon.submit("gated", task);
    await until("its question", async () => JSON.stringify(await daemon.api("approvals")).includes(run));
    return run;
  }

  /** @param {string} run @param {string} action @param {string} note */
  async function decideAsAlice(run, action, note) {
    const response = await fetch(`${daemon.origin}/api/approvals/${run}-q1/${action}`, {
      method: "POST",
      headers: { authorization: `Bearer ${ALICE}` },
      body: JSON.stringify({ note }),
    });
    assert.equal(response.status, 200);
  }

  it("shows the request, and what a time-out and a rejection will do", async (t) => {
    const run = await waitingRun("Announce the <b>release</b>");
    const page = await visit(t, `approvals?run=${run}`, { token: ALICE });
    const card = cardOf(page, run);
    await card.getByText("Announce the <b>release</b>").waitFor();
    await card.getByText(/If nobody decides, this is approved in 2[34] h/).waitFor();
    await card.getByText("Rejecting without a note ends the run").waitFor();
    await fits(page, "approval");

    await card.getByLabel("Note").fill("Shorter");
    await press(page, "Reject");
    await card.getByText("Rejecting ends the run, with or without a note").waitFor();
    assert.equal(await card.getByLabel("Note").inputValue(), "");
    await card.getByRole("link").click();
    await page.getByRole("region", { name: "Decisions" }).getByText("alice (dashboard)").waitFor();
  });

  it("keeps a note through Back and a reload, and refuses one that is too long", async (t) => {
    const run = await waitingRun("Keep my note");
    const page = await visit(t, `approvals?run=${run}`, { expected: /status of 400/ });
    const note = cardOf(page, run).getByLabel("Note");
    await note.fill("Half a thought");
    await cardOf(page, run).getByRole("link").click();
    await page.getByRole("region", { name: "Request" }).waitFor();
    await page.goBack();
    assert.equal(await note.inputValue(), "Half a thought");
    await page.reload();
    assert.equal(await note.inputValue(), "Half a thought");
    assert.equal(await page.getByText("If nobody decides").count(), 1);

    const tooLong = "é".repeat(10_001);
    await note.fill(tooLong);
    await page.getByText("2 over the limit of 20,000 bytes").waitFor();
    await press(page, "Approve");
    await page.locator(".toast.bad").getByText("shorten it").waitFor();
    assert.equal(await note.inputValue(), tooLong);
    assert.equal((await daemon.api(`runs/${run}`)).status, "waiting");
  });

  it("tells the loser of a race what won, and leaves them their note", async (t) => {
    const run = await waitingRun("Race me");
    const stale = await daemon.api("approvals");
    const page = await visit(t, `approvals?run=${run}`, { expected: /status of 40[04]/ });
    await page.route("**/api/approvals", (route) => route.fulfill({ json: stale }));
    const card = cardOf(page, run);
    await card.getByLabel("Note").fill("The date is wrong");
    await decideAsAlice(run, "approve", "Looks fine");
    await press(page, "Reject");
    await page.locator(".toast.bad").getByText("it was approved by operator:alice (API)").waitFor();

    await page.unroute("**/api/approvals");
    for (const isReloaded of [false, true]) {
      if (isReloaded) await page.reload();
      await card.getByText("It was approved by operator:alice (API): Looks fine").waitFor();
      assert.equal(await card.getByLabel("Your note").inputValue(), "The date is wrong");
      assert.equal(await card.getByRole("button", { name: "Reject" }).count(), 0);
      if (!isReloaded) await fits(page, "lost-race");
    }
    await press(page, "Discard my note");
    await card.waitFor({ state: "detached" });
  });

  it("keeps the note, and the cursor, of someone whose run is cancelled while they type", async (t) => {
    const run = await waitingRun("Cancel me");
    const page = await visit(t, `approvals?run=${run}`);
    await cardOf(page, run).getByLabel("Note").pressSequentially("Half a ");
    await daemon.api(`runs/${run}/cancel`, {});
    await page.getByText("Its run has ended, as cancelled").waitFor();
    await page.keyboard.type("thought");
    assert.equal(await page.getByLabel("Your note").inputValue(), "Half a thought");
  });

  it("pages through the audit log past 200 rows, filters it, and links to questions' runs", async (t) => {
    const run = await waitingRun("Be audited");
    await decideAsAlice(run, "reject", "");
    for (let n = 0; n < 201; n++) await daemon.api("agents/reader/resume", {});
    const page = await visit(t, "audit", { expected: /status of 400/ });
    const rejection = rowWith(page, `${run}-q1`);
    for (let n = 0; n < 4; n++) {
      const older = page.getByRole("link", { name: "Older" });
      const address = await older.getAttribute("href");
      assert.equal(await rejection.count(), 0);
      await older.click();
      await page.locator(`a[href="${address}"]`).waitFor({ state: "detached" });
    }
    await rejection.getByText("alice (API)").waitFor();
    await fits(page, "audit");

    await page.getByLabel("By").fill("alice");
    await page.getByLabel("Action").first().selectOption("reject");
    await page.getByLabel("Until").fill("soon");
    await page.keyboard.press("Enter");
    await page.getByText("That filter cannot be used").waitFor();
    await page.getByLabel("Until").fill("today");
    await page.keyboard.press("Enter");
    await rejection.waitFor();
    assert.equal(await rowWith(page, "Resume").count(), 0);
    await rejection.getByRole("link").click();
    await page.getByRole("region", { name: "Request" }).getByText("Be audited").waitFor();
  });

  it("links the audit log to a proposal", async (t) => {
    const edit = { reason: "It never cites.", target: "prompt.md", old: "", new: "Always cite." };
    model.scripts.set("already_rejected", () => JSON.stringify(edit));
    model.scripts.set("Note change", (_turn, _heard, system) =>
      system.split("<ground-rules>")[0].includes("cite") ? "TICKET" : "No.",
    );
    await Promise.all([1, 2, 3].map((n) => daemon.finish("forgetful", `Note change ${n}`)));
    await daemon.cli("improve", "forgetful");
    const { id } = (await daemon.api("proposals")).proposals[0];
    await daemon.api(`proposals/${id}/reject`, {});

    const page = await visit(t, "audit");
    await page.getByRole("link", { name: id }).click();
    await page.getByRole("article", { name: id.slice(0, 8) }).locator("[data-state=rejected]").waitFor();
  });

  it("lists a missing id, a repeat and an unknown hook, and says since when it knows", async (t) => {
    const [{ listen }] = (await daemon.api("status")).daemons;
    const post = async (/** @type {string} */ hook, /** @type {string} */ body) => {
      const headers = { "X-Signature": createHmac("sha256", HOOK_SECRET).update(body).digest("hex") };
      await fetch(`http://${listen}/hooks/${hook}`, { method: "POST", headers, body });
    };
    for (const body of ["{}", '{"id": 1}', '{"id": 1}']) await post("alerts", body);
    await post("alert", "{}");

    const page = await visit(t, "ignored");
    await rowWith(page, "no text or number at /id").getByText("have the sender include it").waitFor();
    await rowWith(page, "repeats an event").getByText("hooked").waitFor();
    await rowWith(page, "no hook at this path").getByText("/hooks/alert", { exact: true }).waitFor();
    const coverage = page.locator(".notice", { hasText: "forgets it when it restarts" });
    assert.equal(await coverage.locator("time").getAttribute("datetime"), (await daemon.api("ignored")).since);
    await fits(page, "ignored");
  });

  it("offers a read-only token nothing to press, and follows a change of the token", async (t) => {
    const run = await waitingRun("Only look");
    const page = await visit(t, "", { token: VIEWER, expected: /status of 401/ });
    await page.getByText("Signed in as viewer (read-only)").waitFor();
    for (const route of ["runs", `runs/${run}`, "schedules", "workers", "", `approvals?run=${run}`]) {
      await page.goto(`${daemon.origin}/#/${route}`);
      await page.reload();
      await page.locator("#page :is(button[data-action], .needs-write)").first().waitFor({ state: "attached" });
      const offered = await page.locator("#page").getByRole("button").allInnerTexts();
      const acts = /^(New run|Cancel|Fire now|Pause|Resume|Approve|Reject)$/;
      assert.deepEqual(
        offered.filter((label) => acts.test(label)),
        [],
      );
    }
    assert.ok(await page.getByLabel("Note").isHidden());
    await fits(page, "read-only");

    await setTokens({ viewer: [VIEWER, false] });
    await hurry(page);
    await page.getByRole("button", { name: "Approve" }).waitFor();
    await page.getByText("Signed in as viewer", { exact: true }).waitFor();

    await setTokens({});
    await page.getByLabel("Token").waitFor();
  });
});
