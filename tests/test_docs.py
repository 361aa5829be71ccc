"""The docs are true: their examples run, their links lead somewhere, and the reference is whole."""

import dataclasses
import inspect
import re
import shlex
import tomllib
from pathlib import Path
from urllib.parse import unquote

import pytest
from ruamel.yaml import YAML

import jaxcount as jc
from jaxcount import cli
from jaxcount.config.loading import load_config
from jaxcount.storage import example
from jaxcount.workflows.checking import Checks
from jaxcount.workflows.result import ScaleUp
from jaxcount.workflows.simulated import Simulation
from jaxcount.workflows.study import Study
from jaxcount.workflows.textbook import CountCheck
from tests.helpers import page_text

ROOT = Path(__file__).parents[1]
DOCS, EXAMPLE = ROOT / "docs", ROOT / "jaxcount" / "example"
PAGES = [ROOT / "README.md", *sorted(DOCS.glob("*.md"))]
FENCE = re.compile(r"^( *)```(\w*)\n(.*?)^\1```$", re.M | re.S)
NUMBER = r"\d+(?:,\d{3})*(?:\.\d+)?"


def blocks(page, *languages):
    """The language and text of each fenced block, with the number of lines above it."""
    text = page.read_text("utf-8")
    return [
        (found[2], re.sub(f"(?m)^{found[1]}", "", found[3]), text.count("\n", 0, found.start(3)))
        for found in FENCE.finditer(text)
        if found[2] in languages
    ]


def prose(page):
    return FENCE.sub("", page.read_text("utf-8"))


def each_page(language=None):
    pages = [page for page in PAGES if language is None or blocks(page, language)]
    return pytest.mark.parametrize("page", pages, ids=lambda page: page.name)


@pytest.mark.slow
@each_page("python")
def test_python_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {"__name__": __name__}
    for _, code, above in blocks(page, "python"):
        exec(compile("\n" * above + code, page, "exec"), names)


@each_page("yaml")
def test_yaml_examples_are_configs(page, tmp_path):
    for _, text, above in blocks(page, "yaml"):
        file = tmp_path / f"line-{above + 1}.yaml"
        # files.md shows the keys under `survey` by themselves.
        file.write_text("survey:\n" + re.sub("(?m)^", "  ", text) if page.name == "files.md" else text, "utf-8")
        load_config(file)


def anchors(page):
    """As GitHub makes them from headings."""
    headings = re.findall(r"(?m)^#+ (.*)", prose(page))
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


@each_page()
def test_links_lead_somewhere(page):
    broken = []
    for link in re.findall(r"\]\((?!https?:)([^)]+)\)", re.sub("`[^`]*`", "", prose(page))):
        path, _, anchor = unquote(link).partition("#")
        target = page.parent / path if path else page
        if not target.exists() or (anchor and anchor not in anchors(target)):
            broken.append(link)
    assert not broken


def test_every_page_and_command_is_listed():
    readme, commands = prose(ROOT / "README.md"), prose(DOCS / "config.md")
    assert not [page.name for page in PAGES[1:] if f"(docs/{page.name})" not in readme]
    names = [command.callback.__name__ for command in cli.app.registered_commands]
    assert not [name for name in names if f"| `jaxcount {name} " not in commands]


def listed_in(heading):
    """What a section of the reference lists: the code in its tables' first column, and the internal names."""
    section = prose(DOCS / "api.md").split(f"\n## {heading}\n")[1].split("\n## ")[0]
    places = [*re.findall(r"(?m)^\| (.*?) \|", section), section.partition("Internal, and liable to change:")[2]]
    found = re.findall(r"`(?:\w+\.)?(\w+)(\(.*?\))?`", " ".join(places))
    return dict(found)


def as_written(function):
    bare = [
        parameter.replace(annotation=parameter.empty)
        for name, parameter in inspect.signature(function).parameters.items()
        if name != "self"
    ]
    return str(inspect.Signature(bare))


