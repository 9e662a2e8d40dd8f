"""routine schema"""

import click

from runner.cli.output import json_option, print_json
from runner.routine.schemas import config_schema, routine_schema, widgets_schema


@click.command("schema")
@click.option("--config", "of_config", is_flag=True, help="The schema of routines.config.json.")
@click.option("--widgets", "of_widgets", is_flag=True, help="The schema of the dashboard's widget list.")
@json_option
def command(of_config: bool, of_widgets: bool, as_json: bool) -> int:
    """Print the JSON Schema of a routine's frontmatter, for editors and other tools."""
    print_json(config_schema() if of_config else widgets_schema() if of_widgets else routine_schema())
    return 0
