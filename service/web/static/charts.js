// Draws each `.chart` from the Vega-Lite beside it. When only the data changes, zoom and selection stay.
(() => {
  const themes = JSON.parse(document.getElementById("themes").textContent);
  const ERRORS_ONLY = 1; // Vega warns of every chart that has no data yet.
  const drawn = new WeakMap();
  let queue = Promise.resolve();

  async function draw(chart) {
    const { datasets, height, ...spec } = JSON.parse(chart.querySelector("script").textContent);
    const theme = document.documentElement.dataset.theme;
    const width = chart.clientWidth;
    const [form, data] = [JSON.stringify([spec, theme, width]), JSON.stringify(datasets)];
    const last = drawn.get(chart);
    const isBlank = !Object.values(datasets)[0].length;
    chart.classList.toggle("blank", isBlank);
    if (isBlank) return;
    if (last?.form === form) {
      if (last.data === data) return;
      for (const [name, rows] of Object.entries(datasets)) last.view.data(name, rows);
      await last.view.height(height).resize().runAsync();
      last.data = data;
    } else {
      last?.view.finalize();
      const config = structuredClone(themes[theme]);
      config.legend.columns = Math.max(2, Math.floor(width / 130));
      const sized = { ...spec, datasets, width, height, autosize: { type: "fit-x", contains: "padding" }, background: "transparent", config };
      // `ast` interprets expressions, so the page's policy need not allow eval.
      const options = { actions: false, renderer: "svg", ast: true, tooltip: { theme }, logLevel: ERRORS_ONLY };
      const { view } = await vegaEmbed(chart.querySelector(".plot"), sized, options);
      view.addEventListener("click", (_, item) => {
        if (item?.datum?.lr) chart.dispatchEvent(new CustomEvent("pick", { bubbles: true, detail: item.datum }));
      });
      drawn.set(chart, { view, form, data });
    }
  }

  function drawAll() {
    for (const chart of document.querySelectorAll(".chart")) {
      // A pause before each lets the browser paint those already drawn.
      queue = queue
        .then(() => new Promise((resolve) => setTimeout(resolve)))
        .then(() => draw(chart))
        .then(() => (chart.dataset.drawn = ""), console.error);
    }
  }

  let resizing;
  addEventListener("resize", () => {
    clearTimeout(resizing);
    resizing = setTimeout(drawAll, 150);
  });
  document.addEventListener("redraw", drawAll);
  drawAll();
})();
