// A text is cut into passages, which are sent to the server and drawn one by one. The cuts depend
// only on the text near them, so an edit changes one passage and leaves the others as they were.

const LONGEST = 1500; // characters
// A fenced block of code, or the text up to a blank line or to a line that ends a sentence.
const PARAGRAPH = /```.*?```\n*|.+?(?:[.!?…。！？]["'”’)]*[ \t]*\n+|\n[ \t]*\n+|\n(?=```)|$)/gs;
// A short word with a capital, such as "Mr.", does not end a sentence.
const SENTENCE =
  /.{1,1000}?(?:(?<!\b\p{Lu}\p{L}{0,3})[.!?]["'”’)]*\s+|[。！？]|$)|.{1,1000}\s|.{1,1000}/gsu;

/** `{text, start, end}` for each passage. Together they make up the whole text. */
export function splitPassages(text) {
  const parts = (text.match(PARAGRAPH) ?? []).flatMap((paragraph) =>
    paragraph.length > LONGEST ? paragraph.match(SENTENCE) : [paragraph],
  );
  let end = 0;
  return parts.map((part) => {
    end += part.length;
    return { text: part, start: end - part.length, end };
  });
}

/** For each passage, the `marks` that lie in it, with offsets from its own start. */
export function marksByPassage(passages, marks) {
  let next = 0;
  return passages.map(({ start, end }) => {
    const own = [];
    for (; marks[next]?.start < end; next++) {
      if (marks[next].end <= end) own.push(shifted(marks[next], -start));
    }
    return own;
  });
}

export const shifted = (mark, by) => ({ ...mark, start: mark.start + by, end: mark.end + by });
