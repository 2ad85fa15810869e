"""Makes a user's text safe to pass on, by masking secrets, escaping control characters and limiting its length.

Every repeat in these patterns is bounded, or possessive and never tried again from within, so they take linear time.
"""

import re
from urllib.parse import urlsplit

MAX_QUOTE = 400  # characters of a log line that are shown
# Characters of a line that are searched for secrets. This is more than is shown, because masking shortens the text.
MAX_MASKED = 4 * MAX_QUOTE
# Characters that must be left after masking for the cut at MAX_MASKED to lie well beyond what is shown.
MIN_LEFT_AFTER_MASKING = 2 * MAX_QUOTE
MASK = "***"

# Text of these shapes is a secret wherever it stands. The shapes are strict, so that `hf_hub_download` and `sk-learn`
# are not masked.
_SECRET_BY_SHAPE = re.compile(
    r"""(?x) (?<![A-Za-z0-9]) (?:
      (?:hf|api_org|gh[pousr]|npm|gsk|r8|[sr]k_live)_[A-Za-z0-9]{20,}+     # Hugging Face, GitHub and others
    | (?:github_pat_|wandb_v1_|dckr_pat_|glpat-|nvapi-|pypi-AgE|AIza|ya29\.|hvs\.|tskey-)[\w.-]{20,}+
    | sk-(?=[\w-]{0,40}?[A-Za-z0-9]{16})[\w-]++ | xai-[A-Za-z0-9]{20,}+    # model APIs
    | (?:xox[a-z]|xapp)-[\w-]{10,}+                                        # Slack
    | A[KS]IA[A-Z0-9]{16,}+ | dapi[0-9a-f]{32,}+                           # AWS, Databricks
    | (?<![_-])eyJ[\w-]{8,}+\.[\w.-]{8,}+                                  # JSON web token
    )
    | (?<![0-9])[0-9]{8,12}:AA[\w-]{30,}+                                  # Telegram bot
    """
)
# These find a secret by the text before it. That text is the first group, and is kept.
_SECRETS_BY_CONTEXT = tuple(
    re.compile(pattern, re.IGNORECASE | re.VERBOSE)
    for pattern in (
        r"(-----BEGIN\ [A-Z ]{0,20}PRIVATE\ KEY[A-Z ]{0,6}-----) .+",
        r"(://) (?:[^\s/@]*+@(?=[^\s/@]*+@))*+ [^\s/@]*+(?=@)",  # user and password, in which people leave a bare @
        r"(://[\w.-]{1,64}+:(?![0-9]++[/?\s])) [^\s@:]{1,200}+(?=@)",  # or a bare slash
        r"""( hooks\.slack\.com/ | /api/webhooks/ | \.office\.com/webhook | /open-apis/bot/v2/hook/
            | \b(?:slack|discord|msteams|workflows?|tgram|pover|gchat|mmosts?|zulip|ntfys?|gotifys?|pagerduty)://
            ) [^\s'"]++""",
        r"""([?&](?:[\w-]{0,20}?(?:sig|signature|credential)|key|auth|code|pass)=) [^\s'"&]++""",
        r"""(authorization['"]?\ ?[=:]\ ?(?:b?['"])?+(?:(?:bearer|basic|token)\ )?+) [^\s'"]++""",
        r"(\bbearer\ ) (?=[\w+/=.~-]{16})[\w+/=.~-]++",
        r"(\b(?:wandb\ login(?:\ --[a-z-]{1,20})?|sshpass\ -p|curl\ (?:-u|--user))\ ) (?!-)\S++",
        r"(\bkey\ ?[=:]\ ?['\"]?) (?:local-)?[0-9a-f]{32,}+",  # wandb.login(key=...)
    )
)
# A value is also a secret if its flag, variable or dictionary key has one of these names.
_SECRET_NAME = r"""
    token | secret | pass(?:word|wd|phrase) | _pwd | credentials? | cookie | access[-_]?key[-_]?id
    | (?:api|access|secret|private|account|auth|license|wandb|hf|openai)[-_\ ]?key
"""
_SECRET_BY_NAME = re.compile(
    rf"""(?ix)
    (?P<name> (?:{_SECRET_NAME}) \\?['"]?\ {{0,8}}[=:]\ {{0,8}}+
            | (?<![\w-])--[\w-]{{0,30}}?(?:{_SECRET_NAME}) (?:\ (?!-)|['"],\ (?=['"][^-])) )
    (?: (?P<opening>b?\\?(?P<mark>['"])) (?P<quoted>(?:(?!\\?(?P=mark)).)++) | (?P<bare>[^\s'"]++) )
    """
)
_CLOSING = ",;)]}."
# In training, a token is usually a word piece: `pad_token='<pad>'`, `ms/token: 12.5`, `unknown token: foo`.
_SHORTEST_TOKEN = 8  # characters; a shorter value is taken for a word piece
_WORD_PIECE = re.compile(
    r"<.{1,60}>|\[\w{1,20}\]|AddedToken\(.*|[-+]?[0-9]{1,12}(?:\.[0-9]*+)?(?:e[-+]?[0-9]+)?[a-z]?s?"
)
_NO_VALUE = frozenset(("none", "null", "true", "false", ""))

# This matches control characters, lone surrogates, and the marks that hide, reorder or break text. It leaves out the
# zero-width joiners, because some scripts need them.
_UNPRINTABLE = re.compile(
    r"[\x00-\x1f\x7f-\x9f\u061c\u200b\u200e\u200f\u2028-\u202e\u2060-\u2069\ud800-\udfff\ufeff\ufff9-\ufffb\ufffe\uffff"
    r"\U000e0000-\U000e007f]"
)


def printable(text: str) -> str:
    """Replaces each unprintable character with its escape, so that different names stay different."""
    return _UNPRINTABLE.sub(lambda match: ascii(match[0])[1:-1].replace("\\udc", "\\x"), text)


def mask(text: str) -> str:
    """Replaces every secret in the text with `***`."""
    for pattern in _SECRETS_BY_CONTEXT:
        text = pattern.sub(rf"\1{MASK}", text)
    return _SECRET_BY_NAME.sub(_mask_value, _SECRET_BY_SHAPE.sub(MASK, text))


def _mask_value(match: re.Match[str]) -> str:
    written = match["quoted"] or match["bare"]
    value = written if match["quoted"] else written.rstrip(_CLOSING)
    if value.startswith(MASK + "&"):  # the value is in a URL, and has been masked already
        return match[0]
    is_token = "token" in match["name"].lower()
    if value.lower() in _NO_VALUE or (is_token and (len(value) < _SHORTEST_TOKEN or _WORD_PIECE.fullmatch(value))):
        return match[0]
    return f"{match['name']}{match['opening'] or ''}{MASK}{written[len(value) :]}"


def quote(line: str) -> str:
    """Prepares a log line to be shown as evidence: masked, printable and at most MAX_QUOTE characters long."""
    line = line.strip()
    text = mask(line[:MAX_MASKED].replace("\t", "  "))
    if len(line) > MAX_MASKED and len(text) < MIN_LEFT_AFTER_MASKING:
        # The cut may have split a secret, which is then not recognised. Masking has shortened the text so much that the
        # cut could show, so the last word is dropped.
        text = text.rpartition(" ")[0] + " …"
    text = printable(text)
    return text if len(text) <= MAX_QUOTE else text[: MAX_QUOTE - 1] + "…"


def without_password(url: str) -> str:
    parts = urlsplit(url)
    return parts._replace(netloc=parts.netloc.rpartition("@")[2]).geturl()
