"""`seqtag serve`"""

import logging
import signal
from argparse import Namespace

from seqtag.commands.model_options import load_tagger
from seqtag.core.errors import import_extra
from seqtag.core.garbage_collection import freeze_live_objects

log = logging.getLogger(__name__)


def run_command(arguments: Namespace) -> None:
    """Serve a model over HTTP until the process receives SIGINT or SIGTERM.

    Args:
        arguments: The parsed command line.
    """
    import_extra("uvicorn", "serve")
    import_extra("fastapi", "serve")
    from seqtag.serving.app import create_app
    from seqtag.serving.server import Server, create_listener

    tagger = load_tagger(arguments)
    app = create_app(tagger, max_body=arguments.max_body, max_queue=arguments.max_queue)
    listener = create_listener(arguments.host, arguments.port)
    freeze_live_objects()  # A full collection would scan every imported module, and delay all requests meanwhile.
    log.info("Serving on http://%s:%d", arguments.host, listener.getsockname()[1])
    # uvicorn finishes the requests in flight, and then raises the signal again.
    signal.signal(signal.SIGTERM, lambda *_: None)
    Server(app).run([listener])
