// Calling the server: its token, and its refusals as sentences.

import { byId } from "./dom.js";

const TOKEN_KEY = "whowhen token";
const UNREACHABLE = "The server cannot be reached. Check that it is running.";
const BY_STATUS = {
  401: "This server needs its token. Enter it above.",
  408: "The connection is too slow for this server's limits.",
  429: "The server is busy with other recordings.",
};
let token = withStorage(() => sessionStorage.getItem(TOKEN_KEY)) ?? "";
let unlocking = null;

/** Storage may be turned off, and then even reading it throws. */
export function withStorage(use) {
  try {
    return use();
  } catch {
    return null;
  }
}

/** Resolves to the finished XMLHttpRequest, which unlike fetch tells how far an upload is. */
export function call(method, path, { body, type = "json", signal, onUpload } = {}) {
  return new Promise((resolve, reject) => {
    signal?.throwIfAborted();
    const request = new XMLHttpRequest();
    request.open(method, `page/${path}`);
    request.responseType = type;
    // A header takes no letters beyond Latin-1, and the server also reads a percent-encoded token.
    if (token) request.setRequestHeader("Authorization", `Bearer ${encodeURIComponent(token)}`);
    if (onUpload) request.upload.onprogress = (event) => onUpload(event.loaded / (event.total || 1));
    request.onload = async () => (request.status === 200 ? resolve(request) : reject(await refusal(request)));
    request.onerror = () => reject(new Error(UNREACHABLE));
    request.onabort = () => reject(signal.reason);
    signal?.addEventListener("abort", () => request.abort());
    request.send(body);
  });
}

async function refusal(request) {
  const { status, response } = request;
  const body = response instanceof Blob ? await new Response(response).json().catch(() => null) : response;
  // Anything but a sentence comes from a proxy, or lists fields that the page filled in, not the person.
  const detail = typeof body?.detail === "string" ? body.detail : `the server refused, with status ${status}`;
  const error = new Error(BY_STATUS[status] ?? `${detail}.`);
  return Object.assign(error, { status, retryAfter: Number(request.getResponseHeader("Retry-After")) });
}

/** What the server can do. If it wants a token, this waits until the person has given the right one. */
export async function abilities() {
  for (;;) {
    try {
      const { response } = await call("GET", "abilities");
      withStorage(() => token && sessionStorage.setItem(TOKEN_KEY, token));
      byId("lock").hidden = true;
      return response;
    } catch (error) {
      if (error.status !== 401) throw error;
      await (unlocking ??= askForToken());
    }
  }
}

function askForToken() {
  byId("lock").hidden = false;
  byId("lock-message").textContent = token ? "That token is wrong." : "This server needs its token.";
  byId("lock-message").classList.toggle("failed", Boolean(token));
  byId("token").select();
  return new Promise((resolve) => {
    byId("lock").onsubmit = (event) => {
      event.preventDefault();
      [token, unlocking] = [byId("token").value.trim(), null];
      resolve();
    };
  });
}