@pytest.mark.parametrize(
    ("heading", "owner"),
    [("Functions", jc), ("Figures", jc.figures), ("Core", jc.core)]
    + [(kind.__name__, kind) for kind in (jc.Survey, jc.Fit, Checks, Study, ScaleUp, Simulation, CountCheck)],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_the_reference_has_every_public_name_and_no_other(heading, owner):
    if inspect.ismodule(owner):
        public = set(owner.__all__) - ({"Survey", "Fit", "figures", "core"} if owner is jc else set())
    else:
        names = [*dir(owner), *(field.name for field in dataclasses.fields(owner))]
        public = {name for name in names if not name.startswith("_")}
    listed = listed_in(heading)
    assert set(listed) == public
    calls = {name: call for name, call in listed.items() if call}
    assert calls == {name: as_written(getattr(owner, name)) for name in calls}


def test_the_citation_is_of_this_release():
    citation = YAML(typ="safe").load(ROOT / "CITATION.cff")
    project = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]
    assert [citation[key] for key in ("version", "license", "authors")] == [
        project[key] for key in ("version", "license", "authors")
    ]


def value(number):
    return float(number.replace(",", ""))


def assert_shows(shown, output):
    """The pieces between each `...` are in the output, in order, with numbers that another seed could give."""
    rest = " ".join(output.split())
    for piece in filter(None, (" ".join(piece.split()) for piece in shown.split("..."))):
        found = re.search(f"({NUMBER})".join(map(re.escape, re.split(NUMBER, piece))), rest)
        assert found, f"{piece}\nis not in\n{rest}"
        for written, printed in zip(re.findall(NUMBER, piece), found.groups(), strict=True):
            a_count = written.isdecimal() and int(written) < 20
            assert value(printed) == pytest.approx(value(written), rel=0.12, abs=a_count * 1), f"{piece}\n{found[0]}"
        rest = rest[found.end() :]


@pytest.mark.slow
def test_the_tutorial_gives_what_it_shows(command, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    page, output = DOCS / "tutorial.md", ""
    for language, text, _ in blocks(page, "sh", "yaml", "text"):
        if language == "yaml":  # its first line names the file
            Path(text.split()[1]).write_text(text, "utf-8")
        elif language == "text":
            assert_shows(text, output)
        for line in text.splitlines() if language == "sh" else ():
            line, _, into = line.partition(" > ")
            program, *arguments = shlex.split(line)
            if program == "cd":
                monkeypatch.chdir(*arguments)
                continue
            status, output, errors = command(*arguments)
            assert (program, status) == ("jaxcount", 0), errors
            if into:
                Path(into).write_text(output, "utf-8")
            if arguments[0] == "fit":
                output += page_text(Path(arguments[-1], "report.html"))
    assert load_config("survey.yaml") == load_config("finished.yaml")

    fit = jc.load("runs/first")
    row = fit.groups.set_index("group").loc["sell_sex"]
    quoted = " ".join(re.findall(r"(?m)^> (.*)", prose(page)))
    assert_shows(
        quoted[quoted.index("that") : quoted.index(" of the population")],
        f"that {row['size']:.0f} people in the city sell sex (80% interval {row.size_low_80:.0f} to "
        f"{row.size_high_80:.0f}; 95% interval {row.size_low:.0f} to {row.size_high:.0f}), or {row.prevalence:.2%}",
    )
    truth = re.search(rf"sell_sex +({NUMBER})", Path("README.txt").read_text("utf-8"))[1]
    assert f"{truth} people sell sex" in prose(page)
    assert row.size_low_80 < value(truth) < row.sampling_low
    assert fit.sensitivity().query("group == 'sell_sex'")["size"].between(row.size_low, row.size_high).all()


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def test_the_example_is_copied_whole_beside_what_is_there(command, tmp_path):
    folder = tmp_path / "new" / "place"
    assert command("example", folder)[0] == 0
    assert contents(folder) == contents(EXAMPLE)
    (folder / "groups.csv").unlink()
    (folder / "notes.txt").write_bytes(b"mine")
    assert command("example", folder)[0] == 0
    assert contents(folder) == contents(EXAMPLE) | {"notes.txt": b"mine"}


@pytest.mark.parametrize("name", example.FILES)
def test_the_example_overwrites_nothing(command, tmp_path, name):
    (tmp_path / name).write_bytes(b"mine")
    for place in (tmp_path, tmp_path / name):
        status, _, errors = command("example", place)
        assert status == 2 and name in errors
        assert contents(tmp_path) == {name: b"mine"}


def test_the_example_writes_through_no_link(command, tmp_path):
    (tmp_path / "groups.csv").symlink_to(tmp_path / "elsewhere.csv")
    assert command("example", tmp_path)[0] == 2
    assert [path.name for path in tmp_path.iterdir()] == ["groups.csv"]
