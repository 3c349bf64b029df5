// Sends a click on a figure to the server, unless it turns out to be half of a double-click.

const DOUBLE_CLICK_MS = 320;

export default function clicks({ parentElement, setTriggerValue }) {
  parentElement.clicks?.abort();
  const abort = (parentElement.clicks = new AbortController());
  const on = (type, action) =>
    window.addEventListener(type, action, { capture: true, signal: abort.signal });
  let timer = null;
  on("clusteruse-click", ({ detail }) => {
    clearTimeout(timer);
    timer = setTimeout(() => setTriggerValue("click", detail), DOUBLE_CLICK_MS);
  });
  on("dblclick", () => clearTimeout(timer));
  return () => abort.abort();
}
