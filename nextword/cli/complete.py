"""The commands that complete typed text, and keep a user's profile."""

from argparse import Namespace
from pathlib import Path

from nextword.api import load
from nextword.cli.flags import Commands, Input, add_field_flag
from nextword.console import log, to_json, typed
from nextword.errors import UserError
from nextword.text.documents import Reader, read_prose
from nextword.text.reading import decode, read_bytes

PROFILE_HELP = "the folder that keeps one user's learnt words and phrases"


def add_commands(commands: Commands) -> None:
    add = commands.add(complete).add_argument
    add("text", nargs="*", type=typed, help="the text so far, in quotes; or - for standard input")
    add("--top", type=int, default=3, metavar="K", help="how many completions (default: 3)")
    add("--caret", type=int, metavar="N", help="characters before the caret (default: all)")
    add("--profile", metavar="DIR", help=PROFILE_HELP)

    add = add_field_flag(commands.add(learn)).add_argument
    add("file", type=Input, help="the user's own text, or - for standard input")
    add("--profile", required=True, metavar="DIR", help=PROFILE_HELP)

    add = commands.add(forget).add_argument
    add("words", nargs="+", type=typed, metavar="WORD", help="a word, or a phrase in quotes")
    add("--profile", required=True, metavar="DIR", help=PROFILE_HELP)


def complete(flags: Namespace) -> None:
    """Complete the word at the caret, or suggest the next."""
    text = " ".join(flags.text)
    if text == "-":  # read exactly, since the offsets must fit the caller's own copy
        text = "".join(decode(read_bytes("-"), "-", flags.encoding, exact=True))
    completions = load(flags.model).session(flags.profile).complete(text, flags.top, flags.caret)
    if flags.json:
        print(to_json({"completions": completions}))
        return
    for completion in completions:
        print(f"{completion.prob:.4f}\t{completion.text.strip()}")


def learn(flags: Namespace) -> None:
    """Add a user's text to their profile, for `complete` to draw on."""
    model = load(flags.model)
    texts = list(read_prose([flags.file], Reader(flags.encoding, flags.field)))
    model.session(flags.profile).learn(texts)
    characters = sum(map(len, texts))
    log.info(f"Learnt {characters:,} characters into {flags.profile}")
    if flags.json:
        print(to_json({"characters": characters}))


def forget(flags: Namespace) -> None:
    """Erase words from a profile."""
    if not Path(flags.profile).exists():
        raise UserError(f"there is no profile at {flags.profile}; check the path")
    session = load(flags.model).session(flags.profile)
    for word in flags.words:
        was_known = session.forget(word)
        if flags.json:
            print(to_json({"word": word, "forgotten": was_known}))
        elif not was_known:
            log.warning("%s is not in the profile", word)
