// The pages work without this script. It guards their forms and labels their tables for narrow screens.
const REFRESH_MILLISECONDS = 4000;

addEventListener("submit", (event) => {
  const form = event.target;
  if (form.method !== "post") return;
  if (form.ariaBusy) event.preventDefault();
  form.ariaBusy = "true";
});

addEventListener("pageshow", () => {
  for (const form of document.forms) {
    form.ariaBusy = null;
    if (form.method !== "get") continue;
    // After Back, a browser fills in what was last chosen, and not the filter that the page shows.
    form.autocomplete = "off";
    form.reset();
  }
});

addEventListener("click", (event) => {
  if (event.target.closest("[data-back]") && !event.defaultPrevented) history.back();
});

function labelCells() {
  for (const head of document.querySelectorAll("thead > tr")) {
    const labels = [...head.cells].flatMap((cell) => Array(cell.colSpan).fill(cell.textContent.trim()));
    for (const cell of head.closest("table").querySelectorAll(":scope > tbody > tr > td")) {
      const isBlank = !cell.textContent.trim();
      cell.dataset.label = isBlank ? "" : (labels[cell.cellIndex] ?? "");
    }
  }
}

addEventListener("DOMContentLoaded", () => {
  labelCells();
  if (!document.querySelector("[data-refresh]")) return;
  // Not under the hands of someone who is reading.
  const timer = setTimeout(() => location.reload(), REFRESH_MILLISECONDS);
  for (const name of ["keydown", "pointerdown", "wheel"]) addEventListener(name, () => clearTimeout(timer));
});
