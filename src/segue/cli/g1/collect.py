"""`segue g1 collect`."""

from pathlib import Path
from typing import Annotated, Literal

import tyro

from segue.cli.options import Flat
from segue.core.errors import ConfigError
from segue.g1.data.settings import Collection
from segue.workers import Workers


def main(
    out: tyro.conf.Positional[Path],
    collection: tyro.conf.OmitArgPrefixes[Collection] = Collection(),
    teacher: Path | None = None,
    clip: Path | None = None,
    text: tuple[str, ...] = (),
    fps: float | None = None,
    quaternion: Literal["xyzw", "wxyz"] | None = None,
    clips: Path | None = None,
    workers: Annotated[Workers, Flat] = Workers(),
) -> None:
    """Record the teachers under noise, pushes and randomised dynamics.

    Run the same command again to go on after an interruption.

    Args:
        out: The dataset's folder.
        teacher: A file from `segue g1 tune`. By default, the one that ships.
        clip: A CSV or NPZ motion, to be learnt as one more behaviour.
        text: One or more sentences that ask for that clip, each in quotes.
        fps: The clip's frame rate, if its file does not record it.
        quaternion: The order of the clip's quaternion, for a CSV.
        clips: A JSON list of more clips. See docs/g1-data.md.
    """
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    from segue.g1.data.clipfile import Entry, read_clips, read_list
    from segue.g1.data.collect import collect

    if bool(clip) != bool(text) or (not clip and (fps is not None or quaternion)):
        raise ConfigError("--clip and --text go together, and --fps and --quaternion with them.")
    entries = [Entry(str(clip), list(text), fps, quaternion)] if clip else []
    added = read_clips(entries + (read_list(clips) if clips else []))
    tally = collect(out, collection, teacher, workers=workers, added=added)
    table = Table("Behaviour", "Ticks", "Falls", box=None)
    for name, (falls, ticks) in tally.items():
        table.add_row(Text(name), f"{ticks:,}", f"{falls:,}")
    Console().print(table)
    print(f"The dataset is in {out}.")
