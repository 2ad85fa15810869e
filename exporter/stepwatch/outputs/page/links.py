"""The addresses of the page's views. All are relative, so that a proxy may serve the page under any path."""

from urllib.parse import quote, urlencode

PAST_PREFIX = "id:"  # of a past run's reference; a live run's reference is its name


def link(path: str, **parameters: object) -> str:
    given = {name: value for name, value in parameters.items() if value is not None}
    return f"{path}?{urlencode(given, safe='/:', quote_via=quote)}" if given else path


def run_link(name: str, **parameters: object) -> str:
    return link("run", name=name, **parameters)


def past_run_link(id: int, **parameters: object) -> str:
    return link("run", id=id, **parameters)


def reference_of(name: str, id: int | None) -> str:
    """How a comparison's address names a run."""
    return name if id is None else f"{PAST_PREFIX}{id}"
