"""`segue report`: traces to a page and films."""

from pathlib import Path
from typing import Annotated

import tyro

from segue.core.errors import ConfigError


def main(
    traces: tuple[Path, ...] = (),
    /,
    results: Path | None = None,
    out: Path = Path("report.html"),
    pipeline: Annotated[Path | None, tyro.conf.arg(aliases=["--gif"])] = None,
    video: Annotated[Path | None, tyro.conf.arg(aliases=["--mp4"])] = None,
    start: float | None = None,
    seconds: float | None = None,
    speed: float = 1.0,
    title: str | None = None,
    note: str = "",
) -> None:
    """Turn traces, a sweep's results or both into one self-contained page, and films on request.

    Args:
        traces: MCAP traces, shown side by side under their file names.
        results: The JSON file of `segue bench`.
        out: The HTML page.
        pipeline: Also film the pipeline in slow motion, to this .gif or .mp4.
        video: Also film the scenes or cameras as they happened, to this .mp4 or .gif.
        start: Seconds from the first command at which the films begin. The page shows it too.
        seconds: How much to film from there.
        speed: The video's speed; 0.5 is slow motion.
        title: The page's name. By default, the names of the files.
        note: A caveat, shown under the headline.
    """
    from segue.control.trace import read_trace
    from segue.core.checks import check_positive
    from segue.report import write_animation, write_page, write_pipeline
    from segue.report.results import read_results
    from segue.report.video.encode import check_suffix

    if not traces and results is None:
        raise ConfigError("Name at least one trace, or give --results.")
    if out.suffix.lower() not in (".html", ".htm"):
        raise ConfigError(f"--out is a web page, so its name ends in .html, and {out} does not.")
    films = [path for path in (pipeline, video) if path is not None]
    for path in films:
        check_suffix(path)
    if len({path.resolve() for path in films}) < len(films):
        raise ConfigError(f"The pipeline and the video cannot both be written to {video}.")
    check_positive("--speed", speed)

    rows = [] if results is None else read_results(results)
    # File names are the labels, unless two are alike.
    alike = len({path.stem for path in traces}) < len(set(traces))
    read = {str(path) if alike else path.stem: read_trace(path) for path in traces}
    if title is None:
        title = f"Segue report: {', '.join(path.name for path in (*traces, results) if path)}"
    write_page(
        out, traces=read, results=rows, title=title, note=note, start_s=start, seconds=seconds
    )
    print(out)
    if pipeline is not None:
        write_pipeline(pipeline, read, start or 0.0, seconds)
        print(pipeline)
    if video is not None:
        write_animation(video, read, start or 0.0, seconds, speed)
        print(video)
