import ppl
from ppl.prediction import chunks


def test_progress_in_a_file_is_plain_lines(capsys, monkeypatch):
    monkeypatch.setattr(chunks, "_SECONDS_BETWEEN_LINES", 0)
    ppl.draw(ppl.Normal.dist(shape=chunks.CHUNK_ELEMENTS), 2)
    assert capsys.readouterr().err == "draw: 1 of 2 draws\ndraw: 2 of 2 draws\n"
