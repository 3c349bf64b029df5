// Part of timeline.js: layers as bars, one on another.

const BAR_GAP = 0.06; // of its width, on each side
const LONGEST_LABEL = 22;

function stackPainter({ rows, lines, charts }, report) {
  let view = null;

  function paint(next) {
    view = next;
    nameLayers(lines, view);
    pile();
  }

  // A hidden layer leaves no hole.
  function pile() {
    const [left, right] = [view.time, view.ends].map((times) => Float64Array.from(times));
    const across = (share) => left.map((t, i) => t + share * (right[i] - t));
    const data = { left, right, at: across(0.5), row: Int32Array.from(left.keys()) };
    [data.inner_left, data.inner_right] = [across(BAR_GAP), across(1 - BAR_GAP)];
    let tops = new Float64Array(left.length);
    lines.forEach(({ bars }, n) => {
      data[`bottom${n}`] = tops;
      if (bars.visible) tops = tops.map((top, i) => top + (view.layers[n].values[i] || 0));
      data[`top${n}`] = tops;
    });
    rows.data = data;
    charts[0].y_range.setv({ start: 0, end: 1.05 * (Math.max(...tops) || 1) });
  }

  rows.describe = (row, field) => {
    const number = (value) => numberText(value, value < 100 ? 1 : 0);
    if (field === "time" && view.elapsed) return elapsedSpan(view.time[row], view.ends[row]);
    if (field === "time") return `${spanText(view.time[row], view.ends[row])} (${view.zone})`;
    const known = view.layers.map((layer) => layer.values[row]).filter((value) => !isNaN(value));
    const total = known.length ? known.reduce((sum, value) => sum + value) : NaN;
    if (field === "note") return isNaN(total) ? "no data" : `${number(total)} in all`;
    const layer = view.layers[Number(field.match(/\d+/)[0])];
    if (!layer) return "";
    if (field.startsWith("label")) return layer.label;
    if (isNaN(total)) return "";
    if (isNaN(layer.values[row])) return field.startsWith("mean") ? "no data" : "";
    if (field.startsWith("mean")) return number(layer.values[row]);
    return total ? `${Math.round((100 * layer.values[row]) / total)}%` : "";
  };
  onHiding(lines, () => report("hidden", hiddenLayers(lines, view)) && pile());
  return paint;
}

function onHiding(lines, action) {
  for (const { bars } of lines) bars.properties.visible.change.connect(action);
}

function hiddenLayers(lines, { layers, series }) {
  return series.filter((_, n) => layers[n] && !lines[n].bars.visible);
}

function nameLayers(lines, { layers, series, hidden }) {
  lines.forEach(({ bars, item }, n) => {
    const layer = layers[n];
    item.visible = Boolean(layer);
    bars.visible = item.visible && !hidden.includes(series[n]);
    setStyle(`row${n}`, layer ? "table-row" : "none");
    if (!layer) return;
    const { label, color } = layer;
    const cut = label.length > LONGEST_LABEL;
    item.label = { value: cut ? `${label.slice(0, LONGEST_LABEL - 1)}…` : label };
    bars.glyph.fill_color = color;
    setStyle(`layer${n}`, color);
  });
}

function spanText(start, end) {
  if (end - start <= 864e5 && (end - start < 864e5 || start % 864e5 === 0)) {
    return timeText(start, end - start);
  }
  const edge = (time, back) => (time % 864e5 ? timeText(time) : timeText(time - back, 864e5));
  return `${edge(start, 0)} – ${edge(end, 864e5)}`;
}
