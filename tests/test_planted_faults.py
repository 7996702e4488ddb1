"""The planted faults still fit the code, and their runner tells a catch from an accident."""

import pytest

from validation.planted_faults import FAULTS, ROOT, Fault, try_faults, with_fault


@pytest.mark.parametrize("name", FAULTS)
def test_each_fault_has_its_place_and_its_test(name):
    fault = FAULTS[name]
    compile(with_fault((ROOT / fault.path).read_text(encoding="utf-8"), fault), name, "exec")
    assert (ROOT / fault.tests.split("::")[0]).is_file()


def test_text_that_is_gone_is_refused():
    with pytest.raises(ValueError, match="must hold 'x / 2' once"):
        with_fault("x * 0.5", Fault("half.py", "x / 2", "x", ""))


@pytest.mark.parametrize(
    ("wrong", "expected", "caught", "said"),
    [
        ("x / 4.0", 1, True, "caught by test_half.py::test_half"),
        ("x * 0.5", 1, False, "SURVIVED"),
        ("x / y", 1, False, "NO ASSERTION FAILED"),
        ("x /", 1, False, "NO ASSERTION FAILED"),
        ("x / 4.0", 7, False, "FAILS WITHOUT A FAULT"),
    ],
)
def test_only_a_true_catch_counts(wrong, expected, caught, said, tmp_path, capsys, monkeypatch):
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")  # for a quick start
    (tmp_path / "half.py").write_text("half = lambda x: x / 2\n")
    (tmp_path / "test_half.py").write_text(
        f"from half import half\ndef test_half(): assert half(2) == {expected}\n"
    )
    assert try_faults(tmp_path, {"own": Fault("half.py", "x / 2", wrong, "test_half.py")}) == caught
    assert said in capsys.readouterr().out
    assert (tmp_path / "half.py").read_text() == "half = lambda x: x / 2\n"
