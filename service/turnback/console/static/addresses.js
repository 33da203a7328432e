// Changes one param of an address. URLSearchParams would also rewrite the others, and spoil a name that is not UTF-8.

export function withParam(address, name, value) {
  const [path, query = ""] = address.split("?");
  const others = query.split("&").filter((pair) => pair && !pair.startsWith(`${name}=`));
  const pairs = value ? [...others, `${name}=${value}`] : others;
  return pairs.length ? `${path}?${pairs.join("&")}` : path;
}

export const listParam = (name) => new URLSearchParams(location.search).get(name)?.split(",").filter(Boolean) ?? [];
