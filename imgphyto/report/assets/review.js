// The review page: classes on the left, and one page of one class's images on the right.
"use strict";

imgphyto.widget("review", (root, data) => {
  const { element, tileGrid, enlarge } = imgphyto;
  const PER_PAGE = 120;
  const number = (n) => n.toLocaleString("en");
  const button = (text, onclick, className = "") => element("button", { onclick, className }, text);

  const work = new imgphyto.ReviewLabels(data, showLabels);
  const sheet = element("div", { className: "sheet", tabIndex: 0 });
  const selection = new imgphyto.TileSelection(sheet, showSelection);
  // `members` is fixed while a group is open, so that nothing moves under the pointer.
  let group, members, page, shown, groups;

  const list = element("div", { className: "groups" });
  const [heading, where, progress] = [element("h3"), element("span"), element("span")];
  const known = element("datalist", { id: "known-classes" });
  const typed = element("input", { type: "text", placeholder: "Class, old or new", size: 22 });
  typed.setAttribute("list", known.id);
  const size = element("input", { type: "range", min: 80, max: 320, value: 130 });
  const onlyOpen = element("input", { type: "checkbox", onchange: () => openGroup(group) });
  const back = button("Previous", () => turn(-1));
  const next = button("Next", () => turn(1));
  const actions = [button("Confirm", confirm), button("Label", label), button("Clear label", clear)];
  size.oninput = () => openPage(page);
  progress.className = "far aside";
  const keys = Object.entries({
    "Click, Shift-click, drag": "select", "Arrows, Space": "select", A: "the rest", Esc: "none",
    Enter: "confirm", L: "label", Delete: "clear", Z: "enlarge", "N P": "page", "] [": "class",
  }).flatMap(([key, meaning]) => [element("kbd", {}, key), ` ${meaning}\u2003`]);

  const toolbar = (...children) => element("div", { className: "toolbar" }, ...children);
  root.append(
    list,
    toolbar(
      back, next, heading, where,
      progress, button("Save table", () => work.save(), "primary"),
    ),
    toolbar(
      button("Select the rest", selectRest), actions[0], typed, known, ...actions.slice(1),
      button("Undo", () => work.undo()),
      element("label", { className: "far" }, onlyOpen, "Only unconfirmed"),
      element("label", {}, "Size", size),
    ),
    sheet,
    element("p", { className: "keys aside" }, ...keys),
  );

  function openGroup(name) {
    group = name;
    members = data.images.flatMap((_, i) =>
      work.groupOf(i) === name && !(onlyOpen.checked && work.labels[i]) ? [i] : [],
    );
    openPage(0);
  }

  function openPage(wanted) {
    page = wanted;
    shown = members.slice(page * PER_PAGE, (page + 1) * PER_PAGE);
    const grid = tileGrid(shown.map((i) => data.images[i]), data.pixelsPerUm, +size.value);
    sheet.replaceChildren(grid);
    sheet.scrollTop = 0;
    heading.textContent = group;
    const first = page * PER_PAGE;
    where.textContent = shown.length
      ? `${number(first + 1)}–${number(first + shown.length)} of ${number(members.length)}`
      : "None left";
    selection.reset(grid);
    showLabels();
  }

  /** Past the last page comes the next group. */
  function turn(step) {
    if (members[(page + step) * PER_PAGE] === undefined) stepGroup(step);
    else openPage(page + step);
  }

  function stepGroup(step) {
    const names = [...groups.keys()];
    const name = names[names.indexOf(group) + step];
    if (name !== undefined) openGroup(name);
  }

  function showLabels() {
    groups = new Map(data.groups.map((one) => [one.name, { ...one, all: 0, done: 0 }]));
    work.labels.forEach((given, i) => {
      const name = work.groupOf(i);
      if (!groups.has(name)) groups.set(name, { name, isClass: true, all: 0, done: 0 });
      groups.get(name).all++;
      if (given) groups.get(name).done++;
    });
    const classes = [...groups.values()].filter(({ isClass }) => isClass);
    known.replaceChildren(...classes.map(({ name }) => element("option", { value: name })));
    for (const [name, { all }] of groups) if (!all && name !== group) groups.delete(name);
    list.replaceChildren(...[...groups.values()].map(groupButton));
    list.querySelector('[aria-pressed="true"]')?.scrollIntoView({ block: "nearest" });

    shown.forEach((i, place) => {
      const [tile, given] = [selection.tiles[place], work.labels[i]];
      const warning = given === data.labels[i] ? data.warnings[i] : "";
      const mark = warning || (given ? (given === group ? "✓" : `✓ ${given}`) : "");
      tile.classList.toggle("confirmed", Boolean(given));
      tile.classList.toggle("suspect", Boolean(warning));
      if (mark) tile.dataset.mark = mark;
      else delete tile.dataset.mark;
    });
    const done = `${number(work.labels.filter(Boolean).length)} of ${number(data.images.length)}`;
    progress.textContent = `${done} confirmed${work.isSaved ? "" : ", not yet saved as a table"}`;
  }

  function groupButton({ name, all, done }) {
    return element(
      "button",
      { title: name, ariaPressed: name === group, onclick: () => openGroup(name) },
      element("span", { className: "name" }, name),
      element("span", { className: "count" }, `${number(done)} / ${number(all)}`),
    );
  }

  function showSelection() {
    for (const action of actions) action.disabled = !selection.places.size;
  }

  /** What is already labelled stays out, so that naming the rest cannot overwrite it. */
  function selectRest() {
    selection.select(shown.flatMap((i, place) => (work.labels[i] ? [] : [place])));
  }

  /** The selected images or, with none, the one under the cursor. */
  function chosen() {
    if (!selection.places.size) selection.toggle();
    return [...selection.places].map((place) => shown[place]);
  }

  function apply(labelOf) {
    const images = chosen();
    if (images.length) work.set(images, labelOf);
    selection.anchor = selection.cursor;
    selection.select([]);
    sheet.focus();
  }

  function confirm() {
    if (chosen().every((i) => work.classOf(i))) apply((i) => work.classOf(i));
    else askName();
  }

  function clear() {
    apply(() => null);
  }

  function askName() {
    chosen();
    typed.select();
    typed.focus();
  }

  function label() {
    const name = typed.value.trim();
    if (!name) return askName();
    // Another letter case is a slip, and not a new class.
    const names = [...known.options].map(({ value }) => value);
    const same = names.find((old) => old === name) ?? names.find((old) => old.toLowerCase() === name.toLowerCase());
    apply(() => same ?? name);
  }

  const arrow = (across, down) => (event) => selection.move(across, down, event.shiftKey);
  const plainKeys = {
    arrowleft: arrow(-1, 0), arrowright: arrow(1, 0), arrowup: arrow(0, -1), arrowdown: arrow(0, 1),
    " ": () => selection.toggle(), a: selectRest, escape: () => selection.select([]),
    enter: confirm, l: askName, delete: clear, backspace: clear,
    z: () => selection.cursor >= 0 && enlarge(data.images[shown[selection.cursor]], data.pixelsPerUm),
    n: () => turn(1), p: () => turn(-1), "]": () => stepGroup(1), "[": () => stepGroup(-1),
  };
  const controlKeys = {
    a: () => selection.select(shown.keys()), s: () => work.save(), z: () => work.undo(),
  };
  const typingKeys = { enter: label, escape: () => sheet.focus() };

  addEventListener("keydown", (event) => {
    const key = event.key?.toLowerCase();
    // Brackets need AltGr on many keyboards, which Windows reports as Control and Alt.
    const isControl = (event.ctrlKey || event.metaKey) && !event.altKey;
    const pressesButton = event.target.matches("button, input") && [" ", "enter"].includes(key);
    let act = (isControl ? controlKeys : plainKeys)[key];
    if (event.target === typed) act = typingKeys[key];
    else if (pressesButton || event.target === size) return;
    if (!act || event.isComposing || document.querySelector("dialog")) return;
    event.preventDefault();
    act(event);
  });
  // After a click on a control, Enter must confirm images and not press that control again.
  root.addEventListener("click", (event) => {
    if (event.detail && document.activeElement !== typed) sheet.focus();
  });

  openGroup(work.groupOf(data.proposed.indexOf(data.proposed.reduce((a, b) => Math.min(a, b)))));
  sheet.focus();
});
