// Names are bytes, and prompts hold anything. This makes them fit for requests and for the screen.

import { isUtf8 } from "node:buffer";

import { Change, Turn, WithPath } from "./protocol";

/** The path as a request takes it: each byte that is not UTF-8 as a lone surrogate. */
export function exactPath(named: WithPath): string {
  if (!named.path_b64) return named.path;
  const bytes = Buffer.from(named.path_b64, "base64");
  let path = "";
  for (let at = 0; at < bytes.length; ) {
    const length = [1, 2, 3, 4].find((size) => isUtf8(bytes.subarray(at, at + size)));
    path += length ? bytes.toString("utf8", at, at + length) : String.fromCharCode(0xdc00 + bytes.readUInt8(at));
    at += length ?? 1;
  }
  return path;
}

/** With control characters and stray bytes spelt out, so that it cannot pass for several lines. */
export function oneLine(text: string): string {
  return text.replace(/[\p{Cc}\udc80-\udcff]/gu, (odd) =>
    odd === "\n" ? "\\n" : `\\x${(odd.charCodeAt(0) & 0xff).toString(16).padStart(2, "0")}`,
  );
}

/** Notifications make links of `[text](command:…)`, and labels icons of `$(name)`. Neither has an escape. */
export function inert(text: string): string {
  return text.replace(/(?<=[\]$])\(/g, "\u200b(");
}

export function plural(count: number, noun: string): string {
  return `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;
}

export function joined(parts: (string | false | 0 | null | undefined)[], separator = " · "): string {
  return parts.filter(Boolean).join(separator);
}

export function lineCounts({ additions, deletions }: Turn | Change): string {
  return joined([additions && `+${additions}`, deletions && `−${deletions}`], " ");
}

export function author(turn: Turn): string {
  return oneLine(turn.kind === "agent" && turn.agent ? turn.agent : turn.kind);
}

export function title(turn: Turn): string {
  return oneLine(turn.label) || (turn.kind === "outside" ? "Not by an agent" : author(turn));
}
