// The form and the YAML view edit one spec. The service checks it after each change, so no rule is repeated here.
const byId = (id) => document.getElementById(id);
const field = (name) => document.querySelector(`#new [data-field="${CSS.escape(name)}"]`);
let spec, tasks, optimizers, checkTimer;
let latestCheck = 0;

function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

const keysOf = (path) => path.split(/[.[\]]+/).filter(Boolean);
const valueAt = (path) => keysOf(path).reduce((parent, key) => parent?.[key], spec);

function setValue(path, value) {
  const keys = keysOf(path);
  const last = keys.pop();
  const parent = keys.reduce((each, key) => each[key], spec);
  if (value === undefined) delete parent[last];
  else parent[last] = value;
}

function asText(value) {
  if (value?.min) return `${value.min} to ${value.max}${value.points ? `, ${value.points} points` : ""}`;
  if (Array.isArray(value)) return value.join(", ") + (value.length === 1 ? "," : "");
  return value && typeof value === "object" ? JSON.stringify(value) : String(value ?? "");
}

function fromText(text, path) {
  if (!text) return undefined;
  if (/(^|\.)(name|label|model|data|target_column)$/.test(path)) return text;
  const range = text.match(/^(\S+) to ([^\s,]+)(?:,? *(\d+)(?: points)?)?$/);
  if (range) return { min: range[1], max: range[2], points: range[3] };
  try {
    return JSON.parse(text);
  } catch {
    return text.includes(",") ? text.split(",").map((part) => part.trim()).filter(Boolean) : text;
  }
}

function input(label, path, fallback, title = "") {
  const control =
    typeof fallback === "boolean"
      ? element("select", {}, new Option(`${fallback} (default)`, ""), new Option(!fallback, !fallback))
      : element("input", { placeholder: asText(fallback).replace(/,$|^\{\}$/, "") });
  control.dataset.field = path;
  control.value = valueAt(path) === fallback ? "" : asText(valueAt(path));
  return element("label", { title }, label, control);
}

function fillSelect(select, names, current) {
  select.replaceChildren(...[...new Set([...names, current ?? names[0]])].map((name) => new Option(name, name)));
  select.value = current ?? "";
}

function showTask() {
  const model = tasks.models.find(({ name }) => name === spec.task.model.toLowerCase() || name === spec.task.model);
  const keys = model?.keys ?? ["options"];
  fillSelect(field("task.model"), tasks.models.map(({ name }) => name), model?.name ?? spec.task.model);
  fillSelect(field("task.data"), tasks.data.map(({ name }) => name), spec.task.data);
  field("task.data").disabled = !keys.includes("data");
  const others = keys.filter((key) => key !== "data");
  byId("task-keys").replaceChildren(...others.map((key) => input(key, `task.${key}`, tasks.keys[key].default, tasks.keys[key].description)));
  for (const key of ["seeds", "steps", "batch_size"]) field(key).placeholder = model?.[key] ?? "";
}

function methodRow(method, index) {
  const info = optimizers.find(({ name }) => name.toLowerCase() === method.name.toLowerCase());
  const path = `optimizers[${index}]`;
  const options = Object.entries(info?.options ?? {}).map(([key, fallback]) =>
    input(key, `${path}.${key}`, method.name === "kate" && key === "delta" ? "auto or 1e-4" : fallback),
  );
  const remove = element("button", { type: "button", className: "quiet", ariaLabel: `Remove ${method.name}` }, "Remove");
  remove.onclick = () => change(() => spec.optimizers.splice(index, 1));
  const summary = element("summary", {}, element("b", {}, method.name), " ", element("span", { className: "hint" }, info?.summary ?? ""));
  summary.dataset.field = path;
  const inputs = [input("label", `${path}.label`, method.name), input("lr", `${path}.lr`, "as below"), ...options];
  const details = element("details", { open: Object.keys(method).length > 1 }, summary, element("div", { className: "fields" }, ...inputs));
  return element("div", { className: "method" }, details, remove);
}

function showForm() {
  showTask();
  byId("methods").replaceChildren(...spec.optimizers.map(methodRow));
  for (const key of ["name", "lr", "seeds", "steps", "batch_size", "metric", "priority"]) field(key).value = asText(spec[key]);
}

function change(edit) {
  edit();
  showForm();
  checkSoon();
}

