"""The plot of BLEU against compression."""

from pathlib import Path

from lpn_tf.core.errors import LpnError
from lpn_tf.reproduction.experiments import Results
from lpn_tf.reproduction.tables import PUBLISHED_BLEU, RATES, create_compression_experiment


def plot_compression(results: Results, path: Path) -> None:
    """Plot the results with their intervals and the published ones. `path` sets the format."""
    try:
        from matplotlib.figure import Figure
    except ImportError as error:
        raise LpnError("plots need matplotlib; install it, or lpn-tf[plot]") from error

    figure = Figure(figsize=(6, 3.6), layout="constrained")
    axes = figure.subplots(subplot_kw={"xlabel": "Compression", "ylabel": "Test corpus BLEU"})
    for color, (label, published) in zip(("C1", "C0"), PUBLISHED_BLEU.items(), strict=True):
        by_rate = {
            rate: result
            for rate in RATES
            if (result := create_compression_experiment(label, rate).find_result(results)[0])
        }
        scores = [result["scores"]["corpus_bleu"] for result in by_rate.values()]
        low, high = ([r["intervals"]["corpus_bleu"][i] for r in by_rate.values()] for i in (0, 1))
        axes.plot(list(by_rate), scores, f"{color}o-", label=label)
        axes.fill_between(list(by_rate), low, high, color=color, alpha=0.15, linewidth=0)
        axes.plot(RATES, published, f"{color}x--", label=f"{label}, published")
    axes.set_xticks(RATES, [f"{rate:.0%}" for rate in RATES])
    axes.legend(frameon=False, ncols=2)
    try:
        figure.savefig(path, dpi=110)
    except ValueError as error:
        raise LpnError(f"cannot write {path}: {error}") from error
