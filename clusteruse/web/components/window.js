// From and To, and a calendar of years, quarters, months and days. The server reads the times.

const MONTHS = "January February March April May June July August September October November December".split(" ");
const ENDS = ["from", "to"];

export default function window_(component) {
  const own = connect(component, build);
  if (!own.isWaiting()) draw(own);
  return own.close;
}

// A field is `typed` from its first keystroke until the server has accepted it, and is never
// overwritten meanwhile.
function draw(own) {
  const fault = own.sent && own.data.fault;
  for (const field of own.fields) {
    if (field.sent === field.value && !fault) field.typed = false;
    field.sent = null;
    field.ariaInvalid = Boolean(field.typed && fault);
    if (!field.typed && field.value !== own.data[field.name]) replaceText(field, own.data[field.name]);
  }
  own.fault.textContent = own.fields.some((field) => field.typed) && fault ? fault : "";
}

// The viewer may be about to type over a selection.
function replaceText(field, text) {
  const { selectionStart, selectionEnd } = field;
  field.value = text;
  field.setSelectionRange(selectionStart, selectionEnd);
}

function commit(own) {
  const typed = own.fields.filter((field) => field.typed);
  if (!typed.some((field) => field.sent !== field.value)) return;
  for (const field of typed) field.sent = field.value;
  own.send(Object.fromEntries(typed.map((field) => [field.name, field.value])));
}

function revert(own) {
  for (const field of own.fields) field.typed = false;
  draw(own);
}

function build(own) {
  own.fields = ENDS.map((name) => {
    const field = element("input", { name, id: name, spellcheck: false, autocomplete: "off", maxLength: 40 });
    field.oninput = () => (field.typed = true);
    field.onkeydown = ({ key }) => ({ Enter: commit, Escape: revert })[key]?.(own);
    return field;
  });
  const [from, to] = own.fields;
  const calendar = (own.calendar = element("div", { popover: "auto", className: "calendar", role: "dialog", ariaLabel: "Calendar" }));
  const opener = button(element("span", { className: "icon" }), "Calendar", null);
  Object.assign(opener, { title: "Pick a year, quarter, month or days", popoverTargetElement: calendar });
  const label = (field, text) => element("label", { htmlFor: field.id }, text);
  const box = element("div", { className: "ends" }, label(from, "From"), from, label(to, "To"), to, opener);
  // Not on the way from one field to the other, nor to another window for something to paste.
  box.addEventListener("focusout", (event) => {
    if (!own.fields.includes(event.relatedTarget) && document.hasFocus()) commit(own);
  });
  own.onPage("pointerdown", (event) => event.target.closest?.(".st-key-graph_period") && revert(own));

  const place = () => {
    const { right, bottom } = box.getBoundingClientRect();
    calendar.style.right = `${Math.max(8, document.documentElement.clientWidth - right)}px`;
    calendar.style.top = `${bottom + 6}px`;
  };
  calendar.onbeforetoggle = ({ newState }) => {
    if (newState !== "open") return;
    const last = own.data.days[1];
    own.firstDay = null;
    showCalendar(own, Number(last.slice(0, 4)), Number(last.slice(5, 7)) - 1);
    place();
  };
  own.onPage("scroll", place);
  own.fault = element("p", { role: "alert" });
  return element("div", { className: "root" }, box, calendar, own.fault);
}

const iso = (year, month, day) => new Date(Date.UTC(year, month, day)).toISOString().slice(0, 10);

// `month` counts from 0, and may run over into another year.
function showCalendar(own, year, month) {
  [year, month] = [year + Math.floor(month / 12), (month + 12) % 12];
  const [firstLogged, lastLogged] = own.data.logged;

  // As on the command line, a To without a time includes its day.
  const choose = (from, to) => {
    revert(own);
    own.send({ from, to });
  };
  const span = (text, label, first, last, className) => {
    const made = button(text, label, () => {
      choose(first, last);
      own.calendar.hidePopover();
    });
    const isShown = own.data.isWholeDays && first === own.data.days[0] && last === own.data.days[1];
    return Object.assign(made, { className, disabled: last < firstLogged || first > lastLogged, ariaPressed: isShown });
  };
  const months = (text, label, first, count, className) =>
    span(text, label, iso(year, first, 1), iso(year, first + count, 0), className);
  const step = (text, label, by, disabled) =>
    Object.assign(button(text, label, () => showCalendar(own, year + Math.trunc(by / 12), month + (by % 12))), { disabled });
  const day = (number) => {
    const date = iso(year, month, number);
    const made = span(String(number), `${number} ${MONTHS[month]} ${year}`, date, date, "day");
    made.ariaPressed = own.firstDay ? date === own.firstDay : own.data.days[0] <= date && date <= own.data.days[1];
    if (number === 1) made.style.gridColumn = (new Date(date).getUTCDay() + 6) % 7 + 1;
    made.onclick = () => {
      choose(...[own.firstDay ?? date, date].sort());
      if (own.firstDay) return own.calendar.hidePopover();
      own.firstDay = date;
      showCalendar(own, year, month);
    };
    return made;
  };

  const focused = own.calendar.getRootNode().activeElement?.ariaLabel;
  const row = (className, ...children) => element("div", { className }, ...children);
  const length = Number(iso(year, month + 1, 0).slice(8));
  own.calendar.replaceChildren(
    row(
      "heading",
      step("‹", "Previous year", -12, iso(year, 0, 1) <= firstLogged),
      months(`All of ${year}`, null, 0, 12, "title"),
      step("›", "Next year", 12, iso(year, 12, 0) >= lastLogged),
    ),
    row(
      "months",
      ...[0, 3, 6, 9].flatMap((first) => [
        months(`Q${first / 3 + 1}`, `Q${first / 3 + 1} ${year}`, first, 3, "title"),
        ...[first, first + 1, first + 2].map((n) => months(MONTHS[n].slice(0, 3), `${MONTHS[n]} ${year}`, n, 1, "")),
      ]),
    ),
    row(
      "heading",
      step("‹", "Previous month", -1, iso(year, month, 1) <= firstLogged),
      element("span", { className: "title" }, `${MONTHS[month]} ${year}`),
      step("›", "Next month", 1, iso(year, month + 1, 0) >= lastLogged),
    ),
    row(
      "days",
      ..."Mo Tu We Th Fr Sa Su".split(" ").map((name) => element("span", {}, name)),
      ...Array.from({ length }, (_, place) => day(place + 1)),
    ),
    element("p", {}, own.firstDay ? "Click a second day for a range." : "Click a day, or two for a range."),
  );
  const enabled = [...own.calendar.querySelectorAll("button:enabled")];
  if (own.calendar.matches(":popover-open")) (enabled.find((each) => each.ariaLabel === focused) ?? enabled[0])?.focus();
}
