"""Each chart, defined once as Vega-Lite, for pages, reports, notebooks and files."""
