// Milliseconds since a start, as 12.5 s, 4:05 or 1:04:05. For timeline.js, and the axis in theme.py.

// `step` sets the decimals, and `largest` the form, so that one axis has one of each.
function elapsedText(time, step, largest = time) {
  const places = step >= 1000 ? 0 : step >= 100 ? 1 : step >= 10 ? 2 : 3;
  const seconds = Number((Math.abs(time) / 1000).toFixed(places));
  const sign = time < 0 && seconds ? "−" : "";
  if (largest < 12e4) return `${sign}${seconds.toFixed(places)} s`;
  const two = (value, more = 0) => value.toFixed(more).padStart(more ? more + 3 : 2, "0");
  const minutes = two(Math.floor(seconds / 60) % 60);
  return `${sign}${Math.floor(seconds / 3600)}:${minutes}:${two(seconds % 60, places)}`;
}

function elapsedSpan(start, end) {
  const step = Math.max(1, Math.min(end - start, start % 1000 || end % 1000 ? 100 : 1000));
  return `${elapsedText(start, step, end)} – ${elapsedText(end, step)}`;
}
