// Selecting tiles of a grid, by clicks, by dragging a box and by keys.
"use strict";

imgphyto.TileSelection = class {
  /** `sheet` scrolls, and holds the grid. Tiles are known by their place in it. */
  constructor(sheet, onChange) {
    Object.assign(this, { sheet, onChange });
    sheet.onpointerdown = (event) => event.button === 0 && this.#press(event);
  }

  reset(grid) {
    this.tiles = [...grid.children];
    this.cursor = this.anchor = -1;
    this.select([]);
  }

  select(places) {
    this.places = new Set(places);
    this.tiles.forEach((tile, place) => {
      tile.classList.toggle("selected", this.places.has(place));
      tile.classList.toggle("cursor", place === this.cursor);
    });
    this.onChange();
  }

  toggle(place = this.cursor) {
    if (place < 0) return;
    this.cursor = this.anchor = place;
    if (!this.places.delete(place)) this.places.add(place);
    this.select(this.places);
  }

  /** Move the cursor by columns and rows. With `extend`, select all that it has passed. */
  move(across, down, extend) {
    const columns = this.tiles.filter((tile) => tile.offsetTop === this.tiles[0].offsetTop).length;
    const place = this.cursor < 0 ? 0 : this.cursor + across + down * columns;
    if (!this.tiles[place]) return;
    this.tiles[place].scrollIntoView({ block: "nearest" });
    if (extend) return this.#extendTo(place);
    this.cursor = this.anchor = place;
    this.select(this.places);
  }

  #extendTo(place) {
    if (this.anchor < 0) this.anchor = place;
    const [first, last] = [Math.min(this.anchor, place), Math.max(this.anchor, place)];
    this.cursor = place;
    this.select([...this.places, ...Array.from({ length: last - first + 1 }, (_, n) => first + n)]);
  }

  #press(down) {
    const { sheet } = this;
    const pointOf = ({ clientX, clientY }) => {
      const { x, y } = sheet.getBoundingClientRect();
      return [clientX - x, clientY - y + sheet.scrollTop];
    };
    const [x0, y0] = pointOf(down);
    if (x0 > sheet.clientWidth) return; // The scroll bar.
    const before = [...this.places];
    const band = imgphyto.element("div", { className: "band" });
    const pressed = new AbortController();
    const on = (type, act) => addEventListener(type, act, { signal: pressed.signal });
    const release = () => {
      band.remove();
      pressed.abort();
    };
    on("pointermove", (event) => {
      const [x1, y1] = pointOf(event);
      const [left, top] = [Math.min(x0, x1), Math.min(y0, y1)];
      const [width, height] = [Math.abs(x1 - x0), Math.abs(y1 - y0)];
      if (!band.isConnected && width + height < 8) return;
      band.style.cssText = `left: ${left}px; top: ${top}px; width: ${width}px; height: ${height}px`;
      sheet.append(band);
      const isTouched = ({ offsetLeft: x, offsetTop: y, offsetWidth: w, offsetHeight: h }) =>
        x < left + width && x + w > left && y < top + height && y + h > top;
      this.select([...before, ...this.tiles.flatMap((tile, n) => (isTouched(tile) ? [n] : []))]);
    });
    on("pointercancel", release);
    on("pointerup", () => {
      const place = this.tiles.indexOf(down.target.closest(".tile"));
      if (!band.isConnected && place >= 0) down.shiftKey ? this.#extendTo(place) : this.toggle(place);
      release();
    });
  }
};
