import shlex
import subprocess
import sys

import pytest

from mucosa.conf.schema import JOBS, EoeTrain, HcaSearch, HcaTrain
from mucosa.libs.errors import InputError
from mucosa.ray_jobs.cli import main
from mucosa.ray_jobs.runtime.config import load_config


@pytest.mark.parametrize("job", JOBS)
def test_help_explains_every_key_and_its_example_is_valid(job, capsys):
    assert main([*job.split("_"), "--help"]) == 0
    shown = capsys.readouterr().out
    assert all(f"  {key}" in shown for key in JOBS[job].model_fields)
    assert "None" not in shown
    assert load_config(JOBS[job], shlex.split(JOBS[job].example)).out


@pytest.mark.parametrize(
    ("code", "unwanted"),
    [
        ("from mucosa.ray_jobs.cli import main; main(['hca', 'train', '-h'])", "numpy ray torch"),
        ("import mucosa.ray_jobs.hca_search", "ray torch scipy matplotlib"),
        ("import mucosa.ray_jobs.eoe_predict", "ray torch scipy matplotlib"),
        ("import mucosa.ray_jobs.eos_count", "ray torch matplotlib"),
        ("import mucosa.ray_jobs.mrna_score", "ray torch scipy matplotlib sklearn cv2"),
    ],
)
def test_start_up_imports_nothing_slow(code, unwanted):
    check = (
        f"{code}; import sys; sys.exit(', '.join(set({unwanted.split()}) & set(sys.modules)) or 0)"
    )
    done = subprocess.run([sys.executable, "-c", check], capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")


@pytest.mark.parametrize(
    "text", ["test3 (560).ndpi", "a,b=c", "${oc.env:HOME}", "007", "null", "ü"]
)
def test_text_stays_text(text):
    assert load_config(HcaSearch, [f"data={text}", "out=o"]).data == text


def test_a_preset_and_a_strategy_can_be_overridden():
    keys = ["data=m.csv", "out=o", "preset=paper", "strategy=patch_224", "strategy.stride=1"]
    config = load_config(EoeTrain, [*keys, "test_share=0.2"])
    assert (config.balance, config.stain_jitter, config.test_share) == (True, False, 0.2)
    assert (config.strategy.patch_px, config.strategy.stride) == (224, 1)


def test_nested_keys_groups_and_collections():
    keys = [
        "proposer.steps=7",
        "compute=local",
        "hold_out=[007, b c]",
        "classes={GC: Ganglion cell}",
    ]
    config = load_config(HcaTrain, ["data=m.csv", "out=o", "verifier.weights=my (1).pt", *keys])
    assert (config.proposer.steps, config.proposer.mpp, config.compute.ray_from_mb) == (7, 1, None)
    assert (config.hold_out, config.classes) == (["007", "b c"], {"GC": "Ganglion cell"})
    assert config.verifier.weights == "my (1).pt"


@pytest.mark.parametrize(
    ("argument", "cause"),
    [
        ("modle=x", "did you mean model="),
        ("+extra=1", "no key"),
        ("mpp=-1", "mpp: Input should be greater than 0"),
        ("mpp=0,25", "mpp"),
        ("compute=cloud", "cloud"),
        ("without=[tissue]", "without"),
        ("slide.svs", "not key=value"),
    ],
)
def test_a_wrong_key_is_explained(argument, cause):
    with pytest.raises(InputError, match=cause):
        load_config(HcaSearch, ["data=d", "out=o", argument])


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["hca"], "no such command"),
        (["hca", "search"], "give data= and out="),
        (["hca", "search", "data=nowhere.svs", "out=o"], "nowhere.svs does not exist"),
    ],
)
def test_status_2_when_nothing_could_start(words, cause, capsys):
    assert main(words) == 2
    assert cause in capsys.readouterr().err
