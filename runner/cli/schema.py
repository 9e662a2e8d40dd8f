"""routine schema"""

import click

from runner.cli.output import json_option, print_json
from runner.routine.schemas import config_schema, routine_schema


@click.command("schema")
@click.option("--config", "of_config", is_flag=True, help="The schema of routines.config.json.")
@json_option
def command(of_config: bool, as_json: bool) -> int:
    """Print the JSON Schema of a routine's frontmatter, for editors and other tools."""
    print_json(config_schema() if of_config else routine_schema())
    return 0
