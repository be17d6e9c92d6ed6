"""`segue plot`: a sweep's results to an image."""

from pathlib import Path

from segue.core.errors import ConfigError


def main(
    results: tuple[Path, ...],
    /,
    out: Path = Path("curves.svg"),
    x: str = "delay",
    y: tuple[str, ...] = ("success_rate",),
    delays: tuple[int, ...] = (),
    strategies: tuple[str, ...] = (),
    labels: tuple[str, ...] = (),
    members: bool = True,
    reference: Path | None = None,
    title: str = "",
) -> None:
    """Draw each strategy's curve, with its 95% interval, for every task and for their mean.

    Args:
        results: JSON files of `segue bench`. Each policy gets its own dashes.
        out: The image: .svg, .png or .pdf.
        x: delay, or a setting of the strategies, such as every or beta.
        y: Columns of the results, such as mean_progress or control_intervals.p95_ms.
        delays: Draw only these delays.
        strategies: Draw only these, as they were typed, less the setting that --x names.
        labels: A name in the legend for each of --strategies.
        members: Give each task of a family a panel beside the mean.
        reference: Published figures, laid out as results are, to draw as hollow marks.
        title: A heading.
    """
    from segue.report.curves import Curves, write_curves
    from segue.report.series import read_table

    if not (results and y):
        raise ConfigError("Name at least one results file, and at least one column for --y.")
    if labels and len(labels) != len(strategies):
        raise ConfigError(f"--labels has {len(labels)} names for {len(strategies)} --strategies.")
    names = dict(zip(strategies, labels or [""] * len(strategies), strict=True))
    published = None if reference is None else read_table(reference)
    curves = Curves(x, y, delays, names, members, title)
    write_curves(out, [read_table(path) for path in results], curves, published)
    print(out)
