import re

import ppl
from ppl.prediction import chunks
from samplers import progress


def test_progress_in_a_file_is_plain_lines(capsys, monkeypatch):
    monkeypatch.setattr(progress, "_SECONDS_BETWEEN_COUNTS", 0)
    ppl.draw(ppl.Normal.dist(shape=chunks.CHUNK_ELEMENTS), 2)
    lines = r"draw: 1 of 2 draws, about \d+ s left\ndraw: 2 of 2 draws\n"
    assert re.fullmatch(lines, capsys.readouterr().err)
