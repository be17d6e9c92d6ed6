"""`segue g1 view`."""

import webbrowser
from contextlib import closing, suppress


def main(policy: str = "g1", host: str = "127.0.0.1", port: int = 8080, open: bool = True) -> None:
    """Steer the simulated robot from a browser.

    Args:
        policy: A bundle folder, or the shipped policy.
        host: The address to serve on. The page has no password.
        port: The port, or the next free one after it.
        open: Open the page in a browser.
    """
    from segue.g1.console.app import Console
    from segue.g1.controller import Controller

    with closing(Console(Controller.load(policy), host, port)) as console:
        print(f"The console is at {console.url}. Ctrl-C ends it.", flush=True)
        if open:
            webbrowser.open(console.url)
        with suppress(KeyboardInterrupt):
            console.run()