function showMistakes(mistakes) {
  for (const old of document.querySelectorAll("#new .mistake")) old.remove();
  for (const old of document.querySelectorAll("[aria-invalid]")) old.removeAttribute("aria-invalid");
  for (const { field: path, message } of mistakes) {
    const nearest = [...path.matchAll(/[.[]|$/g)].reverse().map(({ index }) => field(path.slice(0, index)));
    const control = nearest.find((each) => each && !each.closest("[hidden]"));
    const note = element("span", { className: "mistake lines" }, control?.dataset.field === path || !path ? message : `${path}: ${message}`);
    control?.setAttribute("aria-invalid", "true");
    control?.closest("details")?.setAttribute("open", "");
    if (control) control.after(note);
    else (byId("yaml-view").hidden ? byId("outlook") : byId("yaml")).after(note);
  }
}

function refuse(error) {
  byId("outlook").textContent = `Not ready. ${error.message.split("\n")[0].slice(0, 120)}`;
  byId("task-summary").textContent = "";
  showMistakes(error.mistakes ?? [{ field: "", message: error.message }]);
}

// Resolves to whether the spec is sound.
async function check() {
  clearTimeout(checkTimer);
  const turn = ++latestCheck;
  const isYaml = !byId("yaml-view").hidden;
  const body = isYaml ? [byId("yaml").value, "application/yaml"] : [JSON.stringify(spec)];
  byId("outlook").textContent = "Checking…";
  try {
    const checked = await call("POST", "/api/v1/sweeps/check", ...body);
    if (turn !== latestCheck) return false;
    if (isYaml) spec = checked.spec;
    else byId("yaml").value = checked.yaml;
    const { seeds, view, settings } = checked.plan;
    const seedCount = `${seeds.length} seed${seeds.length > 1 ? "s" : ""}`;
    byId("outlook").textContent = `${checked.estimated ? "About " : ""}${checked.runs.toLocaleString("en")} runs over ${seedCount}, scored by ${[...new Set(settings.map((each) => each.view.metric ?? view.metric))].join(" and ")}.`;
    byId("task-summary").textContent = [settings[0].summary, ...settings[0].notes].join(". ");
    showMistakes([]);
    return true;
  } catch (error) {
    if (turn === latestCheck) refuse(error);
    return false;
  }
}

function checkSoon() {
  clearTimeout(checkTimer);
  checkTimer = setTimeout(check, 300);
}

// The form holds one task, and a list of optimizers.
const fitsForm = () => Boolean(spec.task && spec.optimizers);

async function showView(wantsYaml) {
  // Broken YAML has no form, so it stays in view. A broken form is still JSON, which is YAML too.
  if (!(await check())) {
    if (!byId("yaml-view").hidden) return;
    byId("yaml").value = JSON.stringify(spec, null, 2);
  }
  const isYaml = wantsYaml || !fitsForm();
  if (isYaml && !wantsYaml) showAlert("This spec has no form; edit it as YAML.");
  byId("yaml-view").hidden = !isYaml;
  byId("form-view").hidden = isYaml;
  byId("show-yaml").ariaPressed = isYaml;
  byId("show-form").ariaPressed = !isYaml;
  if (!isYaml) showForm();
}

function onInput({ target }) {
  const path = target.dataset.field;
  if (target.closest("#timing")) return;
  if (path === "optimizers") {
    const name = target.value;
    const twins = spec.optimizers.filter((each) => each.name === name).length;
    target.value = "";
    change(() => spec.optimizers.push(twins ? { name, label: `${name}-${twins + 1}` } : { name }));
  } else if (path === "task.model") {
    const { keys } = tasks.models.find(({ name }) => name === target.value);
    const kept = Object.entries({ data: field("task.data").value, ...spec.task }).filter(([key, value]) => keys.includes(key) && value !== "");
    change(() => (spec.task = { model: target.value, ...Object.fromEntries(kept) }));
  } else {
    if (path) setValue(path, fromText(target.value.trim(), path));
    if (path === "steps") delete spec.epochs;
    checkSoon();
  }
}

async function submit(event) {
  event.preventDefault();
  byId("start").disabled = true;
  if (await check()) {
    const timing = Object.fromEntries([...new FormData(byId("new"))].filter(([, value]) => value));
    const [kind, body] = byId("timing") ? ["schedules", { ...timing, spec }] : ["sweeps", spec];
    await call("POST", `/api/v1/${kind}`, JSON.stringify(body)).then(({ id }) => location.assign(`/${kind}/${id}`), refuse);
  }
  byId("start").disabled = false;
}

async function start() {
  spec = JSON.parse(byId("first-spec").textContent);
  [tasks, optimizers] = await Promise.all(["tasks", "optimizers"].map((name) => call("GET", `/api/v1/${name}`)));
  byId("add-method").append(...optimizers.map(({ name }) => new Option(name, name)));
  if (byId("timing")) field("timezone").value = Intl.DateTimeFormat().resolvedOptions().timeZone;
  byId("new").addEventListener("input", onInput);
  byId("new").addEventListener("submit", submit);
  byId("show-form").onclick = () => showView(false);
  byId("show-yaml").onclick = () => showView(true);
  if (fitsForm()) showForm();
  else await showView(true);
  byId("new").inert = false;
  check();
}

// Waits for app.js, whose `call` this uses.
addEventListener("DOMContentLoaded", () => byId("new") && start().catch((error) => showAlert(error.message)));
