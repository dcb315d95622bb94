// Whatever changes what the page shows calls `redraw`. Calls that come together cost one drawing.

let draw = () => {};
let due = false;

export function drawWith(drawing) {
  draw = drawing;
  redraw();
}

export function redraw() {
  if (due) return;
  due = true;
  queueMicrotask(() => {
    due = false;
    draw();
  });
}
