from foreact.core.manifest import Provenance
from foreact.training.evaluation.verdict import verdict
from tests import tiny


def said(input="labels", *, f1, timer_f1=0.3, **timing):
    usual = {"next_baseline": 0.5, "end_error_baseline": 10.0}
    alerts = {"lead": 8, "threshold": 0.3, "precision": None, "recall": 0.0, "false_an_hour": 0.0}
    validation = {
        "horizons": [{"horizon": 5, "top1": 0.9, "repeat": 0.8}],
        "timing": {"next": 0.7, "end_error": 6.0, "coverage": 0.8, **usual, **timing},
        "alerts": [{**alerts, "f1": f1, "timer_f1": timer_f1}],
    }
    signature = tiny.signature(input=input, step=0.5, statistics=("mean", "spread"))
    return verdict(signature, Provenance(validation=validation))


def test_a_good_model_is_called_good():
    words = said(f1=0.5)
    assert "Alerts 8 s ahead beat a timer." in words
    assert "no better" not in words
    assert "do not rely" not in words


def test_what_is_useless_is_called_so():
    assert "Alerts 8 s ahead are useless" in said(f1=0.1, timer_f1=0.05)
    assert "no better than a timer" in said(f1=0.3)
    assert "no better than that at the end of the action." in said(f1=0.5, end_error=10.0)
    assert "hold 50 % of the time, not 80 %" in said(f1=0.5, coverage=0.5)


def test_it_names_the_step_and_what_the_baseline_is_told():
    words = said("features", f1=0.3)
    assert "A step is 0.5 s and holds the mean, spread of its frames." in words
    assert "a timer that is told the true action" in words
