"""``pyjags-lite``: fit, check or draw a model, or summarise saved draws."""

import argparse
import contextlib
import re
import shlex
from collections.abc import Callable, Sequence
from importlib import metadata
from pathlib import Path

from pyjags_lite.cli import results
from pyjags_lite.cli.console import complain, exit_status
from pyjags_lite.cli.sources import gather
from pyjags_lite.errors import JagsError
from pyjags_lite.formats.disk import replacing
from pyjags_lite.model import Model
from pyjags_lite.posterior import Samples, load_samples, read_coda
from pyjags_lite.runs.arguments import chains_for

_EXAMPLE = """example:
  pyjags-lite run model.bug --data data.csv --rename ern_mean=ern --data n=81 \\
      --monitor beta0,beta1 --chains 2 --iter 20000 --seed 1 --out results/"""


def run(options: argparse.Namespace) -> None:
    """Fit a model and print a summary of its posterior."""
    _prepare_output(options)
    model = _started(options)
    model.adapt(options.adapt)
    saving = {"checkpoint": options.checkpoint, "checkpoint_seconds": options.checkpoint_seconds}
    try:
        samples = model.sample(options.monitor, options.iter, options.burnin, options.thin, **saving)
    except KeyboardInterrupt, JagsError:
        if options.out:
            with contextlib.suppress(JagsError):  # there may be no draws yet
                model.partial_samples().save(path := options.out / "partial.zip")
                complain(f"The draws so far are in {path}")
        raise
    if options.out:
        samples.save(options.out / "samples.zip")
        samples.to_coda(options.out)
    _present(samples, options)


def check(options: argparse.Namespace) -> None:
    """Compile and start a model; report its size, its samplers and any problem."""
    model = _started(options)
    print(model.graph, end="\n\n")
    model.adapt(options.adapt)
    for nodes, count, method, reason in model.samplers().itertuples(index=False):
        print(f"{nodes} ({count:,}): {method}\n    {reason}")
    print("\nNo problem found.")


def summary(options: argparse.Namespace) -> None:
    """Summarise saved draws: ours, or the CODA files of JAGS."""
    path = options.results
    exact = path / "samples.zip" if path.is_dir() else path
    samples = load_samples(exact) if exact.is_file() and exact.suffix != ".txt" else read_coda(path)
    _prepare_output(options)
    _present(samples, options)


def graph(options: argparse.Namespace) -> None:
    """Describe a model's graph for Graphviz, or list a node's parents and children."""
    view = Model(options.model, gather(options.data, options.rename)).graph
    if options.node:
        parents, children = (", ".join(find(options.node)) or "none" for find in (view.parents, view.children))
        text = f"parents: {parents}\nchildren: {children}\n"
    else:
        text = view.to_dot()
    if not options.out:
        return print(text, end="")
    with replacing(options.out) as file:
        file.write(text.encode())


def _started(options: argparse.Namespace) -> Model:
    inits, n_chains = chains_for(options.inits[0] if len(options.inits) == 1 else options.inits or None, options.chains)
    model = Model(options.model, gather(options.data, options.rename), n_chains, options.seed, options.samplers)
    model.initialize(inits)
    return model


def _prepare_output(options: argparse.Namespace) -> None:
    if options.plot and not options.out:
        raise JagsError("--plot has nowhere to write", cure="Give a directory with --out.")
    if options.out:
        results.make_directory(options.out)


def _present(samples: Samples, options: argparse.Namespace) -> None:
    if options.out:
        results.write_summary(samples, options.prob, options.out)
    results.print_summary(samples, options.prob)
    results.write_plots(samples, options.plot, options.out)


def _at_least(least: int) -> Callable[[str], int]:
    def convert(text: str) -> int:
        if not re.fullmatch(r"\d[\d_]{0,30}", text) or int(text.replace("_", "")) < least:
            raise argparse.ArgumentTypeError(f"{text!r} is not a whole number of at least {least}")
        return int(text.replace("_", ""))

    return convert


def _probability(text: str) -> float:
    if not re.fullmatch(r"0?\.\d*[1-9]\d*", text):
        raise argparse.ArgumentTypeError(f"{text!r} is not a probability between 0 and 1, such as 0.95")
    return float(text)


def _names(text: str) -> list[str]:
    """Split at the commas that are not inside a subscript."""
    return [name.strip() for name in re.split(r",(?![^\[]*\])", text) if name.strip()]


def _plots(text: str) -> list[str]:
    for unknown in set(_names(text)) - set(results.PLOTS):
        raise argparse.ArgumentTypeError(f"there is no plot named {unknown}; choose from {', '.join(results.PLOTS)}")
    return _names(text)


