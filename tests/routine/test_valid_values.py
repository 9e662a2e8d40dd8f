"""A clone remembers which values passed the schemas. That may save time, and must change no result."""

import pytest

from runner.routine.valid_values import schema_digest, value_digest
from tests.support.loaded import loaded_by

FILE = ".git/routine-runner/valid-values"


@pytest.fixture
def listed(repo):
    repo.configure(leaseSeconds=77)
    repo.add_routine("a", schedule="0 9 * * *", maxTurns=7, title="Quarterly figures")
    assert "jsonschema" in loaded_by(repo, "routine", "list")
    return repo


def test_only_a_new_value_needs_the_validator(listed):
    assert "jsonschema" not in loaded_by(listed, "routine", "list")
    listed.add_routine("b", maxTurns=8)
    assert "jsonschema" in loaded_by(listed, "routine", "list")
    assert "jsonschema" not in loaded_by(listed, "routine", "list")
    assert "Quarterly" not in (listed.path / FILE).read_text()


def test_validate_checks_afresh(listed):
    assert "jsonschema" in loaded_by(listed, "routine", "validate")


def test_a_value_that_passed_for_another_field_is_refused_every_time(listed):
    listed.add_routine("b", maxTurns="Quarterly figures")
    for _ in range(2):
        done = listed.routine("list")
        assert "maxTurns must be" in done.stdout + done.stderr


@pytest.mark.parametrize("damage", ["garbage", "folder"])
def test_a_damaged_file_changes_nothing(listed, damage):
    before = listed.routine("list", expect=0).stdout
    file = listed.path / FILE
    if damage == "folder":
        file.unlink()
        file.mkdir()
    else:
        file.write_bytes(b"\xff\0" + file.read_bytes()[:50])
    assert listed.routine("list", expect=0).stdout == before


def test_a_changed_schema_forgets_what_passed():
    digests = {value_digest(schema_digest({"maximum": limit}), "7") for limit in (5, 10)}
    assert len(digests) == 2
