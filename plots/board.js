// Draws the board that board.py describes. Names from logs only ever become text nodes.

const MOST_IN_LEGEND = 24;
const LONGEST_NAME = 24;
const NAME_END = 7; // the characters that stay when a name is cut
const IDLE = "held but idle";

export default function board({ data, parentElement }) {
  const root = parentElement.querySelector(".board") ?? setUp(parentElement);
  const drawn = JSON.stringify(data);
  if (root.drawn === drawn) return;
  root.drawn = drawn;
  const most = Math.max(1, ...data.servers.map((server) => server.gpus.length));
  const labels = withoutDomains(data.servers.map((server) => server.name));
  const longest = Math.max(...labels.map((label) => label.length));
  const count = data.servers.length;
  root.dataset.size = count <= 16 ? "roomy" : count <= 60 ? "middle" : "dense";
  root.style.setProperty("--gpus", most);
  root.style.setProperty("--name", `${Math.min(longest, LONGEST_NAME) + 1}ch`);
  const [legend, servers, tip] = root.children;
  legend.replaceChildren(...data.legend.slice(0, MOST_IN_LEGEND).map(entry));
  if (data.idle) legend.prepend(entry({ label: IDLE, share: data.idle, kind: "idle" }));
  const more = data.legend.length - MOST_IN_LEGEND;
  if (more > 0) legend.append(make("entry", `and ${more} more`));
  servers.replaceChildren(...data.servers.map((each, n) => server(each, labels[n])));
  tip.hidden = true;
}

function make(name, ...children) {
  const element = document.createElement("div");
  element.className = name;
  element.append(...children);
  return element;
}

function painted(element, { color, kind }) {
  if (kind) element.classList.add(kind);
  if (color) element.style.cssText = `background: ${color}; color: ${inkOn(color)}`;
  return element;
}

function inkOn(color) {
  const [red, green, blue] = color.match(/\w\w/g).map((hex) => parseInt(hex, 16));
  return 0.3 * red + 0.59 * green + 0.11 * blue > 135 ? "#111" : "#fff";
}

const amount = (share) => share.toLocaleString("en-US", { maximumFractionDigits: 2 });

function entry(each) {
  const swatch = painted(make("swatch"), each);
  const element = make("entry", swatch, make("who", each.label), make("count", amount(each.share)));
  element.holder = each.label;
  return element;
}

// An address stays whole, and so do names that only their domains tell apart.
function withoutDomains(names) {
  const short = names.map((name) => (/^[\d.]+$/.test(name) ? name : name.split(".")[0] || name));
  return short.map((own, n) => (short.indexOf(own) === short.lastIndexOf(own) ? own : names[n]));
}

function server({ name, note, down, gpus, why }, label) {
  // Hosts are numbered at the end, so a name that does not fit loses its middle.
  const shown = make("name", make("start", label.slice(0, -NAME_END)), make("end", label.slice(-NAME_END)));
  const bar = make("bar", ...gpus.map((each) => gpu(name, each, why)));
  if (!gpus.length) bar.append(make("nothing", why));
  const element = make(down ? "server down" : "server", shown, bar, make("note", note));
  element.tip = () => [make("title", name), make("", why || note)];
  return element;
}

function gpu(name, { device, facts, segments, dim, idle, fault }, why) {
  const parts = segments.map((each) => {
    const label = make("label", make("who", each.short ?? each.label), make("device", device));
    const element = painted(make("segment", label), each);
    element.style.flexGrow = each.share;
    element.style.setProperty("--needs", `${Math.min(each.label.length, 7) * 6.5 + 6}px`);
    element.holders = idle ? [each.label, IDLE] : [each.label];
    return element;
  });
  const element = make(dim ? "gpu dim" : "gpu", ...parts);
  if (fault) element.classList.add("failed");
  if (idle) element.append(make("idle"));
  const share = (each) => (segments.length > 1 ? `${Math.round(100 * each.share)}%` : "");
  element.tip = () => [
    make("title", `${name} · ${device}`),
    ...(why ? [make("why", why)] : []),
    ...(fault ? [make("why", fault)] : []),
    ...(idle ? [make("why", idle)] : []),
    ...segments.map((each) =>
      make("entry", painted(make("swatch"), each), make("", each.label), make("count", share(each))),
    ),
    make("facts", ...facts.flatMap(([label, value]) => [make("what", label), make("", value)])),
  ];
  return element;
}

function setUp(parent) {
  const tip = make("tip");
  const root = make("board", make("legend"), make("servers"), tip);
  const point = (event) => {
    const path = event.composedPath();
    const source = path.find((element) => element.tip);
    // Pointing at a name in the legend picks out its GPUs.
    const picked = path.find((element) => element.matches?.(".legend .entry"))?.holder;
    if (picked !== root.picked) {
      root.picked = picked;
      for (const each of root.querySelectorAll(".segment")) {
        each.classList.toggle("dim", picked !== undefined && !each.holders.includes(picked));
      }
    }
    tip.hidden = !source;
    if (!source) return;
    tip.replaceChildren(...source.tip());
    const { width, height } = tip.getBoundingClientRect();
    const fitsBelow = event.clientY + 18 + height < innerHeight;
    tip.style.left = `${Math.max(4, Math.min(event.clientX + 12, innerWidth - width - 12))}px`;
    tip.style.top = `${event.clientY + (fitsBelow ? 18 : -height - 10)}px`;
  };
  for (const type of ["pointermove", "pointerdown"]) root.addEventListener(type, point);
  root.addEventListener("pointerleave", (event) => event.pointerType === "touch" || point(event));
  parent.append(root);
  return root;
}
