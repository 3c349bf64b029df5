// Part of timeline.js: a row for each thing or group of things, and a stretch for each layer.
// The columns are those of stack.js on their side: left and right run down, bottom and top across.

const LANE_GAP = 0.1; // of its height, on each side
const GAPS_UP_TO = 80;
const LEAST_SHARE = 1 / 1200; // of the window, so that no stretch that matters is under a pixel

function lanePainter({ rows, lines, charts }, report) {
  let view = null;

  function paint(next) {
    view = next;
    nameLayers(lines, view);
    const [left, right] = [view.firsts, view.lasts].map((counts) => Float64Array.from(counts));
    const gap = left.length <= GAPS_UP_TO ? LANE_GAP : 0;
    const down = (share) => left.map((first, i) => first + share * (right[i] - first));
    const data = { left, right, at: down(0.5), row: Int32Array.from(left.keys()) };
    [data.inner_left, data.inner_right] = [down(gap), down(1 - gap)];
    const width = view.end - view.start;
    // Far outside the window, a canvas loses precision.
    const near = (time) => Math.min(Math.max(time, view.start - 8 * width), view.end + 8 * width);
    lines.forEach((_, n) => {
      const { from, to, stressed } = view.layers[n] ?? { from: left.map(() => NaN), to: left };
      const least = stressed ? LEAST_SHARE * width : 0;
      data[`bottom${n}`] = Float64Array.from(from, near);
      data[`top${n}`] = Float64Array.from(to, (end, i) => near(Math.max(end, from[i] + least)));
    });
    rows.data = data;
    charts[0].y_range.setv({ start: Math.max(right.at(-1) ?? 0, 1), end: 0 });
  }

  rows.describe = (row, field) => {
    if (field === "time") return view.names[row];
    if (field === "note") return view.notes[row];
    const layer = view.layers[Number(field.match(/\d+/)[0])];
    if (!layer) return "";
    if (field.startsWith("label")) return layer.label;
    const [from, to] = [layer.from[row], layer.to[row]];
    if (isNaN(to - from)) return field.startsWith("mean") ? "–" : "";
    if (field.startsWith("range")) return elapsedSpan(from, to);
    return `${numberText((to - from) / 1000, 2)} s`;
  };
  onHiding(lines, () => report("hidden", hiddenLayers(lines, view)));
  return paint;
}
