// Grids of small images, each with a scale bar. An image is [id, uri, width, height, note].
"use strict";

(() => {
  const { element } = imgphyto;
  const MOST_ZOOM = 2.5;
  const BORDERS = 12;

  function scaleBar(longest, zoom, pixelsPerUm) {
    const perUnit = zoom * (pixelsPerUm ?? 1);
    const decade = 10 ** Math.floor(Math.log10(longest / perUnit));
    const length = decade * ([5, 2].find((step) => step * decade * perUnit <= longest) ?? 1);
    const bar = element("span", { className: "bar" });
    bar.style.width = `${length * perUnit}px`;
    return [bar, `${+length.toPrecision(1)} ${pixelsPerUm ? "µm" : "px"}`];
  }

  function tile([id, src, width, height, note = ""], zoom, longestBar, pixelsPerUm) {
    const image = element("img", { src, alt: id, draggable: false });
    Object.assign(image.style, { width: `${width * zoom}px`, height: `${height * zoom}px` });
    return element(
      "figure",
      { className: "tile", title: id },
      element("div", { className: "frame" }, image),
      element(
        "figcaption",
        {},
        ...scaleBar(longestBar, zoom, pixelsPerUm),
        element("span", { className: "note" }, note),
      ),
    );
  }

  /** Show one image as large as the window allows, until a click or Escape. */
  imgphyto.enlarge = (image, pixelsPerUm) => {
    const [id, , width, height] = image;
    const zoom = Math.min(5, (0.85 * innerWidth) / width, (0.75 * innerHeight) / height);
    const dialog = element(
      "dialog",
      { className: "enlarged", onclick: () => dialog.close(), onclose: () => dialog.remove() },
      tile(image, zoom, 150, pixelsPerUm),
      id,
    );
    document.body.append(dialog);
    dialog.showModal();
  };

  /** Cells fit the usual image, in about `size` squared. Only larger ones get a scale of their own. */
  imgphyto.tileGrid = (images, pixelsPerUm, size = 130) => {
    const usual = (side) =>
      images.map((image) => image[side]).sort((a, b) => a - b)[Math.floor(0.7 * images.length)];
    const [wide, high] = [usual(2), usual(3)];
    const zoom = Math.min(
      (MOST_ZOOM * size) / 130,
      size / Math.sqrt(wide * high),
      (2.4 * size) / wide,
      (1.5 * size) / high,
    );
    const [width, height] = [Math.max(size, 125, wide * zoom), Math.max(40, high * zoom)];
    const grid = element("div", { className: "tiles" });
    grid.style.setProperty("--width", `${width + BORDERS}px`);
    grid.style.setProperty("--height", `${height}px`);
    for (const image of images) {
      const fitted = Math.min(zoom, width / image[2], height / image[3]);
      const made = tile(image, fitted, 0.3 * width, pixelsPerUm);
      made.ondblclick = () => imgphyto.enlarge(image, pixelsPerUm);
      grid.append(made);
    }
    return grid;
  };
})();
