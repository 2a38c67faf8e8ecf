// Canvases that stay sharp and current.

import { oncePerFrame } from "./dom.js";

/** Returns a function that asks for a repaint. `paint` gets a cleared pen, and the size in CSS pixels. */
export function painter(canvas, paint) {
  const paintNow = () => {
    const { clientWidth: width, clientHeight: height } = canvas;
    if (!width || !height) return;
    const [dotsAcross, dotsDown] = [width, height].map((size) => Math.round(size * devicePixelRatio));
    if (canvas.width !== dotsAcross || canvas.height !== dotsDown)
      [canvas.width, canvas.height] = [dotsAcross, dotsDown];
    const pen = canvas.getContext("2d");
    pen.setTransform(dotsAcross / width, 0, 0, dotsDown / height, 0, 0);
    pen.clearRect(0, 0, width, height);
    paint(pen, width, height);
  };
  const repaint = oncePerFrame(paintNow);
  new ResizeObserver(paintNow).observe(canvas);
  matchMedia("(prefers-color-scheme: dark)").addEventListener("change", repaint);
  return repaint;
}

/** Where a pointer event lies on a canvas. */
export function pointOn(canvas, event) {
  const box = canvas.getBoundingClientRect();
  return { x: event.clientX - box.left, y: event.clientY - box.top };
}
