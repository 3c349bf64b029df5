// Carries each view from the server into the Bokeh figures, and zooms and legend clicks back.

const QUIET_MS = 120; // after the last change of range, before the server is asked

export default function bridge({ data, parentElement, setTriggerValue }) {
  const state = (parentElement.bridge ??= connect());
  state.send = setTriggerValue;
  const turn = ++state.turn;
  unpack(data).then((view) => {
    if (turn !== state.turn) return;
    state.view = view;
    if (window.Bokeh?.index) dropDetached();
    state.draw();
  });
  return () => {
    state.abort.abort();
    delete parentElement.bridge;
  };
}

function connect() {
  const state = { turn: 0, view: null, abort: new AbortController() };
  let pressed = false;
  let zoom = null;
  let timer = null;
  let shown = [];

  const flush = () => {
    if (pressed || !zoom) return;
    state.send("zoom", zoom);
    zoom = null;
    shown = [shown[0], state.view]; // what waited during the gesture is outdated by it
  };
  const listener = (type, detail) => {
    if (type !== "zoom") return state.send(type, detail);
    zoom = detail;
    clearTimeout(timer);
    timer = setTimeout(flush, QUIET_MS);
  };

  state.draw = () => {
    const root = state.view && newestRoot(state.view.name);
    // New rows wait while the viewer drags, or the charts would jump under the pointer.
    if (!root || pressed || zoom || (shown[0] === root && shown[1] === state.view)) return;
    shown = [root, state.view];
    root.timeline.listener = listener;
    root.timeline.show(state.view);
  };

  const on = (type, action) =>
    window.addEventListener(type, action, { capture: true, signal: state.abort.signal });
  const inChart = (event) => event.composedPath().some((n) => n.classList?.contains("st-key-graph_charts"));
  on("pointerdown", (event) => (pressed = inChart(event)));
  for (const type of ["pointerup", "pointercancel", "blur"]) {
    on(type, (event) => {
      if (!pressed || (type === "blur" && event.target !== window)) return;
      pressed = false;
      setTimeout(() => (zoom ? flush() : state.draw()));
    });
  }
  on("dblclick", (event) => {
    const onLegend = event.composedPath().some((n) => n.classList?.contains("bk-Legend"));
    if (inChart(event) && !onLegend) state.send("out", true);
  });
  // Not from inside Bokeh's layout, which is when it says that the figures exist.
  on("clusteruse-timeline", () => setTimeout(() => (dropDetached(), state.draw())));
  return state;
}

function newestRoot(name) {
  const roots = (window.Bokeh?.documents ?? []).flatMap((document) => document.roots());
  return roots.findLast((root) => root.name === name && root.timeline);
}

// streamlit-bokeh never frees the figures that it replaces, and a wall screen is never reloaded.
function dropDetached() {
  for (const view of [...window.Bokeh.index.roots]) {
    const { document } = view.model;
    const ours = view.model.timeline || view.model.name === "plain";
    if (!ours || view.el.isConnected) continue;
    document.clear();
    window.Bokeh.index.delete(view);
    window.Bokeh.documents.splice(window.Bokeh.documents.indexOf(document), 1);
  }
}

// The reverse of plots/packing.py.
async function unpack(packed) {
  const stream = new Blob([packed]).stream().pipeThrough(new DecompressionStream("deflate"));
  const buffer = await new Response(stream).arrayBuffer();
  const length = new DataView(buffer).getUint32(0, true);
  const body = new Uint8Array(buffer, 4 + length);
  return JSON.parse(new TextDecoder().decode(new Uint8Array(buffer, 4, length)), (_, value) => {
    if (!value?.array) return value;
    const [size, offset, count] = value.array;
    const bytes = new Uint8Array(size * count);
    for (let byte = 0; byte < size; byte++) {
      for (let i = 0; i < count; i++) bytes[i * size + byte] = body[offset + byte * count + i];
    }
    return size === 4 ? new Float32Array(bytes.buffer) : new Float64Array(bytes.buffer);
  });
}
