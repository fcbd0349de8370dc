"""Every ```python block of the README and the manual runs, and every link leads somewhere."""

import importlib.util
import re
import textwrap

import pytest

from tests.support.processes import ROOT, run_python

PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted((ROOT / "docs").rglob("*.md"))]
BLOCK = re.compile(r"^( *)```python\n(.*?)^\1```", re.MULTILINE | re.DOTALL)
RECIPES = ROOT / "docs" / "recipes.md"
HAS_PYMC = importlib.util.find_spec("pymc") is not None


def script_of(page):
    """Return a page's blocks as one script, in which each line keeps its number."""
    text = page.read_text(encoding="utf-8")
    script = ""
    for block in BLOCK.finditer(text):
        if "pymc" in block[2] and not HAS_PYMC:
            continue
        script += "\n" * (text.count("\n", 0, block.start(2)) - script.count("\n"))
        script += textwrap.dedent(block[2])
    return script


def name_of(page):
    return page.relative_to(ROOT).as_posix()


def page_case(page):
    marks = [pytest.mark.results] if "arviz" in script_of(page) else []
    return pytest.param(page, id=name_of(page), marks=marks)


@pytest.mark.parametrize(
    "page", [page_case(page) for page in PAGES if script_of(page) and page != RECIPES]
)
def test_examples_run(page, tmp_path):
    run_python(f"exec(compile({script_of(page)!r}, {str(page)!r}, 'exec'))", cwd=tmp_path)


@pytest.mark.results
@pytest.mark.filterwarnings("error::UserWarning")
def test_each_recipe_is_a_whole_program_that_finds_its_truth():
    programs = [(block[2], {}) for block in BLOCK.finditer(RECIPES.read_text(encoding="utf-8"))]
    for code, names in programs:
        exec(code, names)
    poll, forecast, survival, error = (names for _, names in programs)
    estimates = [poll["national"], survival["ratios"], error["slopes"]]
    for draws, truth in zip(estimates, [poll["truth"], 0.6, 0.7], strict=True):
        assert abs(draws.mean() - truth) < 3 * draws.std() < 0.4 * truth
    assert 0.75 < forecast["covered"] < 1


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_links_lead_to_files(page):
    prose = re.sub(r"```.*?```|`[^`\n]*`", "", page.read_text(encoding="utf-8"), flags=re.DOTALL)
    targets = re.findall(r"\]\((?![a-z]+:|#)([^)#]+)", prose)
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_readme_lists_every_page():
    readme = PAGES[0].read_text(encoding="utf-8")
    assert [name_of(page) for page in PAGES[1:] if f"({name_of(page)})" not in readme] == []
