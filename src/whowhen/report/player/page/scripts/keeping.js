// Not losing edits: they are kept in the browser, and leaving without a download asks first.

import { byId } from "./dom.js";
import { toast } from "./toast.js";
import { counted } from "./wording.js";

const EDITS_VERSION = 2;

/** Returns a function to call after a download. A page around the player may choose the key, as `hostKey`. */
export function keepEdits(labels, hostKey) {
  // A page of version 1 would wipe what it cannot read, so each version has a key of its own.
  const key = hostKey ?? `whowhen edits ${EDITS_VERSION} ${labels.turnsId}`;
  const firstKey = `whowhen edits ${labels.turnsId}`;
  let downloaded = [];
  const isDownloaded = (edits) =>
    edits.length === downloaded.length && edits.every((edit, place) => edit === downloaded[place]);

  function showState() {
    const [state, { length }, atRisk] = [byId("edit-state"), labels.applied, !isDownloaded(labels.edits)];
    state.textContent = length ? `${counted(length, "edit")}, ${atRisk ? "not " : ""}downloaded` : "";
    state.classList.toggle("at-risk", atRisk);
    byId("undo").disabled = !length;
    byId("redo").disabled = !labels.undone.length;
  }

  function write(change) {
    try {
      change();
      byId("unstored").hidden = true;
    } catch {
      byId("unstored").hidden = false;
    }
  }

  function store() {
    const edits = labels.editsAndDraft;
    const kept = JSON.stringify({ version: EDITS_VERSION, edits, downloaded: isDownloaded(edits) });
    // An empty list is stored only to overrule the edits of version 1.
    const isNeeded = () => edits.length || localStorage.getItem(firstKey);
    write(() => (isNeeded() ? localStorage.setItem(key, kept) : localStorage.removeItem(key)));
  }

  function load() {
    try {
      const kept = JSON.parse(localStorage.getItem(key) ?? localStorage.getItem(firstKey));
      const edits = kept?.version === 1 ? kept.edits.map((edit) => upgraded(edit, labels)) : kept?.edits;
      downloaded = kept?.downloaded ? edits : [];
      if (edits || labels.edits.length) labels.restore(edits ?? []);
    } catch {
      labels.restore([]);
    }
  }

  const storeDraft = () => labels.draft && store();
  labels.on("change", showState);
  labels.on("edit settled", store);
  // A phone may end a hidden page without another event.
  document.addEventListener("visibilitychange", storeDraft);
  addEventListener("pagehide", storeDraft);
  addEventListener("beforeunload", (event) => {
    storeDraft();
    const edits = labels.editsAndDraft;
    const hostReopens = hostKey && byId("unstored").hidden;
    if (edits.length && !isDownloaded(edits) && !hostReopens) event.preventDefault();
  });
  // Or two tabs of one page would overwrite each other's edits.
  addEventListener("storage", (event) => {
    if (event.key !== key) return;
    // A hidden tab has stored what was being typed, so that is among the other tab's edits.
    const typed = document.hidden ? null : labels.draft?.();
    if (labels.draft) labels.draft = () => typed;
    load();
    labels.settle();
  });
  write(() => {
    localStorage.setItem("whowhen probe", "1");
    localStorage.removeItem("whowhen probe");
  });
  load();
  showState();
  if (labels.applied.length) toast(`Restored your ${counted(labels.applied.length, "earlier edit")}`);

  return (edits) => {
    downloaded = edits;
    store();
    showState();
  };
}

/** Version 1 had three kinds of edit. An "assign" with a name added a speaker. */
function upgraded({ summary, kind, speaker, name, into, turns }, { turnsId }) {
  return {
    summary,
    turnsId,
    names: name ? [[speaker, name]] : undefined,
    merged: kind === "merge" ? [[speaker, into]] : undefined,
    turns: turns?.map((id) => ({ id, who: speaker, checked: true })),
  };
}
