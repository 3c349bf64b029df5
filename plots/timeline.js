// The browser's half of timeline.py: puts a view's rows into the figures and reports gestures.
// lines.js, stack.js, lanes.js, node_map.js and elapsed.js follow it in one module.
// Times are the site's wall clock, in milliseconds as if it were UTC,
// or in a view that is `elapsed`, milliseconds since its start.

const MONTHS = "Jan Feb Mar Apr May Jun Jul Aug Sep Oct Nov Dec".split(" ");

export default function setUp(models) {
  const { root, range, lines, charts, navigator, handle, overview, shaded } = models;
  wrapLegends(charts, navigator.outer_width);
  if (root.timeline) return;
  let showing = false;
  // Returns whether the viewer made the change.
  const report = (type, detail) => !showing && (root.timeline.listener?.(type, detail), true);
  const sideways = models.cells ? mapPainter : lanePainter;
  const painter = models.lanes ? sideways : lines[0].bars ? stackPainter : linePainter;
  const paint = painter(models, report);

  function show(view) {
    showing = true;
    paint(view);
    wrapLegends(charts, navigator.outer_width);
    overview.data = view.overview;
    shaded.data = view.shaded;
    navigator.x_range.setv({ start: view.around[0], end: view.around[1] });
    range.setv({ start: view.start, end: view.end, reset_start: view.start, reset_end: view.end });
    // A box that fills the navigator has nowhere to move, so a drag there draws a new one.
    const fills = view.end - view.start > 0.98 * (view.around[1] - view.around[0]);
    handle.overlay.movable = fills ? "none" : "x";
    // Bokeh would undo a zoom on a double-click, back to a range from before these rows.
    for (const chart of charts) Bokeh.index.find_one(chart)?.state.clear();
    showing = false;
  }

  for (const edge of [range.properties.start, range.properties.end]) {
    edge.change.connect(() => report("zoom", [range.start, range.end]));
  }
  setStyle("background", charts[0].background_fill_color);
  setStyle("text", charts[0].title.text_color);
  setStyle("font", charts[0].title.text_font);
  root.timeline = { show, listener: null };
  window.dispatchEvent(new CustomEvent("clusteruse-timeline", { detail: root }));
}

// For the tooltip, which lies outside the figures.
function setStyle(name, value) {
  document.documentElement.style.setProperty(`--chart-${name}`, value);
}

function wrapLegends(charts, width) {
  for (const chart of charts) {
    const legend = chart.above.find((item) => item.type === "Legend");
    const shown = legend.items.filter((item) => item.visible);
    const widths = shown.map((item) => 45 + 6.5 * item.label.value.length);
    const [needs, room] = [widths.reduce((sum, each) => sum + each, 0), width - 52];
    legend.ncols = needs > room ? Math.max(2, Math.floor(room / Math.max(...widths))) : "auto";
  }
}

function numberText(value, places) {
  const digits = value < 1 ? { maximumSignificantDigits: 3 } : { maximumFractionDigits: places };
  return value.toLocaleString("en-US", digits);
}

function timeText(time, step) {
  const date = new Date(time);
  const day = `${date.getUTCDate()} ${MONTHS[date.getUTCMonth()]} ${date.getUTCFullYear()}`;
  const clock = (t) => new Date(t).toISOString().slice(11, t % 60000 ? 19 : 16);
  if (!step) return `${day} ${clock(time)}`;
  if (step < 864e5) return `${day} ${clock(time)} – ${clock(time + step)}`;
  return step === 864e5 ? day : `${step / 864e5} days from ${day}`;
}
