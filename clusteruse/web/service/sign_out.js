// Signs out, and leaves for the form when the session has ended. The query carries the view there.

const CHECK_MS = 1000;
const TIMEOUT_MS = 5000;

export default function signOut({ parentElement }) {
  const form = parentElement.querySelector("form");
  form.onsubmit = () => void (form.action = `sign-out${location.search}`);
  let asking = false;
  // The gate closes the websocket of an ended session, so a connected page need not ask.
  parentElement.timer ??= setInterval(async () => {
    if (asking || document.querySelector('[data-test-connection-state="CONNECTED"]')) return;
    asking = true;
    const options = { method: "HEAD", cache: "no-store", signal: AbortSignal.timeout(TIMEOUT_MS) };
    const answer = await fetch("./", options).catch(() => null);
    if (answer?.status === 401) location.replace(`sign-in${location.search}`);
    else asking = false;
  }, CHECK_MS);
  return () => {
    clearInterval(parentElement.timer);
    delete parentElement.timer;
  };
}
