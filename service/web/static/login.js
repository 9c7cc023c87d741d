const wanted = new URL(new URLSearchParams(location.search).get("next") ?? "/", location.origin);
const next = wanted.origin === location.origin ? wanted.href : "/";

async function signIn(token) {
  const headers = { Authorization: `Bearer ${token.trim().replace(/[^!-~]/g, "?")}`, "Stepsweep-Page": "1" };
  const response = await fetch("/login", { method: "POST", headers });
  if (response.ok) location.replace(next);
  else document.getElementById("refusal").textContent = (await response.json()).detail[0].message;
}

function useLink() {
  const token = location.hash.slice(1);
  history.replaceState(null, "", location.pathname + location.search);
  if (token) signIn(token);
  return token;
}

document.getElementById("sign-in").addEventListener("submit", (event) => {
  event.preventDefault();
  signIn(document.getElementById("token").value);
});
addEventListener("hashchange", useLink);
// A link from another site arrives without the cookie, which a request from this page does carry.
if (!useLink() && location.search) {
  fetch(next, { headers: { Accept: "text/html" }, redirect: "manual" }).then(({ ok }) => ok && location.replace(next));
}
