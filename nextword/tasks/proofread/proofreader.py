"""A model's proofreader: from text, through masking and passages, to findings."""

import bisect
import functools
import itertools
import re
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

from nextword.console import log
from nextword.models.base import Model
from nextword.tasks.batching import batched
from nextword.tasks.proofread.candidates import Candidates
from nextword.tasks.proofread.error_model import ErrorModel
from nextword.tasks.proofread.error_rate import ErrorRate
from nextword.tasks.proofread.findings import Finding, by_part
from nextword.tasks.proofread.foreign import LanguageGuard, Scripts
from nextword.tasks.proofread.judge import Judge
from nextword.tasks.proofread.known_words import KnownWords
from nextword.tasks.proofread.markup import Masker
from nextword.tasks.proofread.options import OptionTable
from nextword.tasks.proofread.passages import Passage, is_chinese, normalise, split_passages
from nextword.tasks.proofread.proposals import strongest
from nextword.tasks.proofread.spelling import SpellingChecker
from nextword.tasks.proofread.word_judge import WordJudge

if TYPE_CHECKING:
    from nextword.tasks.proofread.chinese import ChineseChecker

DEFAULT_ERRORS = ErrorModel()
INDENTED = re.compile(r"\ufeff?[ >]*(?:[-*+] |\d+[.)] )?(?: {4}|\t)")
LONGEST_CODE_LINE = 2000
BATCH_WORDS = 20_000
CONTEXT = 300  # characters of one piece of a text that are read again before the next


class Proofreader:
    """Threads may share it."""

    def __init__(self, model: Model) -> None:
        self.judge, self.known = Judge(model), KnownWords(model)
        self.scripts = Scripts.of(self.known)
        make_table = functools.partial(OptionTable, self.known, Candidates(self.known))
        self.table_for = functools.lru_cache(4)(make_table)

    def check(
        self,
        text: str,
        threshold: float | None = None,
        allow: Iterable[str] = (),
        error_model: ErrorModel | None = None,
    ) -> list[Finding]:
        """The findings in `text`, in order. `allow` adds the user's words to the dictionary."""
        return TextChecker(self, threshold, allow, error_model).check(text)

    def tune(self, pairs: Sequence[tuple[str, str]], allow: Iterable[str] = ()) -> ErrorModel:
        """An error model and a threshold that suit these (written, correct) pairs."""
        from nextword.tasks.proofread.tuning import tune

        return tune(self, pairs, allow)

    @functools.cached_property
    def chinese(self) -> "ChineseChecker":
        from nextword.tasks.proofread.chinese import ChineseChecker  # loads large tables

        return ChineseChecker(self.judge, self.known)


class TextChecker:
    """One use of a proofreader, with its settings: on a text given in pieces, or on many texts.

    `markdown` says whether the text is Markdown, if that is known.
    """

    def __init__(
        self,
        proofreader: Proofreader,
        threshold: float | None = None,
        allow: Iterable[str] = (),
        error_model: ErrorModel | None = None,
        markdown: bool | None = None,
    ) -> None:
        self.proofreader, self.errors = proofreader, error_model or DEFAULT_ERRORS
        self.threshold = self.errors.threshold if threshold is None else threshold
        entries = [allow] if isinstance(allow, str) else allow
        own_words = frozenset(normalise(word) for entry in entries for word in entry.split())
        self.table = proofreader.table_for(self.errors, own_words)
        self.spelling = SpellingChecker(WordJudge(proofreader.judge, self.table, self.threshold))
        self.chinese_rate = ErrorRate(prior_errors=0.3, prior_words=150, memory=3000)
        self.guard = LanguageGuard(proofreader.scripts, self.table)
        self.markdown, self.masker = markdown, Masker(bool(markdown))
        self.tail = self.masked_tail = ""
        self.warned = False

    def check(self, piece: str) -> list[Finding]:
        """The findings in the next whole lines of the text, with offsets into `piece`."""
        text, masked = self.tail + piece, self.masked_tail + self.masker.mask(piece)
        read = len(self.tail)
        self.tail, self.masked_tail = text[-CONTEXT:], masked[-CONTEXT:]
        passages = [passage for passage in split_passages(masked) if passage.ends[-1] > read]
        findings = []
        for finding in self._find(text, passages):
            if finding.end > read:  # a foreign stretch may have begun in the piece before
                start = max(finding.start, read)
                findings.append(finding._replace(start=start, word=text[start : finding.end]))
        return [finding.shifted(-read) for finding in findings]

    def check_each(self, texts: Sequence[str]) -> list[list[Finding]]:
        """The findings in each of several whole texts."""
        masked = "\n\n".join(Masker().mask(text) for text in texts)
        lengths, passages = [len(text) + 2 for text in texts], split_passages(masked)
        for start in itertools.accumulate(lengths, initial=0):
            first = bisect.bisect_left(passages, start, key=lambda passage: passage.starts[0])
            if first < len(passages):
                passages[first].opens_text = True
        return by_part(self._find("\n\n".join(texts), passages), lengths)

    def _find(self, text: str, passages: list[Passage]) -> list[Finding]:
        proofreader, findings = self.proofreader, list[Finding]()
        for batch in batched(passages, BATCH_WORDS, lambda passage: len(passage.words)):
            for passage in batch:
                findings += self.guard.exclude(text, passage)
                self.table.protect_own_words(passage)
            proposals = self.spelling.check(batch)
            if "CJK" in proofreader.scripts.names:
                chinese = [passage for passage in batch if any(map(is_chinese, passage.words))]
                proposals += proofreader.chinese.check(
                    chinese, self.errors, self.threshold, self.chinese_rate
                )
            findings += [proposal.finding(text) for proposal in strongest(proposals)]
        if self.markdown is None:
            findings = [_unless_indented(text, finding) for finding in findings]
        if not self.warned and any(finding.kind == "foreign" for finding in findings):
            self.warned = True  # the text itself must stay out of a server's log
            log.warning("Not checked: some text is in a language or script that the model lacks")
        return sorted(findings)


def _unless_indented(text: str, finding: Finding) -> Finding:
    """In Markdown an indented line may be code, however much it looks like prose."""
    before = text[max(0, finding.start - LONGEST_CODE_LINE) : finding.start]
    line = before[max(before.rfind("\n"), before.rfind("\r")) + 1 :]
    if finding.corrections and INDENTED.match(line):
        return finding._replace(kind="indented", certain=False)
    return finding
