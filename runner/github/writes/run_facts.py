"""What a write may say about the run that stages it."""

from collections.abc import Mapping
from dataclasses import dataclass

from runner.github.names import web_url


@dataclass(frozen=True)
class RunFacts:
    routine: str = ""
    repository: str = ""
    url: str = ""  # This is the run's job on Actions, and elsewhere the repository.
    web_url: str = ""  # This is GitHub's website.
    commit: str = ""  # The run works on this commit, which is on `ref`.
    ref: str = ""

    def fill(self, template: str, **more: str) -> str:
        """Return a footer or a reply with its slots filled. Other braces stay as they are."""
        for name, value in {"routine": self.routine, "run_url": self.url, **more}.items():
            template = template.replace(f"{{{name}}}", value)
        return template


def run_facts(
    routine: str, repository: str, env: Mapping[str, str], commit: str = "", ref: str = ""
) -> RunFacts:
    job = f"/actions/runs/{env['GITHUB_RUN_ID']}" if env.get("GITHUB_RUN_ID") else ""
    return RunFacts(routine, repository, f"{web_url(env)}/{repository}{job}", web_url(env), commit, ref)
