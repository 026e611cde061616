"""``metaclean review``"""

import os
import sys
import webbrowser
from contextlib import suppress

from metaclean.core.errors import InputError
from metaclean.core.options.declare import with_options
from metaclean.core.options.review import ReviewOptions
from metaclean.io.addresses import last_address, remember_address
from metaclean.report.server import ReviewServer
from metaclean.workflows.study.session import StudySession


def review_server(options: ReviewOptions) -> ReviewServer:
    """A server that is bound but not yet serving. It takes its last address, if that is free."""
    session, server = StudySession(options), None
    routes = session.pages, session.actions, session.close
    if (last := last_address(options.ica)) and options.port in (0, last[0]):
        with suppress(InputError):
            server = ReviewServer(*routes, *last)
    server = server or ReviewServer(*routes, options.port)
    remember_address(options.ica, server.server_port, server.token)
    return server


@with_options(ReviewOptions)
def review(options: ReviewOptions) -> None:
    """Serve a study's pages, or one run's, on this machine until interrupted.

    Returns
    -------
    None
        It returns when interrupted. Corrections are saved in each .ica folder.

    Examples
    --------
    >>> metaclean.review("out")  # doctest: +SKIP
    """
    with review_server(options) as server, suppress(KeyboardInterrupt):
        print(f"Reviewing at {server.url}\nPress Ctrl+C to stop.", flush=True)
        # With no display, webbrowser would take over the terminal with a text browser.
        has_display = sys.platform != "linux" or {"DISPLAY", "WAYLAND_DISPLAY"} & set(os.environ)
        if options.browser and has_display:
            webbrowser.open(server.url)
        server.serve_forever()
