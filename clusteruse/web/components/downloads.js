// Holds a click on a download button until the server has drawn the page for all that was typed
// before it. Streamlit would hand out the file of the page as it last was.

const OURS = '[class*="st-key-graph_download_"]';

export default function downloads(component) {
  const own = connect(component, (own) => {
    own.held = new Set();
    own.onPage("click", (event) => {
      const box = event.target.closest?.("button")?.closest(OURS);
      if (!box || own.isPassing) return;
      event.stopPropagation();
      own.held.add([...box.classList].find((name) => name.startsWith("st-key-")));
      box.ariaBusy = "true";
      own.send({});
    });
  });
  if (!own.isWaiting()) {
    for (const key of own.held) {
      const box = document.getElementsByClassName(key)[0];
      box?.removeAttribute("aria-busy");
      own.isPassing = true;
      box?.querySelector("button").click();
      own.isPassing = false;
    }
    own.held.clear();
  }
  return own.close;
}
