// Comes before each component's script. See __init__.py for the server's side.

// What a component keeps from one answer to the next. `build` makes its elements, once.
function connect({ data, parentElement, setStateValue }, build) {
  const own = (parentElement.own ??= {});
  own.data = data;
  own.send = (edit) => {
    own.sent = { ...edit, session: own.data.session, serial: Math.random().toString(36) };
    setStateValue("edit", own.sent);
  };
  own.isWaiting = () => own.sent?.session === own.data.session && own.sent.serial !== own.data.taken;
  if (!own.abort) {
    const { signal } = (own.abort = new AbortController());
    own.onPage = (type, action) => window.addEventListener(type, action, { capture: true, signal });
    own.root = build(own);
    if (own.root) parentElement.append(own.root);
  }
  own.close = () => {
    own.abort.abort();
    own.root?.remove();
    delete parentElement.own;
  };
  return own;
}

// Strings among the children become text, never markup.
function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children.filter((child) => child != null));
  return made;
}

function button(text, ariaLabel, onclick) {
  return element("button", { type: "button", ariaLabel, onclick }, text);
}
