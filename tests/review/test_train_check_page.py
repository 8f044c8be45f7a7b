import pytest

from review.browsing import past_the_edge, shown_on
from review.data import texts

pytest.importorskip("torch")

from stcurate.training.check import page
from stcurate.training.check.filters import Discards
from stcurate.training.check.results import TrainCheck
from stcurate.training.check.verdicts import MatchScore, SourceReport, SplitReport, overall

PROVEN, THIN, CHANCE = (
    MatchScore(200, 0.97, 0.93, 0.99),
    MatchScore(9, 0.95, 0.64, 1),
    MatchScore(200, 0.5, 0.4, 0.6),
)


def source(name, verdict, why, **matches):
    splits = [SplitReport(split, 1_234_567, {}, match, {}, None) for split, match in matches.items()]
    discards = Discards(discarded={"PARSeq": 12}, unfit_for_ctc=0, unfit_examples=[], estimated=True)
    return SourceReport(name, verdict, why, splits, discards)


SIGNS = source("signs", "PASS", "labels belong to their images", train=PROVEN, val=THIN)
PLATES = source("plates", "INCONCLUSIVE", "train: too few samples to judge (9 of the 20 needed)", train=THIN)
FORMS = source("my forms", "FAIL", "train: labels do not belong to their images", train=CHANCE)


def show(chromium, folder, *sources, review=None):
    result = TrainCheck(
        path=folder,
        digest=None,
        verdict=overall(sources),
        seed=0,
        sources=list(sources),
        suspects=[],
        loss={"this data": [(10, 2.0), (20, 1.0)]},
        report=folder / "page.html",
        review=review,
    )
    page.write(result, [])
    chromium.get(result.report.as_uri())


def test_a_pass_names_what_it_does_not_cover(chromium, tmp_path):
    show(chromium, tmp_path, SIGNS, PLATES, review="stcurate view the-suspects")
    assert texts(chromium, "h1") == ["train-check: PASS for 1 of 2 sources"]
    assert texts(chromium, ".tally") == ["INCONCLUSIVE plates", "PASS signs"]
    assert ["not proven by itself" in cell for cell in texts(chromium, ".match")] == [False, False, True]
    assert texts(chromium, "aside code") == [
        f"stcurate view {tmp_path} --set plates",
        "stcurate view the-suspects",
        f"stcurate train {tmp_path}",
    ]


@pytest.mark.parametrize("medium", ["phone", "print"])
def test_a_fail_gives_the_next_step_on_any_medium(chromium, tmp_path, medium):
    with shown_on(chromium, medium):
        show(chromium, tmp_path, SIGNS, FORMS)
        assert texts(chromium, "aside code") == [f"stcurate view {tmp_path} --set 'my forms'"]
        assert not past_the_edge(chromium, "td, code, h1, svg")
