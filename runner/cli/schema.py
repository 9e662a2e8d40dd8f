"""`routine schema` prints the JSON Schema of a file that users write."""

import click

from runner.cli.output import json_option, print_json
from runner.routine.schemas import case_schema, config_schema, routine_schema, widgets_schema


@click.command("schema")
@click.option("--config", "of_config", is_flag=True, help="The schema of routines.config.json.")
@click.option("--widgets", "of_widgets", is_flag=True, help="The schema of the dashboard's widget list.")
@click.option("--case", "of_case", is_flag=True, help="The schema of an eval case.")
@json_option
def command(of_config: bool, of_widgets: bool, of_case: bool, as_json: bool) -> int:
    """Print the JSON Schema of a routine's frontmatter, for editors and other tools."""
    if of_config:
        print_json(config_schema())
    elif of_widgets:
        print_json(widgets_schema())
    elif of_case:
        print_json(case_schema())
    else:
        print_json(routine_schema())
    return 0
