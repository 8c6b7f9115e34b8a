import shutil

import numpy as np

from lipbnn import layout
from lipbnn.study.planning import make_plan
from lipbnn.workflow.review import review


def test_both_of_two_data_sets_with_the_same_content_are_looked_at(tmp_path):
    np.savez(tmp_path / "a.npz", x_train=np.arange(80, dtype=np.uint8).reshape(20, 2, 2), y_train=np.arange(20) % 2)
    shutil.copy(tmp_path / "a.npz", tmp_path / "b.npz")
    (tmp_path / "s.yaml").write_text("experiments: {a: {dataset: a.npz}, b: {dataset: b.npz}}")
    plan = make_plan(tmp_path / "s.yaml")
    files = {layout.data_file(tmp_path, run.source) for run in plan.runs.values()}
    (tmp_path / "data").mkdir()
    for file in files:
        file.write_bytes(b"cut off")
    assert len(files) == 2 and set(review(plan, tmp_path).damaged) == files
