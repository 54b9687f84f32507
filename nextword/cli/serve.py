"""The command that starts the HTTP server."""

from argparse import Namespace

from nextword.cli.flags import Commands
from nextword.errors import needs_extra


def add_commands(commands: Commands) -> None:
    add = commands.add(serve, "+").add_argument
    add("--host", default="127.0.0.1", help="the address to listen on (default: 127.0.0.1)")
    add("--port", type=int, default=8000, help="default: 8000")
    add("--allow-host", nargs="+", default=[], metavar="NAME", help="more names to answer to")


def serve(flags: Namespace) -> None:
    """Serve models over HTTP, with a page to try them on."""
    with needs_extra("serve"):
        from nextword.web.server import serve
    serve(flags.model, flags.host, flags.port, flags.allow_host)
