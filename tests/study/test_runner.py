import pytest

from ddecon import InputError
from ddecon.study.runner import run_study


def power(calls, failing, x):
    if x in failing:
        raise RuntimeError("stopped")
    calls.append(x)
    return [{"exponent": k, "value": x**k} for k in (2, 3)]


def study(folder, count, failing=(), **options):
    calls = []
    return run_study("powers", power, [{"x": x} for x in range(count)], folder, calls, failing, **options), calls


def test_a_stopped_study_resumes_and_grows(tmp_path):
    with pytest.raises(RuntimeError, match="stopped"):
        study(tmp_path, 200, failing=[199])
    table, calls = study(tmp_path, 210)
    assert 0 not in calls
    assert table.to_dict("records") == [{"x": x, "exponent": k, "value": x**k} for x in range(210) for k in (2, 3)]
    assert study(tmp_path, 210)[1] == []


def test_another_studys_rows_are_never_mixed_in(tmp_path):
    study(tmp_path, 3, identity={"seed": 0})
    with pytest.raises(InputError, match="another seed"):
        study(tmp_path, 3, identity={"seed": 1})
    assert sorted(study(tmp_path, 3, identity={"seed": 1}, overwrite=True)[1]) == [0, 1, 2]


def test_a_users_folder_is_left_alone(tmp_path):
    (tmp_path / "means.tsv").write_text("mine")
    with pytest.raises(InputError, match="other than a ddecon study"):
        study(tmp_path, 3, overwrite=True)


def test_on_a_cluster(tmp_path, client):
    assert study(tmp_path, 5)[0].value.sum() == 130
    assert "powers" in client.cluster.scheduler.task_prefixes