def _model_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", type=Path, help="a file in the BUGS language")
    add = parser.add_argument_group("data").add_argument
    source = "a file (CSV, TSV, JSON, R dump, WinBUGS) or NAME=VALUE, such as n=81 or n=81,k=3; repeatable"
    add("--data", action="append", default=[], metavar="SOURCE", help=source)
    add("--rename", action="append", default=[], metavar="OLD=NEW", help="the model's name for a column; repeatable")


def _chain_options(parser: argparse.ArgumentParser, adapt: int) -> None:
    add = parser.add_argument_group("chains").add_argument
    add("--inits", action="append", default=[], metavar="FILE", help="initial values: once for all, or once a chain")
    add("--chains", type=_at_least(1), metavar="N", help="how many (default: 4, or one for each set of --inits)")
    add("--adapt", type=_at_least(0), default=adapt, metavar="N", help="tuning iterations (default: %(default)s)")
    add("--seed", type=_at_least(0), metavar="N", help="makes the run repeatable")
    add("--samplers", choices=("auto", "gibbs"), default="auto", help="gibbs uses no gradients (default: auto)")


def _sampling_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("sampling").add_argument
    monitor = "such as mu,b[2:3],deviance (default: the unobserved nodes and the scalars computed from them)"
    add("--monitor", type=_names, action="extend", metavar="NAMES", help=monitor)
    add("--burnin", type=_at_least(0), default=0, metavar="N", help="iterations to discard after tuning (default: 0)")
    add("--iter", type=_at_least(1), default=1000, metavar="N", help="iterations a chain (default: 1000)")
    add("--thin", type=_at_least(1), default=1, metavar="N", help="keep every Nth of them (default: 1)")
    add("--checkpoint", metavar="DIR", help="keep the run here, so that the same command resumes it if it is killed")
    add("--checkpoint-seconds", type=_at_least(0), default=60, metavar="N", help="how often to save (default: 60)")


def _output_options(parser: argparse.ArgumentParser, files: str) -> None:
    add = parser.add_argument_group("output").add_argument
    add("--out", type=Path, metavar="DIR", help=f"write {files} here")
    add("--prob", type=_probability, default=0.95, metavar="P", help="the intervals' probability (default: 0.95)")
    kinds = f"write PNG files to --out: any of {','.join(results.PLOTS)}"
    add("--plot", type=_plots, action="extend", default=[], metavar="KINDS", help=kinds)


def _parser() -> argparse.ArgumentParser:
    layout = argparse.RawDescriptionHelpFormatter
    parser = argparse.ArgumentParser(
        "pyjags-lite", description="Run JAGS and BUGS models.", epilog=_EXAMPLE, formatter_class=layout
    )
    parser.add_argument("--version", action="version", version=f"pyjags-lite {metadata.version('pyjags-lite')}")
    commands = parser.add_subparsers(title="commands", required=True, metavar="COMMAND")

    def command(action: Callable[[argparse.Namespace], None], epilog: str | None = None) -> argparse.ArgumentParser:
        about = action.__doc__
        added = commands.add_parser(
            action.__name__, help=about, description=about, epilog=epilog, formatter_class=layout
        )
        added.set_defaults(action=action)
        return added

    _model_options(running := command(run, _EXAMPLE))
    _chain_options(running, adapt=1000)
    _sampling_options(running)
    _output_options(running, "summary.csv, the CODA files and samples.zip")

    _model_options(checking := command(check))
    _chain_options(checking, adapt=100)

    summarising = command(summary)
    summarising.add_argument("results", type=Path, help="a directory, a samples.zip, or a CODA stem or index file")
    _output_options(summarising, "summary.csv")

    _model_options(drawing := command(graph, "example:\n  pyjags-lite graph model.bug --data data.R | dot -Tsvg -O"))
    drawing.add_argument("--node", metavar="NAME", help="list the parents and children of a node, such as mu[3]")
    drawing.add_argument("--out", type=Path, metavar="FILE", help="write here, not to standard output")
    return parser


def _parse(arguments: Sequence[str] | None) -> argparse.Namespace:
    parser = _parser()
    options, strays = parser.parse_known_args(arguments)
    if strays:
        problem = f"unrecognized arguments: {shlex.join(strays)}"
        if "data" in options and not any(stray.startswith("-") for stray in strays):
            as_data = " ".join(f"--data {shlex.quote(stray)}" for stray in strays)
            problem += f"\nFor data, write {as_data}. Each value needs an option of its own before it."
        parser.error(problem)
    return options


def main(arguments: Sequence[str] | None = None) -> int:
    options = _parse(arguments)
    return exit_status(lambda: options.action(options))
