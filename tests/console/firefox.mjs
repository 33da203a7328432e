// The main paths in a stock Firefox, over WebDriver BiDi. test_firefox.py sets the scene, and judges the files.

import { createRequire } from "node:module";

const [modules, executablePath, url] = process.argv.slice(2);
const puppeteer = createRequire(`${modules}/`)("puppeteer-core");
const browser = await puppeteer.launch({ browser: "firefox", executablePath, timeout: 120_000 });
try {
  const page = await browser.newPage();
  page.setDefaultTimeout(60_000);
  page.on("pageerror", (error) => { console.error(error); process.exitCode = 1; });
  await page.setViewport({ width: 1280, height: 800 });
  const says = (text) => page.waitForFunction((wanted) => document.body.innerText.includes(wanted), {}, text);
  const leave = (action) => Promise.all([page.waitForNavigation(), action]);
  const control = (name) => page.locator(`::-p-xpath((//a|//button)[normalize-space()="${name}"])`);
  const press = (name) => leave(control(name).click());

  await page.goto(url);
  await says("Live");
  console.log("watching");
  await says("Add coupons");

  await page.keyboard.press("/");
  await page.keyboard.type("coupons");
  await leave(page.keyboard.press("Enter"));
  await page.keyboard.press("j");
  await leave(page.keyboard.press("u"));
  await page.keyboard.press("j");
  await page.locator('[aria-label="a.py"]').click();
  await press("Undo 1 file");
  await says("Undid part of");

  await press("Review");
  await leave(page.locator('[aria-label="Keep a.py:1"]').click());
  await says("Nothing to review");

  await press("Findings");
  await page.keyboard.press("j");
  await page.keyboard.press("x");
  await leave(page.keyboard.press("Enter"));
  await press("Dismiss");

  await press("Settings");
  await page.locator('[name="audit.protected_paths"]').fill("../x");
  await control("Save").click();
  await says("leaves the workspace");
  await page.locator('[name="audit.protected_paths"]').fill("private/");
  await press("Save");

  await press("Tasks");
  await press("make it right");
  await press("Apply…");
  await press("Apply 1 file");
  await says("Applied the task");
} finally {
  await browser.close();
}
