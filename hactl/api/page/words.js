// Numbers, times and states in words.

const STATES = new Map([
  ["unknown", "silent"],
  ["fence", "awaits fence"],
]);
const CLOCK = new Intl.DateTimeFormat("en-GB", { timeStyle: "medium" });
const DAY = new Intl.DateTimeFormat("en-GB", { dateStyle: "full" });

export const stateWord = (state) => STATES.get(state) ?? state;
export const number = (count) => count.toLocaleString("en");
export const counted = (count, noun) => `${number(count)} ${noun}${count === 1 ? "" : "s"}`;
export const clock = (time) => CLOCK.format(time * 1000);
export const day = (time) => DAY.format(time * 1000);

/** Names one thing, and counts several: "web is", or "3 resources are". */
export const subject = (things, noun) =>
  things.length === 1 ? `${things[0].name} is` : `${counted(things.length, noun)} are`;

/** The text may begin with a name, whose case must stay. */
export function sentence(text) {
  const begun = text.replace(/^(it|its|the|there|no|not|an?|waiting|end|only|every|all|rule|this|one) /, (word) => {
    return word[0].toUpperCase() + word.slice(1);
  });
  return !begun || /[.?!]$/.test(begun) ? begun : `${begun}.`;
}

export function duration(seconds) {
  if (seconds < 120) return `${Math.round(seconds)} s`;
  return seconds < 7200 ? `${Math.round(seconds / 60)} min` : `${Math.round(seconds / 3600)} h`;
}

export function size(bytes) {
  const power = Math.min(4, Math.floor(Math.log2(Math.max(1, bytes)) / 10));
  return `${+(bytes / 1024 ** power).toFixed(1)} ${["B", "KiB", "MiB", "GiB", "TiB"][power]}`;
}
