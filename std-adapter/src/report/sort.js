// A click on a heading sorts by its column: numbers from the greatest, text from A. A second reverses.
const collator = new Intl.Collator("en", { numeric: true });
for (const button of document.querySelectorAll("th button")) {
  const heading = button.parentElement;
  const table = heading.closest("table");
  const isNumeric = heading.classList.contains("n");
  const cell = (row) => row.cells[heading.cellIndex];
  const number = (row) => Number(cell(row).dataset.n ?? -Number.MAX_VALUE);
  const compare = (a, b) =>
    isNumeric ? number(a) - number(b) : collator.compare(cell(a).textContent, cell(b).textContent);
  button.addEventListener("click", () => {
    const before = heading.getAttribute("aria-sort");
    const descends = before ? before === "ascending" : isNumeric;
    table.querySelector("[aria-sort]")?.removeAttribute("aria-sort");
    heading.setAttribute("aria-sort", descends ? "descending" : "ascending");
    const [body] = table.tBodies;
    body.append(...[...body.rows].sort((a, b) => (descends ? compare(b, a) : compare(a, b))));
  });
}
