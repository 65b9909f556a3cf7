// Keeps what was typed in a form, for this tab and this user, so that it outlasts a sign-in, Back and Reload.

const LARGE_UPLOAD = 100_000; // One that is larger is not stored again at each key.
const user = document.body.dataset.user;
const form = document.querySelector("main form[data-draft]");
const key = `draft ${user} ${location.pathname}${location.search}`;
const fields = [...(form?.elements ?? [])].filter(
  (field) => field.name && field.name !== "proof" && !field.matches("button, [data-secret]"),
);

const property = (field) => (field.type === "checkbox" ? "checked" : "value");

function save({ type }) {
  const draft = Object.fromEntries(fields.map((field) => [field.name, field[property(field)]]));
  if (type === "input" && draft.upload?.length > LARGE_UPLOAD) draft.upload = "";
  try {
    sessionStorage.setItem(key, JSON.stringify(draft));
  } catch {
    sessionStorage.setItem(key, JSON.stringify({ ...draft, upload: "" })); // The browser has no room for it.
  }
}

function restore() {
  const draft = JSON.parse(sessionStorage.getItem(key)) ?? {};
  for (const field of fields.filter(({ name }) => name in draft)) field[property(field)] = draft[field.name];
}

if (form) {
  const [visit] = performance.getEntriesByType("navigation");
  if (location.hash === "#kept" || visit.type !== "navigate") restore();
  else if (!document.body.dataset.postedFrom) sessionStorage.removeItem(key);
  form.addEventListener("input", save);
  form.addEventListener("submit", save);
}

if (location.hash === "#kept") history.replaceState(null, "", location.pathname + location.search);

document.querySelector(".account")?.addEventListener("submit", () => sessionStorage.clear());
