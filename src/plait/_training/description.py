"""What `plait info` and the report say of a model."""

from plait._training.model import Model, best_epoch
from plait._training.reader import columns_read


def summary(model: Model) -> dict[str, str]:
    task = model._task
    lines = {"task": model.task, "vocabularies": task.describe()}
    if columns := columns_read(task).describe():
        lines["reads"] = columns
    lines["weights"] = f"{task.weight_count():,}"
    if not model.history:  # It came from the hub, an ARPA file or a file of vectors.
        return lines
    best, last, idle = best_epoch(model.history), model.history[-1], task.settings.idle()
    return lines | {
        "trained": f"to epoch {last['epoch']}, in {last['seconds']:.0f} s; epoch {best['epoch']} was kept",
        **{f"dev {name}": f"{score:.2f}" for name, score in best["dev"].items()},
        **{name: str(value) for name, value in model.options.items() if value is not None and name not in idle},
    }
