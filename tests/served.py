"""A server in a thread of the test's own process, so that a test can reach into its models."""

import contextlib
import socket
import threading

import uvicorn

from nextword.web.server import make_app

LETTERS = """\
I am cold, wet and tired.
She said, "I am cold."
It was a very beautiful day in London.
We took the train to London last week.
The wind blew the big door open.
Please let me know if you have any questions.
Please send me the report by e-mail.
Thanks for the report.
The report is a little long.
This is the third time that they don't know.
"""


def count_model(folder, text, **settings):
    """The path of a count model of `text`."""
    import lm_count

    folder.with_suffix(".txt").write_text(text, "utf-8")
    lm_count.train(lm_count.Settings(train=folder.with_suffix(".txt"), out=folder, **settings))
    return folder


@contextlib.contextmanager
def serving(models, port=0):
    """Yield the address at which `models` are served."""
    config = uvicorn.Config(make_app(models), log_level="warning", timeout_graceful_shutdown=1)
    server, listener = uvicorn.Server(config), socket.create_server(("127.0.0.1", port))
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    thread = threading.Thread(target=server.run, args=[[listener]])
    thread.start()
    try:
        yield f"http://127.0.0.1:{listener.getsockname()[1]}"
    finally:
        server.should_exit = True
        thread.join()
