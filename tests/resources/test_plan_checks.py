"""Loading and running the plan checks of plug-ins."""

from stoker_resources.plan_checks import PlannedObject, load_plan_checks, run_plan_checks

SOURCE = """
def count(objects):
    return [f"{len(objects)} object"]

def crash(objects):
    raise ValueError(objects[0].after["password"])
"""
ENTRY_POINTS = """
[stoker.plan_checks]
absent = no_such_module:check
count = acme_checks:count
crash = acme_checks:crash
"""


def test_a_broken_check_leaves_the_others_working_and_reveals_no_property(tmp_path, monkeypatch, caplog):
    (tmp_path / "acme_checks.py").write_text(SOURCE)
    (tmp_path / "acme_checks-1.dist-info").mkdir()
    (tmp_path / "acme_checks-1.dist-info/entry_points.txt").write_text(ENTRY_POINTS)
    monkeypatch.syspath_prepend(tmp_path)
    objects = [PlannedObject("Acme::User", "it", "create", None, {"password": "secret"})]

    warnings = run_plan_checks(load_plan_checks(), objects)

    assert warnings == ["1 object", 'The plan check "crash" failed with ValueError.']
    assert 'The plan check "absent"' in caplog.text
