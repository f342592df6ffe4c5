"""One line of progress that is redrawn in place: as HTML in a notebook, or on a terminal."""

import html
import os
import shutil
import sys
import time
from typing import Any

_REDRAW_EVERY_S = 0.2
_BAR_WIDTH = 20
_CLEAR_LINE = "\r\x1b[K"


def _notebook() -> Any:  # noqa: ANN401
    """IPython's display module, if this process is a notebook's kernel. IPython's own shell is a terminal."""
    ipython = sys.modules.get("IPython")
    shell = ipython.get_ipython() if ipython else None
    return sys.modules.get("IPython.display") if hasattr(shell, "kernel") else None


class Progress:
    """Draws nothing where the output is a file or a pipe."""

    def __init__(self, quiet: bool = False) -> None:
        self._display: Any = None if quiet else _notebook()
        has_terminal = sys.stderr.isatty() and os.environ.get("TERM") != "dumb"
        self._is_terminal = has_terminal and not quiet and not self._display
        self._cell: Any = None
        self._next = 0.0

    @property
    def is_shown(self) -> bool:
        return bool(self._display) or self._is_terminal

    def show(self, fraction: float, status: str) -> None:
        if time.monotonic() < self._next:
            return
        self._next = time.monotonic() + _REDRAW_EVERY_S
        if self._display:
            markup = f'<progress value="{fraction:.3f}"></progress> <code>{html.escape(status)}</code>'
            self._put({"text/html": markup, "text/plain": status})
        elif self._is_terminal:
            line = f"[{'#' * int(fraction * _BAR_WIDTH):.<{_BAR_WIDTH}}] {status}"
            sys.stderr.write(_CLEAR_LINE + line[: shutil.get_terminal_size().columns - 1])
            sys.stderr.flush()

    def _put(self, forms: dict[str, str]) -> None:
        if self._cell is None:
            self._cell = self._display.display(forms, raw=True, display_id=True)
        else:
            self._cell.update(forms, raw=True)

    def make_way(self) -> None:
        """For other output. A notebook's bar has a place of its own."""
        if self._is_terminal:
            sys.stderr.write(_CLEAR_LINE)
            sys.stderr.flush()

    def note(self, line: str) -> None:
        self.make_way()
        # A notebook paints the error stream red.
        (sys.stdout if self._display else sys.stderr).write(line)

    def __enter__(self) -> "Progress":
        return self

    def __exit__(self, *_exception: object) -> None:
        self.make_way()
        if self._cell is not None:
            self._put({"text/html": "", "text/plain": ""})
