// What the model was sent, the search, and the overview's figures, in a real browser.

import assert from "node:assert/strict";
import { after, before, describe, it } from "node:test";

import { launch, openPage } from "./browser.js";
import { startDaemon } from "./daemon.js";
import { startModel } from "./model.js";

/** @import { TestContext } from "node:test" */
/** @import { BrowserContextOptions, Page } from "playwright-core" */

const LONG_READ = "Summarise the long page";
/** These are 25 hours apart, so at any time at least one has another date than UTC. */
const ZONES = ["Pacific/Kiritimati", "Pacific/Pago_Pago"];

/** @param {Page} page @param {string} name */
const region = (page, name) => page.getByRole("region", { name, exact: true });

/** Waits until the list of runs holds exactly these requests. @param {Page} page @param {string[]} requests */
const listed = (page, requests) =>
  page.waitForFunction(
    (wanted) => [...document.querySelectorAll("a.request")].map((link) => link.textContent).join("|") === wanted,
    requests.join("|"),
  );

/** @param {Page} page @param {string} label @param {string} value */
async function filterBy(page, label, value) {
  await page.getByLabel(label, { exact: true }).fill(value);
  await page.keyboard.press("Enter");
}

describe("a run's inputs, the search and the figures", () => {
  /** @type {Awaited<ReturnType<typeof startModel>>} */
  let model;
  /** @type {Awaited<ReturnType<typeof startDaemon>>} */
  let daemon;
  /** @type {Awaited<ReturnType<typeof launch>>} */
  let browser;
  let longRun = "";

  before(async () => {
    model = await startModel();
    daemon = await startDaemon(model.url);
    browser = await launch();
    const page = `${"A line of <b>some</b> length.\n".repeat(1000)}THE END\n`;
    await daemon.commit("Add a long page", { "docs/long.md": page });
    const read = { tool: "read_file", args: { path: "docs/long.md" } };
    model.scripts.set(LONG_READ, (turn) => (turn === 0 ? read : "It repeats itself."));
    model.scripts.set("Use the old model", () => ({ refusal: "that model is retired" }));
    longRun = await daemon.finish("reader", LONG_READ);
    await daemon.finish("briefing", "What is due in Lisbon?");
    await daemon.finish("briefing", "Use the old model");
  });

  after(async () => {
    await browser?.close();
    model?.stop();
    await daemon?.stop();
  });

  /** @param {TestContext} t @param {string} route @param {BrowserContextOptions} [options] */
  async function visit(t, route, options) {
    const { page, errors } = await openPage(browser, options);
    t.after(async () => {
      await page.close();
      assert.deepEqual(errors, []);
    });
    await page.goto(`${daemon.link}#/${route}`);
    return page;
  }

  it("shows all that the model was sent in a call, on a phone too", async (t) => {
    const page = await visit(t, `runs/${longRun}`, { viewport: { width: 360, height: 740 } });
    await region(page, "Steps").locator("summary.model").last().click();
    await page.getByRole("button", { name: "What the model was sent" }).click();
    const dialog = page.getByRole("dialog", { name: "Input of call 2" });
    await dialog.locator("pre", { hasText: "THE END" }).waitFor();
    await dialog.getByText("System prompt").click();
    await dialog.locator("pre", { hasText: "Read, and report." }).waitFor();

    const titles = await dialog.locator(".reading > details > summary strong").allInnerTexts();
    assert.match(titles.join("|"), /^System prompt\|\d+ tools?\|User\|Assistant\|Result of read_file$/);
    assert.equal(await dialog.locator("b").count(), 0);
    assert.ok(await dialog.locator(".reading").evaluate((part) => part.scrollWidth <= part.clientWidth));
    await dialog.getByRole("button", { name: "Close" }).click();
    await dialog.waitFor({ state: "detached" });
  });

  it("reads a long result whole", async (t) => {
    const page = await visit(t, `runs/${longRun}`);
    await region(page, "Steps").locator("summary.tool").click();
    assert.doesNotMatch(await region(page, "Steps").innerText(), /THE END/);
    await page.getByRole("button", { name: "Read all of it" }).click();
    await page.getByRole("dialog").getByText("THE END").waitFor();
  });

  it("searches the words of requests and replies", async (t) => {
    const page = await visit(t, "runs");
    await filterBy(page, "Search", "lisbon due");
    await listed(page, ["What is due in Lisbon?"]);
    await filterBy(page, "Search", "repeats itself");
    await listed(page, [LONG_READ]);
    await page.reload();
    await listed(page, [LONG_READ]);
    await filterBy(page, "Search", "lisbon repeats");
    await page.getByText("No run matches").waitFor();
  });

  it("finds one day's runs in the viewer's time zone", async (t) => {
    const { received_at: received } = await daemon.api(`runs/${longRun}`);
    for (const timeZone of ZONES) {
      const dateOf = (/** @type {number} */ ms) => new Date(ms).toLocaleDateString("en-CA", { timeZone });
      const date = dateOf(Date.parse(received));
      const page = await visit(t, "runs?agent=reader", { timezoneId: timeZone });
      await filterBy(page, "Until", dateOf(Date.parse(received) - 86_400_000));
      await page.getByText("No run matches").waitFor();
      await filterBy(page, "Since", date);
      await filterBy(page, "Until", date);
      await listed(page, [LONG_READ]);

      await filterBy(page, "Since", "1s");
      await page.getByText("No run matches").waitFor();
      await filterBy(page, "Until", "today");
      // Midnight may have passed since the run.
      await filterBy(page, "Since", date === dateOf(Date.now()) ? "today" : "yesterday");
      await listed(page, [LONG_READ]);
    }
  });

  it("gives an agent with no rubric no pass rate, and links to exactly the runs that it counted", async (t) => {
    const page = await visit(t, "?days=7", { timezoneId: ZONES[0] });
    const card = region(page, "briefing");
    await card.getByRole("link", { name: "1 dead" }).waitFor();
    assert.doesNotMatch(await card.innerText(), /%/);
    assert.match(await card.innerText(), /Attempts a run\s+1\s/);
    assert.match(await page.locator(".tiles").innerText(), /1 attempt a run\s+Pass rate\s+–\s+Nothing graded/);

    const { since } = await daemon.api(`overview?days=7&zone=${ZONES[0]}`);
    await card.getByRole("link", { name: "2 runs" }).click();
    await listed(page, ["Use the old model", "What is due in Lisbon?"]);
    assert.equal(await page.getByLabel("Since", { exact: true }).inputValue(), since);
    await page.goBack();
    await card.getByRole("link", { name: "1 dead" }).click();
    await listed(page, ["Use the old model"]);
  });

  it("counts a paused agent's requests as waiting", async (t) => {
    await daemon.api("agents/docs/pause", {});
    for (const task of ["One", "Two", "Three"]) await daemon.submit("docs", task);
    const page = await visit(t, "");
    await region(page, "docs").getByText("3 waiting · 0 in progress").waitFor();
    await region(page, "docs").getByRole("link", { name: "3 runs" }).waitFor();
    assert.match(await page.locator(".tiles").innerText(), /Queue\s+3\s+0 in progress/);
  });
});
