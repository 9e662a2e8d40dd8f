"""Defines the `--input` option, which the commands that start a run share."""

from collections.abc import Sequence

import click


def _read_pairs(_context: click.Context, _option: click.Parameter, pairs: Sequence[str]) -> dict[str, str]:
    values: dict[str, str] = {}
    for pair in pairs:
        name, equals, value = pair.partition("=")
        if not equals:
            raise click.BadParameter("write it as NAME=VALUE, such as customer=acme")
        if name in values:
            raise click.BadParameter(f"{name} is given twice; keep one")
        values[name] = value
    return values


input_option = click.option(
    "--input",
    "inputs",
    multiple=True,
    metavar="NAME=VALUE",
    callback=_read_pairs,
    help="A value for one of the routine's inputs. May be repeated.",
)
