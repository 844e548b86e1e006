import sys

import pytest
from toy_run import run_toy

from affectscope.running.progress import Progress, duration, show_progress


class Clock:
    now = 0.0

    def __call__(self):
        return self.now


def test_time_left_leaves_out_loading_and_resumed_units():
    clock = Clock()
    progress = Progress(6, 10, clock)
    clock.now = 500
    progress.advance("a", 0.25)
    assert progress.seconds_left is None
    clock.now = 530
    progress.finish("a")
    assert progress.seconds_left == pytest.approx(120)
    progress.advance("b", 5)
    assert progress.amount == 8


def test_plain_lines_come_twice_a_minute(capsys):
    clock = Clock()
    progress = Progress(0, 100, clock)
    with show_progress("lesions", progress):
        for clock.now in range(1, 101):
            progress.finish("unit")
    assert capsys.readouterr().err.splitlines() == [
        "lesions: started",
        "lesions: 30% (30 of 100 saved), about 70 s left",
        "lesions: 60% (60 of 100 saved), about 40 s left",
        "lesions: 90% (90 of 100 saved), about 10 s left",
        "lesions: done in 2 min",
    ]


def test_a_terminal_gets_a_bar(capsys, monkeypatch):
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    monkeypatch.setenv("TERM", "xterm")
    progress = Progress(0, 2)
    with show_progress("lesions", progress):
        progress.finish("unit")
    shown = capsys.readouterr().err
    assert "━" in shown
    assert "50% (1 of 2 saved)" in shown


def test_progress_can_be_silenced(tmp_path, capsys):
    run_toy(tmp_path)
    assert capsys.readouterr() == ("", "")
    run_toy(tmp_path, progress=True)
    assert capsys.readouterr() == ("", "draws: already done\nmeans: already done\n")


def test_durations():
    assert list(map(duration, (45, 720, 12600, 216000))) == [
        "45 s",
        "12 min",
        "3.5 hours",
        "2.5 days",
    ]
