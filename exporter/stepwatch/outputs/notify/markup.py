"""Keeps a job's text from acting as markup in a chat."""

import re

# No escape works in every chat, and some have none. A look-alike or a zero-width space works in all of them.
_LOOK_ALIKES = str.maketrans("<>*~`", "‹›∗∼'")
_UNDERSCORE = re.compile(r"(?<![A-Za-z0-9])_|_(?![A-Za-z0-9])")  # one inside a word is never emphasis
_BREAK_AFTER = re.compile(
    r"""(?x)
      @(?=\S)                       # a mention
    | \](?=[(\[]) | :(?=//)         # a link
    | :(?=[a-z0-9_+ˍ-]{1,40}+:)     # an emoji
    | &(?=\#?\w{1,10}+;)            # an entity
    | \|(?=\|) | \{(?=\{)           # Discord's spoilers, Teams's functions
    """
)


def escape_markup(text: str) -> str:
    """Returns text that reads the same, but cannot mention anyone, link or format in a chat.

    This holds only as long as the text does not begin a line.
    """
    return _BREAK_AFTER.sub("\\g<0>\u200b", _UNDERSCORE.sub("ˍ", text.translate(_LOOK_ALIKES)))
