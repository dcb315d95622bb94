// Starts the page, draws it, and looks after the focus.

import { cluster } from "./cluster.js";
import { closeDialog, showOrHideDialog } from "./dialog.js";
import { patch } from "./dom.js";
import { frame } from "./frame.js";
import { keepFollowing, staleness } from "./live.js";
import { forgetUnasked } from "./questions.js";
import { drawWith, redraw } from "./redraw.js";
import { href, route } from "./routes.js";
import { session, signIn } from "./session.js";
import { connecting, signInForm } from "./sign-in.js";

const TICK = 500;
const page = document.getElementById("page");

function draw() {
  keepFollowing();
  const [focused, tokenField] = [document.activeElement, document.getElementById("token")];
  patch(page, [!session.token ? signInForm() : cluster.overview ? frame() : connecting()]);
  forgetUnasked();
  showOrHideDialog();
  if (!tokenField) document.getElementById("token")?.focus();
  if (!focused.isConnected) refocus(focused);
  document.title = [route().query.get("name"), cluster.overview?.name, "hacrm"].filter(Boolean).join(" · ");
}

/** The focus follows a resource that has moved to another node. Failing that, it goes to the top of the view. */
function refocus(gone) {
  if (document.activeElement !== document.body) return;
  const heir = gone.hash && [...page.querySelectorAll("main a")].find((each) => each.hash === gone.hash);
  (heir || page.querySelector("h1"))?.focus({ preventScroll: true });
}

function takeTokenFromAddress() {
  const token = new URLSearchParams(location.hash.slice(1)).get("token");
  if (token === null) return;
  history.replaceState(null, "", href(""));
  signIn(token, false);
}

function arrive() {
  takeTokenFromAddress();
  closeDialog();
  draw();
  scrollTo(0, 0);
  (document.getElementById("token") ?? page.querySelector("h1")).focus({ preventScroll: true });
}

function searchOnSlash(event) {
  if (event.key !== "/" || event.ctrlKey || event.metaKey || !cluster.overview) return;
  if (event.target.closest("input, select, dialog")) return;
  event.preventDefault();
  if (!document.getElementById("search")) {
    history.pushState(null, "", href("resources"));
    draw();
  }
  document.getElementById("search").focus();
}

takeTokenFromAddress();
addEventListener("hashchange", arrive);
addEventListener("keydown", searchOnSlash);
document.addEventListener("visibilitychange", redraw);
// Only a countdown and the age of stale data change without a message.
setInterval(() => !document.hidden && cluster.overview && (cluster.silences.size || staleness()) && redraw(), TICK);
drawWith(draw);
