"""`segue g1 eval`."""

from functools import partial
from pathlib import Path

import tyro

from segue.core.files import staged_folder
from segue.g1.evaluation.settings import Protocols


def main(
    policy: str = "g1",
    out: Path = Path("runs/g1-eval"),
    protocols: tyro.conf.OmitArgPrefixes[Protocols] = Protocols(),
    safety: bool = False,
    workers: int | None = None,
) -> None:
    """Score a policy on the paper's protocols, and write results.json and report.html.

    Args:
        policy: A bundle folder, or g1 for the shipped policy. Also teachers (what it learnt
            from), a file from `segue g1 tune`, falcon or unitree.
        out: The folder for the results.
        safety: Run behind the safety states of `segue g1 deploy`. A safety stop is a fall.
        workers: Simulation processes. By default, one per core.
    """
    from rich.console import Console

    from segue.g1.evaluation import report
    from segue.g1.evaluation.suite import evaluate, open_driver

    factory = partial(open_driver, policy, safety)
    factory()  # a policy that cannot be loaded fails here, before any trial
    with staged_folder(out, report.RESULTS) as folder:
        results = evaluate(factory, protocols, workers)
        report.write(folder, results, policy, safety)
    Console().print(report.table(results))
    print(f"The report is {out / report.PAGE}.")
