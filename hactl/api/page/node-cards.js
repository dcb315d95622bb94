// The nodes side by side, each with what runs on it.

import { cluster, resourcesOn } from "./cluster.js";
import { countdown } from "./countdown.js";
import { h } from "./dom.js";
import { icon } from "./icons.js";
import { partsOf, replicaName } from "./names.js";
import { nodeBadge, nodeLink, resourceLink, tag } from "./parts.js";
import { plug } from "./plug.js";
import { standing } from "./replication.js";
import { href } from "./routes.js";
import { byTone, isTrouble, toneOfNode } from "./tones.js";
import { counted, number, stateWord } from "./words.js";

const MOST_CARDS = 12;
const MOST_ROWS = 10;

/** A few nodes keep their places. Many become tiles, with the troubled ones first. */
export function nodeCards() {
  const nodes = [...cluster.nodes.values()];
  if (nodes.length <= MOST_CARDS) return h("ul.cards", nodes.map(card));
  const itself = (node) => ({ tone: toneOfNode(node) });
  const worst = (node) => [itself(node), ...resourcesOn(node.name).slice(0, 1).filter(isTrouble)].sort(byTone)[0];
  nodes.sort((one, other) => byTone(worst(one), worst(other)) || byTone(itself(one), itself(other)));
  return h("ul.cards.tiles", nodes.map(tile));
}

const managerTag = (name) => cluster.overview.manager === name && tag("manager");

function card(node) {
  const { name } = node;
  const resources = resourcesOn(name).filter((each) => !isShownByItsReplica(each));
  const rest = resources.length - MOST_ROWS;
  return h(
    "li.card",
    { key: name, class: toneOfNode(node), "aria-label": name },
    h("header", h("h3", nodeLink(name)), managerTag(name), nodeBadge(node)),
    countdown(name),
    resources.length > 0 && h("ul.rows", resources.slice(0, MOST_ROWS).map(resourceRow)),
    rest > 0 && h("a.more", { href: href("resources", { node: name }) }, `${number(rest)} more`),
    resources.length === 0 && h("p.empty", "Nothing runs here."),
    plug(node),
  );
}

function tile(node) {
  const { name } = node;
  const resources = resourcesOn(name);
  const troubled = resources.filter(isTrouble);
  const state = node.state === "online" ? icon("good", "online") : nodeBadge(node);
  return h(
    "li.card",
    { key: name, class: toneOfNode(node), "aria-label": name },
    h("header", h("h3", nodeLink(name)), managerTag(name), state),
    troubled.length
      ? h(
          "p",
          { class: troubled[0].tone },
          icon(troubled[0].tone),
          `${number(troubled.length)} of ${number(resources.length)} in trouble`,
        )
      : h("p", counted(resources.length, "resource")),
  );
}

function isShownByItsReplica({ name, state, node }) {
  const { whole, isRole } = partsOf(name);
  return isRole && state === "started" && cluster.resources.get(replicaName(whole, node))?.state === "started";
}

export function resourceRow(resource) {
  const { name, tone, state, target, type } = resource;
  const { whole, replicaOn } = partsOf(name);
  const note = state === "started" ? (standing(resource) ?? type) : h("span.state", { class: tone }, stateWord(state));
  return h(
    "li",
    { key: name },
    icon(tone, state === "started" && state),
    resourceLink(name, replicaOn ? whole : name),
    h("span.standing", note, target && [icon("arrow", "to"), target]),
  );
}
