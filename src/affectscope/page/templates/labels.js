  // The first side of a dot where its label meets nothing in `taken`, to which it is then added.
  function freePlace(label, { x, y }, taken, left, right) {
    const half = label.getComputedTextLength() / 2;
    const sides = [[x + half + 7, y], [x - half - 7, y], [x, y - 13], [x, y + 13]];
    const free = sides.map(([x, y]) => ({ x, y, half })).find((place) =>
      place.x - half > left && place.x + half < right && taken.every(
        (box) => Math.abs(box.x - place.x) > box.half + half + 1 || Math.abs(box.y - place.y) > 12.5));
    if (free) taken.push(free);
    return free;
  }
