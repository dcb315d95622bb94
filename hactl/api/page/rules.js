// The placement rules, and whether each is kept.

import { h } from "./dom.js";
import { searchBox, searched } from "./filters.js";
import { answered, badge, empty, paged, reason, row, table } from "./parts.js";
import { ask } from "./questions.js";
import { byTone } from "./tones.js";
import { counted } from "./words.js";

const PER_PAGE = 100;
const TONES = { broken: "bad", unmet: "warn", kept: "good" };

export function rules() {
  const [asked, matches] = [ask("v1/rules"), searched()];
  const all = Object.entries(asked.answer?.rules ?? {}).map(([name, rule]) => ({
    ...rule,
    name,
    tone: TONES[rule.state] ?? "idle",
  }));
  const found = all.filter((each) => matches(each.name, each.state, each.meaning, each.resources)).sort(byTone);
  const [shown, pager] = paged(found, PER_PAGE);
  const rows = shown.map(({ name, tone, state, type, meaning, reason: why }) =>
    row(name, h("span.name", name), badge(tone, state), type, [reason(meaning), why && h("p", reason(why))]),
  );
  const none = empty(all.length ? "No rule matches." : "The config has no rules, so any resource may run on any node.");
  return [
    h("h1.unseen", { tabindex: -1 }, "Rules"),
    h(
      "div.filters",
      { role: "search" },
      searchBox("Search rules"),
      pager || h("span.count", counted(found.length, "rule")),
    ),
    h(
      "div.panel",
      answered(asked, () => (rows.length ? table("rules", ["Rule", "State", "Type", "Meaning"], rows) : none)),
    ),
  ];
}
