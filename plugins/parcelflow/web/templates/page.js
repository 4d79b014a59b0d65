// Follow Airflow's theme. Its pages and ours share an origin.
function followTheme() {
  const framed = window.parent !== window;
  const dark = framed
    ? parent.document.documentElement.classList.contains("dark")
    : matchMedia("(prefers-color-scheme: dark)").matches;
  document.documentElement.classList.toggle("dark", dark);
}
followTheme();
if (window.parent !== window) {
  new MutationObserver(followTheme).observe(parent.document.documentElement, { attributeFilter: ["class"] });
}

// Replace each live part that has changed, unless someone is selecting or typing in it.
async function refresh() {
  const source = document.body.dataset.source;
  if (!source) return;
  if (!document.hidden) {
    const reply = await fetch(source === "self" ? location.href : source).catch(() => null);
    document.getElementById("stale").hidden = Boolean(reply?.ok);
    if (reply?.ok) {
      const html = await reply.text();
      const fresh = new DOMParser().parseFromString(html.slice(html.lastIndexOf("<body")), "text/html");
      if (fresh.querySelector("[data-live]") && !document.querySelector("[data-live]")) return location.reload();
      for (const part of document.querySelectorAll("[data-live]")) {
        const next = fresh.getElementById(part.id);
        const selecting = !getSelection().isCollapsed && part.contains(getSelection().anchorNode);
        if (next && !selecting && !next.isEqualNode(part)) part.replaceWith(next);
      }
    }
  }
  setTimeout(refresh, 5000);
}
setTimeout(refresh, 5000);

// The frame may not navigate Airflow's window, but Airflow's router follows its history.
addEventListener("click", (event) => {
  const link = event.target.closest("a[data-airflow]");
  if (link && window.parent !== window) {
    event.preventDefault();
    parent.history.pushState(null, "", link.href);
    parent.dispatchEvent(new PopStateEvent("popstate"));
  }
});
