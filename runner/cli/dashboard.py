"""`routine dashboard` writes the fleet as static HTML."""

from pathlib import Path

import click

from runner.cli.opening import open_fleet_view
from runner.cli.output import json_option, local_option, print_json, say, say_notes
from runner.dashboard.folder import write_site
from runner.dashboard.site import Site


@click.command("dashboard")
@click.option(
    "--out",
    required=True,
    type=click.Path(file_okay=False, path_type=Path),
    metavar="DIR",
    help="Where to write it. Only files that this command wrote are replaced or removed.",
)
@click.option("--no-files", is_flag=True, help="Show no report, image or diff; only name the files.")
@local_option
@json_option
def command(out: Path, no_files: bool, local: bool, as_json: bool) -> int:
    """Write the dashboard as static HTML that makes no outside requests."""
    view = open_fleet_view(local=local)
    site = Site(view, with_files=not no_files)
    size = write_site(site, out)
    index = out / "index.html"
    if as_json:
        print_json(
            {"ok": True, "index": str(index), "files": len(site), "bytes": size, "notes": view.damage()}
        )
    else:
        say(f"Wrote {len(site):,} files ({size / 1000:,.0f} KB). Open {index}")
        say_notes(view.damage())
    return 0
