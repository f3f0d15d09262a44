"""The README's training loop runs on the embedded digits."""

import torch

import comes_nb as cn

TESTED_ELSEWHERE = {
    "make ": "these run the tests, which cover the experiments, JupyterLab and the site",
    "pip install": "scripts/check_install.sh",
}


def prepare():
    torch.manual_seed(0)
    digits = cn.load("digits")
    X, candidates = digits.X[:1500], digits.labels[:1500]
    scaled = (digits.X - X.mean(axis=0)) / (X.std(axis=0) + 0.1)
    inputs = torch.tensor(scaled).float()
    rows = torch.utils.data.TensorDataset(inputs[:1500], torch.tensor(candidates))
    network = torch.nn.Linear(X.shape[1], 10)
    return {
        "X": X,
        "candidates": candidates,
        "loader": torch.utils.data.DataLoader(rows, batch_size=16, shuffle=True),
        "network": network,
        "optimizer": torch.optim.Adam(network.parameters(), lr=3e-3),
        "held_out": (inputs[1500:], digits.truth[1500:]),
    }


def check(names):
    inputs, truth = names["held_out"]
    scores = names["network"](inputs).detach().numpy()
    assert cn.metrics.ranking_loss(truth, scores) < 0.4  # chance is 0.5

    later = cn.load("later.csv")
    assert cn.metrics.micro_f1(later.labels, cn.load_model("model").predict(later)) > 0.85
