// Round times for an axis, as many as its width has room for. The body of a CustomJSTicker.
const { start, end } = cb_data;
const width = cb_data.range.linked_plots?.values().next().value?.frame.bbox.width || 800;
const least = (end - start) / Math.max(3.2, width / 75);
const [MINUTE, HOUR, DAY] = [6e4, 36e5, 864e5];
const ticks = [];
const step = [
  ...(elapsed ? [1, 2, 5, 10, 20, 50, 100, 200, 500, 1e3, 2e3] : []),
  ...[5e3, 15e3, 3e4],
  ...[1, 2, 5, 10, 15, 30].map((n) => n * MINUTE),
  ...[1, 2, 3, 6, 12].map((n) => n * HOUR),
  ...[1, 2, 7, 14].map((n) => n * DAY),
].find((length) => length >= least);
if (step) {
  const origin = step >= 7 * DAY && !elapsed ? 4 * DAY : 0; // weeks start on a Monday
  for (let t = Math.ceil((start - origin) / step) * step + origin; t <= end; t += step) ticks.push(t);
  return ticks;
}
const months = [1, 2, 3, 6, 12, 24, 60, 120, 600].find((n) => n * 30.4 * DAY >= least) ?? 1200;
const first = Math.floor((new Date(start).getUTCFullYear() * 12) / months) * months;
for (let month = first, t; (t = Date.UTC(0 | (month / 12), month % 12)) <= end; month += months) {
  if (t >= start) ticks.push(t);
}
return ticks;
