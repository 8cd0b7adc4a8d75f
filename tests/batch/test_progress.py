import time

from imgphyto.batch.progress import progress_bar


def test_without_a_terminal_plain_lines_give_the_rate_and_the_time_left(monkeypatch, capsys):
    monkeypatch.delenv("FORCE_COLOR", raising=False)
    now = 0
    monkeypatch.setattr(time, "monotonic", lambda: now)
    with progress_bar("Measuring", 8, "images") as advance:
        for _ in range(4):
            now += 15
            advance(1, 3000)
    lines = [line.split(" ", 2)[2] for line in capsys.readouterr().err.splitlines()]
    assert lines == [
        "Measuring: 25%, 6,000 images, 200.0 a second, 0:01:30 left",
        "Measuring: 50%, 12,000 images, 200.0 a second, 0:01:00 left",
    ]
