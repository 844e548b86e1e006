"""The `affectscope` command: parsing and printing, nothing else."""

import gc
import sys
from importlib.metadata import version
from io import TextIOWrapper
from pathlib import Path
from typing import Annotated, Any

import typer

import affectscope
from affectscope.errors import InputError

app = typer.Typer(
    help=affectscope.__doc__,
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)

Study = Annotated[
    str, typer.Argument(help="A study file, or a built-in study such as `quickstart`.")
]
Folder = Annotated[Path, typer.Argument(metavar="DIR", help="A run folder.")]
OutFolder = Annotated[Path, typer.Option("--out", metavar="DIR", help="The folder to write in.")]
Assignments = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="KEY=VALUE", help="Override a setting, such as size=smoke."),
]


def _overrides(assignments: list[str] | None) -> dict[str, Any]:
    from affectscope.settings import parse_override

    return dict(map(parse_override, assignments or []))


def _keep_from_inputs(out: Path | None, *inputs: Path) -> None:
    """Never overwrite an input, and mark an output among them so that it is never read as one."""
    from affectscope.data.locate import output_mark
    from affectscope.data.writing import write_bytes

    if out is None:
        return
    among = any(path.is_dir() and path.resolve() in out.resolve().parents for path in inputs)
    same = out.exists() and any(path.exists() and out.samefile(path) for path in inputs)
    if same or (among and out.exists() and not output_mark(out).exists()):
        raise InputError(f"--out {out} is also an input. Choose another name.")
    if among:
        write_bytes(output_mark(out), f"affectscope wrote {out.name}, and skips it.\n".encode())


def _show_version(asked: bool) -> None:
    if asked:
        typer.echo(f"affectscope {version('affectscope')}")
        raise typer.Exit


@app.callback()
def options(
    _: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the version.")
    ] = False,
) -> None:
    pass


@app.command()
def run(study: Study, out: OutFolder, assignments: Assignments = None) -> None:
    """Run or resume a study, through to its report."""
    typer.echo(affectscope.run(study, out, _overrides(assignments)).path / "report.html")


@app.command()
def init(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="Where to write the study.")],
    like: Annotated[
        str, typer.Option("--from", metavar="NAME", help="The built-in study to copy.")
    ] = "quickstart",
) -> None:
    """Write an editable study file and sample tables."""
    typer.echo(affectscope.init(folder, like))


@app.command()
def check(study: Study, assignments: Assignments = None) -> None:
    """Validate a study's inputs, and estimate its time and memory."""
    typer.echo(affectscope.check(study, _overrides(assignments)))


@app.command()
def status(folder: Folder) -> None:
    """Show how far a run has come."""
    stages = affectscope.status(folder).round({"seconds": 0}).convert_dtypes()
    typer.echo(stages.astype("string").fillna("").to_string(index=False))


@app.command()
def report(
    folders: Annotated[list[Path], typer.Argument(metavar="DIR...", help="Run folders.")],
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Where to write a comparison of runs.")
    ] = None,
) -> None:
    """Rebuild a run's report, or compare several runs."""
    if len(folders) == 1 and out is None:
        typer.echo(affectscope.write_report(folders[0]))
    else:
        typer.echo(affectscope.compare(folders, out or "comparison"))


@app.command()
def data(
    name: Annotated[str, typer.Argument(help="goemotions, li2023, skerry2015, envent or emoji.")],
) -> None:
    """Download and prepare a public data set."""
    from affectscope.data.public import DATA_SETS

    folder = affectscope.fetch_data(name)
    typer.echo(f"{DATA_SETS[name].notice}\n{folder}")


