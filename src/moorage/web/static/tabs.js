// Tabs share one cookie, so a sign-in in one changes the session of all. Each page tells the others whose it is.

const { user } = document.body.dataset;
const who = document.querySelector(".who");

if (user) {
  const channel = new BroadcastChannel("session");
  channel.postMessage({ user, name: who.textContent, proof: document.querySelector("[name=proof]").value });
  channel.addEventListener("message", ({ data }) => {
    const isOther = data.user !== user;
    if (isOther && !document.querySelector("main form[data-draft]")) return location.reload();
    if (!isOther) for (const field of document.querySelectorAll("[name=proof]")) field.value = data.proof;
    if (who.textContent !== data.name) who.textContent = data.name;
    document.querySelector("#switched b").textContent = data.name;
    document.getElementById("switched").hidden = !isOther;
  });
}
