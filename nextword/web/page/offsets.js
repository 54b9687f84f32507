// The server counts code points, and JavaScript counts UTF-16 units. An emoji is one of the first
// and two of the second.

const SURROGATE_PAIR = /[\ud800-\udbff][\udc00-\udfff]/g;

export const countCodePoints = (text) => text.length - (text.match(SURROGATE_PAIR)?.length ?? 0);

/** A function that turns the server's offsets into `text` into JavaScript's. */
export function unitOffsets(text) {
  const pairs = [...text.matchAll(SURROGATE_PAIR)].map((match, n) => match.index - n);
  return (offset) => offset + 1 + pairs.findLastIndex((pair) => pair < offset);
}

/** `offset`, moved back if it would split a surrogate pair. */
export const wholeCharacter = (text, offset) =>
  text.codePointAt(offset - 1) > 0xffff ? offset - 1 : offset;

/** How many items two strings or arrays share at their start and, after those, at their end. */
export function sharedEnds(a, b) {
  const most = Math.min(a.length, b.length);
  let head = 0;
  let tail = 0;
  while (head < most && a[head] === b[head]) head++;
  while (head + tail < most && a[a.length - 1 - tail] === b[b.length - 1 - tail]) tail++;
  return { head, tail };
}
