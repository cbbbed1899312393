// The dashboard in a real browser, against a real daemon. `npm test` runs it.

import assert from "node:assert/strict";
import { after, before, describe, it } from "node:test";

import { launch, openPage } from "./browser.js";
import { startDaemon, until } from "./daemon.js";
import { startModel } from "./model.js";

/** @import { TestContext } from "node:test" */
/** @import { BrowserContextOptions, Locator, Page } from "playwright-core" */
/** @import { Script } from "./model.js" */

const UPGRADE = "Say what to do before an upgrade";
const MARKUP = `<img src=x onerror="document.title='run'"><script>document.title='run'</script><b id="planted">bold</b>`;
const PHONE = { viewport: { width: 360, height: 740 } };

/** @param {string} line */
const writeUpgrading = (line) => ({
  tool: "write_file",
  args: { path: "docs/upgrading.md", content: `# Upgrading\n\n${line}\n` },
});
/** @param {Page} page @param {string} name */
const region = (page, name) => page.getByRole("region", { name, exact: true });
/** @param {Page} page @param {string} name */
const heading = (page, name) => page.getByRole("heading", { name, level: 1 }).waitFor();
/** @param {Page} page @param {string} name */
const press = (page, name) => page.getByRole("button", { name, exact: true }).click();
/** The approval that a run waits for. @param {Page} page @param {string} run @param {string} kind */
const approval = (page, run, kind) =>
  page
    .getByRole("article")
    .filter({ hasText: run.slice(0, 8) })
    .filter({ has: page.locator(".tag", { hasText: kind }) });
/** Has it poll now, as it does on coming back into view. @param {Page} page */
const hurry = (page) => page.evaluate(() => document.dispatchEvent(new Event("visibilitychange")));
/** Scrolls to a button, and returns the point at which a person would click it. @param {Locator} button */
async function aimAt(button) {
  await button.scrollIntoViewIfNeeded();
  const box = await button.boundingBox();
  assert.ok(box);
  return /** @type {const} */ ([box.x + box.width / 2, box.y + box.height / 2]);
}
/** Waits until no button is disabled for having just moved or been used. @param {Page} page */
const settled = (page) => page.waitForFunction(() => !document.querySelector("button[aria-disabled]"));
/** The paths of the API that the page posts to from now on. @param {Page} page */
function postsOf(page) {
  /** @type {string[]} */
  const paths = [];
  page.on("request", (request) => {
    const { pathname } = new URL(request.url());
    if (request.method() === "POST" && pathname.startsWith("/api/")) paths.push(pathname);
  });
  return paths;
}
/** Waits for a poll that starts now, by when every earlier request has been seen. @param {Page} page */
const polled = (page) => Promise.all([page.waitForResponse("**/api/status"), hurry(page)]);

