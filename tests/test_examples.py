"""Each study runs as a script, and leaves its pictures in the folder that it is given."""

import runpy
from pathlib import Path

import matplotlib.pyplot as plt
import pytest

EXAMPLES = Path(__file__).parent.parent / "examples"
STUDIES = {
    "double_well": ({"filter", "law", "ess"}, "band holds the truth"),
    "dated_record": ({"lake"}, "the fit converged"),
    "growth_rates": ({"eigenvalue", "genealogy", "rate_function"}, "top Lyapunov exponent"),
    "check_your_filter": ({"convergence"}, "ok     Z is unbiased"),
}


@pytest.mark.parametrize("study", STUDIES)
def test_the_study_runs(study, tmp_path, monkeypatch, capsys):
    pictures, words = STUDIES[study]
    plt.switch_backend("agg")
    monkeypatch.setattr("sys.argv", [study, str(tmp_path / "pictures")])
    runpy.run_path(str(EXAMPLES / f"{study}.py"), run_name="__main__")
    plt.close("all")
    assert {path.stem for path in tmp_path.glob("pictures/*.png")} == pictures
    assert words in capsys.readouterr().out
