import json
from pathlib import Path


def layout(value):
    """Return the keys at every depth, but for those of the software's versions."""
    if isinstance(value, dict):
        return {key: layout(each) for key, each in value.items() if key != "versions"}
    return layout(value[0]) if isinstance(value, list) and value else None


def test_an_evaluation_is_written_as_its_format_version_was(program, tmp_path):
    output = tmp_path / "evaluation.json"
    assert program("evaluate", "--snr", 20, "--sources", 1, "--output-file", output)[0] == 0
    fresh = json.loads(output.read_text())
    sample = Path(__file__).with_name(f"evaluation-{fresh['format_version']}.json")
    assert layout(fresh) == layout(json.loads(sample.read_text()))
