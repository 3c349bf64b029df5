// One page of a table. The server sorts and searches, since only it has all the rows.

export default function table(component) {
  const own = connect(component, build);
  if (!own.isWaiting()) draw(own);
  return own.close;
}

// A second click can come before the answer to the first, and must build on it.
const wanted = (own) => (own.isWaiting() ? own.sent : own.data);

function ask(own, change) {
  const { order, page } = wanted(own);
  own.send({ subject: own.data.subject, order, page, ...change });
  own.root.ariaBusy = "true";
}

function build(own) {
  const turn = (to) => () => {
    const page = Math.min(Math.max(to(wanted(own).page), 1), own.data.pages);
    own.number.value = page;
    own.isTyping = false;
    ask(own, { page });
  };
  own.number = element("input", { inputMode: "numeric", ariaLabel: "Page" });
  own.number.oninput = () => (own.isTyping = true);
  own.number.onchange = turn((page) => parseInt(own.number.value.replace(/\D/g, "")) || page);
  own.back = [button("«", "First page", turn(() => 1)), button("‹", "Previous page", turn((n) => n - 1))];
  own.on = [button("›", "Next page", turn((n) => n + 1)), button("»", "Last page", turn(() => Infinity))];
  own.count = element("span", { role: "status" });
  own.pages = element("span");
  own.pager = element("nav", { ariaLabel: "Pages" }, ...own.back, own.number, own.pages, ...own.on);
  own.table = element("table");
  own.footer = element("footer", {}, own.count, own.pager);
  const frame = element("div", { className: "frame" }, own.table);
  frame.onscroll = () => frame.classList.toggle("more", frame.scrollWidth - frame.clientWidth - frame.scrollLeft > 2);
  const sizes = new ResizeObserver(frame.onscroll);
  for (const each of [frame, own.table]) sizes.observe(each);
  own.abort.signal.onabort = () => sizes.disconnect();
  return element("div", { className: "root" }, frame, own.footer);
}

function draw(own) {
  const { label, columns, rows, page, pages, count } = own.data;
  own.root.ariaBusy = null;
  own.count.textContent = count;
  own.footer.hidden = !count;
  own.pager.hidden = pages < 2;
  own.pages.textContent = `of ${pages.toLocaleString("en-US")}`;
  own.number.style.width = `${String(pages).length + 2.5}ch`;
  if (!own.isTyping) own.number.value = page;
  for (const each of own.back) each.ariaDisabled = page === 1;
  for (const each of own.on) each.ariaDisabled = page === pages;

  // Most answers change nothing here, and must leave selected text and the focus alone.
  const drawn = JSON.stringify([columns, rows]);
  if (drawn === own.drawn) return;
  own.drawn = drawn;
  const buttons = () => [...own.table.querySelectorAll("button")];
  const focused = buttons().indexOf(own.table.getRootNode().activeElement);
  own.table.ariaLabel = label;
  own.table.replaceChildren(
    element("thead", {}, element("tr", {}, ...columns.map((column) => heading(own, column)))),
    element("tbody", {}, ...rows.map((row) => line(own, row))),
  );
  buttons()[focused]?.focus({ preventScroll: true });
}

// Clicks go through the column's usual direction, the other, and back to the table's own order.
function heading(own, { key, label, help, look, sorted }) {
  const sort = button(label, null, () => {
    const order = { [key]: `-${key}`, [`-${key}`]: "" }[wanted(own).order] ?? key;
    ask(own, { order, page: 1 });
  });
  return element("th", { scope: "col", className: look, title: help ?? "", ariaSort: sorted }, sort);
}

function line(own, { id, cells, bars, picked }) {
  const row = element("tr", { ariaCurrent: picked ? "true" : null });
  own.data.columns.forEach(({ look, color }, place) => {
    let content = cells[place] ?? element("span", { className: "unknown" }, own.data.unknown);
    if (bars[place] != null) {
      const filled = element("i", { style: `width: ${bars[place]}%; background: ${color}` });
      content = element("div", {}, element("span", { className: "track" }, filled), element("b", {}, content));
    }
    row.append(element("td", { className: look }, id && !place ? button(content, null, null) : content));
  });
  if (id) {
    row.className = "pickable";
    // Not after a drag, which selects text to copy.
    row.onclick = () => String(getSelection()) || ask(own, { picked: id });
  }
  return row;
}
