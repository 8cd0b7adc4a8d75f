"""The commands that learn and apply classes of spectra."""

from pathlib import Path
from typing import Annotated

import typer

from imgphyto import fluorescence
from imgphyto.cli.fluorescence_options import (
    Emission,
    Excitation,
    Inputs,
    OptionalOutput,
    Saturation,
    Scatter,
    cleaning,
)
from imgphyto.cli.options import Json, Model, ModelOutput, Seed, TableOutput, Threads, Workers
from imgphyto.cli.output import exit_if_skipped, print_evaluation, print_json, print_table, warn
from imgphyto.cli.page_options import Page
from imgphyto.records.errors import InputError

Label = Annotated[str, typer.Option(help="The column that holds the class.")]
Group = Annotated[
    str | None, typer.Option(help="The column that marks repeats of one culture or sample.")
]
Recipe = Annotated[str, typer.Option(help="fast compares many chains; paper is the thesis's.")]
Chains = Annotated[
    list[str] | None,
    typer.Option(
        "--chain", help="Your own chain, such as savgol,snv,pca:5,som. Repeat to compare."
    ),
]
Metadata = Annotated[Path | None, typer.Option(help="A table of labels, keyed by `sample`.")]

_RANKS_SHOWN = 12


def train(
    inputs: Inputs,
    label: Label,
    output: ModelOutput,
    group: Group = None,
    recipe: Recipe = "fast",
    chains: Chains = None,
    metadata: Metadata = None,
    excitation: Excitation = None,
    emission: Emission = None,
    scatter: Scatter = False,
    saturation: Saturation = None,
    seed: Seed = 0,
    workers: Workers = None,
    report: Page = None,
    json: Json = False,
) -> None:
    """Learn classes from labelled spectra, and report how well they carry over to new cultures."""
    model = fluorescence.train(
        inputs,
        label=label,
        group=group,
        output=output,
        report=report,
        recipe=recipe,
        chains=chains or (),
        metadata=metadata,
        cleaning=cleaning(excitation, emission, scatter, saturation),
        seed=seed,
        workers=workers,
    )
    if json:
        about = {"model": model.hash, "chains": list(model.chains), "ranking": model.compared}
        print_json(model.validation.to_dict() | model.settings | about)
    else:
        print(f"Trained on {model.settings['spectra']:,} spectra ({model.bands}); wrote {output}")
        shown = model.ranking.head(_RANKS_SHOWN)
        print_table(f"The best {len(shown)} of {len(model.compared)} chains", shown)
        print(f"\nOn {'each ' + group if group else 'spectra'} unseen by training and choosing")
        print_evaluation(model.validation)
    for note in model.notes:
        warn(note)
    exit_if_skipped(model.skipped)


def evaluate(
    inputs: Inputs,
    model: Model,
    label: Annotated[
        str | None, typer.Option(help="The true class's column.", show_default="as in training")
    ] = None,
    metadata: Metadata = None,
    workers: Threads = None,
    report: Page = None,
    json: Json = False,
) -> None:
    """Score a model on labelled spectra."""
    scores = fluorescence.evaluate(inputs, model, label=label, metadata=metadata, report=report)
    if json:
        print_json(
            scores.to_dict() | {"skipped": len(scores.skipped), "unclassified": scores.unclassified}
        )
    else:
        print_evaluation(scores)
    for note in scores.notes:
        warn(note)
    exit_if_skipped(scores.skipped)


def classify(
    inputs: Inputs, model: Model, output: TableOutput, workers: Threads = None, report: Page = None
) -> None:
    """Give each spectrum its class, unless it is like none in training."""
    table = fluorescence.classify(inputs, model, output=output, report=report)
    flags = table["flag"].value_counts().drop("", errors="ignore")
    print(f"Classified {table['class'].count() - flags.sum():,} spectra; wrote {output}")
    print_table("Classes", table["class"].value_counts().reset_index())
    if len(flags):
        print_table("Unclassified, as unlike any in training", flags.reset_index())
    exit_if_skipped(table.attrs["skipped"])


def noise(
    inputs: Inputs,
    label: Label,
    output: OptionalOutput = None,
    group: Group = None,
    levels: Annotated[
        str, typer.Option(help="Standard deviations, as shares of a typical spectrum's range.")
    ] = "0,0.01,0.03,0.06,0.1,0.2",
    recipe: Recipe = "fast",
    chains: Chains = None,
    metadata: Metadata = None,
    excitation: Excitation = None,
    emission: Emission = None,
    scatter: Scatter = False,
    saturation: Saturation = None,
    seed: Seed = 0,
    workers: Workers = None,
    report: Page = None,
    json: Json = False,
) -> None:
    """Tabulate kappa against added noise, to see how cheap a sensor would do."""
    try:
        shares = [float(level) for level in levels.split(",")]
    except ValueError:
        raise InputError(f"--levels takes numbers such as 0,0.05,0.1, not {levels!r}.") from None
    table = fluorescence.noise(
        inputs,
        label=label,
        group=group,
        output=output,
        report=report,
        levels=shares,
        recipe=recipe,
        chains=chains or (),
        metadata=metadata,
        cleaning=cleaning(excitation, emission, scatter, saturation),
        seed=seed,
        workers=workers,
    )
    if json:
        print_json({"levels": table.to_dict("records")})
    else:
        print_table("Kappa against noise", table.drop(columns="noise_sd"))
    exit_if_skipped(table.attrs["skipped"])
