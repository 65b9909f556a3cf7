// Keeps a page up to date. It asks for the same address again and changes only what differs,
// so focus, selections, open sections and what is being typed all survive. The server writes all markup.

const main = document.querySelector("main");
const PANEL_SECONDS = 30;
const RETRY_SECONDS = 5;
const panelsRead = new WeakMap();
let timer;
let newest = 0;

async function read(address) {
  const reply = await fetch(address, { signal: AbortSignal.timeout(60_000) });
  if (reply.redirected) location.reload(); // The session has ended.
  if (reply.redirected || reply.status === 429 || reply.status >= 500) throw new Error(reply.statusText);
  return new DOMParser().parseFromString(await reply.text(), "text/html");
}

function mend(old, fresh) {
  if (old.nodeType !== Node.ELEMENT_NODE) {
    if (old.nodeValue !== fresh.nodeValue) old.nodeValue = fresh.nodeValue;
    return;
  }
  for (const name of new Set([...old.getAttributeNames(), ...fresh.getAttributeNames()])) {
    const value = fresh.getAttribute(name);
    if (name === "open" || name === "aria-busy" || value === old.getAttribute(name)) continue;
    if (value === null) old.removeAttribute(name);
    else old.setAttribute(name, value);
  }
  if (!old.dataset.src) mendChildren(old, fresh);
}

function mendChildren(old, fresh) {
  const kind = (node) => `${node.nodeName}#${node.id ?? ""}`;
  const spare = Map.groupBy(old.childNodes, kind);
  const wanted = [...fresh.childNodes].map((node) => {
    const match = spare.get(kind(node))?.shift();
    if (match) mend(match, node);
    return match ?? node;
  });
  for (const node of [...spare.values()].flat()) node.remove();
  // To move an element would take its focus, so one that is in order stays, and the rest move around it.
  let place = old.firstChild;
  for (const node of wanted) {
    if (node.parentNode === old && node.nodeType === Node.ELEMENT_NODE) {
      while (place !== node && place.nodeType !== Node.ELEMENT_NODE) {
        place = place.nextSibling;
        place.previousSibling.remove();
      }
    }
    if (node === place) place = place.nextSibling;
    else old.insertBefore(node, place);
  }
}

// A panel must ask the cluster, which may be slow, so it has an address of its own.
async function fill(panel) {
  const last = panelsRead.get(panel);
  if (last?.src === panel.dataset.src && Date.now() < last.due) return;
  const now = { src: panel.dataset.src, due: Infinity };
  panelsRead.set(panel, now);
  try {
    const fresh = (await read(now.src)).getElementById(panel.id);
    if (fresh && panelsRead.get(panel) === now) mendChildren(panel, fresh);
    now.due = Date.now() + PANEL_SECONDS * 1000;
  } catch {
    now.due = Date.now() + RETRY_SECONDS * 1000;
  }
}

function rest(seconds) {
  clearTimeout(timer);
  if (seconds > 0) timer = setTimeout(() => document.hidden || refresh(), seconds * 1000);
}

function settle() {
  main.querySelectorAll("[data-src]").forEach(fill);
  rest(Number(main.dataset.poll));
}

async function refresh() {
  const turn = ++newest;
  clearTimeout(timer);
  const page = await read(location.href).catch(() => null);
  if (turn !== newest) return;
  const fresh = page?.querySelector("main");
  document.getElementById("offline").hidden = Boolean(fresh);
  if (!fresh) return rest(RETRY_SECONDS);
  document.title = page.title;
  mend(main, fresh);
  settle();
}

document.addEventListener("visibilitychange", () => document.hidden || !main.dataset.poll || refresh());

document.addEventListener("input", ({ target }) => {
  if (target.type !== "search") return;
  history.replaceState(null, "", `?${new URLSearchParams(new FormData(target.form))}`);
  newest++;
  rest(0.15);
});

settle();
