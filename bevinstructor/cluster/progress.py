"""Progress lines: rank 0 writes them to OUT/train.log, and the driver shows them as they come."""

import logging
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

logger = logging.getLogger(__name__)

LOG = "train.log"
SHOWN = {
    "train/text_loss": "loss {:.3f}",
    "train/score_loss": "score loss {:.3f}",
    "train/box_loss": "box loss {:.3f}",
    "speed/panoramas_per_s": "{:.0f} panoramas/s",
    "speed/instructions_per_s": "{:.1f} instructions/s",
    "train/skipped_steps": "{:.0f} steps skipped for a gradient that was not finite",
    "val/loss": "validation loss {:.3f}",
    "val/wrong_route_gap": "{:+.3f} with the wrong route",
    "val/map25": "validation mAP@0.25 {:.3f}",
    "val/map50": "mAP@0.5 {:.3f}",
    "val/cider": "CIDEr {:.3f}",
    "val/turn_accuracy": "turn accuracy {:.2f}",
}


def write_progress(out: Path, task: str, step: int, metrics: Mapping[str, float]) -> None:
    parts = [form.format(metrics[name]) for name, form in SHOWN.items() if name in metrics]
    with (out / LOG).open("a", encoding="utf-8") as log:
        log.write(f"{task} step {step}: {', '.join(parts)}\n")


@contextmanager
def show_progress(out: Path) -> Iterator[None]:
    done = threading.Event()
    with (out / LOG).open("a+", encoding="utf-8") as log:

        def follow() -> None:
            last = False
            while not last:
                last = done.wait(1)
                for line in log.readlines():
                    logger.info(line.rstrip())

        thread = threading.Thread(target=follow, daemon=True)
        thread.start()
        try:
            yield
        finally:
            done.set()
            thread.join()
