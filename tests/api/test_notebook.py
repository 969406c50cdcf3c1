"""The example notebook, run by a real kernel."""

from pathlib import Path

import nbformat
from nbclient import NotebookClient

NOTEBOOK = Path(__file__).parents[2] / "examples" / "from_a_dataframe.ipynb"


def test_the_example_goes_from_a_dataframe_to_a_list_and_a_plot(tmp_path, monkeypatch):
    notebook = nbformat.read(NOTEBOOK, as_version=4)
    code = [cell for cell in notebook.cells if cell.cell_type == "code"]
    assert not any(cell.outputs for cell in code), "Clear the outputs before you commit the notebook."
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path / "ipython"))
    monkeypatch.delenv("MPLBACKEND", raising=False)
    NotebookClient(notebook, timeout=300, resources={"metadata": {"path": tmp_path}}).execute()

    shown = [output.get("data", {}) for cell in code for output in cell.outputs]
    pages = "".join(data.get("text/html", "") for data in shown)
    assert "<b>TargetList</b>" in pages
    assert "<th>reasons</th>" in pages
    assert sum("image/png" in data for data in shown) == 2
