// The checks of .ci/browser, which generates the reports and passes their directory.
const assert = require("node:assert/strict");
const { pathToFileURL } = require("node:url");
const { chromium } = require("playwright-core");

const [directory, screenshotPath] = process.argv.slice(2);

// Runs `check` on the report `name`, which must send no request, open no dialog and log nothing.
async function checkReport(browser, name, check) {
  const page = await browser.newPage({ offline: true, viewport: { width: 1240, height: 1069 } });
  const url = pathToFileURL(`${directory}/${name}.html`).href;
  const errors = [];
  page.on("request", (request) => {
    if (request.url() !== url) errors.push(request.url());
  });
  page.on("console", (message) => errors.push(message.text()));
  page.on("pageerror", (error) => errors.push(error.message));
  page.on("dialog", (dialog) => {
    errors.push(dialog.message());
    dialog.dismiss();
  });
  await page.goto(url);
  await check(page);
  assert.deepEqual(errors, []);
  console.log(`ok: ${check.name}`);
}

async function checkCharts(page) {
  for (const name of ["Step times", "Time split", "Pipe use", "Ranks"]) {
    const chart = page.getByRole("img", { name });
    const { width, height } = await chart.locator("svg").boundingBox();
    assert(width > 400 && height > 150, `${name} is ${width} by ${height}`);
    assert((await chart.locator("rect").count()) >= 9, `${name} has no bars`);
  }
  const [diagnosis, overview] = await page.locator("dl").allInnerTexts();
  assert.match(diagnosis, /^Verdict\s+compute bound/);
  assert.match(overview, /Stragglers\s+rank 2 \(slow kernels/);
  if (screenshotPath) await page.screenshot({ path: screenshotPath });
}

// Clicks the heading `name` of `table`, and returns the cell texts of that column.
async function sortByColumn(table, name) {
  const headings = await table.locator("th").allInnerTexts();
  await table.getByRole("button", { name: new RegExp(`^${name}`) }).click();
  return table.locator(`td:nth-child(${headings.indexOf(name) + 1})`).allInnerTexts();
}

function parseMicroseconds(text) {
  const [value, unit] = text.split(" ");
  return parseFloat(value) * { µs: 1, ms: 1e3, s: 1e6 }[unit];
}

async function checkKernelSorting(page) {
  const table = page.getByRole("table", { name: "Kernels" });
  const names = await sortByColumn(table, "Kernel");
  assert(names.length >= 10);
  assert.deepEqual(names, names.toSorted(new Intl.Collator("en").compare));
  const means = (await sortByColumn(table, "Mean")).map(parseMicroseconds);
  assert.deepEqual(means, means.toSorted((a, b) => b - a));
  const reversedMeans = (await sortByColumn(table, "Mean")).map(parseMicroseconds);
  assert.deepEqual(reversedMeans, means.toReversed());
}

async function checkNarrowViewport(page) {
  await page.setViewportSize({ width: 400, height: 800 });
  assert((await page.evaluate(() => document.documentElement.scrollWidth)) <= 400);
}

async function checkMarkupEscaping(page) {
  assert.equal(await page.locator("h1").innerText(), "<i>markup");
  assert.equal(await page.locator("img").count(), 0);
  assert.equal(await page.locator("script").count(), 1);
  const kernels = await page.getByRole("table", { name: "Kernels" }).innerText();
  assert(kernels.includes("</svg><img src=x onerror=alert(1)></td><script>alert(2)</script>"));
  assert((await page.getByRole("img", { name: "Pipe use" }).textContent()).includes("</svg><img"));
}

async function main() {
  const browser = await chromium.launch({
    executablePath: process.env.CHROMIUM,
    args: ["--disable-gpu", "--disable-quic", "--disable-background-networking"],
  });
  try {
    for (const check of [checkCharts, checkKernelSorting, checkNarrowViewport]) {
      await checkReport(browser, "job", check);
    }
    await checkReport(browser, "markup", checkMarkupEscaping);
  } finally {
    await browser.close();
  }
}

main();
