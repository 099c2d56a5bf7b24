import re

from tests.helpers import summary_of
from tests.services import REPOSITORY


def test_the_python_examples_give_the_commands_results(demo, tmp_path, monkeypatch):
    (tmp_path / "runs").mkdir()
    (tmp_path / "runs/demo").symlink_to(demo)
    monkeypatch.chdir(tmp_path)
    page, names = (REPOSITORY / "docs/python.md").read_text(), {}
    exec("".join(re.findall("```python(.*?)```", page, re.DOTALL)), names)
    searched = summary_of(demo / "hca-search")["specimens"][2]
    assert names["findings"].candidates["score"][0] == searched["best_score"]
    assert names["search"].result.best_score == searched["best_score"]
    assert names["search"].result.status == searched["status"]
    assert names["site"].peak.call == "at or above threshold"
    assert names["count"].call == "at or above threshold"
    assert names["prediction"].model_dump() == summary_of(demo / "eoe-predict")["predictions"][1]
    assert names["score"].scores == summary_of(demo / "mrna-score")["scores"][-1]["scores"]
