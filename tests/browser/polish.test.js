// Markdown, signing in, long names, messages, pauses and dead letters, in a real browser.

import assert from "node:assert/strict";
import { mkdir, readFile, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { after, before, describe, it } from "node:test";

import { launch, openPage } from "./browser.js";
import { startDaemon, until } from "./daemon.js";
import { startModel } from "./model.js";

/** @import { TestContext } from "node:test" */
/** @import { BrowserContextOptions, Page } from "playwright-core" */

const PHONE = { viewport: { width: 360, height: 740 } };
const VIEWER = "the-viewers-token-0123";
const LONG_NAME = "weekly_dependency_and_licence_report_for_the_platform_team";
const LONG_AGENT = `
  model = "main"
  on.schedule = [{ name = "${LONG_NAME}", cron = "0 8 1 1 *", task = "Report." }]`;
const PATTERNS = "Run tests/**/x and src/**/y, then a/*/b/*/c and pkg/__init__.py.";

/** Every address is the test's own daemon. @param {string} origin */
const richText = (origin) => `# Findings

${PATTERNS} This is **bold**, and <b id="planted">this</b> is not.

3. Third
   - nested \`code\`
4. Fourth

| File | Lines | Owner | State | Remark |
|---|--:|---|---|---|
| docs/configuration/reference.md | 12 | platform | unchanged | Nothing to do |

\`\`\`sh
ls **/*.md
\`\`\`

> [Health](${origin}/healthz), [script](javascript:void(0)), [page](#/runs), ![chart](${origin}/chart.png)`;

/** @param {Page} page @param {string} name */
const region = (page, name) => page.getByRole("region", { name, exact: true });
/** @param {Page} page @param {string} name */
const button = (page, name) => page.getByRole("button", { name, exact: true });

/** Saves a picture, if RATCHETD_SCREENSHOTS names a folder. @param {Page} page @param {string} name */
async function picture(page, name, fullPage = true) {
  const folder = process.env.RATCHETD_SCREENSHOTS;
  if (folder) await page.screenshot({ path: join(folder, `${name}-${page.viewportSize()?.width}.png`), fullPage });
}

describe("what the dashboard shows", () => {
  /** @type {Awaited<ReturnType<typeof startModel>>} */
  let model;
  /** @type {Awaited<ReturnType<typeof startDaemon>>} */
  let daemon;
  /** @type {Awaited<ReturnType<typeof launch>>} */
  let browser;
  let baseSettings = "";
  let richRun = "";

  /** @param {string} interval How often the watchdog checks. */
  async function configure(interval) {
    const viewer = `[admin_tokens.viewer]\ntoken = "${VIEWER}"\nread_only = true`;
    const settings = [`watchdog.interval = "${interval}"`, baseSettings, viewer];
    await writeFile(join(daemon.folder, "ratchetd.toml"), settings.join("\n"));
    await daemon.cli("reload");
  }

  before(async () => {
    model = await startModel();
    daemon = await startDaemon(model.url);
    browser = await launch();
    baseSettings = await readFile(join(daemon.folder, "ratchetd.toml"), "utf8");
    const agent = join(daemon.folder, "agents", LONG_NAME);
    await mkdir(agent);
    await writeFile(join(agent, "agent.toml"), LONG_AGENT);
    await writeFile(join(agent, "prompt.md"), "Answer.");
    await configure("1h");
    model.scripts.set("Write richly", () => richText(daemon.origin));
    richRun = await daemon.finish(LONG_NAME, `Write richly. ${PATTERNS}\n\n- one\n- two`);
  });

  after(async () => {
    await browser?.close();
    model?.stop();
    await daemon?.stop();
  });

  /**
   * Opens a link on a page that fails its test if it logs an error, other than one that is `expected`.
   * @param {TestContext} t @param {string} route
   * @param {BrowserContextOptions & {token?: string, expected?: RegExp}} [options]
   */
  async function visit(t, route, { token = daemon.token, expected, ...options } = {}) {
    const { page, errors } = await openPage(browser, options);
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

  /** @param {string} task */
  async function deadRun(task) {
    model.scripts.set(task, () => ({ refusal: "that model is retired" }));
    const id = await daemon.finish(LONG_NAME, task);
    await until("its letter", async () => JSON.stringify(await daemon.api("dlq")).includes(id));
    return id;
  }

  it("renders a reply and a request as Markdown, for a read-only token too", async (t) => {
    const page = await visit(t, `runs/${richRun}`, { token: VIEWER });
    const reply = region(page, "Reply");
    await reply.getByRole("heading", { name: "Findings" }).waitFor();
    assert.ok((await reply.innerText()).includes(`${PATTERNS} This is bold, and <b id="planted">this</b> is not.`));
    assert.deepEqual(await reply.locator("strong, em").allInnerTexts(), ["bold"]);
    assert.equal(await reply.locator("ol[start='3'] ul code").innerText(), "code");
    assert.equal(await reply.locator("td.right").innerText(), "12");
    assert.equal(await reply.locator("pre").textContent(), "ls **/*.md\n");
    const links = await reply.locator("a").evaluateAll((all) => all.map((link) => link.getAttribute("href")));
    assert.deepEqual(links, [`${daemon.origin}/healthz`, `${daemon.origin}/chart.png`]);
    assert.equal(await page.locator("#page :is(img, #planted)").count(), 0);

    assert.ok((await region(page, "Request").innerText()).includes(PATTERNS));
    assert.deepEqual(await region(page, "Request").getByRole("listitem").allInnerTexts(), ["one", "two"]);
  });

  it("parses only for those who have signed in, and shows plain text until it can", async (t) => {
    const headers = { "content-type": "application/json" };
    const stranger = await fetch(`${daemon.origin}/markdown`, { method: "POST", headers, body: '{"texts": []}' });
    assert.equal(stranger.status, 401);

    const page = await visit(t, "schedules", { expected: /status of 503/ });
    await page.route("**/markdown", (route) => route.fulfill({ status: 503 }));
    await page.goto(`${daemon.origin}/#/runs/${richRun}`);
    await region(page, "Reply").getByText("# Findings").waitFor();
    await page.unroute("**/markdown");
    await page.getByRole("heading", { name: "Findings" }).waitFor();
  });

  it("renders a question as Markdown", async (t) => {
    model.scripts.set("Ask richly", () => ({ tool: "ask_user", args: { question: richText(daemon.origin) } }));
    const id = await daemon.submit("careful", "Ask richly, and **soon**");
    const page = await visit(t, `approvals?run=${id}`);
    await page.getByRole("cell", { name: "platform" }).waitFor();
    assert.ok((await page.locator(".matter").innerText()).includes(PATTERNS));
    assert.equal(await page.locator(".facts strong").innerText(), "soon");
  });

  it("keeps the link that was opened through wrong tokens", async (t) => {
    const page = await visit(t, `runs/${richRun}`, { token: "mistyped", expected: /status of 401/ });
    for (const token of ["mistyped again", daemon.token]) {
      await page.getByRole("alert").getByText("not this daemon's").waitFor();
      await picture(page, "sign-in");
      await page.getByLabel("Token").fill(token);
      await Promise.all([page.waitForEvent("load"), button(page, "Sign in").click()]);
    }
    await region(page, "Reply").waitFor();
    assert.equal(page.url(), `${daemon.origin}/#/runs/${richRun}`);
  });

  it("shows a pause on Schedules, and clears the banner as soon as the agent is resumed", async (t) => {
    await daemon.api("agents/briefing/pause", {});
    await configure("1s");
    await until("the alert", async () => JSON.stringify(await daemon.api("status")).includes("paused/briefing"));
    // From here on, the watchdog cannot be what closes the alert.
    await configure("1h");
    assert.match((await daemon.cli("schedules", "list")).stdout, /briefing\/new-year.*paused/);

    const page = await visit(t, "schedules");
    await page.getByText("briefing is paused").waitFor();
    const paused = page.getByRole("row").filter({ has: page.locator("[data-state=paused]") });
    assert.match(await paused.innerText(), /briefing\/new-year/);
    await picture(page, "schedules-paused");

    await page.getByRole("link", { name: "Overview" }).click();
    await page.locator(".health.bad").waitFor();
    await picture(page, "overview-paused");
    await button(page, "Resume").click();
    // The machine may have an alert of its own, such as a full disk, so only the pause's must go.
    await region(page, "Health")
      .filter({ hasNotText: "paused" })
      .waitFor();
  });

  it("closes a dead letter when its run is run again, and runs it only once", async (t) => {
    const id = await deadRun("Fail, and then work");
    model.scripts.set("Fail, and then work", () => "It works.");
    const page = await visit(t, `runs/${id}`);
    await button(page, "Retry").waitFor();
    await picture(page, "run-dead");
    await button(page, "Run again").click();
    await page.getByText("The dead letter is closed.").waitFor();
    await region(page, "Reply").getByText("It works.").waitFor();
    assert.ok(page.url().endsWith((await daemon.api(`runs/${id}/rerun`, {})).run));

    await page.goBack();
    await page.getByRole("heading", { name: "dead", level: 1 }).waitFor();
    assert.equal(await button(page, "Retry").count(), 0);
    assert.deepEqual((await daemon.api("dlq")).letters, []);
  });

  it("keeps messages off the buttons on a phone", async (t) => {
    const page = await visit(t, "", PHONE);
    const last = page.locator("#page button[data-key=pause]").last();
    const message = page.locator(".toast:visible");
    for (const outcome of ["is paused", "is resumed"]) {
      await last.evaluate((element) => element.scrollIntoView({ block: "end" }));
      await last.click();
      await message.getByText(outcome).waitFor();
      // The redraw changes the banner's height, and so moves the button.
      await last.getByText(outcome === "is paused" ? "Resume" : "Pause").waitFor();
      const [pressed, shown] = [await last.boundingBox(), await message.boundingBox()];
      assert.ok(pressed && shown && pressed.y + pressed.height <= shown.y, outcome);
      await picture(page, "message", false);
      await page.mouse.move(0, 0);
    }
    const hiddenHeight = await page.evaluate(() => {
      scrollTo(0, document.body.scrollHeight);
      const [main, toasts] = ["main", "toasts"].map((id) => document.getElementById(id)?.getBoundingClientRect());
      return Number(main?.bottom) - Number(toasts?.top);
    });
    assert.ok(hiddenHeight < 1, "the end of the page is under the message");
    await button(page, "Dismiss").click();
    assert.equal(await message.getByText("is resumed").count(), 0);
  });

  it("clips no table and overflows no page, whatever the length of a name", async (t) => {
    await deadRun(`Fail on ${PATTERNS}`);
    await daemon.api(`schedules/${LONG_NAME}/${LONG_NAME}/fire`, {});
    const page = await visit(t, "");
    await region(page, "Health").waitFor();
    const hashes = await page.locator("#nav a").evaluateAll((all) => all.map((a) => a.getAttribute("href")));
    const faults = [];
    for (const hash of [`#/runs/${richRun}`, ...hashes]) {
      await page.goto(`${daemon.origin}/${hash}`);
      await page.reload();
      await page.getByRole("heading", { level: 1 }).waitFor();
      for (const width of [360, 768, 1024, 1280]) {
        await page.setViewportSize({ width, height: 800 });
        const tooWide = await page.evaluate(() =>
          [document.documentElement, ...document.querySelectorAll(".card")]
            .filter((element) => element.scrollWidth > element.clientWidth)
            .map((element) => `${element.className} by ${element.scrollWidth - element.clientWidth}`),
        );
        faults.push(...tooWide.map((what) => `${hash} at ${width}: ${what}`));
        if (width === 360 || width === 1280) await picture(page, `page${hash?.replace(/\W/g, "-").slice(1, 14)}`);
      }
    }
    assert.deepEqual(faults, []);
  });
});
