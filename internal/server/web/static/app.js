// Keeps the page current, and sends its buttons to the API.
const main = document.querySelector("main");
const notice = document.querySelector("#notice");
const unreachable = "The orchestrator is not answering, so this page may be out of date.";
let shown = main.innerHTML;

// Redrawing would take away what the reader is typing, selecting or reading.
function inUse() {
  const typed = [...main.querySelectorAll("input")].some((input) => input.value !== input.defaultValue);
  const scrolled = [...main.querySelectorAll(".tail")].some((log) => log.scrollTop !== 0);
  return typed || scrolled || main.querySelector("details[open]") || main.contains(document.activeElement) || !getSelection().isCollapsed;
}

async function redraw() {
  const response = await fetch(location.href);
  if (!response.ok) throw new Error(response.statusText);
  const fresh = new DOMParser().parseFromString(await response.text(), "text/html").querySelector("main");
  if (fresh.innerHTML !== shown && !inUse()) {
    shown = fresh.innerHTML;
    main.replaceChildren(...fresh.childNodes);
  }
}

async function poll() {
  try {
    if (!document.hidden) await redraw();
    if (notice.value === unreachable) notice.value = "";
  } catch {
    notice.value = unreachable;
  }
  setTimeout(poll, 3000);
}
setTimeout(poll, 3000);

document.addEventListener("submit", async (event) => {
  const { post, confirm: question } = event.submitter?.dataset ?? {};
  if (!post) return;
  event.preventDefault();
  if (question && !confirm(question)) return;
  const fields = [...new FormData(event.target)].filter(([, value]) => value !== "");
  try {
    const response = await fetch("/api/v1" + post, {
      method: "POST",
      headers: { "Content-Type": "application/json" },
      body: JSON.stringify(Object.fromEntries(fields)),
    });
    const reply = await response.json();
    if (!response.ok) notice.value = reply.detail;
    else if (post.endsWith("/diagnose")) location.assign("/sweeps/" + reply.sweep);
    else location.reload();
  } catch {
    notice.value = unreachable;
  }
});

for (const link of document.querySelectorAll("nav a")) {
  if (link.pathname === location.pathname) link.ariaCurrent = "page";
}
