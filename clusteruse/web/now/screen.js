// Shows the screen, and marks it as lost when the server's beats stop, whatever the cause.

const CHECK_MS = 1000;
const TIMEOUT_MS = 5000;
const MISSED_BEATS = 4;
// Streamlit reconnects by itself, but waits up to a minute between tries, never notices a
// connection that died silently, and gives up after some errors. So once the server has answered
// this many checks in a row without a beat, the page is loaded again.
const ANSWERS = 5;

export default function screen({ data, parentElement }) {
  const state = (parentElement.screen ??= watch(parentElement));
  if (state.html !== data.html) state.root.innerHTML = data.html;
  if (state.beat !== data.beat) state.heard = Date.now();
  Object.assign(state, data);
  state.judge();
  return () => {
    state.stop();
    delete parentElement.screen;
  };
}

function watch(parent) {
  const state = { root: parent.appendChild(document.createElement("div")) };
  let answers = 0;
  let timer = null;
  state.judge = () => {
    const silent = Math.abs(Date.now() - state.heard) > MISSED_BEATS * state.seconds * 1000;
    const closed = document.querySelector('[data-test-connection-state]:not([data-test-connection-state="CONNECTED"])');
    return state.root.classList.toggle("lost", silent || closed !== null);
  };
  const check = async () => {
    // A hidden tab's timers are slowed, so its silence says nothing about the server.
    const isBack = state.judge() && state.reloads && !document.hidden && (await serverAnswers());
    if (!state.root.parentNode) return;
    answers = isBack ? answers + 1 : 0;
    if (answers >= ANSWERS) {
      answers = 0;
      location.reload();
    }
    timer = setTimeout(check, CHECK_MS);
  };
  timer = setTimeout(check, CHECK_MS);
  state.stop = () => {
    clearTimeout(timer);
    state.root.remove();
  };
  return state;
}

// A reload must never land on the browser's or a proxy's error page, which nothing would leave.
// A 401 leads to our sign-in, and a redirect to a proxy's.
async function serverAnswers() {
  const options = { method: "HEAD", cache: "no-store", redirect: "manual", signal: AbortSignal.timeout(TIMEOUT_MS) };
  const answer = await fetch(location.href, options).catch(() => null);
  return answer !== null && (answer.ok || answer.status === 401 || answer.type === "opaqueredirect");
}
