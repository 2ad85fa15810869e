"""Answers the requests for lists: the runs, the past runs, and both together to pick two for a comparison."""

from aiohttp import web

from stepwatch.errors import UserError
from stepwatch.outputs.page.attention import by_urgency, listing
from stepwatch.outputs.page.lists import ListQuery, page_of
from stepwatch.outputs.page.responses import Pages
from stepwatch.outputs.page.search import matching
from stepwatch.outputs.server import may_quote
from stepwatch.past_runs.past_run import summarize


async def overview(pages: Pages, request: web.Request) -> web.Response:
    snapshot, query = pages.snapshot(), ListQuery.parse(request.query)
    entries = by_urgency(snapshot.runs)
    shown = listing(matching(entries, query.q, may_quote(request)), query.page)
    return pages.respond(request, snapshot, "overview.html", entries=entries, query=query, listing=shown)


async def history(pages: Pages, request: web.Request) -> web.Response:
    snapshot, query = pages.snapshot(), ListQuery.parse(request.query)
    page, rows = await pages.past.page(query, snapshot.at)
    return pages.respond(request, snapshot, "history.html", query=query, page=page, rows=rows)


async def pick(pages: Pages, request: web.Request) -> web.Response:
    """Asks for the first run of a comparison or, once `a` or `b` names that, for the other."""
    snapshot, query = pages.snapshot(), ListQuery.parse(request.query)
    side = next((side for side in "ab" if request.query.get(side)), None)
    chosen = await pages.past.find(request.query[side], snapshot) if side else None
    live = matching(by_urgency(snapshot.runs), query.q, may_quote(request))
    try:
        page, past = await pages.past.page(query, snapshot.at, runs_before=len(live))
        history_error = None
    except UserError as error:  # live runs can be compared all the same
        page, past, history_error = page_of(query.page, len(live)), [], str(error)
    return pages.respond(
        request,
        snapshot,
        "pick.html",
        status=404 if side and not chosen else 200,
        query=query,
        side=side,
        chosen=chosen,
        page=page,
        live=[summarize(entry.run) for entry in live[page.start : page.stop]],
        past=past,
        history_error=history_error,
    )
