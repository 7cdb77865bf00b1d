import itertools

import pytest

import qreverb as qr
from qreverb.core import progress
from qreverb.core.progress import Progress


@pytest.fixture(autouse=True)
def clock(monkeypatch):
    """Each reading of it takes a second."""
    monkeypatch.setattr(progress, "monotonic", itertools.count().__next__)
    monkeypatch.setattr(Progress, "compiled_at", -1)


def run(total, **options):
    with Progress("[red]work", total, **options) as shown:
        for done in range(total):
            shown.reach(done)


def test_lines_come_as_the_age_doubles_and_give_the_time_left(caplog):
    run(2)
    run(100, shown=False)
    assert not caplog.messages
    run(100)
    assert len(caplog.messages) == 6
    assert caplog.messages[-1].startswith("qreverb: [red]work: 95% done, about 0:00:05 left")


def test_only_the_outermost_shows(caplog):
    with Progress("outer", 1):
        run(100)
    assert not caplog.messages


def test_a_terminal_gets_a_bar_with_the_title_as_text(monkeypatch, capsys, caplog):
    monkeypatch.setenv("FORCE_COLOR", "1")
    monkeypatch.setenv("TERM", "xterm")
    run(100)
    assert "[red]work: 99% done" in capsys.readouterr().err
    assert not caplog.messages


def test_a_sweep_shows_its_own_progress_and_not_that_of_its_jobs(caplog, monkeypatch):
    qubit = qr.CoupledQubits(frequencies=0, decay=1, drive=1, hold=1)
    task = qr.tasks.DelayedRecall(1, train=50, test=10)
    qr.trial(qubit, task, seed=0)
    caplog.clear()
    monkeypatch.setattr(Progress, "compiled_at", -1)
    monkeypatch.setattr("qreverb.sweeps.jobs.SLICE_SECONDS", 0)
    qr.evaluate(qubit, task, realizations=9, workers=1)
    told = [line for line in caplog.messages if "done" in line]
    assert told
    assert all("Realizations" in line for line in told)
