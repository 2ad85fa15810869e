"""Removes what launchers and log relays put in front of a line, and reads the rank from it."""

import re

# Prefixes nest, so they are listed from the outermost inwards. Where two name a rank the inner one wins, because
# torchrun counts ranks within a node, while PyTorch's own tag counts them over the job.
_LAYERS = (
    r"\[pod/[^\]\s]++\] |[\w.-]{1,60}[-_]\d{1,3} {2,30}+\| ",  # kubectl logs --prefix, docker compose
    r"\((?:[\w.-]++,? ){1,3}(?:rank=(?P<sky>\d{1,6}), )?pid=\d++[^)]{0,60}+\) ",  # Ray, SkyPilot
    r" {0,4}(?P<srun>\d{1,5}):(?: |\Z)(?![-\w.()]++, [-\w.()]++ avg|[Ll]oss\b)",  # srun -l; a step may look alike
    r"(?!epoch|step|it|batch|rank|loss|ep\d)(?:[a-z][a-z\d.-]*+(?<=\d)|\d{1,3}(?:\.\d{1,3}){3}): ",  # pdsh
    r"(?:[A-Z][a-z]{2} (?P<stamp>[A-Z][a-z]{2} [ \d]\d [\d:]{8} \d{4}) ?)?"  # the next layer may begin with the time
    r"\[(?:\d++,)?(?:mpirank:)?(?P<mpi>\d{1,6})(?:,[\w-]++)?\] ?<std(?:out|err)>: ?",  # mpirun, horovodrun
    r"\[(?:default|rank|trainer|worker)(?P<local>\d{1,6})\]: ?",  # torchrun --tee
    r"\[rank(?P<torch>\d{1,6})\]: ?",
)
_PREFIX = re.compile("".join(f"(?:{layer})?" for layer in _LAYERS))
# Most lines have no prefix, and this short pattern rules one out far more cheaply than the full pattern does.
may_have_prefix = re.compile(r"[\[(]| {0,4}\d++:|[\w.-]++(?<=\d)(?:: |  ++\| )|\w{3} \w{3} [ \d]\d ", re.ASCII).match


def strip_prefix(line: str) -> tuple[str, int | None, str | None]:
    """Returns the line without its prefixes, and the rank and the time if one of them gives these."""
    match = _PREFIX.match(line)
    if not match or not match.end():
        return line, None, None
    rank = match["torch"] or match["local"] or match["mpi"] or match["srun"] or match["sky"]
    return line[match.end() :], int(rank) if rank else None, match["stamp"]
