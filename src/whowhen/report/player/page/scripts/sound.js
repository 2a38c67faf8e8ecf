// The sound that the page carries, in base64 parts at its end.

export async function embeddedSound() {
  if (document.readyState === "loading") {
    await new Promise((resolve) => addEventListener("DOMContentLoaded", resolve));
  }
  const parts = [];
  for (const holder of document.querySelectorAll("script.sound")) {
    parts.push(bytesOf(holder.textContent));
    holder.remove();
    // A long recording would otherwise freeze the page for a moment.
    await nextTask();
  }
  return new Blob(parts, { type: "audio/mpeg" });
}

export function bytesOf(base64) {
  if (Uint8Array.fromBase64) return Uint8Array.fromBase64(base64);
  const text = atob(base64);
  const bytes = new Uint8Array(text.length);
  for (let place = 0; place < text.length; place++) bytes[place] = text.charCodeAt(place);
  return bytes;
}

/** Unlike a timer, a message is not held back in a hidden tab. */
function nextTask() {
  const { port1, port2 } = new MessageChannel();
  port2.postMessage(null);
  return new Promise((resolve) => (port1.onmessage = resolve));
}
