// The label page: photos on the left, the open one in the middle, and what to mark on the right.
"use strict";

imgphyto.widget("photo_label", (root, data) => {
  const { element } = imgphyto;
  const button = (text, onclick, className = "") => element("button", { onclick, className }, text);
  const sameName = (a, b) => a.toLowerCase() === b.toLowerCase();
  const distinct = (names) => names.filter((name, i) => names.findIndex((one) => sameName(one, name)) === i);

  const work = new imgphyto.PhotoMarks(data, showWork);
  const originals = new Map();
  const allMarks = () => [...work.byPhoto.values()].flat();
  let classes = distinct(data.classes);
  // `chosen` is the class that a click gives, or null while patches are marked.
  let [photo, chosen, tool] = [data.photos[0], classes[0], "Point"];

  const canvas = element("canvas", { tabIndex: 0 });
  const view = new imgphyto.PhotoView(canvas, {
    marks: () => work.on(photo.name),
    colourOf: ({ name, isPatch }) => (isPatch ? "white" : colourOf(name)),
    tagOf: ({ name = "", isPatch }) => (isPatch || !name ? name : String(placeOf(name) + 1)),
    drawsBox: (event) => event.shiftKey || tool === "Box",
    onClick: (pixel, place) => (tool === "Erase" ? erase(view.markNear(place)) : add("point", [pixel])),
    onBox: (corners) => add("box", corners),
    onErase: erase,
    onDraw(zoom, drawnWidth) {
      const copy = drawnWidth < photo.size[0] ? `, from a copy ${drawnWidth} wide` : "";
      scale.textContent = `${photo.size.join(" × ")} pixels at ${Math.round(100 * zoom)}%${copy}`;
      sharpen.hidden = !(copy && photo.bytes);
    },
  });

  const [heading, flags] = [element("h3"), element("span", { className: "flags" })];
  const [scale, status] = ["span", "p"].map((tag) => element(tag, { className: "aside" }));
  const [classList, referenceNote] = [element("div", { className: "classes" }), element("p", { className: "aside" })];
  const photoButtons = data.photos.map((one) => {
    const name = element("span", { className: "name" }, `${one.flags ? "⚠ " : ""}${one.name}`);
    return element("button", { title: one.name, onclick: () => open(one) }, name, element("span"));
  });
  const tools = ["Point", "Box", "Erase"].map((name) => button(name, () => choose(chosen, name)));
  const newClass = element("input", { type: "text", placeholder: "New class, then Enter" });
  const patchName = element("input", { type: "text", ariaLabel: "Name of the next patch" });
  const patchHint = data.patches.length
    ? "Where the reference was not found, mark two or more of its patches."
    : "Click or box each patch, on one photo without glare.";
  const markPatches = button("Mark patches", () => choose(null));
  const saveLabels = button("Save labels", () => work.saveLabels(), "primary");
  const saveReference = button("Save reference", () => work.saveReference(), "primary");
  const savePositions = button("Save positions", () => work.savePositions(), "primary");
  const picker = element("input", { type: "file", webkitdirectory: true, hidden: true, onchange: takeOriginals });
  const sharpen = button("Use originals…", () => picker.click());
  sharpen.title = "Choose the photos' folder, to zoom in on every pixel. Nothing leaves this computer.";
  const outlines = button("Masks", toggleOutlines);
  Object.assign(outlines, { hidden: !photo.outlines, ariaPressed: true });
  const keys = Object.entries({
    Click: "point", "Shift-drag": "box", "Right-click": "erase", "Wheel, + −": "zoom", "Drag, arrows": "move",
    F: "fit", "1–9": "class", "N P": "photo", ...(photo.outlines && { M: "masks" }), "Ctrl-Z": "undo",
  }).flatMap(([key, meaning]) => [element("kbd", {}, key), ` ${meaning}\u2003`]);

  root.append(
    element("div", { className: "photos" }, ...photoButtons),
    element(
      "div",
      { className: "toolbar" },
      button("Previous", () => step(-1)), button("Next", () => step(1)), heading, flags,
      element("span", { className: "far" }), outlines, ...tools, button("Undo", undo),
      button("−", () => view.zoomBy(0.5)), button("+", () => view.zoomBy(2)), button("Fit", () => view.fit()),
    ),
    canvas,
    element(
      "div",
      { className: "panel" },
      element("h3", {}, "Classes"), classList, newClass, saveLabels,
      element("h3", {}, "Colour reference"), markPatches, patchName, referenceNote, saveReference, savePositions,
      status, element("span", { className: "far" }), scale, sharpen, picker,
    ),
    element("p", { className: "keys aside" }, ...keys),
  );

  function placeOf(name) {
    return classes.findIndex((one) => sameName(one, name));
  }

  function colourOf(name) {
    return sameName(name, "background") ? "#dddddd" : data.colours[placeOf(name) % data.colours.length];
  }

  function open(wanted) {
    photo = wanted;
    heading.textContent = heading.title = photo.name;
    flags.textContent = photo.flags;
    showWork(() => view.show(photo.size, originals.get(photo) ?? photo.uri, photo.outlines));
    photoButtons[data.photos.indexOf(photo)].scrollIntoView({ block: "nearest" });
  }

  function step(by) {
    open(data.photos[data.photos.indexOf(photo) + by] ?? photo);
  }

  function choose(name, newTool = tool === "Erase" ? "Point" : tool) {
    [chosen, tool] = [name, newTool];
    showWork();
  }

  function add(shape, points) {
    const isPatch = chosen === null;
    const typed = patchName.value.trim() || nextPatch();
    const name = isPatch ? (knownPatches().find((old) => sameName(old, typed)) ?? typed) : chosen;
    patchName.value = "";
    work.add(photo.name, { name, isPatch, shape, points });
  }

  function erase(mark) {
    if (mark) work.remove(photo.name, mark);
  }

  function undo() {
    const changed = work.undo();
    open(data.photos.find(({ name }) => name === changed) ?? photo);
  }

  function knownPatches() {
    const marked = work.referencePhoto ? work.patchesOn(work.referencePhoto) : [];
    return distinct([...data.patches, ...marked.map(({ name }) => name)]);
  }

  /** The first of the reference's patches that this photo lacks, or else a new number. */
  function nextPatch() {
    const here = work.patchesOn(photo.name).map(({ name }) => name);
    const numbered = Array.from({ length: here.length + 1 }, (_, n) => `patch_${n + 1}`);
    return [...knownPatches(), ...numbered].find((name) => !here.some((old) => sameName(old, name)));
  }

  function addClass() {
    const name = newClass.value.trim();
    if (!name) return;
    classes = distinct([...classes, name]);
    newClass.value = "";
    choose(classes[placeOf(name)]);
  }

  function toggleOutlines() {
    outlines.ariaPressed = view.showsOutlines = !view.showsOutlines;
    view.draw();
  }

  function takeOriginals() {
    const files = new Map([...picker.files].map((file) => [`${file.size} ${file.name.normalize()}`, file]));
    for (const one of data.photos) {
      const file = files.get(`${one.bytes} ${one.name.split("/").pop().normalize()}`);
      if (file) originals.set(one, URL.createObjectURL(file));
    }
    open(photo);
    status.textContent = `Found the originals of ${originals.size} of ${data.photos.length} photos.`;
  }

  function showWork(redraw = () => view.draw()) {
    const counts = new Map();
    for (const { name, isPatch } of allMarks()) if (!isPatch) counts.set(name, (counts.get(name) ?? 0) + 1);
    classes = distinct([...classes, ...counts.keys()]);
    classList.replaceChildren(...classes.map((name, place) => classButton(name, place, counts)));
    data.photos.forEach((one, place) => {
      photoButtons[place].ariaPressed = one === photo;
      photoButtons[place].lastChild.textContent = work.on(one.name).length || "";
    });
    for (const one of tools) one.ariaPressed = one.textContent === tool;
    markPatches.ariaPressed = chosen === null;
    Object.assign(patchName, { hidden: chosen !== null, placeholder: `Next: ${nextPatch()}, or type a name` });
    const reference = work.referencePhoto;
    referenceNote.textContent = reference ? `${work.patchesOn(reference).length} patches on ${reference}` : patchHint;
    [saveLabels.disabled, saveReference.disabled] = [!counts.size, !reference];
    savePositions.hidden = work.patched.length < (data.patches.length ? 1 : 2);
    status.textContent = work.unsaved.size ? `Not yet saved as a table: ${[...work.unsaved].join(", ")}.` : "";
    redraw();
  }

  function classButton(name, place, counts) {
    const swatch = element("span", { className: "swatch" }, String(place + 1));
    swatch.style.background = colourOf(name);
    const count = [...counts].reduce((sum, [spelling, n]) => sum + n * sameName(spelling, name), 0);
    return element(
      "button",
      { title: name, ariaPressed: name === chosen, onclick: () => choose(name) },
      swatch, element("span", { className: "name" }, name), element("span", {}, count.toLocaleString("en")),
    );
  }

  const pan = (across, down) => () => view.panBy([-150 * across, -150 * down]);
  const plainKeys = {
    arrowleft: pan(-1, 0), arrowright: pan(1, 0), arrowup: pan(0, -1), arrowdown: pan(0, 1),
    "+": () => view.zoomBy(2), "=": () => view.zoomBy(2), "-": () => view.zoomBy(0.5), f: () => view.fit(),
    n: () => step(1), p: () => step(-1), m: toggleOutlines,
  };
  const controlKeys = { z: undo, s: () => saveLabels.click() };

  addEventListener("keydown", (event) => {
    const key = event.key?.toLowerCase();
    if (event.target.matches("input")) {
      if (event.isComposing || !["enter", "escape"].includes(key)) return;
      if (key === "enter") addClass();
      return canvas.focus();
    }
    const isControl = (event.ctrlKey || event.metaKey) && !event.altKey;
    const numbered = /^[1-9]$/.test(key) && classes[key - 1];
    const act = isControl ? controlKeys[key] : numbered ? () => choose(numbered) : plainKeys[key];
    if (!act) return;
    event.preventDefault();
    act();
  });
  // A name that was typed but not entered must not leave the next clicks in the old class.
  newClass.onblur = addClass;

  open(photo);
  canvas.focus();
});
