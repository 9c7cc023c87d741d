// The import form: the file is sent once to learn its columns, and again with the user's choices.
(() => {
  const [form, picker, choices, others, size] = ["import", "table", "choices", "others", "size"].map((id) => document.getElementById(id));
  const roles = ["lr", "metric", "method", "seed"].map((name) => form.elements[name]);

  function send(path, query) {
    const [file] = picker.files;
    query.set("filename", file.name.slice(-150));
    return call("POST", `/api/v1/sweeps/import${path}?${query}`, file, "application/octet-stream");
  }

  function rowOf({ name, distinct, examples }) {
    const row = document.getElementById("other").content.firstElementChild.cloneNode(true);
    row.cells[0].textContent = row.dataset.column = name;
    row.querySelector("select").ariaLabel = `Use of ${name}`;
    row.cells[2].textContent = `${distinct.toLocaleString()}: ${examples.join(", ")}${distinct > examples.length ? ", …" : ""}`;
    return row;
  }

  function hideThoseWithARole() {
    for (const row of others.rows) row.hidden = roles.some((role) => role.value === row.dataset.column);
  }

  function offer({ rows, columns, suggested }) {
    size.textContent = `${rows.toLocaleString()} rows`;
    for (const role of roles) {
      const fitting = columns.filter((column) => column.numeric || !("numeric" in role.dataset));
      role.replaceChildren(new Option(role.required ? "choose" : "none", ""), ...fitting.map(({ name }) => new Option(name, name)));
      role.value = fitting.some(({ name }) => name === suggested[role.name]) ? suggested[role.name] : "";
    }
    const varying = columns.filter((column) => column.distinct > 1).sort((one, other) => one.distinct - other.distinct);
    others.replaceChildren(...varying.map(rowOf));
    hideThoseWithARole();
    choices.hidden = false;
  }

  form.addEventListener("change", ({ target }) => {
    if (target !== picker) return hideThoseWithARole();
    choices.hidden = true;
    size.textContent = "";
    if (picker.files.length) attempt(picker, async () => offer(await send("/columns", new URLSearchParams())));
  });

  form.addEventListener("submit", (event) => {
    event.preventDefault();
    const query = new URLSearchParams([...new FormData(form)].filter(([, value]) => value));
    for (const row of others.rows) {
      const use = row.querySelector("select").value;
      if (use && !row.hidden) query.append(use, row.dataset.column);
    }
    const button = form.querySelector(".primary");
    attempt(button, async () => {
      const sweep = await send("", query);
      location.assign(`/sweeps/${sweep.id}`);
      await new Promise(() => {}); // The button stays off while the page changes, or a second click would import again.
    });
  });
})();
