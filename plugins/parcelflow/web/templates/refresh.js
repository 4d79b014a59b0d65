// A page refreshes itself in place. Nodes that stay are kept, and with them focus, scrolling and what is being typed.
const REFRESH_MS = 5000;
const NOTICE_MS = 12000;

const isSameKind = (one, other) => one.nodeName === other.nodeName && one.id === other.id;

function update(node, fresh) {
  if (node.isEqualNode(fresh)) return;
  if (node.nodeType !== Node.ELEMENT_NODE) {
    node.nodeValue = fresh.nodeValue;
    return;
  }
  for (const name of new Set([...node.getAttributeNames(), ...fresh.getAttributeNames()])) {
    if (name === "open" || node.getAttribute(name) === fresh.getAttribute(name)) continue;
    if (fresh.hasAttribute(name)) node.setAttribute(name, fresh.getAttribute(name));
    else node.removeAttribute(name);
  }
  updateChildren(node, [...fresh.childNodes]);
}

// A node that is moved loses its focus, so the children that stay are never moved: the others go or come round them.
function updateChildren(node, wanted) {
  let child = node.firstChild;
  for (const fresh of wanted) {
    let match = child;
    while (match && !isSameKind(match, fresh)) match = fresh.id || !match.id ? match.nextSibling : null;
    if (!match) {
      node.insertBefore(fresh, child);
      continue;
    }
    while (child !== match) child = removed(child);
    update(match, fresh);
    child = match.nextSibling;
  }
  while (child) child = removed(child);
}

function removed(child) {
  const next = child.nextSibling;
  child.remove();
  return next;
}

async function refresh() {
  const reply = await fetch(location.href, { headers: { "X-Refresh": "yes" } }).catch(() => null);
  if ("error" in document.body.dataset) return reply?.ok && location.reload();
  document.getElementById("stale").hidden = Boolean(reply?.ok);
  if (reply?.ok) {
    const html = await reply.text();
    const fresh = new DOMParser().parseFromString(html.slice(html.indexOf("\n<body")), "text/html");
    update(document.querySelector("main"), fresh.querySelector("main"));
    // What an action said would happen next has probably happened by now.
    if (performance.now() > NOTICE_MS) document.getElementById("notice")?.remove();
  }
}

async function keepRefreshing() {
  if (!("refreshes" in document.body.dataset)) return;
  try {
    if (!document.hidden) await refresh();
  } finally {
    setTimeout(keepRefreshing, REFRESH_MS);
  }
}
setTimeout(keepRefreshing, REFRESH_MS);
