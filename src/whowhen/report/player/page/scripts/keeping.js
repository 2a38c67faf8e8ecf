// Not losing edits: they are kept in the browser, and leaving without a download asks first.

import { correctedJson, correctedRttm } from "./corrected.js";
import { byId, element } from "./dom.js";
import { toast } from "./toast.js";
import { counted } from "./wording.js";

const EDITS_VERSION = 1;
const WRITERS = { json: correctedJson, rttm: correctedRttm };

/** Returns a function that downloads the result in a format. */
export function keepEdits(result, labels) {
  const key = `whowhen edits ${checksum(JSON.stringify([result.name, result.turns]))}`;
  let downloaded = "[]";
  const atRisk = () => labels.edits.length > 0 && JSON.stringify(labels.edits) !== downloaded;

  function showState() {
    const [state, edits] = [byId("edit-state"), counted(labels.edits.length, "edit")];
    state.textContent = labels.edits.length ? `${edits}, ${atRisk() ? "not " : ""}downloaded` : "";
    state.classList.toggle("at-risk", atRisk());
    byId("undo").disabled = !labels.edits.length;
    byId("redo").disabled = !labels.undone.length;
  }

  function store() {
    try {
      const kept = { version: EDITS_VERSION, edits: labels.edits, downloaded: !atRisk() };
      if (labels.edits.length) localStorage.setItem(key, JSON.stringify(kept));
      else localStorage.removeItem(key);
    } catch {
      // Storage is off or full. The question on leaving still guards the edits.
    }
  }

  function load() {
    try {
      const kept = JSON.parse(localStorage.getItem(key));
      downloaded = kept?.downloaded ? JSON.stringify(kept.edits) : "[]";
      labels.restore(kept?.version === EDITS_VERSION ? kept.edits : []);
    } catch {
      labels.restore([]);
    }
  }

  labels.on("change", showState);
  labels.on("edit", store);
  // Or two tabs of one page would overwrite each other's edits.
  addEventListener("storage", (event) => event.key === key && load());
  addEventListener("beforeunload", (event) => atRisk() && event.preventDefault());
  load();
  if (labels.edits.length) toast(`Restored your ${counted(labels.edits.length, "earlier edit")}`);

  return (format) => {
    const file = new Blob([WRITERS[format](result, labels)], { type: "application/octet-stream" });
    element("a", { href: URL.createObjectURL(file), download: `${result.name}.${format}` }).click();
    downloaded = JSON.stringify(labels.edits);
    store();
    showState();
  };
}

/** FNV-1a. Browsers offer their own hashes only to pages that came over HTTPS or from this machine. */
function checksum(text) {
  let hash = 0x811c9dc5;
  for (let place = 0; place < text.length; place++)
    hash = Math.imul(hash ^ text.charCodeAt(place), 0x01000193);
  return `${text.length}-${hash >>> 0}`;
}
