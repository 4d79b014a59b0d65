// These pages live in a frame of Airflow's UI, with which they share an origin.
const root = document.documentElement.dataset.root;
const isFramed = window.parent !== window;

function followTheme() {
  const isDark = isFramed
    ? parent.document.documentElement.classList.contains("dark")
    : matchMedia("(prefers-color-scheme: dark)").matches;
  document.documentElement.classList.toggle("dark", isDark);
}

// The browser shows Airflow's address, not the frame's. So ours is kept after its #, and a new frame goes there.
function shareAddress() {
  const address = location.href.slice(location.origin.length + root.length);
  const wanted = new URL(root + parent.location.hash.slice(1), location.href);
  const isNewFrame = !frameElement.dataset.visited;
  frameElement.dataset.visited = "yes";
  if (isNewFrame && wanted.href.startsWith(`${location.origin}${root}/`) && wanted.href !== location.href) {
    location.replace(wanted);
  } else {
    parent.history.replaceState(parent.history.state, "", `${parent.location.pathname}#${address}`);
  }
}

// Airflow's sandbox lets the frame neither download nor open a window, so a link in Airflow's own page does it.
function clickOutside(href, attributes) {
  Object.assign(parent.document.createElement("a"), { href }, attributes).click();
}

function followLink(event) {
  const link = event.target.closest("a[data-airflow], a[download], a[data-new-window]");
  if (!link || event.ctrlKey || event.metaKey) return;
  event.preventDefault();
  if (link.hasAttribute("download")) {
    clickOutside(link.href, { download: "" });
  } else if (link.hasAttribute("data-new-window")) {
    clickOutside(link.href, { target: "_blank" });
  } else if (isFramed) {
    // The frame may not navigate Airflow's window either, but Airflow's router follows its history.
    parent.history.pushState(null, "", link.href);
    parent.dispatchEvent(new PopStateEvent("popstate"));
  } else {
    location.assign(link.href);
  }
}

followTheme();
if (isFramed) {
  new MutationObserver(followTheme).observe(parent.document.documentElement, { attributeFilter: ["class"] });
}
addEventListener("click", followLink);
addEventListener("DOMContentLoaded", () => {
  if (document.body.dataset.address) history.replaceState(null, "", document.body.dataset.address);
  if (isFramed) shareAddress();
});
