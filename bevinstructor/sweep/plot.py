"""A sweep in one picture: CIDEr against each setting, and against each training's steps."""

import math
from collections.abc import Sequence

from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from bevinstructor.config import Range
from bevinstructor.files import staged
from bevinstructor.storage import Location
from bevinstructor.sweep.results import Row
from bevinstructor.sweep.trials import CIDER

COLUMNS, NAMED = 4, 10  # panels across; trainings with a colour of their own


def _against_setting(panel: Axes, rows: Sequence[Row], key: str, colours: dict[str, str]) -> None:
    space = rows[0].trial.space
    axis = space.axes.get(key) or tuple(dict.fromkeys(decoding[key] for decoding in space.decodings))
    if not isinstance(axis, Range):
        panel.set_xticks(range(len(axis)), axis)
        panel.set_xlim(-0.5, len(axis) - 0.5)
    elif axis.log:
        panel.set_xscale("log")
    for row in rows:
        x = float(row.settings[key]) if isinstance(axis, Range) else axis.index(row.settings[key])
        marker, size = ("*", 14) if row is rows[0] else ("o" if row.finished else "x", 6)
        panel.plot(x, row.scores["cider"], marker, color=colours[row.trial.name], markersize=size, alpha=0.8)
    panel.set(xlabel=key, ylabel="CIDEr")


def write_plot(ranked: Sequence[Row], path: Location) -> None:
    rows = [row for row in ranked if row.scores]
    trials, keys = {row.trial.name: row.trial for row in rows}, list(rows[0].settings)
    colours = {name: f"C{place}" if place < NAMED else "silver" for place, name in enumerate(trials)}
    across, down = min(COLUMNS, len(keys) + 1), math.ceil((len(keys) + 1) / COLUMNS)
    with rc_context({"text.parse_math": False, "axes.formatter.use_mathtext": False}), staged(path) as partial:
        figure = Figure(figsize=(max(7, 3.2 * across), 3.2 * down + 1), layout="constrained")
        for place, key in enumerate(keys, 1):
            _against_setting(figure.add_subplot(down, across, place), rows, key, colours)
        curves = figure.add_subplot(down, across, len(keys) + 1, xlabel="step", ylabel="CIDEr during training")
        curves.xaxis.set_major_locator(MaxNLocator(5, integer=True))
        for place, (name, trial) in enumerate(trials.items()):
            steps, scores = zip(*((entry.step, entry.metrics[CIDER]) for entry in trial.validations()), strict=True)
            curves.plot(steps, scores, ".-", color=colours[name], label=trial.label if place < NAMED else None)
        figure.suptitle(f"{rows[0].trial.space.config.splits.val}. Star: the winner. Cross: stopped early.")
        figure.legend(loc="outside lower center", ncols=2, frameon=False, fontsize="small")
        figure.savefig(partial, dpi=110)
