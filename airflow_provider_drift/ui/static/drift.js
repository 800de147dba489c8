// The pages work without this script. It fits them into Airflow's frame.
const root = document.documentElement;
const airflow = window.frameElement?.ownerDocument.documentElement;
const REFRESH_MILLISECONDS = 4000;

if (airflow) {
  root.dataset.frame = frameElement.title;
  const followTheme = () => (root.dataset.theme = airflow.classList.contains("dark") ? "dark" : "light");
  const watcher = new MutationObserver(followTheme);
  watcher.observe(airflow, { attributeFilter: ["class"] });
  addEventListener("pagehide", () => watcher.disconnect());
  followTheme();
}

addEventListener("click", (event) => {
  if (event.target.closest("[data-back]")) history.back();
  const link = event.target.closest("a[data-airflow]");
  if (link && airflow && !(event.ctrlKey || event.metaKey || event.shiftKey)) {
    // Followed as it is, the link would open a second Airflow inside the frame. Its router takes it instead.
    event.preventDefault();
    parent.history.pushState(null, "", link.href);
    parent.dispatchEvent(new PopStateEvent("popstate"));
  }
});

addEventListener("DOMContentLoaded", () => {
  if (!document.querySelector("[data-refresh]")) return;
  // Not under the hands of someone who is reading.
  const timer = setTimeout(() => location.reload(), REFRESH_MILLISECONDS);
  for (const name of ["keydown", "pointerdown", "wheel"]) addEventListener(name, () => clearTimeout(timer));
});
