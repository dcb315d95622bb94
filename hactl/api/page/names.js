// What a resource's name says about it.

const { compare } = new Intl.Collator("en", { numeric: true });
const spaced = (name) => name.replace(/[@/]/g, " ");

/** Puts `node9` before `node10`, and the parts of `db` before `db-address`. */
export const byName = (one, other) => compare(spaced(one), spaced(other));

/** `db@node1` and `db/primary` are parts of `db`. A group's members have two slashes. */
export function partsOf(name) {
  const role = /^([^/]+)\/primary$/.exec(name);
  const [whole, replicaOn = null] = role ? [role[1]] : name.split("@");
  return { whole, replicaOn, isRole: role !== null };
}

export const roleName = (whole) => `${whole}/primary`;
export const replicaName = (whole, node) => `${whole}@${node}`;
export const groupOf = (name) => /^([^/]+)\/[^/]+\/./.exec(name)?.[1];

/** Looks a name up in an object from JSON, and never finds what every object inherits. */
export const lookUp = (object, name) => (Object.hasOwn(object, name) ? object[name] : undefined);
