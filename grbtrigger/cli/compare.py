"""The `compare` command."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from grbtrigger.cli import options
from grbtrigger.cli.output import escape_control_characters, print_json, print_status, print_table
from grbtrigger.cli.progress import track_progress
from trigger.errors import InputError

if TYPE_CHECKING:
    from grbtrigger.comparison.classifier_comparison import ClassifierResult
    from grbtrigger.comparison.splits import Split


def _parse_names(context: click.Context, option: click.Parameter, option_values: tuple[str, ...]) -> list[str] | None:
    """Split repeated, comma-separated option values into unique names; return None if there are none."""
    names = [name.strip() for text in option_values for name in text.split(",") if name.strip()]
    return list(dict.fromkeys(names)) or None


@click.command()
@click.argument("path", metavar="TRAIN", type=options.EXISTING_FILE)
@click.option("--test", type=options.EXISTING_FILE, help="Table to test on [default: a quarter of TRAIN, held out].")
@click.option("--label", metavar="COLUMN", default="label", show_default=True, help="The column of classes.")
@click.option(
    "--features", metavar="A,B", multiple=True, callback=_parse_names, help="[default: all columns of numbers]"
)
@click.option(
    "--models",
    metavar="A,B|all",
    multiple=True,
    callback=_parse_names,
    help="Names, or circuit files as FILE or NAME:FILE, such as svm-rbf,map.qasm,dr-qnn:map.qasm [default: 8 models].",
)
@options.parameters
@click.option(
    "--repeats",
    type=click.IntRange(1, 1000),
    default=1,
    help="Repeat with new seeds and splits; report mean ± standard deviation.",
)
@click.option("--shots", type=click.IntRange(min=1), help="Test quantum models on Aer, with this many shots a circuit.")
@click.option("--noise", type=click.FloatRange(0, 0.5), help="Test them on Aer with this CX and readout error rate.")
@click.option("--save", type=options.OUTPUT_FILE, help="Write the most accurate model to this file.")
@options.plot
@options.seed
@options.jobs
@options.as_json
def command(
    path: Path,
    test: Path | None,
    label: str,
    features: list[str] | None,
    models: list[str] | None,
    parameters: dict[str, Any],
    repeats: int,
    shots: int | None,
    noise: float | None,
    save: Path | None,
    plot: Path | None,
    seed: int | None,
    jobs: int | None,
    as_json: bool,
) -> None:
    """Train and test quantum and classical classifiers on a table of your own: CSV, ECSV, FITS or NumPy."""
    from grbtrigger.comparison.candidates import DEFAULT_MODELS, create_candidates
    from grbtrigger.comparison.classifier_comparison import (
        Sampling,
        TrainedClassifier,
        TrainingFailure,
        compare_classifiers,
        select_best,
    )
    from grbtrigger.comparison.splits import create_splits
    from grbtrigger.labeled_table import read_labeled_table
    from grbtrigger.settings import load_settings
    from models.estimators.registry import MODELS
    from models.inference.backends import DEFAULT_SHOTS
    from models.serialization import save_model

    if save and save.exists() and any(save.samefile(each) for each in (path, test) if each):
        raise InputError(f"--save {save} would overwrite an input table")
    seed = load_settings(seed=seed).seed or 0
    names = list(MODELS) if models == ["all"] else models or DEFAULT_MODELS
    candidates = create_candidates(names, parameters)
    table = read_labeled_table(path, label, features)
    splits = create_splits(table, read_labeled_table(test, label, table.columns) if test else None, seed, repeats)
    _print_split(splits[0])
    sampling = Sampling(shots or DEFAULT_SHOTS, noise or None) if shots or noise is not None else None
    outcomes = list(track_progress(compare_classifiers(candidates, splits, sampling, jobs), "Training", len(names)))
    classifiers = [each for each in outcomes if isinstance(each, TrainedClassifier)]
    results = [each.result for each in classifiers]
    failures = [f"{each.model}: {each.reason}" for each in outcomes if isinstance(each, TrainingFailure)]
    if as_json:
        for result in results:
            print_json(result)
    elif results:
        _print_results(results)
    if plot and results:
        from grbtrigger.comparison.figure import plot_comparison

        plot_comparison(results, plot)
    if save and classifiers:
        best = select_best(classifiers)
        save_model(best.model, save)
        print_status(escape_control_characters(f"Wrote {save}: {best.result.model}, as trained with seed {seed}."))
    has_explicit_models = names is models
    if failures and (has_explicit_models or not results):
        raise InputError("; ".join(failures))
    for failure in failures:
        print_status(f"Skipped {failure}")


def _print_split(split: Split) -> None:
    training, test, _ = split
    columns = ", ".join(training.columns)
    print_status(escape_control_characters(f"{len(training.X)} training and {len(test.X)} test rows of {columns}"))
    if unknown_labels := sorted(set(test.labels) - set(training.labels)):
        print_status(f"The test rows labeled {unknown_labels} count as wrong: no training row has such a label.")


def _format_metric(mean: float | None, standard_deviation: float | None) -> str:
    if mean is None:
        return "-"
    return f"{mean:.4f}" if standard_deviation is None else f"{mean:.4f} ± {standard_deviation:.4f}"


def _print_results(results: list[ClassifierResult]) -> None:
    print_table(
        ["Model", "Accuracy", "F1", "AUC", "Training (s)", "Predicting (s)", "Shots"],
        [
            [
                result.model,
                _format_metric(result.accuracy, result.accuracy_std),
                _format_metric(result.f1, result.f1_std),
                _format_metric(result.auc, result.auc_std),
                f"{result.train_s:.3f}",
                f"{result.predict_s:.4f}",
                str(result.shots or "exact"),
            ]
            for result in results
        ],
    )
    for result in results:
        click.echo(f"\n{result.model}")
        rows = [[name, *map(str, counts)] for name, counts in zip(result.classes, result.confusion, strict=True)]
        print_table(["true \\ predicted", *result.classes], rows)
