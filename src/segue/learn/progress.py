"""The progress bar that long commands share."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn


@contextmanager
def progress_bar(
    title: str, total: int, done: int = 0, shown: bool = True
) -> Iterator[Callable[..., None]]:
    """Give `advance(count=1, note="")`, which moves a bar on standard error.

    In a log file, where a bar cannot move, there is a line for every tenth of the work instead.
    """
    console = Console(stderr=True, quiet=not shown)
    note_column = TextColumn("{task.fields[note]}", markup=False)
    columns = (*Progress.get_default_columns(), MofNCompleteColumn(), TimeElapsedColumn())
    with Progress(
        *columns,
        note_column,
        console=console,
        refresh_per_second=4,
        disable=not console.is_terminal,
    ) as bar:
        task = bar.add_task(title, total=total, completed=done, note="")

        def advance(count: int = 1, note: str = "") -> None:
            nonlocal done
            done += count
            bar.update(task, completed=done, note=note)
            if bar.disable and 10 * done // total > 10 * (done - count) // total:
                seconds = bar.tasks[0].elapsed
                console.out(f"{title} {done}/{total} {seconds:.0f} s {note}", highlight=False)

        yield advance
