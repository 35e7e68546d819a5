"""Whoever waits is told what is being done, and how long is left."""

import logging
import re
import time

import pytest

import attnphase
from attnphase import progress, waiting
from attnphase.optimizers import flow
from attnphase.study import console, forecast
from attnphase.study.forecast import Forecast, Job


@pytest.fixture
def impatient(monkeypatch):
    monkeypatch.setattr(waiting, "PATIENCE", 0.002)


def test_shares_of_nested_loops_add_up():
    shares = []
    for _ in progress.over("ab"):
        for _ in progress.over("cd"):
            progress.reached(0.5)
            shares.append(progress.share_done())
    assert shares == [1 / 8, 3 / 8, 5 / 8, 7 / 8] and not progress.loops


def test_a_stiff_flow_says_why_it_is_slow(impatient, monkeypatch, capsys):
    monkeypatch.setattr(flow, "MAX_STEPS", 2 * flow.STIFF)
    attnphase.train(2, 0.3, "semantic", dim=50, sigma=10)
    said = [waiting.LINE.match(line) for line in capsys.readouterr().err.splitlines()]
    assert all(said) and flow.WHY_SLOW in {line["activity"] for line in said}


def test_a_sweep_tells_its_progress_inside_a_job(impatient, capsys):
    attnphase.sweep("theory", alpha=20, omega=0.3, batch="branch")
    assert re.search(r"about \d+ s left. Running: theory \(solving the", capsys.readouterr().err)


def test_finished_jobs_correct_the_forecast(monkeypatch):
    now = [1.0]
    monkeypatch.setattr(forecast.time, "monotonic", lambda: now[0])
    jobs = Forecast({k: Job("theory", 100) for k in range(9)}, lanes=2)
    assert jobs.seconds_left() == 450
    jobs.start(0)
    now[0] += 300
    assert jobs.seconds_left({0: 0.5}) == (800 + 300) / 2
    jobs.end(0)
    assert jobs.seconds_left() == pytest.approx(8 * 300 / 2, rel=0.01)


def test_the_console_shows_what_a_running_job_says(impatient, tmp_path, capsys):
    log = tmp_path / "log"
    log.write_text("threshold: solving at α = 1.2; 50% done, about 9 s left\n")
    shown = console.Progress(Forecast({7: Job("threshold", 1)}, lanes=1))
    started = {"event": "job_info", "jobid": 7, "rule_name": "threshold", "log": [str(log)]}
    assert not shown.filter(logging.makeLogRecord(started | {"levelno": logging.INFO}))
    while "Running" not in (printed := capsys.readouterr().err):
        time.sleep(0.002)
    shown.stop()
    assert "s left. Running: threshold (solving at α = 1.2)" in printed


@pytest.mark.xdist_group("miniature")
def test_a_run_knows_what_is_running(miniature):
    """This fails if Snakemake's events change."""
    assert re.search(r"left\. Running: .*(threshold|curve).*\(solving the", miniature.output)