@app.command()
def ratings(
    file: Annotated[Path, typer.Argument(help="A table of ratings, or a folder of them.")],
    out: Annotated[Path | None, typer.Option(metavar="CSV", help="By default, stdout.")] = None,
    assignments: Annotated[
        list[str] | None,
        typer.Option("--set", metavar="KEY=VALUE", help="A table setting, such as missing=[-99]."),
    ] = None,
) -> None:
    """Average ratings by concept and attribute. Their reliability goes to stderr."""
    from affectscope.data.writing import write_csv
    from affectscope.settings import nested

    _keep_from_inputs(out, file)
    scored = affectscope.ratings({"path": file, **nested(_overrides(assignments))})
    write_csv(scored.scores.reset_index(), out or sys.stdout)
    reliability = scored.reliability.drop(columns="group").dropna(subset="icc")
    if reliability.empty:
        typer.echo("Reliability needs several participants' ratings of each concept.", err=True)
    else:
        typer.echo(reliability.round(3).to_string(index=False), err=True)
    said = list(scored.notes)
    for attribute in reliability["attribute"][reliability["icc"] == 0]:
        said.append(f"{attribute} has no measurable reliability: concepts differ less than raters.")
    for task, (kept, excluded, _) in scored.by_task.items():
        said.append(f"Participants in {task}: {kept} kept, {excluded} excluded.")
    if not scored.by_task and (scored.n_kept > 1 or scored.n_excluded):
        said.append(f"Participants: {scored.n_kept} kept, {scored.n_excluded} excluded.")
    typer.echo("\n".join(said), err=True)


@app.command()
def rsa(
    activations: Annotated[Path, typer.Option(metavar="NPZ", help="Concept by seed by neuron.")],
    attributes: Annotated[Path, typer.Option(metavar="CSV", help="Concept by attribute.")],
    out: Annotated[Path, typer.Option(metavar="CSV", help="The table to write.")],
    permutations: Annotated[int, typer.Option(help="Shuffles of the concepts.")] = 1000,
    seed: Annotated[int, typer.Option(help="Seeds the shuffles.")] = 0,
) -> None:
    """Match each neuron to each attribute by RSA."""
    from affectscope.data.writing import write_csv
    from affectscope.neurons.rsa import rsa_frame

    _keep_from_inputs(out, activations, attributes)
    result = affectscope.rsa(activations, attributes, permutations=permutations, seed=seed)
    write_csv(rsa_frame(result), out)


@app.command()
def predict(
    folder: Folder,
    file: Annotated[
        typer.FileText,
        typer.Argument(
            default_factory=lambda: "-",
            encoding="utf-8-sig",
            help="A table, or UTF-8 text with one text a line (.txt). By default, stdin.",
        ),
    ],
    column: Annotated[str | None, typer.Option(help="The table's column of texts.")] = None,
    device: Annotated[str, typer.Option(help="auto, cpu, cuda, spread or mps.")] = "auto",
) -> None:
    """Score new texts with a finished run, as CSV on stdout."""
    from affectscope.data.writing import write_csv
    from affectscope.running.predictions import is_table_file

    path = Path(str(getattr(file, "name", "")))
    is_table = path.is_file() and (column or is_table_file(path))
    texts = path if is_table else (line.rstrip("\r\n") for line in file)
    blocks = affectscope.predict_stream(folder, texts, column=column, device=device)
    try:
        for number, block in enumerate(blocks):
            write_csv(block, sys.stdout, header=number == 0)
            sys.stdout.flush()
    except UnicodeDecodeError:
        raise InputError(f"{file.name} is not UTF-8. Save it as UTF-8.") from None


@app.command()
def export(
    folder: Folder,
    out: Annotated[Path, typer.Option(metavar="NPZ", help="The file to write.")],
    site: Annotated[str | None, typer.Option(help="residual or neurons.")] = None,
    layer: Annotated[int | None, typer.Option(help="From 0. By default, all.")] = None,
) -> None:
    """Write a run's concept vectors and attribute directions."""
    typer.echo(affectscope.export(folder, out, site=site, layer=layer))


@app.command()
def survey(study: Study, out: OutFolder, assignments: Assignments = None) -> None:
    """Write the browser tasks that collect a study's human data."""
    typer.echo(affectscope.write_survey(study, out, _overrides(assignments)))


def main() -> None:
    # Imported objects live until exit, so frequent collections during import only cost time.
    gc.set_threshold(20_000, 10, 100)
    if isinstance(sys.stdout, TextIOWrapper):  # Windows would write a table in its legacy encoding
        sys.stdout.reconfigure(encoding="utf-8")
    try:
        app(prog_name="affectscope")
    except (InputError, OSError) as error:
        typer.echo(f"affectscope: {error}", err=True)
        sys.exit(2)
