// Keeping the current word or line in sight, unless the reader has scrolled away from it.

export class Following {
  #target;
  #watcher;
  #button;

  /** `button` shows while the target is out of sight, and leads back to it. */
  constructor(scroller, button) {
    this.scroller = scroller;
    this.#button = button;
    this.#watcher = new IntersectionObserver((seen) => (button.hidden = seen.at(-1).isIntersecting), {
      root: scroller,
    });
    button.onclick = () => this.moveTo(this.#target, true);
  }

  /** Takes a new target without scrolling to it. */
  watch(target) {
    if (!target || target === this.#target) return;
    this.#target = target;
    this.#watcher.disconnect();
    this.#watcher.observe(target);
  }

  moveTo(target, jumped) {
    if (!target) return;
    // An edit may have drawn the last target's line anew.
    const wasFollowing = this.#target?.isConnected ? this.#place(this.#target).near : this.#button.hidden;
    this.watch(target);
    if (!jumped && !wasFollowing) return;
    const { top, bottom, height, near } = this.#place(target);
    // What was clicked stays under the pointer.
    if (top >= 0 && bottom <= (jumped ? height : 0.75 * height)) return;
    if (near) this.scroller.scrollBy({ top: top - height / 4, behavior: "smooth" });
    else this.#jump(target, 3);
  }

  /** The heights of lines far away were guesses, so the aim is corrected as they are laid out. */
  #jump(target, tries) {
    const { top, height } = this.#place(target);
    this.scroller.scrollTop += top - height / 4;
    if (tries > 1) requestAnimationFrame(() => target === this.#target && this.#jump(target, tries - 1));
  }

  /** Near is in sight, or so little below it that a smooth scroll may be on its way there. */
  #place(target) {
    const [box, own] = [this.scroller.getBoundingClientRect(), target.getBoundingClientRect()];
    const [top, bottom] = [own.top - box.top, own.bottom - box.top];
    return { top, bottom, height: box.height, near: bottom > 0 && top < box.height + 2 * own.height };
  }
}