describe("the dashboard", () => {
  /** @type {Awaited<ReturnType<typeof startModel>>} */
  let model;
  /** @type {Awaited<ReturnType<typeof startDaemon>>} */
  let daemon;
  /** @type {Awaited<ReturnType<typeof launch>>} */
  let browser;
  /** A run that passed at its second attempt. */
  let upgraded = "";

  before(async () => {
    model = await startModel();
    daemon = await startDaemon(model.url);
    browser = await launch();
    const replies = [
      writeUpgrading("See [backups](backup.md)."),
      "I added a link.",
      writeUpgrading("First [back up](backups.md) the store."),
      "The page now says to back up first.",
    ];
    model.scripts.set(UPGRADE, (turn) => replies[turn]);
    upgraded = await daemon.finish("docs", UPGRADE);
  });

  after(async () => {
    await browser?.close();
    model?.stop();
    await daemon?.stop();
  });

  /**
   * A page that fails its test if it logs an error, other than one that is `expected`.
   * @param {TestContext} t @param {BrowserContextOptions & {expected?: RegExp}} [options]
   */
  async function signedOut(t, { expected, ...options } = {}) {
    const { page, errors } = await openPage(browser, options);
    t.after(async () => {
      await page.close();
      assert.deepEqual(
        errors.filter((error) => !expected?.test(error)),
        [],
      );
    });
    return page;
  }

  /** @param {TestContext} t @param {string} route @param {Parameters<typeof signedOut>[1]} [options] */
  async function visit(t, route, options) {
    const page = await signedOut(t, options);
    await page.goto(`${daemon.link}#/${route}`);
    return page;
  }

  /** A run that is dead, with its letter stored. @param {string} task */
  async function deadRun(task) {
    model.scripts.set(task, () => ({ refusal: "that model is retired" }));
    const id = await daemon.finish("briefing", task);
    await until("its letter", async () => JSON.stringify(await daemon.api("dlq")).includes(id));
    return id;
  }

  /** A run that waits for a person. @param {string} task @param {Script} [script] */
  async function waitingRun(task, script) {
    if (script) model.scripts.set(task, script);
    const id = await daemon.submit("careful", task);
    await until("its question", async () => JSON.stringify(await daemon.api("approvals")).includes(id));
    return id;
  }

  it("signs in with the token alone, and signs out", async (t) => {
    const page = await signedOut(t, { expected: /status of 401/ });
    assert.equal((await page.goto(daemon.origin))?.status(), 401);
    assert.equal(await page.getByRole("alert").count(), 0);

    await page.getByLabel("Token").fill("not the token");
    await press(page, "Sign in");
    await page.getByRole("alert").waitFor();

    await page.getByLabel("Token").fill(daemon.token);
    await press(page, "Sign in");
    await heading(page, "Overview");
    assert.equal(await page.evaluate(() => document.cookie), "");

    const cookies = await page.context().cookies();
    await press(page, "Sign out");
    await heading(page, "Sign in");
    await page.context().addCookies(cookies);
    assert.equal((await page.request.get(`${daemon.origin}/api/runs`)).status(), 401);
  });

  it("follows an engine's plan, tool calls and answer as they come", async (t) => {
    /** @type {(reply: string) => void} */
    let answer = () => {};
    const held = new Promise((resolve) => (answer = resolve));
    model.scripts.set("Are the links whole?", () => held);
    const id = await daemon.submit("outsider", "Look over the guide");
    const page = await visit(t, `runs/${id}`);
    const steps = region(page, "Steps");
    const links = steps.locator(".step.tool", { hasText: "Check links" });

    await links.getByText("running").waitFor();
    await region(page, "Plan").getByText("Check its links").waitFor();
    await region(page, "Answer so far").getByText("One page is <b>missing</b>.").waitFor();
    await steps.locator(".step.tool", { hasText: "missing.md" }).getByText("failed").waitFor();

    answer("The links are whole.");
    await region(page, "Reply").getByText("The links are whole.").waitFor();
    assert.equal(await links.getByText("running").count(), 0);
    assert.equal(await steps.locator(".step.tool").count(), 3);
    assert.equal(await steps.locator(".step.model").count(), 2);
    assert.equal(await region(page, "Answer so far").count(), 0);
  });

  it("signs in by the printed link, and comes back to the same page after losing the cookie", async (t) => {
    const page = await visit(t, `runs/${upgraded}`, { expected: /status of 401/ });
    await region(page, "Request").waitFor();
    assert.ok(!page.url().includes(daemon.token));

    await page.context().clearCookies();
    await heading(page, "Sign in");
    await page.waitForLoadState();
    await page.getByLabel("Token").fill(daemon.token);
    await press(page, "Sign in");
    await region(page, "Request").getByText(UPGRADE).waitFor();
  });

  it("shows a run's request, steps, errors, criteria, diff and commands", async (t) => {
    const page = await visit(t, "runs");
    await page.getByRole("link", { name: UPGRADE }).click();
    await region(page, "Request").getByText(UPGRADE).waitFor();
    await region(page, "Reply").getByText("back up first").waitFor();

    await region(page, "Outcome")
      .getByRole("img", { name: "Errors: 2, 0. The best is attempt 2." })
      .waitFor();
    assert.match(await region(page, "Outcome").innerText(), /Every criterion passed/);
    assert.match(
      await region(page, "Criteria").innerText(),
      /Attempt 1.*links\s+failed.*backup\.md.*Attempt 2\s+best/s,
    );

    assert.match(
      await region(page, "What was checked").innerText(),
      /Checked by code\s+links\s+No problem was found.*Not checked\s+No test ran/s,
    );

    const tools = region(page, "Steps").locator("li:has(> details > .model) > ol .tool");
    assert.equal(await tools.count(), 2, "each tool is under the model call that asked for it");
    const best = region(page, "Steps").locator(".attempt").last();
    assert.match(await best.locator("summary").first().innerText(), /Attempt 2.*best.*\$0\.\d+/s);

    assert.match(await region(page, "Diff").locator(".added").innerText(), /^\+First \[back up\]/);
    assert.match(await region(page, "Diff").locator(".removed").innerText(), /^-Install/);

    await region(page, "Commands").getByText("exit 0").click();
    await region(page, "Commands").getByText("First [back up]").waitFor();
  });

  it("follows a run live, and keeps what the reader opened, focused and selected", async (t) => {
    const task = "Take your time";
    let release = () => {};
    const held = new Promise((resolve) => (release = () => resolve("At last.")));
    model.scripts.set(task, (turn) => (turn === 0 ? writeUpgrading("Back up first.") : held));

    const page = await visit(t, "runs");
    await press(page, "New run");
    await page.getByRole("dialog").getByLabel("Agent").selectOption("docs");
    await page.getByLabel("Task").fill(task);
    await press(page, "Start");
    await heading(page, "running");
    const step = region(page, "Steps").locator("summary.model").first();
    await step.click();
    await region(page, "Request")
      .getByText(task)
      .evaluate((text) => getSelection()?.selectAllChildren(text));

    release();
    await heading(page, "passed");
    await region(page, "Reply").getByText("At last.").waitFor();
    const kept = await step.evaluate((summary) => ({
      isOpen: summary.closest("details")?.open,
      isFocused: document.activeElement === summary,
      selected: String(getSelection()),
    }));
    assert.deepEqual(kept, { isOpen: true, isFocused: true, selected: task });
  });

  it("adds new runs to the list without disturbing a half-typed filter", async (t) => {
    const page = await visit(t, "runs");
    await page.getByLabel("Thread").pressSequentially("half");
    await daemon.submit("briefing", "A late arrival");
    await page.getByRole("link", { name: "A late arrival" }).waitFor();
    await page.keyboard.type("way");
    assert.equal(await page.getByLabel("Thread").inputValue(), "halfway");
  });

  it("filters and pages the list, and explains a filter that it cannot read", async (t) => {
    await Promise.all(Array.from({ length: 26 }, (_, n) => daemon.submit("briefing", `Filler ${n}`)));
    const page = await visit(t, "runs", { expected: /status of 400/ });
    const oldest = page.getByRole("link", { name: UPGRADE });
    await page.getByRole("link", { name: "Older" }).click();
    await oldest.waitFor();
    await page.getByRole("link", { name: "Newest" }).click();
    await oldest.waitFor({ state: "detached" });

    await page.getByLabel("Agent").selectOption("docs");
    await oldest.waitFor();
    await page.getByLabel("Status").selectOption("cancelled");
    await page.getByText("No run matches").waitFor();

    await page.getByLabel("Since").fill("teatime");
    await page.keyboard.press("Enter");
    await page.getByText("That filter cannot be used").waitFor();
    await page.getByRole("link", { name: "Clear" }).click();
    await page.getByRole("link", { name: "Older" }).waitFor();
    for (const name of ["Agent", "Status", "Since"])
      assert.equal(await page.getByLabel(name).inputValue(), "");
  });

  it("retries a dead letter, and records that in the audit log", async (t) => {
    const id = await deadRun("Fail once");
    const page = await visit(t, "dead-letters");
    const letter = page.getByRole("article").filter({ hasText: "Fail once" });
    await letter.getByText("that model is retired").waitFor();

    model.scripts.set("Fail once", () => "Better now.");
    await letter.getByRole("button", { name: "Retry" }).click();
    await page.getByRole("link", { name: "Open the run" }).click();
    await region(page, "Reply").getByText("Better now.").waitFor();

    await page.getByRole("link", { name: "Dead letters" }).click();
    await page.getByText("No dead letters").waitFor();
    await page.getByRole("link", { name: "Audit log" }).click();
    const entry = page.getByRole("row").filter({ hasText: "Retry" }).filter({ hasText: id });
    await entry.locator("[data-state=done]").waitFor();
  });

  it("asks before it drops a letter", async (t) => {
    const id = await deadRun("Fail for good");
    const page = await visit(t, "dead-letters");
    const letter = page.getByRole("article").filter({ hasText: "Fail for good" });
    await letter.getByRole("button", { name: "Drop" }).click();
    await page.keyboard.press("Escape");
    await page.locator("dialog").waitFor({ state: "detached" });
    assert.ok(JSON.stringify(await daemon.api("dlq")).includes(id));

    // The focus is back on Drop.
    await page.keyboard.press("Enter");
    await press(page, "Drop it");
    await letter.waitFor({ state: "detached" });
  });

  it("pauses an agent, fires its schedule, cancels that run, and resumes", async (t) => {
    const page = await visit(t, "");
    await region(page, "docs").getByRole("img", { name: "Pass rate by day" }).waitFor();
    await region(page, "briefing").getByRole("button", { name: "Pause" }).click();
    await region(page, "Health").getByText("briefing is paused").waitFor();

    await page.getByRole("link", { name: "Schedules" }).click();
    await press(page, "Fire now");
    await page.getByRole("link", { name: "Open the run" }).click();
    await heading(page, "queued");
    await press(page, "Cancel");
    await press(page, "Cancel the run");
    await page.getByText("is being cancelled").waitFor();

    await page.getByRole("link", { name: "Workers and alerts" }).click();
    await press(page, "Resume");
    await page.getByText("briefing is resumed").waitFor();
    await page.goBack();
    await heading(page, "cancelled");
  });

  it("approves a call and then its publishing, and shows who decided", async (t) => {
    const id = await waitingRun("Write with leave", (turn) =>
      turn ? "Written." : writeUpgrading("Stop first."),
    );
    const page = await visit(t, `runs/${id}`);
    await page.getByRole("link", { name: "Approvals 1" }).waitFor();
    await page.getByRole("link", { name: "See what it asks" }).click();

    const call = approval(page, id, "tool call");
    assert.deepEqual(JSON.parse(await call.locator("pre").innerText()), writeUpgrading("Stop first.").args);
    await call.getByText("github:lead").waitFor();
    await press(page, "Approve");

    const publishing = approval(page, id, "publishing");
    assert.match(await publishing.locator(".added").innerText(), /^\+Stop first\./);
    await publishing.getByText("Written.").waitFor();
    await press(page, "Approve");
    await page.getByText("This run waits for nobody").waitFor();
    await page.getByRole("link", { name: "Approvals", exact: true }).waitFor();

    await page.goBack();
    await heading(page, "done");
    assert.match(await region(page, "Decisions").innerText(), /(operator:.*UTC\s+approved.*){2}/s);
    assert.equal(await page.getByText("This run waits for a person").count(), 0);
  });

  it("keeps a half-typed note while the list changes, and gives a rejection's to the agent", async (t) => {
    const earlier = await waitingRun("Write first", () => writeUpgrading("One."));
    const id = await waitingRun("Write second", (turn, heard) => (turn ? heard : writeUpgrading("Two.")));
    const page = await visit(t, "approvals");
    await approval(page, id, "tool call").getByLabel("Note").pressSequentially("Leave that ");

    await daemon.api(`runs/${earlier}/cancel`, {});
    const later = await waitingRun("Write third", () => writeUpgrading("Three."));
    await approval(page, earlier, "tool call").waitFor({ state: "detached" });
    assert.equal(await approval(page, later, "tool call").getByLabel("Note").inputValue(), "");
    await page.keyboard.type("page alone");
    await approval(page, id, "tool call").getByRole("button", { name: "Reject" }).click();

    // The agent's reply is what it was told.
    const publishing = approval(page, id, "publishing");
    assert.match(await publishing.locator("pre").innerText(), /rejected.*Leave that page alone/);
    assert.equal(await publishing.getByLabel("Note").inputValue(), "");
    await publishing.getByRole("link").click();
    assert.match(await region(page, "Decisions").innerText(), /Leave that page alone\s+rejected/);
  });

  it("says so when somebody else decided first", async (t) => {
    const id = await waitingRun("Write in a race", (turn) => (turn ? "Fine." : writeUpgrading("Late.")));
    const stale = await daemon.api("approvals");
    const page = await signedOut(t, { expected: /status of 40[04]/ });
    await page.route("**/api/approvals", (route) => route.fulfill({ json: stale }));
    await page.goto(`${daemon.link}#/approvals?run=${id}`);
    await daemon.api(`approvals/${(await daemon.api(`runs/${id}`)).waits_for}/reject`, {});
    await press(page, "Approve");
    assert.match(await page.locator(".toast.bad").innerText(), /decided already|Nothing waits/);
  });

  it("lets no card slide under the pointer when an approval or a letter is decided elsewhere", async (t) => {
    const cases = [
      {
        route: "approvals",
        label: "Approve",
        make: (/** @type {string} */ task) => waitingRun(task, () => writeUpgrading("Slide.")),
        decide: (/** @type {string} */ run) => daemon.api(`runs/${run}/cancel`, {}),
      },
      {
        route: "dead-letters",
        label: "Retry",
        make: deadRun,
        decide: (/** @type {string} */ run) => daemon.api(`dlq/${run}/drop`, {}),
      },
    ];
    for (const { route, label, make, decide } of cases) {
      const [first, second] = [await make(`${label} slide 1`), await make(`${label} slide 2`)];
      const page = await visit(t, route, { viewport: { width: 1280, height: 4000 } });
      const posts = postsOf(page);
      const card = page.getByRole("article").filter({ hasText: first.slice(0, 8) });
      const next = page.getByRole("article").filter({ hasText: second.slice(0, 8) });
      const point = await aimAt(card.getByRole("button", { name: label }));
      const place = await next.boundingBox();

      await decide(first);
      await card.waitFor({ state: "detached" });
      await settled(page);
      await page.mouse.click(...point);
      await polled(page);
      assert.deepEqual(posts, [], route);
      assert.deepEqual(await next.boundingBox(), place);
      await decide(second);
    }
  });

  it("refuses the first click on a button that came under a resting pointer", async (t) => {
    const id = await waitingRun("Rest here", () => writeUpgrading("Rest."));
    const page = await visit(t, `runs/${id}`);
    const posts = postsOf(page);
    const point = await aimAt(page.getByRole("button", { name: "Cancel" }));
    await page.mouse.move(...point);

    await daemon.api(`runs/${id}/cancel`, {});
    await page.getByRole("button", { name: "Run again" }).waitFor();
    await settled(page);
    await page.mouse.click(...point);
    await polled(page);
    assert.deepEqual(posts, []);
    await page.getByText("nothing was done").waitFor();

    model.scripts.set("Rest here", () => "Rested.");
    await press(page, "Run again");
    await page.getByText("is queued for a daemon").waitFor();
    assert.deepEqual(posts, [`/api/runs/${id}/rerun`]);
  });

  it("ignores a click on a button that has only just changed", async (t) => {
    const page = await signedOut(t);
    await page.clock.install();
    await page.goto(`${daemon.link}#/workers`);
    const posts = postsOf(page);
    const row = page.getByRole("row").filter({ hasText: "reader" }).filter({ has: page.getByRole("button") });
    await row.getByRole("button", { name: "Pause" }).waitFor();
    await page.clock.pauseAt(Date.now() + 60_000);

    await daemon.api("agents/reader/pause", {});
    t.after(() => daemon.api("agents/reader/resume", {}));
    await hurry(page);
    await page.mouse.click(...(await aimAt(row.getByRole("button", { name: "Resume" }))));
    await polled(page);
    assert.deepEqual(posts, []);
  });

  it("names the run in the Cancel dialog, and closes that with its page", async (t) => {
    const id = await waitingRun("Leave the page", () => writeUpgrading("Left."));
    const page = await visit(t, "runs");
    await page.getByRole("link", { name: "Leave the page" }).click();
    await press(page, "Cancel");
    const title = await page.getByRole("dialog").getByRole("heading").innerText();
    await page.goBack();
    await page.locator("dialog").waitFor({ state: "detached" });
    assert.equal(title, `Cancel run ${id.slice(0, 8)}?`);
    assert.equal((await daemon.api(`runs/${id}`)).status, "waiting");
    await daemon.api(`runs/${id}/cancel`, {});
  });

  it("fires a schedule once while Enter is held", async (t) => {
    const page = await visit(t, "schedules");
    const posts = postsOf(page);
    await page.getByRole("button", { name: "Fire now" }).focus();
    await page.keyboard.down("Enter");
    await page.getByText("is queued for a daemon").waitFor();
    for (let repeat = 0; repeat < 3; repeat++) {
      await settled(page);
      await page.keyboard.down("Enter");
      await polled(page);
    }
    await page.keyboard.up("Enter");
    assert.equal(posts.length, 1);

    await page.keyboard.press("Enter");
    await until("a second run", async () => posts.length === 2);
  });

  it("starts one run when an answer is lost and the button is pressed again", async (t) => {
    const page = await visit(t, "runs", { expected: /ERR_CONNECTION_RESET/ });
    /** @param {string} label @param {string} path */
    async function pressTwice(label, path) {
      let started = "";
      /** @param {import("playwright-core").Route} route */
      const loseAnswer = async (route) => {
        const { id, run } = await (await route.fetch()).json();
        started = id ?? run;
        await route.abort("connectionreset");
      };
      await page.route(`**/api/${path}`, loseAnswer, { times: 1 });
      await press(page, label);
      await until("the request", async () => started);
      await page.getByText("not answering").last().waitFor();
      const [response] = await Promise.all([page.waitForResponse(`**/api/${path}`), press(page, label)]);
      const { id, run } = await response.json();
      assert.equal(id ?? run, started, label);
      await page.evaluate(() => document.getElementById("toasts")?.replaceChildren());
      return started;
    }

    await press(page, "New run");
    await page.getByRole("dialog").getByLabel("Agent").selectOption("briefing");
    await page.getByLabel("Task").fill("Start once");
    const id = await pressTwice("Start", "runs");
    await heading(page, "done");
    await page.mouse.move(0, 0);
    await pressTwice("Run again", `runs/${id}/rerun`);
    await page.getByRole("link", { name: "Schedules" }).click();
    await pressTwice("Fire now", "schedules/briefing/new-year/fire");
  });

  it("answers a question, and refuses an empty answer", async (t) => {
    const asks = { tool: "ask_user", args: { question: "Which version?" } };
    const id = await waitingRun("Ask me", (turn, heard) => (turn ? heard : asks));
    const page = await visit(t, `approvals?run=${id}`, { expected: /status of 400/ });
    await page.getByText("Which version?").waitFor();
    await press(page, "Answer");
    await page.getByText("The answer is empty").waitFor();
    await page.getByLabel("Your answer").fill("The ninth.");
    await press(page, "Answer");
    await approval(page, id, "publishing").getByText("The ninth.").waitFor();
  });

  it("shows a goal to accept, and then the goal, the plan and each sub-agent's steps", async (t) => {
    const criteria = [1, 2, 3, 4, 5].map((n) => `Page ${n} is named.`);
    const items = [
      { text: "Choose pages", status: "done" },
      { text: "Read them", status: "pending" },
    ];
    const tasks = ["upgrading", "backups"].map((name) => {
      const reads = { tool: "read_file", args: { path: `docs/${name}.md` } };
      model.scripts.set(`Look at ${name}`, (turn) => (turn ? `I read ${name}.` : reads));
      return { tool: "task", args: { agent: "reader", task: `Look at ${name}` } };
    });
    const replies = [{ tool: "todo", args: { items } }, tasks, writeUpgrading("Read.")];
    const goal = "Every page is read";
    model.scripts.set(goal, (turn, heard) =>
      heard.includes('"last_draft"') ? JSON.stringify({ criteria }) : replies[turn],
    );
    const id = await waitingRun(`/goal ${goal}`);
    const page = await visit(t, `approvals?run=${id}`);
    await approval(page, id, "goal").getByRole("listitem").getByText("Page 5 is named.").waitFor();
    await press(page, "Approve");
    await approval(page, id, "tool call").getByRole("link").click();

    await region(page, "Goal").waitFor();
    assert.deepEqual(await region(page, "Goal").getByRole("listitem").allInnerTexts(), criteria);
    const done = page.getByRole("img", { name: "done" });
    assert.equal(await region(page, "Plan").locator("li", { has: done }).innerText(), "Choose pages");
    const subagents = await region(page, "Steps")
      .locator("li:has(> details > .model) .subagent")
      .allInnerTexts();
    assert.equal(subagents.length, 2);
    assert.match(subagents[0], /^reader\s+sub-agent 1.*# Upgrading.*I read upgrading/s);
    assert.match(subagents[1], /^reader\s+sub-agent 2.*# Backups.*I read backups/s);
  });

  it("shows all that is to be published, exactly and as text", async (t) => {
    const reply = `${MARKUP}\n\`\`\`\n**not bold** [a link](#/runs)\n\`\`\`diff\n+not a change\n\`\`\``;
    const lines = Array.from({ length: 3100 }, (_, n) => `Line ${n}`);
    const content = [...lines, MARKUP].join("\n");
    const id = await waitingRun("Write markup", (turn) => (turn ? reply : writeUpgrading(content)));
    const page = await visit(t, `approvals?run=${id}`);
    await approval(page, id, "tool call").getByLabel("Note").fill(MARKUP);
    await press(page, "Approve");

    const publishing = approval(page, id, "publishing");
    assert.equal(await publishing.locator(".output").textContent(), `${reply}\n`);
    assert.equal(await publishing.locator(".diff").textContent(), (await daemon.api(`runs/${id}`)).diff);
    const planted = page.locator("#page :is(img, script, #planted), .matter a");
    assert.equal(await planted.count(), 0);
    await publishing.getByRole("link").click();
    assert.ok((await region(page, "Decisions").innerText()).includes(MARKUP));
    assert.equal(await planted.count(), 0);
  });

  it("shows markup as text, wherever it comes from", async (t) => {
    const task = `Quote ${MARKUP}`;
    model.scripts.set(task, (turn) => (turn === 0 ? writeUpgrading(`Back up. \`${MARKUP}\``) : MARKUP));
    const id = await daemon.finish("docs", task);
    await deadRun(`Refuse ${MARKUP}`);

    const page = await visit(t, "");
    for (const [route, title] of [
      ["runs", "Runs"],
      ["dead-letters", "Dead letters"],
      [`runs/${id}`, "passed"],
    ]) {
      await page.goto(`${daemon.origin}/#/${route}`);
      await heading(page, title);
      assert.ok((await page.locator("main").innerText()).includes(MARKUP), route);
      assert.equal(await page.locator("#page :is(img, script, #planted)").count(), 0, route);
    }
    for (const name of ["Request", "Reply", "Diff"])
      assert.ok((await region(page, name).innerText()).includes(MARKUP), name);
  });

  /**
   * A proposal for `forgetful`, which comes after a candidate that is refused.
   * @param {string} cure @param {string} [word] The agent passes if its prompt has this. @returns {Promise<any>}
   */
  async function propose(cure, word = "cite") {
    const edit = (/** @type {string} */ target) => JSON.stringify({ reason: MARKUP, target, old: "", new: cure });
    const drafts = [edit("agent.toml")];
    // The proposer's question can quote the tasks, so its script has to be found first.
    model.scripts.set("already_rejected", () => drafts.shift() ?? edit("prompt.md"));
    // The agent heeds only the operator's prompt, and not the list of checks that follows it.
    model.scripts.set("Note change", (_turn, _heard, system) =>
      system.split("<ground-rules>")[0].includes(word) ? "TICKET" : "No.",
    );
    await daemon.cli("improve", "forgetful");
    return (await daemon.api("proposals")).proposals.at(-1);
  }

  it("shows a proposal's grounds, accepts it, plots its results, rolls it back, and rejects another", async (t) => {
    const page = await visit(t, "improvements");
    await page.getByText("No proposals yet").waitFor();
    const versions = region(page, "forgetful");
    await versions.getByText("No run has been graded yet").waitFor();

    const failed = await Promise.all([1, 2, 3].map((n) => daemon.finish("forgetful", `Note change ${n}`)));
    const { id, diff, trial } = await propose(`Always cite. ${MARKUP}`);
    await hurry(page);
    const proposal = page.getByRole("article", { name: id.slice(0, 8) });
    await proposal.getByText("cites fails on the first attempt, in 3 of 3 runs (100%)").waitFor();
    for (const run of failed) await proposal.locator(`a[href="#/runs/${run}"]`).waitFor();
    assert.equal(await proposal.locator(".diff").textContent(), diff);
    assert.deepEqual(await proposal.locator(".added").allTextContents(), [`+Always cite. ${MARKUP}\n`]);
    await proposal.getByText(MARKUP, { exact: true }).waitFor();
    await proposal.getByText(`Better on ${trial.before.cases} and worse on 0`).first().waitFor();
    await proposal.getByRole("row", { name: /^Pass rate 0% \(0% to \d+%\) 100% \(\d+% to 100%\)/ }).waitFor();
    assert.ok(await proposal.getByText("may not be changed").isHidden());
    await proposal.getByText("1 dropped candidate").click();
    await proposal.getByText("may not be changed").waitFor();
    assert.equal(await page.locator("#page :is(img, script, #planted)").count(), 0);
    assert.equal(await versions.getByRole("button").count(), 0);

    await press(page, "Accept");
    await press(page, "Accept it");
    await proposal.locator("[data-state=accepted]").waitFor();
    await daemon.finish("forgetful", "Note change 4");
    await hurry(page);
    await versions.getByText("Version by version").click();
    await versions.getByRole("row", { name: /folder.* 3 0% \(0% to 56%\)/ }).waitFor();
    await versions.getByRole("row", { name: /promotion.* 1 100% \(21% to 100%\)/ }).waitFor();

    await press(page, "Roll back");
    await press(page, "Roll it back");
    await proposal.locator("[data-state=rolled_back]").waitFor();
    await versions.getByRole("button").waitFor({ state: "detached" });
    await versions.getByRole("row", { name: /rollback/ }).waitFor();
    const marks = versions.getByRole("img", { name: "Pass rate by version" }).locator(".sign");
    assert.deepEqual(await marks.allTextContents(), ["▲", "▼"]);

    // Runs from before a rollback are not read.
    await Promise.all([5, 6, 7].map((n) => daemon.finish("forgetful", `Note change ${n}`)));
    const second = await propose("Do cite the ticket.");
    assert.notEqual(second.id, id);
    await hurry(page);
    const next = page.getByRole("article", { name: second.id.slice(0, 8) });
    await next.getByLabel("Note").fill("Too vague");
    await press(page, "Reject");
    await next.locator("[data-state=rejected]").waitFor();
    await next.getByText("Too vague").waitFor();
  });

  it("undoes only the promotion that its dialog names, when two tabs confirm it", async (t) => {
    /** @param {string} word @returns {Promise<string>} */
    async function promote(word) {
      model.scripts.delete("Note change");
      await Promise.all([1, 2, 3].map((n) => daemon.finish("forgetful", `Note change ${word} ${n}`)));
      const { id } = await propose(`Mention the ${word}.`, word);
      await daemon.api(`proposals/${id}/accept`, {});
      return id;
    }
    const [first, second] = [await promote("tracker"), await promote("milestone")];
    const tabs = [await visit(t, "improvements"), await visit(t, "improvements", { expected: /status of 400/ })];
    for (const tab of tabs) {
      await press(tab, "Roll back");
      await tab.getByRole("dialog").getByText(second.slice(0, 8)).waitFor();
    }
    for (const tab of tabs) {
      await press(tab, "Roll it back");
      await tab.locator(".toast").waitFor();
    }
    /** @type {{proposals: {id: string, state: string}[]}} */
    const { proposals } = await daemon.api("proposals");
    const states = [first, second].map((id) => proposals.find((proposal) => proposal.id === id)?.state);
    assert.deepEqual(states, ["accepted", "rolled_back"]);
    assert.match(await tabs[1].locator(".toast.bad").innerText(), /undone already/);
  });

  it("puts open proposals first, measures a judge by agreement, and plots tokens if there is no price", async (t) => {
    const half = { value: 0.5, low: 0.25, high: 0.75 };
    const report = { cases: 12, pass_rate: half, attempts: half, tokens: half, cost_usd: null };
    const proposals = ["rejected", "stale", "open"].map((state) => ({
      id: state,
      state,
      agent: "docs",
      made_at: "2026-01-01T00:00:00Z",
      finding: { kind: "judge_disagrees", subject: null, rate: 1, examined: 1, runs: [upgraded] },
      change: { kind: "edit", file: "rubric.toml" },
      diff: "--- a/rubric.toml\n+++ b/rubric.toml\n@@ -1 +1 @@\n-Kind\n+Polite\n",
      trial: { before: report, after: report, overall: { better: 7, worse: 1 }, p_value: 0.0352, criteria: {} },
      tried: [],
      pull_request: "https://github.example/acme/agents/pull/1",
    }));
    const { agents } = await daemon.api("versions");
    for (const { versions } of agents) for (const version of versions) version.cost_usd = null;
    const page = await signedOut(t);
    await page.route("**/api/proposals", (route) => route.fulfill({ json: { proposals } }));
    await page.route("**/api/versions", (route) => route.fulfill({ json: { agents } }));
    await page.goto(`${daemon.link}#/improvements`);
    await region(page, "docs").getByRole("img", { name: "Tokens a run by version" }).waitFor();

    assert.deepEqual(await page.locator("article .badge").allInnerTexts(), ["open", "stale", "rejected"]);
    const [open, stale] = await page.getByRole("article").all();
    assert.deepEqual(await open.locator("td.lead").allInnerTexts(), ["Agreement with people", "Tokens a case"]);
    await open.getByText("Better on 7 and worse on 1 of 12 cases (p = 0.035)").waitFor();
    const link = open.getByRole("link", { name: "Pull request" });
    assert.equal(await link.getAttribute("href"), proposals[0].pull_request);
    assert.deepEqual(await stale.getByRole("button").allInnerTexts(), ["Reject"]);
  });

  it("says what is missing, and when what it shows is out of date", async (t) => {
    const page = await visit(t, `runs/${"0".repeat(20)}`, {
      expected: /status of 404|ERR_INTERNET_DISCONNECTED/,
    });
    await page.getByText("there is no run").waitFor();

    await page.getByRole("link", { name: "Schedules" }).click();
    await heading(page, "Schedules");
    await page.context().setOffline(true);
    await hurry(page);
    await page.getByText("out of date").waitFor();
    assert.ok(await page.getByText("briefing/new-year").isVisible());
    await page.context().setOffline(false);
    await hurry(page);
    await page.getByText("out of date").waitFor({ state: "detached" });
  });

  it("shows a backtest's report, and each case beside the real commit", async (t) => {
    // The other tests need their repository as it is, so this one has a daemon of its own.
    const own = await startDaemon(model.url);
    const page = await signedOut(t);
    t.after(own.stop);
    await page.goto(`${own.link}#/backtests`);
    await page.getByText("No backtests yet").waitFor();

    const checks = `[checks.tests]\ncommand = ["python3", "-B", "-m", "unittest"]\n`;
    const testOf = (/** @type {string} */ name) =>
      `import unittest\n\n\nclass Names(unittest.TestCase):\n    def test_${name}(self):\n` +
      `        from ${name} import NAME\n        self.assertEqual(NAME, "${name}")\n`;
    await own.commit("Add the first test", {
      ".ratchetd.toml": checks,
      "first.py": `NAME = "first"\n`,
      "test_first.py": testOf("first"),
    });
    for (const [name, written] of [["apple", "apple"], ["pear", "plum"]]) {
      const subject = `Name the ${name} ${MARKUP}`;
      const comment = `# ${MARKUP}\n`;
      await own.commit(subject, { [`${name}.py`]: `${comment}NAME = "${name}"\n`, [`test_${name}.py`]: testOf(name) });
      const write = { tool: "write_file", args: { path: `${name}.py`, content: `${comment}NAME = "${written}"\n` } };
      model.scripts.set(`Name the ${name}`, (turn) => (turn === 0 ? [write, writeUpgrading("Back up first.")] : "Done."));
    }
    await own.commit("Reword the notes", { "NOTES.md": "Notes.\n" });
    await own.cli("backtest", "docs", "--last", "3", "--candidate", "engine:true");

    const fitsAPhone = async () => {
      await page.setViewportSize(PHONE.viewport);
      assert.equal(await page.evaluate(() => document.documentElement.scrollWidth), PHONE.viewport.width);
      assert.equal(await page.locator("#planted").count(), 0);
      await page.setViewportSize({ width: 1280, height: 720 });
    };
    await hurry(page);
    await page.getByRole("link", { name: "docs", exact: true }).click();
    await heading(page, "Backtest of docs");
    assert.match(await page.locator(".tiles > div").first().innerText(), /was right\s+50%\s+1 of 2 passed/);
    await region(page, "Versions").getByRole("cell", { name: "engine:true" }).waitFor();
    assert.match(await region(page, "Caveats").innerText(), /may have seen[^]*can demand a name/);
    assert.match((await region(page, "Left out").textContent()) ?? "", /Reword the notes/);
    await fitsAPhone();

    const falsePass = region(page, "Cases").getByRole("row").filter({ hasText: "passed, not solved" });
    await falsePass.getByRole("link").click();
    await heading(page, `Name the pear ${MARKUP}`);
    const current = region(page, "Version current");
    const [agents, real] = ["The agent's change", "The real commit"].map((name) => current.getByRole("region", { name }));
    await agents.getByText(`+NAME = "plum"`).waitFor();
    await real.getByText(`+NAME = "pear"`).waitFor();
    assert.equal((await agents.boundingBox())?.y, (await real.boundingBox())?.y);
    assert.match(await current.locator(".facts").innerText(), /Hidden tests[^]*test_pear/);
    await fitsAPhone();

    await current.getByRole("link").click();
    await heading(page, "passed");
  });

  it("fits every page to a phone", async (t) => {
    const long = "W".repeat(400);
    model.scripts.set(long, (turn) => (turn === 0 ? writeUpgrading(`Back up ${long}`) : long));
    const id = await daemon.finish("docs", long);
    await deadRun("M".repeat(400));
    await waitingRun("Write at length", () => writeUpgrading(long));

    const page = await visit(t, "", { ...PHONE, colorScheme: "dark" });
    const links = await page
      .locator("#nav a")
      .evaluateAll((all) => all.map((a) => [a.getAttribute("href"), a.children[1].textContent]));
    assert.equal(links.length, 10);
    for (const [hash, title] of [...links, [`#/runs/${id}`, "passed"]]) {
      await page.goto(`${daemon.origin}/${hash}`);
      await heading(page, String(title));
      const overhang = await page.evaluate(() => {
        for (const details of document.querySelectorAll("details")) details.open = true;
        return document.documentElement.scrollWidth - document.documentElement.clientWidth;
      });
      assert.equal(overhang, 0, `${title} scrolls sideways`);
    }
  });
});
