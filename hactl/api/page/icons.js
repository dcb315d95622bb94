// Each tone has its own shape, so that no state is told by colour alone.

import { h } from "./dom.js";

const CIRCLE = "M8 1.75a6.25 6.25 0 1 0 0 12.5 6.25 6.25 0 0 0 0-12.5z";
const PATHS = {
  good: `${CIRCLE}M5.3 8.2l1.9 1.9 3.5-3.9`,
  bad: "M5.4 1.75h5.2l3.65 3.65v5.2l-3.65 3.65H5.4L1.75 10.6V5.4zM5.9 5.9l4.2 4.2m0-4.2-4.2 4.2",
  warn: "M8 2 14.6 13.6H1.4zM8 6.5v3M8 11.5v.1",
  busy: "M14.25 8A6.25 6.25 0 1 1 12.2 3.4M12.75 1v3h-3",
  planned: `${CIRCLE}M6.4 5.8v4.4M9.6 5.8v4.4`,
  idle: `${CIRCLE}M5.5 8h5`,
  note: `${CIRCLE}M8 7.5v3.5M8 5.2v.1`,
  plain: CIRCLE,
  stale: `${CIRCLE}M8 4.6V8l2.3 1.5`,
  lock: "M3.5 7.25h9v6.5h-9zM5.5 7.25V5a2.5 2.5 0 0 1 5 0v2.25",
  plug: "M6 1.75V5M10 1.75V5M4 5h8v2.5a4 4 0 0 1-8 0zM8 11.5v2.75",
  arrow: "M2.5 8h11M9.5 4l4 4-4 4",
};

export const icon = (name, label) =>
  h(
    "svg.icon",
    { class: name, viewBox: "0 0 16 16", ...(label ? { role: "img", "aria-label": label } : { "aria-hidden": true }) },
    h("path", { d: PATHS[name] }),
  );

/** The same as logo.svg, but it needs no request, and so is there when the service is not. */
export const logo = () =>
  h(
    "svg.logo",
    { viewBox: "0 0 32 32", "aria-hidden": true },
    h("path", { d: "M16 9.5 8.5 22h15z", "stroke-width": 1.6, opacity: 0.6 }),
    h("path", { d: "M16 9.5h0M8.5 22h0M23.5 22h0", "stroke-width": 7.2 }),
  );
