"""Send a test message by each configured route. Exit 0: all were accepted; 1: some route failed; 2: a bad call."""

import argparse
import asyncio
import os
import time
from functools import partial

from stepwatch.config import add_flags, load_settings
from stepwatch.errors import UserError
from stepwatch.outputs.notify.addresses import daemon_info, routes_of
from stepwatch.outputs.notify.notifier import send
from stepwatch.settings import split_address


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("urls", nargs="*", metavar="URL", help="The same as --notify URL.")
    add_flags(parser, "alertmanager", "notify", "notify_file", "site", "web.external_url")


def run(arguments: argparse.Namespace) -> int:
    settings = load_settings(vars(arguments) | {"notify": [*(arguments.notify or ()), *arguments.urls]}, os.environ)
    if not (routes := routes_of(settings)):
        raise UserError("no route to try; give --notify URL, --notify-file FILE or --alertmanager.url URL")
    daemon = daemon_info(settings, f"http://localhost:{split_address(settings.web.listen_address)[1]}")
    status = 0
    for route in routes:
        error = asyncio.run(send(partial(route.test, settings.site, daemon, time.time())))
        print(f"{route.name}: failed: {error}" if error else f"{route.name}: sent", flush=True)
        status |= bool(error)
    return status
