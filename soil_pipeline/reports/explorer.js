// Shows the sites' totals over the months that the reader picks, and one site's series. explorer.py packs the data.
const form = document.getElementById("choice");
const chart = document.getElementById("series");
const sites = await unpacked(form.dataset.sites);
const everyMonth = sites.flatMap((site) => site.stretches.flatMap((stretch) => stretch.from.map(monthOf)));
const months = [...new Set(everyMonth)].sort();

form.site.append(...sites.map((site, position) => new Option(site.name, position)));
for (const select of [form.first, form.last]) {
  select.append(...months.map((month) => new Option(monthName(month), month)));
}
form.last.value = months.at(-1);
form.addEventListener("change", (event) => {
  if (form.first.value > form.last.value) {
    form.first.value = form.last.value = event.target.value;
  }
  show();
});
addEventListener("beforeprint", () => Plotly.relayout(chart, { width: 660 }));
addEventListener("afterprint", () => Plotly.relayout(chart, { width: null, autosize: true }));
show();

async function unpacked(text) {
  const bytes = Uint8Array.from(atob(text), (letter) => letter.charCodeAt(0));
  return new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"))).json();
}

function monthOf(day) {
  return day.slice(0, 7);
}

function monthName(month) {
  return new Date(`${month}-15`).toLocaleDateString("en", { month: "long", year: "numeric" });
}

function lastDayOf(month) {
  const [year, number] = month.split("-").map(Number);
  return new Date(Date.UTC(year, number, 0)).toISOString().slice(0, 10);
}

function written(value) {
  const size = Math.abs(value);
  const digits = size >= 100 ? 0 : size >= 10 ? 1 : size >= 1 ? 2 : 3;
  return value.toLocaleString("en", { minimumFractionDigits: digits, maximumFractionDigits: digits });
}

// One total for each unbroken stretch of the site's record that has any of those months.
function totalsOf(site, firstMonth, lastMonth) {
  return site.stretches.flatMap((stretch) => {
    const first = stretch.from.findIndex((day) => monthOf(day) >= firstMonth);
    const last = stretch.from.findLastIndex((day) => monthOf(day) <= lastMonth);
    if (first < 0 || last < first) return [];
    const total = stretch.totals.slice(first, last + 1).reduce((sum, month) => sum + month);
    const [low, high] = [stretch.lows[first][last - first], stretch.highs[first][last - first]];
    const [from, to] = [stretch.from[first], stretch.to[last]];
    const partial = from > `${firstMonth}-01` || to < lastDayOf(lastMonth);
    return [{ total: written(total), interval: `${written(low)} to ${written(high)}`, from, to, partial }];
  });
}

function show() {
  const [first, last, chosen] = [form.first.value, form.last.value, sites[form.site.value]];
  const body = document.getElementById("totals");
  body.replaceChildren();
  for (const site of sites) {
    const rows = totalsOf(site, first, last).map(({ total, interval, from, to, partial }) => (
      [`${total} (${interval})`, `${from} to ${to}${partial ? ": only part of these months" : ""}`]
    ));
    for (const cells of rows.length ? rows : [["", "no record"]]) {
      const row = body.insertRow();
      [site.name, ...cells].forEach((text, column) => {
        Object.assign(row.insertCell(), { textContent: text, className: column === 1 ? "number" : "" });
      });
    }
  }
  const own = totalsOf(chosen, first, last);
  const amounts = own.map(({ total, interval, from, to }) => (
    `${total} g C/m² from ${from} to ${to} (90% interval: ${interval})`
  ));
  const caveat = own.some(({ partial }) => partial) ? " That is only part of these months." : "";
  document.getElementById("answer").textContent =
    own.length ? `${chosen.name} gave off ${amounts.join("; ")}.${caveat}` : `${chosen.name} has no record then.`;
  draw(chosen.series, [own.at(0)?.from ?? `${first}-01`, `${own.at(-1)?.to ?? lastDayOf(last)} 23:59`]);
}

function draw(series, range) {
  const times = (steps) => steps.map((step) => new Date(series.start + step * series.step).toISOString());
  const flux = (values) => values.map((value) => value * series.unit);
  const x = times(series.flux.map((_, step) => step));
  const line = { x, mode: "lines", hovertemplate: "%{y:.2f}" };
  const band = { ...line, line: { width: 0 }, showlegend: false };
  const traces = series.pieces.flatMap(([start, stop], piece) => {
    const part = (values) => ({ x: x.slice(start, stop), y: flux(values.slice(start, stop)) });
    return [
      { ...band, ...part(series.low), name: "low" },
      { ...band, ...part(series.high), name: "90% interval", fill: "tonexty", fillcolor: "#1f6f8b33", showlegend: !piece },
      { ...line, ...part(series.flux), name: "flux", line: { color: "#1f6f8b", width: 1 }, showlegend: !piece },
    ];
  });
  const marker = { color: "#c8553d", size: series.read.length > 200 ? 2 : 7 };
  traces.push({ ...line, x: times(series.read), y: flux(series.readings), mode: "markers", name: "read", marker });
  const layout = {
    margin: { l: 45, r: 10, t: 30, b: 40 },
    hovermode: "x unified",
    legend: { orientation: "h", y: 1.12 },
    xaxis: { type: "date", range },
    yaxis: { title: { text: "µmol CO₂ m⁻² s⁻¹" }, rangemode: "tozero" },
  };
  Plotly.react(chart, traces, layout, { responsive: true, displayModeBar: false });
  document.getElementById("series-note").textContent =
    `${series.note} Times are UTC. Drag across the chart to zoom, and double-click to see it all.`;
}
