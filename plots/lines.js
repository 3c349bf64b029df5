// Part of timeline.js: means as lines, with their bands.

const DOTS_UP_TO = 150;
const BAND_POINTS = 800; // more would be closer than two pixels, and take most of a frame to fill

function linePainter({ rows, lines }, report) {
  let view = null;

  function paint(next) {
    view = next;
    const cells = cellsOf(view);
    const data = { ...cells, row: Int32Array.from(view.time.keys()) };
    lines.forEach((line, n) => {
      const { mean, low, high } = view.lines[n];
      data[`mean${n}`] = mean;
      line.band.data_source.data = low ? bandOf(cells.at, low, high) : { x: [], y: [] };
      line.dots.data_source.data = dotsOf(cells.at, mean);
      // A browser draws a line of one pixel many times faster than any wider one.
      line.mean.glyph.line_width = view.time.length > 1000 ? 1 : 1.75;
      line.mean.visible = !view.hidden.includes(view.series[n]);
      setStyle(`row${n}`, "table-row");
    });
    rows.data = data;
    fitAxes();
  }

  function fitAxes() {
    const tops = new Map(lines.map((line) => [line.axis, line.least || Number.EPSILON]));
    lines.forEach((line, n) => {
      line.band.visible = line.dots.visible = line.mean.visible;
      if (!view || !line.mean.visible) return;
      const values = view.lines[n].high ?? view.lines[n].mean;
      const highest = line.headroom * values.reduce((a, b) => (b > a ? b : a), 0);
      tops.set(line.axis, Math.max(highest, tops.get(line.axis)));
    });
    for (const [axis, found] of tops) {
      const top = found > Number.EPSILON ? found : 1;
      axis.setv({ start: -0.02 * top, end: 1.05 * top });
    }
  }

  rows.describe = (row, field) => describe(view, lines, row, field);
  for (const line of lines) {
    line.mean.properties.visible.change.connect(() => {
      const hidden = view.series.filter((_, n) => !lines[n].mean.visible);
      if (report("hidden", hidden)) fitAxes();
    });
  }
  return paint;
}

// Where each row is drawn, and the stretch of the axis in which the pointer means that row.
function cellsOf({ time, ends, samples, step, start, end }) {
  const [at, left, right] = [0, 1, 2].map(() => new Float64Array(time.length));
  time.forEach((t, i) => {
    const [before, after] = [time[i - 1], time[i + 1]];
    if (step) {
      [left[i], right[i]] = [t, ends?.[i] ?? t + step];
      at[i] = (Math.max(t, start) + Math.min(right[i], end)) / 2;
      return;
    }
    const back = before < t && samples[i - 1] ? t - before : after > t ? after - t : end - start;
    const forth = after > t && samples[i] ? after - t : back;
    [at[i], left[i], right[i]] = [t, t - back / 2, t + forth / 2];
    if (i && !samples[i - 1] && right[i - 1] < left[i]) right[i - 1] = left[i];
  });
  return { at, left, right };
}

// One outline for each unbroken run: along the highs, and back along the lows.
// Neighbours share a point, which has the highest and the lowest of them.
function bandOf(at, low, high) {
  const [x, y, shared] = [[], [], Math.ceil(at.length / BAND_POINTS)];
  for (let first = 0, i = 0; i <= at.length; i++) {
    if (i < at.length && !isNaN(low[i])) continue;
    const points = [];
    for (let from = first; from < i; from += shared) {
      const to = Math.min(from + shared, i);
      const [lows, highs] = [low.subarray(from, to), high.subarray(from, to)];
      points.push([(at[from] + at[to - 1]) / 2, Math.min(...lows), Math.max(...highs)]);
    }
    for (const [time, , top] of points) x.push(time), y.push(top);
    for (const [time, bottom] of points.reverse()) x.push(time), y.push(bottom);
    if (first < i) x.push(NaN), y.push(NaN);
    first = i + 1;
  }
  return { x: Float64Array.from(x), y: Float64Array.from(y) };
}

// A value with no neighbour makes no line, so it gets a dot. So does each of only a few.
function dotsOf(at, values) {
  const alone = (i) => isNaN(values[i - 1]) && isNaN(values[i + 1]);
  const shown = [...values.keys()].filter(
    (i) => !isNaN(values[i]) && (values.length <= DOTS_UP_TO || alone(i)),
  );
  return { x: shown.map((i) => at[i]), y: shown.map((i) => values[i]) };
}

function describe(view, lines, row, field) {
  const samples = view.samples[row];
  if (field === "time" && view.elapsed) return elapsedSpan(view.time[row], view.time[row] + view.step);
  if (field === "time" && view.ends) return `${spanText(view.time[row], view.ends[row])} (${view.zone})`;
  if (field === "time") return `${timeText(view.time[row], view.step)} (${view.zone})`;
  if (field === "note") {
    const offset = view.offset ? offsetText(view.offset[row]) : "";
    const many = samples > 1 ? `mean and range of ${samples} samples` : "1 sample";
    if (view.sampled === null) return offset; // lines of several sources
    const none = view.sampled ? "no samples" : "no records";
    const some = view.accounted?.[row]
      ? `${view.step ? "mean and range" : "mean"}${view.sampled ? ", with accounting" : ""}`
      : view.step && many;
    return [offset, samples ? some : none].filter(Boolean).join(", ");
  }
  const n = Number(field.match(/\d+/)[0]);
  const { mean, low, high } = view.lines[n];
  const isRange = field.startsWith("range");
  if (isNaN(mean[row])) return isRange ? "" : "no data";
  const number = (value) => numberText(value, view.step ? 1 : 2);
  if (!isRange) return number(mean[row]) + lines[n].unit;
  return low ? `${number(low[row])} – ${number(high[row])}` : "";
}

function offsetText(minutes) {
  const size = new Date(Math.abs(minutes) * 60000).toISOString().slice(11, 16);
  return `UTC${minutes < 0 ? "−" : "+"}${size}`;
}
