// Finished results, which only this browser has: keeping them in IndexedDB, and their list.
//
// A result is {version, id, name, added, duration, count, hasWords, sound, answer}. The last two are blobs,
// which are not read until the result is opened. The player keeps its edits itself, under `editsKey`.

import { byId, fromTemplate } from "./dom.js";
import { withStorage } from "./server.js";

const RESULT_VERSION = 1;
const STORE = "results";
export const UNKEPT = "This browser cannot keep this result. Download it before you leave.";
/** Those that the browser would not store, by id. They last until the page is left. */
export const unkept = new Map();
const otherTabs = new BroadcastChannel("whowhen results");
let database = null;

export const editsKey = (result) => `whowhen result ${result.id}`;

function openDatabase() {
  return new Promise((resolve, reject) => {
    const request = indexedDB.open("whowhen", 1);
    request.onupgradeneeded = () => request.result.createObjectStore(STORE, { keyPath: "id" });
    request.onsuccess = () => resolve(request.result);
    request.onerror = () => reject(request.error);
  });
}

/** A full disk shows only at the end of a transaction, so this waits for that. */
async function transact(mode, makeRequest) {
  const transaction = (await (database ??= openDatabase())).transaction(STORE, mode);
  const request = makeRequest(transaction.objectStore(STORE));
  return new Promise((resolve, reject) => {
    transaction.oncomplete = () => resolve(request.result);
    transaction.onabort = () => reject(transaction.error);
  });
}

export async function allResults() {
  const stored = await transact("readonly", (store) => store.getAll()).catch(() => []);
  const results = [...stored.filter(({ id }) => !unkept.has(id)), ...unkept.values()];
  return results.sort((first, second) => second.added - first.added);
}

export async function keep(result) {
  try {
    await transact("readwrite", (store) => store.put({ version: RESULT_VERSION, ...result }));
    unkept.delete(result.id);
  } catch {
    unkept.set(result.id, result);
  }
  otherTabs.postMessage(null);
  await listResults();
}

async function remove(result) {
  if (!confirm(`Remove ${result.name} and your corrections to it? The server has no copy.`)) return;
  if (!unkept.delete(result.id)) await transact("readwrite", (store) => store.delete(result.id));
  withStorage(() => localStorage.removeItem(editsKey(result)));
  otherTabs.postMessage(null);
  await listResults();
}

export async function listResults() {
  const results = await allResults();
  byId("results").replaceChildren(...results.map(rowOf));
  byId("kept").hidden = !results.length;
}

function rowOf(result) {
  const row = fromTemplate("result");
  const facts = [
    result.duration < 90 ? `${Math.round(result.duration)} s` : `${Math.round(result.duration / 60)} min`,
    `${result.count} ${result.count === 1 ? "speaker" : "speakers"}${result.hasWords ? ", with words" : ""}`,
    new Date(result.added).toLocaleString([], { dateStyle: "medium", timeStyle: "short" }),
  ];
  Object.assign(row.querySelector(".name"), { textContent: result.name, href: `#${result.id}` });
  row.querySelector(".facts").textContent = facts.join(" · ");
  row.querySelector(".unkept").textContent = unkept.has(result.id) ? UNKEPT : "";
  row.querySelector(".remove").onclick = () => remove(result);
  return row;
}

otherTabs.onmessage = listResults;
