// The machine's own Chromium, and pages that record whatever goes wrong in them.

import { existsSync } from "node:fs";
import { delimiter, join } from "node:path";
import { chromium } from "playwright-core";

/** @import { Browser, BrowserContextOptions } from "playwright-core" */

const NAMES = ["chromium", "chromium-browser", "google-chrome"];

export function launch() {
  const folders = (process.env.PATH ?? "").split(delimiter);
  const executablePath = NAMES.flatMap((name) => folders.map((folder) => join(folder, name))).find(
    existsSync,
  );
  if (!executablePath) throw new Error(`PATH has none of ${NAMES.join(", ")}; install one`);
  return chromium.launch({ executablePath, args: ["--disable-gpu", "--disable-quic"] });
}

/**
 * A page with no cookies. Chromium reports a breach of the content security policy as a console error.
 * @param {Browser} browser @param {BrowserContextOptions} [options]
 */
export async function openPage(browser, options) {
  const page = await browser.newPage({ locale: "en-GB", timezoneId: "UTC", ...options });
  page.setDefaultTimeout(20_000);
  /** @type {string[]} */
  const errors = [];
  page.on("pageerror", (error) => errors.push(String(error)));
  page.on("console", (message) => message.type() === "error" && errors.push(message.text()));

  // To try a change to the dashboard without building the binary again.
  if (process.env.RATCHETD_ASSETS_FROM_DISK) {
    await page.route("**/assets/*", (route) =>
      route.fulfill({
        path: join(import.meta.dirname, "../../src/admin", new URL(route.request().url()).pathname),
      }),
    );
  }
  return { page, errors };
}
