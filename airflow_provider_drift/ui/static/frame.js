// Fits the pages into Airflow's frame.
//
// Airflow makes a new frame on each reload, and a browser cannot go back to what an earlier frame showed. So the
// frame keeps no history of its own: Airflow's address names the page, and the frame follows that address.
const PAGES = new URL("..", document.currentScript.src);
const TAB = /^.*?\/plugin\/drift(-run|-task)?(?=\/|$)/;
const [home, isTab] = window.frameElement ? (parent.location.pathname.match(TAB) ?? []) : [];
// The page with the form, while the answer to that form stands in its place.
let covered = null;

const pathOf = (url) => url.pathname + url.search + url.hash;
const isOurs = (url) => url.origin === PAGES.origin && url.pathname.startsWith(PAGES.pathname);

// Airflow 3.4 itself appends the path for the entry in the navigation. In a tab, its grid would carry a path or a
// query over to other runs and tasks.
function addressOf(url) {
  return url.href === frameElement.src ? home : home + (isTab ? "#" : "") + pathOf(url);
}

function addressed() {
  const { hash } = parent.location;
  const path = isTab ? hash.slice(1) : pathOf(parent.location).slice(home.length);
  const url = URL.canParse(path, PAGES.origin) && new URL(path, PAGES.origin);
  return url && isOurs(url) ? url : new URL(frameElement.src);
}

function show(url) {
  frameElement.dataset.asked = url.href;
  const isThisDocument = url.pathname === location.pathname && url.search === location.search;
  location.replace(url);
  if (isThisDocument && url.hash) location.reload();
}

function visit(url) {
  if (url.href !== location.href) parent.history.pushState(parent.history.state, "", addressOf(url));
  show(url);
}

function settle(url) {
  frameElement.dataset.asked = url.href;
  parent.history.replaceState(parent.history.state, "", addressOf(url));
}

function followAddress() {
  if (parent.location.pathname.match(TAB)?.[0] === home && addressed().href !== location.href) show(addressed());
}

function followLink(event) {
  const link = event.target.closest("a[href]");
  if (covered && event.target.closest("[data-back]")) {
    document.body.replaceWith(covered);
    covered = null;
  } else if (!link || link.target || event.ctrlKey || event.metaKey || event.shiftKey) {
    return;
  } else if (link.hasAttribute("download")) {
    // Before Airflow 3.4, the frame itself may not download.
    Object.assign(parent.document.createElement("a"), { href: link.href, download: link.download }).click();
  } else if (link.hasAttribute("data-airflow")) {
    // Followed as it is, the link would open a second Airflow inside the frame. Its router takes it instead.
    parent.history.pushState(null, "", link.href);
    parent.dispatchEvent(new PopStateEvent("popstate"));
  } else if (link.getAttribute("href").startsWith("#")) {
    location.replace(link.href);
  } else if (isOurs(link)) {
    visit(new URL(link.href));
  } else {
    return;
  }
  event.preventDefault();
}

async function send(event) {
  if (event.defaultPrevented) return;
  event.preventDefault();
  const { target: form, submitter } = event;
  const stated = (name) => submitter?.getAttribute(`form${name}`) ?? form.getAttribute(name);
  const url = new URL(stated("action") ?? "", location);
  const body = new URLSearchParams(new FormData(form, submitter));
  if (stated("method") !== "post") return visit(Object.assign(url, { search: body }));
  const { asked } = frameElement.dataset;
  try {
    const answer = await fetch(url, { method: "POST", body });
    // As in a browser's own tab, a link that was followed meanwhile wins.
    if (frameElement?.dataset.asked !== asked) return;
    if (answer.redirected) {
      settle(new URL(answer.url));
      // Airflow does not ask again for a run that it has seen end, so its header and grid would stay red.
      if (isTab && submitter?.hasAttribute("data-reruns")) parent.location.reload();
      else show(new URL(answer.url));
      return;
    }
    const page = new DOMParser().parseFromString(await answer.text(), "text/html");
    covered = document.body;
    covered.replaceWith(page.body);
    labelCells();
    scrollTo(0, 0);
  } catch {
    const text = "The server did not answer. Reload the page to see whether this was done.";
    form.before(Object.assign(document.createElement("p"), { className: "notice critical", role: "alert", textContent: text }));
  }
  form.ariaBusy = null;
}

if (home) {
  const root = document.documentElement;
  const airflow = parent.document.documentElement;
  root.dataset.frame = frameElement.title;
  const followTheme = () => (root.dataset.theme = airflow.classList.contains("dark") ? "dark" : "light");
  const watcher = new MutationObserver(followTheme);
  watcher.observe(airflow, { attributeFilter: ["class"] });
  followTheme();

  // A page that was asked for may answer from another address, and must not be asked for again.
  if ([location.href, frameElement.dataset.asked].includes(addressed().href)) {
    settle(location);
  } else {
    root.hidden = true;
    show(addressed());
  }
  const outer = parent;
  outer.addEventListener("popstate", followAddress);
  addEventListener("pagehide", () => {
    watcher.disconnect();
    outer.removeEventListener("popstate", followAddress);
  });
  addEventListener("click", followLink, { capture: true });
  addEventListener("submit", send);
}
