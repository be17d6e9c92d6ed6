"""The report's figures."""

from collections.abc import Sequence

import numpy as np

from segue.core.errors import needs_extra
from segue.g1 import robot
from segue.g1.behaviours import BEHAVIOURS
from segue.g1.evaluation import scores
from segue.g1.evaluation.protocols import FORCES
from segue.g1.evaluation.suite import Results
from segue.g1.evaluation.trials import Run

with needs_extra("g1-sim"):
    import plotly.graph_objects as go

BLUE, ORANGE, TEAL, RED, GREY = "#1d5fe8", "#e8710a", "#0d9488", "#d03245", "#8a93a5"
_PUSHED = {"pushes": ("walking", BLUE), "standing-pushes": ("standing", ORANGE)}


def figures(results: Results) -> list[go.Figure]:
    """Those that the protocols which ran can fill."""
    runs, made = results.runs, []
    if pushed := {_PUSHED[name]: runs[name] for name in _PUSHED if name in runs}:
        made.append(_survival(pushed))
    if "pushes" in runs:
        made += [_directions(runs["pushes"]), _tilt(runs["pushes"])]
    if "destinations" in runs:
        made.append(_paths(runs["destinations"]))
    if "velocity" in runs:
        made.append(_steering(runs["velocity"]))
    if "text" in runs:
        made.append(_confusion(runs["text"], results.seen_as))
    return made


def _figure(title: str, x: str = "", y: str = "") -> go.Figure:
    return go.Figure(
        layout={
            "title": {"text": title, "x": 0.02},
            "xaxis_title": x,
            "yaxis_title": y,
            "template": "plotly_white",
            "height": 480,
            "margin": {"l": 60, "r": 20, "t": 70, "b": 50},
            "legend": {"orientation": "h", "y": 1.07, "x": 1, "xanchor": "right"},
        }
    )


def _at_force(runs: Sequence[Run], force: int) -> list[Run]:
    return [run for run in runs if round(np.hypot(*run.trial.push)) == force]


def _survival(pushed: dict[tuple[str, str], Sequence[Run]]) -> go.Figure:
    figure = _figure("Survival by force", "Force for 0.5 s, N", "Share of the 13 s survived")
    for (name, colour), runs in pushed.items():
        shares = [np.mean([run.survival for run in _at_force(runs, force)]) for force in FORCES]
        figure.add_bar(x=FORCES, y=shares, name=name, marker_color=colour)
    return figure


def _directions(runs: Sequence[Run]) -> go.Figure:
    figure = _figure("Each push while walking", "Forward, N", "To the left, N")
    for up, name, colour, symbol in [
        (True, "stayed up", BLUE, "circle"),
        (False, "fell", RED, "x"),
    ]:
        x, y = np.reshape([run.trial.push for run in runs if run.stayed_up == up], (-1, 2)).T
        marker = {"color": colour, "symbol": symbol, "size": 9}
        figure.add_scatter(x=x, y=y, name=name, mode="markers", marker=marker)
    return figure.update_yaxes(scaleanchor="x")


def _tilt(runs: Sequence[Run]) -> go.Figure:
    figure = _figure("The pelvis's tilt under 300 N", "Seconds from the push", "Degrees")
    for run in _at_force(runs, 300):
        root = run.root[run.trial.push_tick - 25 :][:175]
        tilt = np.degrees(np.arccos(np.cos(root[:, 3]) * np.cos(root[:, 4])))
        line = {"color": BLUE if run.stayed_up else RED, "width": 1}
        figure.add_scatter(x0=-25 * robot.DT, dx=robot.DT, y=tilt, line=line, opacity=0.6)
    figure.add_vrect(x0=0, x1=0.5, fillcolor=GREY, opacity=0.15, line_width=0)
    return figure.update_layout(showlegend=False)


def _paths(runs: Sequence[Run]) -> go.Figure:
    figure = _figure("Paths to the destinations, from facing +x", "x, m", "y, m")
    for run in runs:
        x, y = run.root[::5, :2].T
        line = {"color": BLUE if run.stayed_up else RED, "width": 1.2}
        figure.add_scatter(x=x, y=y, mode="lines", line=line)
    x, y = np.transpose([run.trial.commands[0].destination for run in runs])
    figure.add_scatter(x=x, y=y, mode="markers", marker={"color": ORANGE, "symbol": "star"})
    return figure.update_yaxes(scaleanchor="x").update_layout(showlegend=False)


def _steering(runs: Sequence[Run]) -> go.Figure:
    figure = _figure("Velocity steering", "Commanded", "Achieved")
    wanted = np.array([run.trial.commands[0].velocity for run in runs])
    achieved = np.array([scores.achieved_velocity(run) for run in runs])
    ends = [wanted.min(), wanted.max()]
    figure.add_scatter(x=ends, y=ends, mode="lines", line_color=GREY, showlegend=False)
    axes = {"vx, m/s": BLUE, "vy, m/s": ORANGE, "wz, rad/s": TEAL}
    for (name, colour), x, y in zip(axes.items(), wanted.T, achieved.T, strict=True):
        figure.add_scatter(x=x, y=y, name=name, mode="markers", marker_color=colour)
    return figure


def _confusion(runs: Sequence[Run], seen_as: Sequence[int]) -> go.Figure:
    names = [behaviour.name for behaviour in BEHAVIOURS]
    counts = np.zeros((len(names), len(names) + 2), int)
    np.add.at(counts, ([run.trial.label for run in runs], list(seen_as)), 1)
    columns = [*names, "", ""]
    columns[scores.FELL], columns[scores.REFUSED] = "(fell)", "(refused)"
    figure = _figure("What was asked for (rows), and what the classifier saw")
    shown = np.where(counts, counts.astype(str), "")
    colours = [[0, "#f4f6fa"], [1, BLUE]]
    figure.add_heatmap(
        z=counts, x=columns, y=names, text=shown, texttemplate="%{text}", colorscale=colours
    )
    figure.update_traces(showscale=False).update_xaxes(dtick=1)
    return figure.update_yaxes(autorange="reversed", dtick=1).update_layout(height=560)
