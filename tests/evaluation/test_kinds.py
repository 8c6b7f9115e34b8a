"""The kinds of evaluation share code only through modules that are no kind."""

import pytest

from lipbnn.settings.evaluation import KINDS
from lipbnn.workflow.fingerprints import code_files


@pytest.mark.parametrize("kind", KINDS)
def test_a_kind_imports_no_other_since_its_fingerprint_would_miss_a_change_there(kind):
    modules = {file.stem for file in code_files([f"evaluation.{kind}"]) if file.parent.name == "evaluation"}
    assert modules & set(KINDS) == {kind}
