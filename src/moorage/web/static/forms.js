// Comforts for forms. Every form works without them.

document.querySelector("[aria-invalid], [data-result]")?.focus();

document.addEventListener("keydown", (event) => {
  const search = document.querySelector("[type=search]");
  if (event.key !== "/" || !search || event.target.matches("input, textarea, select")) return;
  event.preventDefault();
  search.select();
  search.focus();
});

// A pre-flight takes a while, and a second click would send the form twice.
document.addEventListener("submit", (event) => {
  if (event.target.querySelector("[aria-busy]")) event.preventDefault();
  else if (!("download" in event.target.dataset)) event.submitter?.setAttribute("aria-busy", "true");
});

addEventListener("pageshow", () => {
  for (const button of document.querySelectorAll("[aria-busy]")) button.removeAttribute("aria-busy");
});

// The answer to a form takes a plain address in the history, so that Back and Reload never ask to send it again.
if (document.body.dataset.postedFrom) history.replaceState(null, "", document.body.dataset.postedFrom);
