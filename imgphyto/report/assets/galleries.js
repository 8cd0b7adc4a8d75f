// A gallery for each class, with a box that finds one by name.
"use strict";

imgphyto.widget("galleries", (root, { galleries, pixelsPerUm }) => {
  const { element, tileGrid } = imgphyto;
  const blocks = galleries.map(({ name, about, images }) =>
    element(
      "div",
      {},
      element("h3", {}, name, element("span", { className: "aside" }, about)),
      tileGrid(images, pixelsPerUm),
    ),
  );
  const search = element("input", { type: "search", placeholder: "Find a class" });
  search.oninput = () => {
    const wanted = search.value.toLowerCase();
    galleries.forEach(({ name }, i) => (blocks[i].hidden = !name.toLowerCase().includes(wanted)));
  };
  search.hidden = galleries.length < 6;
  root.append(search, ...blocks);
});
