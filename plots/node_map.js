// Part of timeline.js: a row for each node or group of nodes, and a cell for each bucket of time.

const SHADES = 20; // neighbours of one shade are drawn as one
const LEAST_MARK = 0.5; // the opacity of a mark that fills next to none of its cell
const NAME_HEIGHT = 24;
const LONGEST_NAME = 16;

function mapPainter({ rows, lines, charts }, report) {
  let view = null;

  function paint(next) {
    view = next;
    nameLayers(lines, view);
    const count = view.names.length;
    const left = Float64Array.from(view.names.keys());
    rows.data = { left, right: left.map((row) => row + 1), at: left, row: Int32Array.from(left) };
    lines.forEach(({ bars }, n) => (bars.data_source.data = cells(view.layers[n], n > 0)));
    const [chart] = charts;
    const every = Math.ceil((count * NAME_HEIGHT) / (chart.height - 100));
    chart.left[0].ticker.ticks = [...left].filter((row) => row % every === 0).map((row) => row + 0.5);
    chart.y_range.setv({ start: count, end: 0 });
  }

  function cells(layer, isMark) {
    const data = { left: [], right: [], top: [], bottom: [], alpha: [] };
    const width = view.time.length;
    const gap = view.names.length <= GAPS_UP_TO ? LANE_GAP / 2 : 0;
    const shade = (place) => Math.ceil((SHADES * layer.shares[place]) / 100) / SHADES;
    for (let place = 0; place < (layer?.shares.length ?? 0); place++) {
      const [row, column, strength] = [Math.floor(place / width), place % width, shade(place)];
      if (!(strength > 0)) continue;
      if (column === 0 || shade(place - 1) !== strength) {
        data.left.push(view.time[column]);
        data.right.push(0);
        data.top.push(row + gap);
        data.bottom.push(row + 1 - gap);
        data.alpha.push(isMark ? LEAST_MARK + (1 - LEAST_MARK) * strength : 0.08 + 0.72 * strength);
      }
      data.right[data.right.length - 1] = view.ends[column];
    }
    return data;
  }

  rows.nameAt = (tick) => {
    const name = view?.firsts[Math.floor(tick)] ?? "";
    // Bokeh would take text between two $$ for a formula.
    return (name.length > LONGEST_NAME ? `…${name.slice(1 - LONGEST_NAME)}` : name).replaceAll("$", "$\u2060");
  };
  rows.describe = (row, field, { x }) => {
    const column = Math.max(view.time.findLastIndex((time) => time <= x), 0);
    const place = row * view.time.length + column;
    if (field === "time") return `${view.names[row]} · ${spanText(view.time[column], view.ends[column])}`;
    if (field === "note") return view.notes[view.noted[place]];
    const layer = view.layers[Number(field.match(/\d+/)[0])];
    if (!layer || field.startsWith("range")) return "";
    if (field.startsWith("label")) return layer.label;
    return isNaN(layer.shares[place]) ? "no data" : `${layer.shares[place]}%`;
  };
  onHiding(lines, () => report("hidden", hiddenLayers(lines, view)));
  return paint;
}
