"""The experiment notebooks and the published figures, installed as `comes_nb.notebooks`."""
