// What every page does: buttons call the API, controls live in the address, and live parts renew themselves.
const alertBox = document.getElementById("alert");
const lastFromServer = new Map([...document.querySelectorAll("[data-live]")].map((part) => [part.id, part.innerHTML]));
let latestRefresh = 0;
let refreshTimer;

function showAlert(message) {
  alertBox.textContent = message;
  alertBox.hidden = !message;
}

// Resolves to the answer's JSON. A refusal is thrown with its `mistakes`.
async function call(method, url, body, type = "application/json") {
  const response = await fetch(url, { method, body, headers: { "Stepsweep-Page": "1", "Content-Type": type } });
  const answer = response.status === 204 ? {} : await response.json();
  if (response.ok) return answer;
  const text = answer.detail.map(({ field, message }) => (field ? `${field}: ${message}` : message)).join("\n");
  throw Object.assign(new Error(text), { mistakes: answer.detail });
}

async function attempt(button, work) {
  button.disabled = true;
  try {
    showAlert("");
    await work();
  } catch (error) {
    showAlert(error.message);
  }
  button.disabled = false;
}

function showLocalTimes() {
  for (const time of document.querySelectorAll("time")) {
    time.textContent = new Date(time.dateTime).toLocaleString([], { dateStyle: "medium", timeStyle: "short" });
  }
}

function renew(part, fresh) {
  const focused = part.contains(document.activeElement) ? document.activeElement : null;
  const focusable = () => [...part.querySelectorAll("a, button, select, [tabindex]")];
  const [position, scrolled] = [focusable().indexOf(focused), part.querySelector(".scroll")?.scrollLeft];
  // Charts are moved over rather than made anew, to keep their zoom.
  const charts = new Map([...part.querySelectorAll(".chart")].map((chart) => [chart.id, chart]));
  lastFromServer.set(part.id, (part.innerHTML = fresh.innerHTML));
  part.hidden = fresh.hidden;
  for (const chart of part.querySelectorAll(".chart")) chart.replaceWith(charts.get(chart.id) ?? chart);
  part.querySelector(".scroll")?.scrollTo(scrolled ?? 0, 0);
  focusable()[position]?.focus({ preventScroll: true });
}

async function refresh(isByUser = false) {
  const turn = ++latestRefresh;
  const response = await fetch(location.href, { headers: { Accept: "text/html" } }).catch(() => null);
  const text = await response?.text();
  if (turn !== latestRefresh) return;
  if (response?.redirected || response?.status === 404) return location.reload();
  if (response?.ok) {
    const page = new DOMParser().parseFromString(text, "text/html");
    for (const fresh of page.querySelectorAll("[data-live]")) {
      const part = document.getElementById(fresh.id);
      const isInUse = !isByUser && part?.contains(document.activeElement) && document.activeElement.matches("select");
      if (part && !isInUse && fresh.innerHTML !== lastFromServer.get(fresh.id)) renew(part, fresh);
    }
    for (const fresh of page.querySelectorAll(".chart")) {
      const script = document.getElementById(fresh.id)?.querySelector("script");
      if (script) script.textContent = fresh.querySelector("script").textContent;
    }
    document.querySelector("main").dataset.refresh = page.querySelector("main").dataset.refresh;
    showLocalTimes();
    document.dispatchEvent(new Event("redraw"));
  }
  const outage = "The service is not answering. This page keeps trying.";
  if (!response?.ok) showAlert(outage);
  else if (alertBox.textContent === outage) showAlert("");
  scheduleRefresh();
}

function scheduleRefresh() {
  const seconds = Number(document.querySelector("main").dataset.refresh);
  clearTimeout(refreshTimer);
  if (seconds) refreshTimer = setTimeout(() => (document.hidden ? scheduleRefresh() : refresh()), 1000 * seconds);
}

function changeView(changes) {
  const url = new URL(location);
  for (const [name, value] of Object.entries({ page: "", ...changes })) {
    if (value === "") url.searchParams.delete(name);
    else url.searchParams.set(name, value);
  }
  history.replaceState(null, "", url);
  return refresh(true);
}

document.addEventListener("input", ({ target }) => {
  if (!target.closest("[data-view]") || !target.checkValidity()) return;
  const value = target.type === "checkbox" && !target.checked ? "" : target.value;
  // A step size belongs to its method, and a method to its setting.
  const related = { method: { lr: "" }, panel: { method: "", lr: "" }, lr: { method: target.form.elements.method?.value } };
  // There is one way at a time to set the target.
  const otherWays = ["tolerance", "within"].includes(target.name) && { tolerance: "", within: "", target: "" };
  changeView({ ...related[target.name], ...otherWays, [target.name]: value });
});

document.addEventListener("pick", async ({ target, detail }) => {
  if (!target.closest(".pickable")) return;
  await changeView({ method: detail.index, lr: detail.lr });
  document.getElementById("training").scrollIntoView({ behavior: "smooth", block: "nearest" });
});

document.addEventListener("click", ({ target }) => {
  const { call: request, then, confirm: question, body } = target.dataset ?? {};
  if (!request || (question && !confirm(question))) return;
  attempt(target, async () => {
    if (then) clearTimeout(refreshTimer);
    const answer = await call(...request.split(" "), body);
    if (then) location.assign(then.replace("{id}", answer.id));
    else await refresh(true);
  });
});

const forms = {
  async upload({ file, name }) {
    const query = new URLSearchParams({ name: name || file.name });
    await call("POST", `/api/v1/datasets?${query}`, file, "application/octet-stream");
    location.assign(`/data?${query}`);
  },
  async "edit-schedule"({ spec, keep, ...timing }, form) {
    const checked = await call("POST", "/api/v1/sweeps/check", spec, "application/yaml");
    await call("PATCH", form.dataset.url, JSON.stringify({ ...timing, keep: keep || 0, spec: checked.spec }));
    location.reload();
  },
};

document.addEventListener("submit", (event) => {
  const form = event.target;
  const handle = forms[form.getAttribute("id")];
  if (handle || form.matches("[data-view]")) event.preventDefault();
  if (handle) attempt(event.submitter, () => handle(Object.fromEntries(new FormData(form)), form));
});

document.getElementById("theme").addEventListener("click", () => {
  const theme = document.documentElement.dataset.theme === "dark" ? "light" : "dark";
  localStorage.setItem("theme", (document.documentElement.dataset.theme = theme));
  document.dispatchEvent(new Event("redraw"));
});

showLocalTimes();
scheduleRefresh();
