"""Run the manual's snippets and its docstrings' examples, with ``pytest docs``.

Each page runs from top to bottom in its own copy of the sample data of install.md. A snippet is
passed over if a comment that starts with "not run:" stands above it and gives the reason.
"""

import doctest
import inspect
import os
import pkgutil
import re
import runpy
import shutil
import subprocess
from pathlib import Path

import pytest
from markdown_it import MarkdownIt

import pycbc_dlwave

DOCS = Path(__file__).parent
gwosc = runpy.run_path(str(DOCS.parent / "tests/io/gwosc_stand_in.py"))["gwosc"]
SAMPLE_PAGE = DOCS / "install.md"
API_PAGE = DOCS / "api.md"
API_ENTRY = re.compile(r"^\.\. auto\w+:: ([\w.]+).*\n((?:   :.*\n)*)", re.MULTILINE)


def snippets(page, languages=("sh", "python")):
    tokens = MarkdownIt().parse(page.read_text())
    return [
        (token.info, token.content)
        for before, token in zip([tokens[-1], *tokens], tokens, strict=False)
        if token.type == "fence"
        and token.info in languages
        and not before.content.startswith("<!-- not run:")
    ]


def run(some_snippets, variables):
    for language, code in some_snippets:
        if language == "sh":
            subprocess.run(["bash", "-xeuo", "pipefail", "-c", code], check=True)
        else:
            exec(code, variables)


def api_entries():
    """Each name in the reference, with its members that are called."""
    entries = {}
    for name, options in API_ENTRY.findall(API_PAGE.read_text()):
        entry = pkgutil.resolve_name(name)
        members = [getattr(entry, word) for word in re.findall(r"(?<=[:,] )\w+", options)]
        entries[name] = [entry, *filter(callable, members)]
    return entries


@pytest.fixture(scope="session")
def sample_folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sample")
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        run(snippets(SAMPLE_PAGE, ["sh"]), {})
    for path in DOCS.parent.glob("examples/*.ini"):
        shutil.copy(path, folder)
    return folder


@pytest.fixture
def variables(sample_folder, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(sample_folder, tmp_path / "work"))
    variables = {}
    run(snippets(SAMPLE_PAGE, ["python"]), variables)
    yield variables
    monkeypatch.undo()
    shutil.rmtree(tmp_path / "work")  # The tutorials leave gigabytes of frames.


@pytest.mark.parametrize(
    "page",
    [page for page in sorted(DOCS.glob("*.md")) if page != SAMPLE_PAGE and snippets(page)],
    ids=lambda page: page.stem,
)
def test_a_pages_snippets_run(page, variables, gwosc):
    if any("GW170817" in code for _, code in snippets(page)):
        if "DLWAVE_TEST_DATA" not in os.environ:
            pytest.skip("DLWAVE_TEST_DATA does not name the folder that holds GW170817")
        files = Path(os.environ["DLWAVE_TEST_DATA"]).glob("strain/*_R1-1187008867-32.hdf5")
        gwosc.add_event("GW170817", 1187008882.4, sorted(files))
    run(snippets(page), variables)


@pytest.mark.parametrize("name", api_entries())
def test_each_call_describes_its_arguments_and_has_an_example_that_runs(name, variables):
    if ".workflow." in name:
        run(snippets(API_PAGE), variables)
    for call in api_entries()[name]:
        text = inspect.getdoc(call)
        if not inspect.isclass(call):
            signature = inspect.signature(call)
            described = text.partition("Parameters\n")[2].partition("Examples\n")[0]
            arguments = set(signature.parameters) - {"self"}
            assert arguments <= set(re.findall(r"\w+", described)), call
            assert signature.return_annotation is None or "Returns\n" in text, call
        examples = doctest.DocTestParser().get_examples(text)
        assert examples, call
        for example in examples:
            if example.want:
                test = doctest.DocTest([example], variables, name, None, None, None)
                assert not doctest.DocTestRunner().run(test).failed
            else:
                exec(example.source, variables)


def test_the_reference_holds_every_public_name_and_every_executable():
    names = {f"pycbc_dlwave.{name}" for name in pycbc_dlwave.__all__ if name != "__version__"}
    assert names <= api_entries().keys()
    for path in DOCS.parent.glob("bin/pycbc_dlwave_*"):
        assert (DOCS / "executables" / f"{path.name.removeprefix('pycbc_dlwave_')}.md").exists()
